//! The settings of a connection that ggml is about to get.

use std::io;
use std::net::TcpStream;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};

/// ggml would wait for ever for a machine whose cable is gone. This gives up after half a minute.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(15))
    .with_interval(Duration::from_secs(5));

pub(super) fn prepare(stream: &TcpStream) -> io::Result<()> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(None)?;
    stream.set_nodelay(true)?;
    // Older Windows has no count of retries, and takes ten.
    let socket = SockRef::from(stream);
    socket.set_tcp_keepalive(&KEEPALIVE)?;
    let _ = socket.set_tcp_keepalive(&KEEPALIVE.with_retries(3));
    Ok(())
}

/// Also gives up on a client that takes no answer. A client cannot do the same, since a server reads
/// nothing while it computes.
pub(super) fn prepare_accepted(stream: &TcpStream) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    SockRef::from(stream).set_tcp_user_timeout(Some(Duration::from_secs(30)))?;
    prepare(stream)
}
