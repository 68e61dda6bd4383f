//! A server's port. ggml serves one client at a time, so handshakes run side by side on another
//! thread, where a client that is silent or has no key keeps nobody waiting.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{self, SocketAddrV4};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};

use super::handshake::{Challenge, HELLO, Nonce, Proof, REFUSED, Role, ServerInfo, TURN};
use super::key::Key;
use super::socket;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// A further one evicts the oldest, so that idle connections cannot keep a client out.
const MAX_HANDSHAKES: usize = 256;
/// Clients that wait for their turn. A further one is told that the server is busy.
const MAX_WAITING: usize = 64;
/// After this many new connections, those that have begun are heard again.
const ACCEPTS_AT_ONCE: usize = 16;
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

const STOP: Token = Token(0);
const PORT: Token = Token(1);

/// Listens until it is dropped.
pub(super) struct Listener {
    pub(super) address: SocketAddrV4,
    has_key: bool,
    waiting: Receiver<net::TcpStream>,
    stop: Waker,
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl Listener {
    pub(super) fn bind(
        mut address: SocketAddrV4,
        key: Option<Key>,
        server: ServerInfo,
    ) -> io::Result<Self> {
        let (mut port, poll) = (TcpListener::bind(address.into())?, Poll::new()?);
        address.set_port(port.local_addr()?.port());
        (poll.registry()).register(&mut port, PORT, Interest::READABLE)?;
        let stop = Waker::new(poll.registry(), STOP)?;
        let (admitted, waiting) = mpsc::sync_channel(MAX_WAITING);
        let has_key = key.is_some();
        let handshakes = Handshakes {
            poll,
            port,
            key,
            server,
            running: BTreeMap::new(),
            newest: PORT,
            admitted,
        };
        let thread = thread::Builder::new().name("llama-hip-rpc".into());
        Ok(Self {
            address,
            has_key,
            waiting,
            stop,
            thread: Some(thread.spawn(|| handshakes.run())?),
        })
    }

    /// Waits for the next client that has proved itself. `None` if the port has failed.
    pub(super) fn accept(&self) -> Option<net::TcpStream> {
        let is_told = |mut stream: &net::TcpStream| stream.write_all(&[TURN]).is_ok();
        (self.waiting.iter()).find(|stream| !self.has_key || is_told(stream))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if self.stop.wake().is_ok() {
            self.thread.take().map(JoinHandle::join);
        }
    }
}

struct Handshakes {
    poll: Poll,
    port: TcpListener,
    key: Option<Key>,
    server: ServerInfo,
    /// The oldest first.
    running: BTreeMap<Token, Handshake>,
    newest: Token,
    admitted: SyncSender<net::TcpStream>,
}

impl Handshakes {
    fn run(mut self) -> io::Result<()> {
        let mut events = Events::with_capacity(MAX_HANDSHAKES);
        loop {
            let next_accept = self.accept_some();
            let now = Instant::now();
            self.running.retain(|_, it| it.deadline > now);
            let next_deadline = self.running.values().next().map(|it| it.deadline - now);
            let timeout = next_accept.into_iter().chain(next_deadline).min();
            match self.poll.poll(&mut events, timeout) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            for event in &events {
                match event.token() {
                    STOP => return Ok(()),
                    token => self.advance(token),
                }
            }
        }
    }

    /// Says how soon to call it again, if no event will tell.
    fn accept_some(&mut self) -> Option<Duration> {
        for _ in 0..ACCEPTS_AT_ONCE {
            match self
                .port
                .accept()
                .and_then(|(stream, _)| self.begin(stream))
            {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
                Err(_) => return Some(AFTER_FAILED_ACCEPT),
            }
        }
        Some(Duration::ZERO)
    }

    fn begin(&mut self, mut stream: TcpStream) -> io::Result<()> {
        self.newest.0 += 1;
        (self.poll.registry()).register(&mut stream, self.newest, Interest::READABLE)?;
        if self.running.len() == MAX_HANDSHAKES {
            self.running.pop_first();
        }
        let handshake = Handshake {
            stream,
            challenge: Challenge::new(self.server)?,
            received: Vec::new(),
            deadline: Instant::now() + HANDSHAKE_TIME,
        };
        self.running.insert(self.newest, handshake);
        Ok(())
    }

    fn advance(&mut self, token: Token) {
        let Some(mut handshake) = self.running.remove(&token) else {
            return;
        };
        match handshake.finish(self.key.as_ref()) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.running.insert(token, handshake);
            }
            result => {
                if let Err(error) = result.and_then(|()| self.admit(handshake.stream)) {
                    tracing::debug!(target: "llama_hip", "a connection was refused: {error}");
                }
            }
        }
    }

    fn admit(&self, mut stream: TcpStream) -> io::Result<()> {
        self.poll.registry().deregister(&mut stream)?;
        let stream = net::TcpStream::from(stream);
        socket::prepare_accepted(&stream)?;
        (self.admitted.try_send(stream)).map_err(|_| io::Error::other("too many clients wait"))
    }
}

struct Handshake {
    stream: TcpStream,
    challenge: Challenge,
    received: Vec<u8>,
    deadline: Instant,
}

impl Handshake {
    /// Goes on from where it last gave `WouldBlock`. What it writes is too short to block.
    fn finish(&mut self, key: Option<&Key>) -> io::Result<()> {
        let not_ggml = || io::Error::other("it is not an RPC client");
        let Some(key) = key else {
            // ggml must read this message itself.
            let mut first = [0];
            self.stream.peek(&mut first)?;
            return (first[0] == HELLO[0]).then_some(()).ok_or_else(not_ggml);
        };
        if self.received.len() < HELLO.len() {
            self.receive_up_to(HELLO.len())?;
            if self.received[0] != HELLO[0] {
                return Err(not_ggml());
            }
            self.stream.write_all(&self.challenge.frame())?;
        }
        self.receive_up_to(HELLO.len() + size_of::<(Nonce, Proof)>())?;
        let (nonce, proof) = self.received[HELLO.len()..].split_at(size_of::<Nonce>());
        if !self.challenge.is_proved(key, Role::Client, nonce, proof) {
            self.stream.write_all(&REFUSED)?;
            return Err(io::Error::other("it has another key"));
        }
        (self.stream).write_all(&self.challenge.prove(key, Role::Server, nonce))
    }

    fn receive_up_to(&mut self, total: usize) -> io::Result<()> {
        let missing = (total - self.received.len()) as u64;
        ((&self.stream).take(missing)).read_to_end(&mut self.received)?;
        match self.received.len() == total {
            true => Ok(()),
            false => Err(ErrorKind::UnexpectedEof.into()),
        }
    }
}
