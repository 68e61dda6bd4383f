//! The `llama-hip` command for Windows, under Wine: its workers, and its libraries for pictures and RPC.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::{bundle, executable, place_model, wine};
use crate::debian::Root;
use crate::server::Server;
use crate::util;

const QUESTION: &str = "What is the capital of Japan?";
const SEEING_MODEL: &str = "hf:HuggingFaceTB/SmolVLM-256M-Instruct";

pub fn run() -> Result<()> {
    let (cross, scratch) = (wine::cross()?, util::scratch("windows-server")?);
    let program = executable(&mut cross.cargo(&["build", "--package=llama-hip-cli"]))?;
    let (folder, model, picture) = (
        scratch.join("我的 程序"),
        scratch.join("模型 one.gguf"),
        scratch.join("sign.png"),
    );
    bundle(&program, &folder)?;
    place_model(&model)?;
    let root = wine::root(&[])?;
    let llama_hip = |arguments: &[&str]| {
        let mut command = wine::command(&root, folder.join("bin/llama-hip.exe"));
        command.args(arguments).arg("--device=cpu");
        command
    };
    let model = wine::path(&model);
    check_workers(
        &root,
        Server::start(&mut llama_hip(&["serve", &model, "--temperature=0"]))?,
    )?;

    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let mut peer = llama_hip(&["rpc-server", &format!("--port={port}")])
        .stdout(Stdio::null())
        .spawn()?;
    let answer = wait_until("the RPC server listens", || {
        Ok(TcpStream::connect(("127.0.0.1", port)).is_ok())
    })
    .and_then(|()| {
        util::output(&mut llama_hip(&[
            "run",
            &model,
            QUESTION,
            "--json",
            "--temperature=0",
            &format!("--rpc=127.0.0.1:{port}"),
        ]))
    });
    peer.kill().and_then(|()| peer.wait())?;
    let answer = answer?;
    ensure!(
        answer.contains("Tokyo") && answer.contains(r#""backend":"rpc""#),
        "{answer}"
    );
    eprintln!("ok: a model runs on an RPC server");

    let synth = [
        "run",
        "--quiet",
        "--package=tests",
        "--bin=synth",
        "--no-default-features",
        "sign",
    ];
    util::run(util::cargo().args(synth).arg(&picture))?;
    let seeing = util::output(Command::new(super::cli()?).args(["pull", SEEING_MODEL]))?;
    wine::wait_for_server(&root)?;
    let root = root.share(util::cache()?.join("models"));
    let mut look = wine::command(&root, folder.join("bin/llama-hip.exe"));
    look.args([
        "run",
        &wine::path(seeing.as_ref()),
        "What does it say?",
        "--temperature=0",
        "--image",
    ]);
    let answer = util::output(look.arg(wine::path(&picture)))?;
    ensure!(answer.contains("STOP"), "{answer}");
    eprintln!("ok: a picture is read");

    let tests = ["test", "--no-run", "--package=tests", "--test=worker"];
    let mut messages = util::messages(&mut cross.cargo(&tests))?;
    messages.retain(|message| message["target"]["name"] == "worker");
    wine::wait_for_server(&root)?;
    let root = root.share(util::cache()?.join("run"));
    util::run(wine::command(&root, util::executable(&messages)?).args(["--skip", "real_"]))?;
    eprintln!("ok: the library's workers pass their tests");
    Ok(())
}

fn check_workers(root: &Root, server: Server) -> Result<()> {
    let ask = || {
        let request = json!({"messages": [{"role": "user", "content": QUESTION}]});
        let answer = server.post("/v1/chat/completions", &request)?.0.to_string();
        ensure!(answer.contains("Tokyo"), "{answer}");
        Ok(server.health()?["models"][0]["pid"].to_string())
    };
    let first = ask()?;
    util::output(wine::command(root, "taskkill").args(["/F", "/PID", &first]))?;
    ensure!(ask()? != first, "the worker was not killed");
    eprintln!("ok: a worker that is killed comes back");

    drop(server);
    wait_until("the worker ends", || {
        Ok(!util::output(&mut wine::command(root, "tasklist"))?.contains("llama-hip"))
    })?;
    eprintln!("ok: it ends with a server that is killed");
    Ok(())
}

fn wait_until(what: &str, mut is_so: impl FnMut() -> Result<bool>) -> Result<()> {
    for _ in 0..120 {
        if is_so()? {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(500));
    }
    bail!("waited in vain until {what}")
}
