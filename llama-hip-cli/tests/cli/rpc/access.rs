//! Who may use a server, and which servers a client will use.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use tests::Synthetic;

use super::{Peer, listen, run_on};
use crate::command::{Finish, keep_rpc_key_in, llama_hip};

const HELLO: u8 = 14;
const DEVICE_COUNT: u8 = 15;
const COMM_INIT: u8 = 20;

fn framed(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u64).to_le_bytes(), bytes].concat()
}

/// Sends one of ggml's commands, and gives the answer.
fn ask(mut stream: &TcpStream, command: u8, argument: &[u8]) -> Vec<u8> {
    (stream.write_all(&[vec![command], framed(argument)].concat())).unwrap();
    let mut length = [0; 8];
    stream.read_exact(&mut length).unwrap();
    let mut answer = vec![0; u64::from_le_bytes(length) as usize];
    stream.read_exact(&mut answer).unwrap();
    answer
}

#[test]
fn another_user_needs_the_key_and_then_only_its_variable() {
    let (model, peer) = (Synthetic::llama().file(), Peer::start(&[]));
    let (_, rest) = peer.log.split_once("clients need the key in ").unwrap();
    let file = rest.split_inclusive("rpc-key").next().unwrap();
    let key = std::fs::read_to_string(file).unwrap();
    assert!(!peer.log.contains(key.trim()));

    let home = tempfile::tempdir().unwrap();
    let as_other_user = || {
        let mut run = run_on(&model, &peer.address);
        keep_rpc_key_in(run.args(["-n4", "hi"]), home.path());
        run
    };
    let ended = as_other_user().with(&["--json"]);
    ended.fails_with("it refuses the key in ");
    let own = run_on(&model, &peer.address).with(&["-n4", "hi", "--json"]);
    let mut with_key = as_other_user();
    let other = with_key.env("LLAMA_HIP_RPC_KEY", key).with(&["--json"]);
    assert_eq!(other.json()["tokens"], own.json()["tokens"]);
    assert_eq!(other.json()["backend"], "rpc");
}

#[test]
fn ggml_answers_no_command_of_a_client_without_the_key() {
    let peer = Peer::start(&[]);
    let mut stream = TcpStream::connect(&peer.address).unwrap();
    assert!(ask(&stream, HELLO, &[0; 24]).starts_with(b"key1"));
    let command = [vec![DEVICE_COUNT], framed(&[])].concat();
    stream.write_all(&command.repeat(8)[..64]).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer).unwrap();
    assert_eq!(answer, [0; 32]);
}

#[test]
fn a_server_that_cannot_prove_the_key_is_sent_nothing_more() {
    let (model, peer) = (Synthetic::llama().file(), Peer::start(&[]));
    let challenge = ask(&TcpStream::connect(&peer.address).unwrap(), HELLO, &[0; 24]);
    let (sender, received) = std::sync::mpsc::channel();
    let address = listen(move |mut client| {
        client.read_exact(&mut [0; 33]).unwrap();
        client.write_all(&framed(&challenge)).unwrap();
        let mut nonce_and_proof = [0; 64];
        client.read_exact(&mut nonce_and_proof).unwrap();
        // The client's own proof, in place of a server's.
        client.write_all(&nonce_and_proof[32..]).unwrap();
        sender.send(client.read(&mut [0]).unwrap()).unwrap();
    });
    let ended = run_on(&model, &address).with(&["hi"]);
    ended.fails_with("did not prove that it knows the key");
    assert_eq!(received.recv(), Ok(0));
}

#[test]
fn connections_that_say_nothing_or_stop_halfway_keep_no_client_out() {
    for (flags, start) in [(&[][..], &[HELLO][..]), (&["--no-auth"], &[])] {
        let peer = Peer::start(flags);
        // More than the server keeps.
        let _idle = Vec::from_iter((0..300).map(|index| {
            let mut stream = TcpStream::connect(&peer.address).unwrap();
            let is_halfway = index % 2 == 0;
            (stream.write_all(if is_halfway { start } else { &[] })).unwrap();
            stream
        }));
        let mut doctor = llama_hip("doctor");
        let doctor = doctor.args(flags).with(&["--json", "--rpc", &peer.address]);
        let server = &doctor.json()["pool"]["servers"][0];
        assert!(server["memory_free"][0].is_u64(), "{server}");
    }
}

#[test]
fn no_auth_is_ggmls_own_protocol_and_must_be_asked_for_at_both_ends() {
    let (model, keyed) = (Synthetic::llama().file(), Peer::start(&[]));
    let open = Peer::start(&["--no-auth"]);
    assert!(open.log.contains("authentication is off"), "{}", open.log);
    let run = |peer: &Peer, flags: &[&str]| {
        let mut run = run_on(&model, &peer.address);
        run.args(flags).with(&["-n4", "--json", "hi"])
    };
    run(&open, &[]).fails_with("it has no key");
    run(&keyed, &["--no-auth"]).fails_with("it needs a key");
    assert_eq!(
        run(&open, &["--no-auth"]).json()["tokens"],
        run(&keyed, &[]).json()["tokens"]
    );

    let stream = TcpStream::connect(&open.address).unwrap();
    ask(&stream, HELLO, &[0; 24]);
    assert_eq!(ask(&stream, DEVICE_COUNT, &[]), 1u32.to_le_bytes());
    // Upstream's server would now wait for another server, on a further port.
    let free = TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr());
    let device_rank_world_port = [0, 0, 2, free.unwrap().port().into()].map(u32::to_le_bytes);
    let request = [device_rank_world_port.as_flattened(), &[0; 64]].concat();
    assert_eq!(ask(&stream, COMM_INIT, &request), [0]);
}
