//! Whatever ends a worker costs its requests, and not the program.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use llama_hip::{Engine, Error, GenerateOptions, ModelOptions, Reply, RpcAuth, RpcServer};
use tests::{Rng, Synthetic, damage};

use crate::support::{complete, in_worker, is_alive, kill, on_cpu};

/// Makes this program one of the applications below, and no test runner.
pub const APPLICATION: &str = "WORKER_TEST_APPLICATION";
pub const WITHOUT_THE_LINE: &str = "without the line";
const HANG_TIMEOUT: Duration = Duration::from_secs(10);

pub fn application(name: &str) {
    let argument = std::env::args().nth(1).unwrap();
    if name == "rpc" {
        let server = RpcServer::new()
            .auth(RpcAuth::Off)
            .device(llama_hip::Device::Cpu);
        let Err(error) = server.threads(1).serve(&argument, |it| println!("{it}"));
        panic!("{error}");
    }
    let options = match name {
        "gpu" => ModelOptions::new().qualify(false).threads(1),
        _ => on_cpu(),
    };
    let engine = Engine::load(argument, &options, &in_worker().hang_timeout(HANG_TIMEOUT));
    match engine.and_then(|engine| complete(&engine, "Hi").map(|_| engine)) {
        Ok(engine) => {
            println!("{}", engine.worker_id().unwrap());
            std::io::stdin().lines().for_each(drop);
        }
        Err(error) => println!("survived: {}", error.to_string().replace('\n', " ")),
    }
}

fn start(name: &str, argument: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env(APPLICATION, name).arg(argument);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

fn first_line(child: &mut Child) -> String {
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.next().unwrap().unwrap()
}

fn endless() -> tempfile::TempPath {
    Synthetic::saying("On and on")
        .endlessly()
        .context_length(1 << 17)
        .file()
}

fn amid_a_reply(engine: &Engine) -> Reply<'static> {
    let options = GenerateOptions::new().speculate(false);
    let mut reply = engine.complete("Hi", &options).unwrap().blocking();
    reply.next().unwrap().unwrap();
    reply
}

#[track_caller]
fn assert_fails_and_recovers(engine: &Engine, reply: Reply<'_>, cause: &str) {
    let error = reply.finish().unwrap_err();
    assert!(
        matches!(error, Error::Worker(_)) && error.message().contains(cause),
        "{error}"
    );
    assert!(
        complete(engine, "Hi")
            .unwrap()
            .text
            .starts_with("On and on")
    );
}

pub fn a_killed_worker_fails_its_reply_and_the_next_one_works() {
    let file = endless();
    let engine = Engine::load(&file, &on_cpu(), &in_worker()).unwrap();
    let (reply, first) = (amid_a_reply(&engine), engine.worker_id().unwrap());
    kill(first);
    assert_fails_and_recovers(&engine, reply, "process ended");
    assert_ne!(engine.worker_id(), Some(first));

    // One that dies while idle costs no request.
    kill(engine.worker_id().unwrap());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| complete(&engine, "Hi").unwrap());
        }
    });
}

#[cfg(unix)]
pub fn so_does_one_that_hangs() {
    let file = endless();
    let engine = Engine::load(&file, &on_cpu(), &in_worker().hang_timeout(HANG_TIMEOUT)).unwrap();
    let (reply, first) = (amid_a_reply(&engine), engine.worker_id().unwrap());
    let stop = format!("kill -STOP {first}");
    assert!(
        Command::new("sh")
            .args(["-c", &stop])
            .status()
            .unwrap()
            .success()
    );
    assert_fails_and_recovers(&engine, reply, "no progress");
    assert!(!is_alive(first));
}

