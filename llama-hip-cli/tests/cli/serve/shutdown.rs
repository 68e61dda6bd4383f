//! Ctrl-C and SIGTERM.

use std::io::Read;
use std::net::TcpStream;

use super::server::{Server, endless};
use crate::command::signal;

/// The rest of a stream, when the signal comes just after its start.
fn stopped_during(name: &str, max_tokens: Option<usize>) -> String {
    let (mut server, mut request) = (Server::tireless(&[]), endless());
    request["max_tokens"] = max_tokens.into();
    let _idle = TcpStream::connect(&server.address).unwrap();
    let (mut socket, mut rest) = (server.occupy(&request), String::new());
    signal(server.child.id(), name);
    socket.read_to_string(&mut rest).unwrap();
    assert_eq!(server.child.wait().unwrap().code(), Some(0));
    rest
}

#[test]
fn a_short_answer_is_finished_first() {
    assert!(stopped_during("INT", Some(100)).contains("data: [DONE]"));
}

#[test]
fn an_endless_answer_is_told_why_it_ends() {
    let rest = stopped_during("TERM", None);
    assert!(rest.contains("shutting_down") && !rest.contains("data: [DONE]"));
}
