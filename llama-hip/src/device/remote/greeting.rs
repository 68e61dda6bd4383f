//! The client's side of the handshake. ggml would wait for ever, or end the process, on a bad answer.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddrV4, TcpStream};
use std::time::Duration;

use super::handshake::{Challenge, HELLO, REFUSED, Role, ServerInfo, TURN};
use super::key::{Key, random};
use super::socket;
use crate::{Error, Result};

const CONNECTING: Duration = Duration::from_secs(5);
const ANSWERING: Duration = Duration::from_secs(4);
/// In any version, the answer is about this short and starts with that version.
const ANSWER_BYTES: std::ops::Range<u64> = 3..256;

enum Refusal {
    Unreachable(io::Error),
    NotAServer,
    NoAnswer,
    Version { theirs: [u8; 3], ours: [u8; 3] },
    Busy,
    NeedsKey,
    HasNoKey,
    OtherKey { origin: String },
    NoProof,
}

/// A connection that is ready for ggml, to a server of this `version` that has the same `key`, or none.
pub(super) fn connect(
    typed: &str,
    address: SocketAddrV4,
    version: [u8; 3],
    key: Option<&Key>,
) -> Result<(TcpStream, ServerInfo)> {
    open(address, version, key).map_err(|refusal| refusal.into_error(typed))
}

fn open(
    address: SocketAddrV4,
    ours: [u8; 3],
    key: Option<&Key>,
) -> Result<(TcpStream, ServerInfo), Refusal> {
    let dial =
        || TcpStream::connect_timeout(&address.into(), CONNECTING).map_err(Refusal::Unreachable);
    let mut stream = dial()?;
    let answer = match greet(&mut stream) {
        Ok(answer) => answer,
        Err(error) if is_silence(&error) && ignores_a_line(&mut stream) => {
            return Err(Refusal::Busy);
        }
        Err(_) => return Err(Refusal::NoAnswer),
    };
    let challenge = Challenge::parse(&answer);
    let without_key = answer.first_chunk().map(|&version| ServerInfo {
        version,
        forbids_flash_attention: false,
    });
    let server = (challenge.map(|it| it.server).or(without_key)).ok_or(Refusal::NotAServer)?;
    match (challenge, key) {
        _ if server.version != ours => {
            let theirs = server.version;
            return Err(Refusal::Version { theirs, ours });
        }
        (Some(challenge), Some(key)) => authenticate(&mut stream, challenge, key)?,
        (Some(_), None) => return Err(Refusal::NeedsKey),
        (None, Some(_)) => return Err(Refusal::HasNoKey),
        // ggml's server takes one greeting on a connection, and ggml's client will send its own.
        (None, None) => stream = dial()?,
    }
    socket::prepare(&stream).map_err(Refusal::Unreachable)?;
    Ok((stream, server))
}

/// The answer is empty if it has no length that an RPC server's could have.
fn greet(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    stream.set_read_timeout(Some(ANSWERING))?;
    stream.write_all(&HELLO)?;
    let length = Some(u64::from_le_bytes(receive(stream)?)).filter(|it| ANSWER_BYTES.contains(it));
    let mut answer = vec![0; length.unwrap_or(0) as usize];
    stream.read_exact(&mut answer)?;
    Ok(answer)
}

fn authenticate(stream: &mut TcpStream, challenge: Challenge, key: &Key) -> Result<(), Refusal> {
    let nonce = random().map_err(Refusal::Unreachable)?;
    let proof = challenge.prove(key, Role::Client, &nonce);
    let sent = stream.write_all(&[nonce, proof].concat());
    match sent.and_then(|()| receive(stream)) {
        Ok(REFUSED) => {
            let origin = key.origin.clone();
            return Err(Refusal::OtherKey { origin });
        }
        Ok(theirs) if challenge.is_proved(key, Role::Server, &nonce, &theirs) => {}
        _ => return Err(Refusal::NoProof),
    }
    match receive(stream) {
        Ok([TURN]) => Ok(()),
        _ => Err(Refusal::Busy),
    }
}

fn receive<const N: usize>(stream: &mut TcpStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).map(|()| bytes)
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

impl Refusal {
    fn into_error(self, typed: &str) -> Error {
        let spelt = |[major, minor, patch]: [u8; 3]| format!("{major}.{minor}.{patch}");
        let (problem, fix) = match self {
            Self::Unreachable(error) => (
                &*format!("it cannot be reached: {error}"),
                "start `llama-hip rpc-server` there, and check its --host, the tunnel and any firewall",
            ),
            Self::NotAServer => ("it is not an RPC server", "check the port"),
            Self::NoAnswer => (
                "it is not an RPC server, or is one of a much older version",
                "check the port and any tunnel, and run the same release of llama-hip on both machines",
            ),
            Self::Version { theirs, ours } => (
                &*format!(
                    "it speaks version {} of the protocol, and we {}",
                    spelt(theirs),
                    spelt(ours)
                ),
                "run the same release of llama-hip on both machines",
            ),
            Self::Busy => (
                "it is busy with another client, or has stopped answering",
                "end the program that uses it, since a server has one client at a time",
            ),
            Self::NeedsKey => (
                "it needs a key",
                "leave out --no-auth (RpcAuth::Off), and set LLAMA_HIP_RPC_KEY to the server's key",
            ),
            Self::HasNoKey => (
                "it has no key, so it cannot prove that it is yours",
                "start this release's `llama-hip rpc-server` there without --no-auth; for llama.cpp's own server, pass --no-auth (RpcAuth::Off) here",
            ),
            Self::OtherKey { origin } => (
                &*format!("it refuses the key in {origin}"),
                "set LLAMA_HIP_RPC_KEY to the server's key; the server says where that is when it starts",
            ),
            Self::NoProof => (
                "it did not prove that it knows the key",
                "check the port and any tunnel, since another program may be listening there",
            ),
        };
        Error::remote(typed, problem, fix)
    }
}
