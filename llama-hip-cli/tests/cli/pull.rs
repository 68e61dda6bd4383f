//! `pull` and `show`, against hubs on loopback ports whose downloads never complete.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use tests::{Synthetic, WeightType};

use crate::command::{Finish, llama_hip};

/// Sends one byte of its model at a time if it `trickles`, and otherwise hangs up after the first.
fn faulty_hub(trickles: bool) -> String {
    const SIZE: usize = 1 << 20;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            let (oid, is_download) = ("0".repeat(40), head.contains("/resolve/"));
            let lfs = json!({"oid": "0".repeat(64), "size": SIZE});
            let body = match head.contains("/tree/") {
                _ if is_download => "G".into(),
                true => json!([{"type": "file", "path": "model.gguf", "size": SIZE, "oid": oid, "lfs": lfs}]).to_string(),
                false => json!({"sha": oid}).to_string(),
            };
            let length = if is_download { SIZE } else { body.len() };
            let _ = write!(
                stream,
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
            );
            while is_download && trickles && stream.write_all(b"G").is_ok() {
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
        }
    });
    url
}

fn pull(hub: &str, home: &Path) -> Command {
    with_hub("pull", hub, home)
}

fn with_hub(subcommand: &str, hub: &str, home: &Path) -> Command {
    let mut command = llama_hip(subcommand);
    command.env("HF_HOME", home).env("HF_HUB_CACHE", home);
    command.envs([
        ("HF_ENDPOINT", hub),
        ("HF_TOKEN", ""),
        ("HF_HUB_OFFLINE", "0"),
        ("NO_PROXY", "127.0.0.1"),
    ]);
    command
}

/// Answers only requests for a part of a file.
fn hub_of_headers(files: [(&'static str, Vec<u8>); 2]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let range = head
                .iter()
                .find_map(|it| it.strip_prefix("range: bytes=")?.split_once('-'));
            let oid = "0".repeat(40);
            let entry = |(path, bytes): &(_, Vec<u8>)| json!({"type": "file", "path": path, "size": bytes.len(), "oid": oid});
            let (status, body) = match (files.iter().find(|file| head[0].contains(file.0)), range) {
                (Some((_, bytes)), Some((first, last))) => (
                    206,
                    bytes[first.parse().unwrap()..=last.parse().unwrap()].into(),
                ),
                _ if head[0].contains("/tree/") => (
                    200,
                    serde_json::to_vec(&files.each_ref().map(entry)).unwrap(),
                ),
                _ => (200, json!({"sha": oid}).to_string().into()),
            };
            let head = format!(
                "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                body.len()
            );
            let _ = stream.write_all(&[head.into_bytes(), body].concat());
        }
    });
    url
}

#[test]
fn show_says_how_each_quantisation_would_fit_and_downloads_none() {
    let file = |weights| Synthetic::medium().weights(weights).gguf().bytes();
    let hub = hub_of_headers([
        ("m-F16.gguf", file(WeightType::F16)),
        ("m-Q8_0.gguf", file(WeightType::Q8_0)),
    ]);
    let home = tempfile::tempdir().unwrap();
    let show = |flags: &[&str]| {
        with_hub("show", &hub, home.path())
            .args(["owner/repo", "--device=cpu"])
            .with(flags)
    };

    let shown = show(&["--json", "--ctx=512"]).json();
    assert_eq!(
        [&shown["architecture"], &shown["path"]],
        [&json!("llama"), &json!(null)]
    );
    let [small, large] = [0, 1].map(|index| &shown["quantizations"][index]);
    assert_eq!(
        [&small["name"], &large["label"]],
        ["hf:owner/repo:Q8_0", "F16"]
    );
    assert_eq!(small["fit"], shown["fit"]);
    assert_eq!(large["fit"]["placement"]["context_size"], 512);

    let text = show(&["--memory-budget=1MiB", "--no-mmap"])
        .text()
        .to_owned();
    assert!(
        text.contains("Q8_0 (default)") && text.matches("does not fit").count() == 2,
        "{text}"
    );
    assert_eq!(std::fs::read_dir(&home).unwrap().count(), 0);
}

#[test]
fn a_local_file_is_its_own_path() {
    let model = Synthetic::llama().file();
    assert_eq!(
        llama_hip("pull").with(&[&model]).text(),
        format!("{}\n", model.display())
    );
}

#[test]
fn a_folder_named_like_an_address_is_that_folder() {
    let (hub, home) = (faulty_hub(false), tempfile::tempdir().unwrap());
    let folder = home.path().join("hf.co/owner/repo");
    std::fs::create_dir_all(&folder).unwrap();
    Synthetic::llama()
        .write(folder.join("m-Q8_0.gguf"))
        .unwrap();
    for name in [
        "hf.co/owner/repo",
        "'hf.co/owner/repo'",
        "hf.co/owner/repo:Q8_0",
    ] {
        let pulled = pull(&hub, home.path()).current_dir(&home).with(&[name]);
        let expected = Path::new("hf.co/owner/repo/m-Q8_0.gguf");
        assert_eq!(Path::new(pulled.text().trim_end()), expected);
    }
}

#[test]
fn a_broken_download_leaves_nothing_that_passes_for_a_model() {
    let (hub, home) = (faulty_hub(false), tempfile::tempdir().unwrap());
    let broken = pull(&hub, home.path()).with(&["hf:owner/repo"]);
    broken.fails_with("model.gguf");
    assert!(
        broken.stderr.starts_with("downloading model.gguf\n"),
        "{broken:#?}"
    );
    let offline = pull(&hub, home.path())
        .env("HF_HUB_OFFLINE", "1")
        .with(&["hf:owner/repo"]);
    offline.fails_with("owner/repo");
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_a_download_with_an_error() {
    use std::io::Read;

    use crate::command::{Ended, signal};

    let (hub, home) = (faulty_hub(true), tempfile::tempdir().unwrap());
    let mut child = pull(&hub, home.path())
        .arg("hf:owner/repo")
        .spawn()
        .unwrap();
    child.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    signal(child.id(), "INT");
    Ended::of(child).fails_with("cancelled");
}
