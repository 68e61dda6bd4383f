//! A client's socket, with a time limit on writing.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

use super::client::Client;

pub struct Socket {
    stream: TcpStream,
    client: Client,
    patience: Duration,
    /// Runs while the client takes nothing.
    stall: Option<Pin<Box<Sleep>>>,
}

impl Socket {
    pub fn new(stream: TcpStream, client: Client, patience: Duration) -> Self {
        // A token should leave at once, and not wait for the last one's acknowledgement.
        let _ = stream.set_nodelay(true);
        // Otherwise the kernel keeps megabytes for each client that does not read, out of our count.
        #[cfg(target_os = "linux")]
        let _ = SockRef::from(&stream).set_tcp_notsent_lowat(64 << 10);
        Self {
            stream,
            client,
            patience,
            stall: None,
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        let written = Pin::new(&mut this.stream).poll_write_vectored(context, slices);
        if written.is_ready() {
            if this.stall.take().is_some() {
                this.client.set_stalled(false);
            }
            return written;
        }
        let stall = this.stall.get_or_insert_with(|| {
            this.client.set_stalled(true);
            Box::pin(sleep(this.patience))
        });
        ready!(stall.as_mut().poll(context));
        tracing::warn!(
            "a client has read nothing for {:?}, and is cut off",
            this.patience
        );
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl Drop for Socket {
    /// A reset frees what the kernel still has for a client that stopped reading.
    fn drop(&mut self) {
        if self.stall.is_some() {
            let _ = SockRef::from(&self.stream).set_linger(Some(Duration::ZERO));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use tokio::io::AsyncWriteExt;
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn writing_to_a_client_that_never_reads_ends() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let _deaf = TcpStream::connect(listener.local_addr().unwrap()).await;
        let (stream, client) = (listener.accept().await.unwrap().0, Client::new());
        let request = client.begin_request();
        request.admit(None);
        assert!(client.awaited_since().is_none());
        let mut socket = Socket::new(stream, client.clone(), Duration::from_millis(50));
        let error = loop {
            if let Err(error) = socket.write_all(&[0; 4096]).await {
                break error;
            }
        };
        assert_eq!(error.kind(), io::ErrorKind::TimedOut);
        assert!(client.awaited_since().is_some());
    }
}