pub fn so_does_one_that_loses_its_rpc_server() {
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let serve = || {
        let mut server = start("rpc", address.to_string()).spawn().unwrap();
        first_line(&mut server);
        server
    };
    let end = |mut server: Child| server.kill().and_then(|()| server.wait()).unwrap();
    let (file, server) = (endless(), serve());
    let options = on_cpu().rpc([address.to_string()]).rpc_auth(RpcAuth::Off);
    let engine = Engine::load(&file, &options, &in_worker()).unwrap();
    assert_eq!(engine.placement().backend(), "rpc");
    let reply = amid_a_reply(&engine);
    end(server);
    assert!(matches!(
        reply.finish(),
        Err(Error::Worker(_) | Error::Inference { .. })
    ));
    assert!(matches!(complete(&engine, "Hi"), Err(Error::Remote { .. })));
    let server = serve();
    let recovered = complete(&engine, "Hi");
    end(server);
    assert!(recovered.unwrap().text.starts_with("On and on"));
}

#[cfg(target_os = "linux")]
pub fn a_gpu_that_aborts_or_hangs_ends_no_program() {
    let (file, folder) = (Synthetic::llama().file(), tempfile::tempdir().unwrap());
    tests::stand_in::libraries(
        ggml_hip_sys::runtime().unwrap().dir(),
        &["hip"],
        folder.path(),
    );
    let cases = [
        ("a", "process ended"),
        ("A", "process ended"),
        ("c", "process ended"),
        ("n", "not finite"),
        ("h", "no progress"),
        ("H", "no progress"),
    ];
    let applications = cases.map(|(letter, _)| {
        (start("gpu", &file).current_dir(&folder))
            .env("LLAMA_HIP_LIB_DIR", folder.path())
            .env("LLAMA_HIP_CACHE", folder.path().join(letter))
            .env("STAND_IN_HIP", letter)
            .spawn()
            .unwrap()
    });
    for (mut application, (letter, cause)) in applications.into_iter().zip(cases) {
        let said = first_line(&mut application);
        assert!(
            said.starts_with("survived") && said.contains(cause),
            "{letter}: {said}"
        );
        assert!(application.wait().unwrap().success());
    }
}

pub fn no_damaged_gguf_ends_the_program() {
    let sound = Synthetic::llama().width(64).context_length(256).gguf();
    let (bytes, folder) = (sound.bytes(), tempfile::tempdir().unwrap());
    let runs = |case: &usize| {
        let path = folder.path().join(format!("{case}.gguf"));
        let damaged = damage::gguf(&sound, &bytes, &mut Rng::named(1, &case.to_string()));
        std::fs::write(&path, damaged).unwrap();
        let engine = Engine::load(&path, &on_cpu(), &in_worker());
        let output = engine.and_then(|engine| complete(&engine, "Hi"));
        assert!(
            output.as_ref().err().is_none_or(|it| it.fix().is_some()),
            "{case}: {output:?}"
        );
        output.is_ok()
    };
    assert!((25..250).contains(&(0..500).filter(runs).count()));
}

pub fn a_worker_ends_with_its_model_and_with_its_program() {
    let file = endless();
    let load = || Engine::load(&file, &on_cpu(), &in_worker()).unwrap();
    let worker = load().worker_id().unwrap();
    assert!(!is_alive(worker));

    let engine = load();
    let (reply, worker) = (amid_a_reply(&engine), engine.worker_id().unwrap());
    assert!(is_alive(worker));
    engine.model().unload();
    assert!(!is_alive(worker) && !engine.is_running());
    assert!(matches!(reply.finish(), Err(Error::Unloaded)));
    assert!(matches!(complete(&engine, "Hi"), Err(Error::Unloaded)));

    let mut application = start("waiting", &file).spawn().unwrap();
    let worker = first_line(&mut application).parse().unwrap();
    application
        .kill()
        .and_then(|()| application.wait())
        .unwrap();
    let is_gone = |_| {
        std::thread::sleep(Duration::from_millis(50));
        !is_alive(worker)
    };
    assert!((0..1200).any(is_gone));
}

pub fn a_program_without_the_line_is_told_and_starts_nothing() {
    let file = Synthetic::llama().file();
    let output = start(WITHOUT_THE_LINE, &file).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(
        said.contains("cannot run as a worker") && said.contains("run_if_worker"),
        "{said}"
    );
}
