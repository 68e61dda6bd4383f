//! ggml's own first message, sent by us: ggml would wait for ever, or end the process, on a bad answer.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddrV4, TcpStream};
use std::time::Duration;

use crate::{Error, Result};

const CONNECTING: Duration = Duration::from_secs(5);
const ANSWERING: Duration = Duration::from_secs(4);
/// The command, and the length of what it offers. Zeros there ask for plain TCP.
const HELLO: u8 = 14;
const OFFER_BYTES: usize = 24;
/// In any version, the answer is about this short and starts with that version.
const ANSWER_BYTES: std::ops::Range<u64> = 3..256;

pub(super) fn check(typed: &str, address: SocketAddrV4, version: [u8; 3]) -> Result<()> {
    let refuse = |problem: &str, fix| Err(Error::remote(typed, problem, fix));
    let mut stream = match TcpStream::connect_timeout(&address.into(), CONNECTING) {
        Ok(stream) => stream,
        Err(error) => {
            let fix = "start `llama-hip rpc-server` there, and check its --host, the tunnel and any firewall";
            return refuse(&format!("it cannot be reached: {error}"), fix);
        }
    };
    let spelt = |[major, minor, patch]: [u8; 3]| format!("{major}.{minor}.{patch}");
    match greet(&mut stream) {
        Ok(Some(theirs)) if theirs == version => Ok(()),
        Ok(Some(theirs)) => refuse(
            &format!(
                "it speaks version {} of the protocol, and we {}",
                spelt(theirs),
                spelt(version)
            ),
            "run the same release of llama-hip on both machines",
        ),
        Err(error) if is_silence(&error) && ignores_a_line(&mut stream) => refuse(
            "it is busy with another client, or has stopped answering",
            "end the program that uses it, since a server has one client at a time",
        ),
        Ok(None) => refuse("it is not an RPC server", "check the port"),
        Err(_) => refuse(
            "it is not an RPC server, or is one of a much older version",
            "check the port and any tunnel, and run the same release of llama-hip on both machines",
        ),
    }
}

fn greet(stream: &mut TcpStream) -> io::Result<Option<[u8; 3]>> {
    stream.set_read_timeout(Some(ANSWERING))?;
    stream.write_all(
        &[
            &[HELLO][..],
            &(OFFER_BYTES as u64).to_le_bytes(),
            &[0; OFFER_BYTES],
        ]
        .concat(),
    )?;
    let mut length = [0; 8];
    stream.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    if !ANSWER_BYTES.contains(&length) {
        return Ok(None);
    }
    let mut answer = vec![0; length as usize];
    stream.read_exact(&mut answer)?;
    Ok(answer.first_chunk().copied())
}

/// A web server, which is the likeliest mistake, is only waiting for the line to end.
fn ignores_a_line(stream: &mut TcpStream) -> bool {
    let answer = (stream.set_read_timeout(Some(ANSWERING / 8)))
        .and_then(|()| stream.write_all(b"\r\n\r\n"))
        .and_then(|()| stream.read(&mut [0]));
    answer.is_err_and(|error| is_silence(&error))
}

fn is_silence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}
