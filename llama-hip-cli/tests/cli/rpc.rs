//! A model spread over servers on loopback.

mod access;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use serde_json::json;
use tempfile::TempDir;
use tests::{Synthetic, reference, smollm2};

use crate::command::{Finish, greedy, llama_hip};
use crate::serve::server::Server;

struct Peer {
    child: Child,
    address: String,
    log: String,
    cache: TempDir,
}

impl Peer {
    fn start(flags: &[&str]) -> Self {
        Self::start_as(llama_hip("rpc-server").arg("--device=cpu"), flags)
    }

    fn start_as(command: &mut Command, flags: &[&str]) -> Self {
        let cache = tempfile::tempdir().unwrap();
        command.env("LLAMA_HIP_CACHE", cache.path());
        command.arg("--threads=1").args(flags);
        command.args((!flags.concat().contains("--port")).then_some("--port=0"));
        let mut child = command.stdout(std::process::Stdio::null()).spawn().unwrap();
        let (mut lines, mut log) = (
            BufReader::new(child.stderr.take().unwrap())
                .lines()
                .map_while(Result::ok),
            String::new(),
        );
        let address = lines
            .by_ref()
            .inspect(|line| log += line)
            .find_map(|line| Some(line.strip_prefix("listening on ")?.to_owned()));
        thread::spawn(move || lines.for_each(|line| eprintln!("{line}")));
        Self {
            child,
            address: address.expect(&log),
            log,
            cache,
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn run_on(model: &Path, addresses: &str) -> Command {
    let mut command = greedy("run", model);
    command.args(["--rpc", addresses, "--ctx=256"]);
    command
}

/// Answers each connection with `talk`, and gives its address.
fn listen(talk: impl Fn(TcpStream) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || listener.incoming().flatten().for_each(talk));
    address
}

#[test]
fn two_servers_that_are_each_too_small_give_the_reference_text() {
    let (model, case) = (smollm2(), reference().chat.remove(0));
    let budget = format!(
        "--memory-budget={}",
        model.metadata().unwrap().len() * 3 / 4
    );
    let peers = [(); 2].map(|()| Peer::start(&[&budget]));
    assert!(!peers[0].log.contains("authentication"));
    let both = format!("{}, {}", peers[0].address, peers[1].address);
    let ended =
        run_on(&model, &both).with(&["--json", &format!("-n{}", case.tokens.len()), &case.user]);
    assert_eq!(ended.json()["tokens"], json!(case.tokens));
    let has_layers = |text: &str| {
        peers
            .iter()
            .all(|peer| text.contains(&format!("{} (", peer.address)))
            && !text.contains("(0 of")
    };
    assert!(
        has_layers(&ended.stderr) && ended.json()["gpu_layers"] == 31,
        "{ended:#?}"
    );

    let doctor = llama_hip("doctor")
        .args(["--json", "--rpc", &both, "--model"])
        .with(&[&model])
        .json();
    assert!(
        has_layers(doctor["pool"]["placement"].as_str().unwrap()),
        "{doctor}"
    );
    run_on(&model, &peers[0].address)
        .with(&["--gpu-layers=31", "hi"])
        .fails_with("memory");
}

#[test]
fn each_kind_of_wrong_server_is_named_before_a_weight_is_sent() {
    let (model, peer) = (Synthetic::llama().file(), Peer::start(&[]));
    let closed = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    let (web, _client) = (
        Server::start(&model, &[]),
        Server::start(&model, &["--rpc", &peer.address]),
    );
    let other_version = listen(|mut socket| {
        socket.read_exact(&mut [0; 33]).unwrap();
        socket
            .write_all(&[3, 0, 0, 0, 0, 0, 0, 0, 99, 1, 0])
            .unwrap();
    });
    for (address, cause) in [
        (&*closed, "cannot be reached"),
        (&web.address, "not an RPC server"),
        (&other_version, "version 99.1.0"),
        (&peer.address, "busy with another client"),
    ] {
        run_on(&model, address).with(&["hi"]).fails_with(cause);
    }
}

#[test]
fn a_second_load_sends_no_large_tensor_unless_its_cached_copy_is_damaged() {
    let (model, peer, sent) = (smollm2(), Peer::start(&[]), Arc::new(AtomicU64::new(0)));
    let (address, counted) = (peer.address.clone(), Arc::clone(&sent));
    let relay = listen(move |client| {
        let server = TcpStream::connect(&address).unwrap();
        let pass = |mut from: &TcpStream, mut to: &TcpStream| {
            to.set_nodelay(true).unwrap();
            let bytes = io::copy(&mut from, &mut to).unwrap_or_default();
            let _ = to.shutdown(Shutdown::Write);
            bytes
        };
        thread::scope(|scope| {
            scope.spawn(|| pass(&server, &client));
            counted.fetch_add(pass(&client, &server), Ordering::Relaxed);
        });
    });
    let run = || {
        let text = run_on(&model, &relay)
            .with(&["-n4", "hi"])
            .text()
            .to_owned();
        let bytes = crate::serve::server::eventually(|| {
            (sent.load(Ordering::Relaxed) > 1 << 20).then(|| sent.swap(0, Ordering::Relaxed))
        });
        (text, bytes)
    };
    let (first, second) = (run(), run());
    // The output matrix is this model's only tensor over 10 MiB.
    const LARGE: u64 = 49152 * 576 * 2;
    let saved = first.1 - second.1;
    assert!(saved.abs_diff(LARGE) < 1 << 16, "{first:?} {second:?}");
    assert_eq!(first.0, second.0);

    let entries = std::fs::read_dir(peer.cache.path().join("rpc")).unwrap();
    let mut files = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    files.retain(|file| file.extension().is_none());
    let [tensor] = &files[..] else {
        panic!("{files:?}")
    };
    let file = std::fs::File::options().write(true).open(tensor).unwrap();
    file.set_len(LARGE / 100).unwrap();
    drop(file);
    assert_eq!(run(), first);
    assert_eq!(tensor.metadata().unwrap().len(), LARGE);
}

#[cfg(unix)]
#[test]
fn under_serve_a_peer_that_dies_or_falls_silent_gives_an_error_and_the_model_returns_with_it() {
    use crate::command::signal;
    use crate::serve::server::{COMPLETIONS, endless, eventually, short};

    let mut peer = Peer::start(&[]);
    let port = format!("--port={}", peer.address.split_once(':').unwrap().1);
    let server = Server::tireless(&["--rpc", &peer.address, "--hang-timeout=8"]);
    let expected = server.ask("any");
    for (name, cause) in [("KILL", "process ended"), ("STOP", "no progress")] {
        let (mut running, mut rest) = (server.occupy(&endless()), String::new());
        running.read_exact(&mut [0; 1000]).unwrap();
        signal(peer.child.id(), name);
        running.read_to_string(&mut rest).unwrap();
        assert!(rest.contains(cause) && rest.contains("--rpc"), "{rest}");
        drop(peer);
        eventually(|| {
            Some(server.post(COMPLETIONS, &short("any")))
                .filter(|answer| answer.body.contains("cannot be reached"))
        });

        peer = Peer::start(&[&port]);
        eventually(|| (server.get("/health").status == 200).then_some(()));
        assert_eq!(server.ask("any"), expected);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_model_that_fits_the_local_gpu_uses_no_server() {
    let (model, peer) = (Synthetic::llama().file(), Peer::start(&[]));
    let libraries = crate::stand_in::Libraries::with(&["hip"]);
    let mut run = libraries.command("hip=s", "run");
    let ended = run
        .arg(&model)
        .with(&["--json", "-n1", "--rpc", &peer.address, "hi"]);
    assert_eq!(ended.json()["backend"], "hip");
    assert!(ended.stderr.contains("no RPC server is used"), "{ended:#?}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_servers_gpu_that_gets_flash_attention_wrong_never_runs_it() {
    let (model, libraries) = (
        Synthetic::llama().file(),
        crate::stand_in::Libraries::with(&["hip"]),
    );
    let start = |flags| Peer::start_as(&mut libraries.command("hip=f", "rpc-server"), flags);
    let (peer, request) = (start(&[]), ["--json", "-n8", "hi"]);
    assert!(peer.log.contains("clients will not use it"), "{}", peer.log);
    let expected = greedy("run", &model)
        .arg("--flash-attention=off")
        .with(&request);
    let ended = run_on(&model, &peer.address).with(&request);
    assert_eq!(ended.json()["tokens"], expected.json()["tokens"]);
    run_on(&model, &peer.address)
        .with(&["--flash-attention=on", "hi"])
        .fails_with("flash attention fails its check there");
    assert!(start(&["--no-auth"]).log.contains("offering the CPU"));
}
