//! `list`, `show`, `remove`, `serve --all` and `bundle --model`, in a home of their own.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use tests::Synthetic;

use crate::command::Finish;
use crate::home::Home;
use crate::serve::server::{COMPLETIONS, Server, eventually, short};

#[test]
fn what_is_listed_can_be_shown_served_and_unless_it_is_ollamas_removed() {
    let home = Home::new();
    let list = || home.command("list").with(&["--json"]).json()["models"].take();
    let (import, ollama) = (list()[0].take(), list()[1].take());
    assert_eq!(
        [&import["origin"], &ollama["name"]],
        ["import", "ollama:tiny:latest"]
    );
    let (name, path) = (
        import["name"].as_str().unwrap(),
        Path::new(import["path"].as_str().unwrap()),
    );
    assert_eq!(import["bytes"], path.metadata().unwrap().len());
    assert!(home.command("list").with(&[""; 0]).text().contains(name));

    let shown = home.command("show").with(&[name, "--json"]).json();
    assert_eq!(
        [&shown["architecture"], &shown["quantization"]],
        ["llama", "F16"]
    );
    assert!(
        home.command("show")
            .with(&["ollama:tiny"])
            .text()
            .contains("completion, vision")
    );
    home.command("show")
        .with(&["hf:owner/absent"])
        .fails_with("pull");

    let server = Server::spawn(home.command("serve").args(["--all", "--threads=1"]));
    assert_ne!(server.ask("tiny"), server.ask(name));
    drop(server);

    home.command("remove")
        .with(&["ollama:tiny"])
        .fails_with("ollama rm");
    assert!(
        home.command("remove")
            .with(&[name, "--dry-run"])
            .text()
            .contains("would free")
            && path.exists()
    );
    assert!(
        home.command("remove")
            .with(&[home.path("mine")])
            .text()
            .starts_with("freed ")
    );
    assert_eq!(list(), json!([ollama]));
    assert!(!path.exists() && home.path("mine/config.json").exists());
}

#[test]
fn a_model_is_found_by_a_part_of_its_name_but_removed_only_by_the_whole() {
    let home = Home::new();
    for repository in ["Owner/Smol-135M", "Owner/Smol-360M"] {
        home.download(repository, &Synthetic::saying(repository));
    }
    let run = |name| {
        home.command("run")
            .with(&[name, "hi", "--device=cpu", "-t1"])
    };
    for name in [
        "135m",
        "SMOL-135",
        " 'owner/smol-135m' ",
        "Owner/Smol-135M:Q8_0",
    ] {
        assert_eq!(run(name).text(), "Owner/Smol-135M\n", "{name}");
    }
    assert!(run("360").stderr.contains("360 is hf:Owner/Smol-360M:Q8_0"));
    run("smol")
        .fails_with("type more of one:\n  hf:Owner/Smol-135M:Q8_0\n  hf:Owner/Smol-360M:Q8_0");
    run("smoll-135").fails_with("did you mean hf:Owner/Smol-135M:Q8_0");
    run("Owner/Smol").fails_with("Owner/Smol is not in");
    run("./135m").fails_with("there is no file ./135m");
    home.command("remove")
        .with(&["135m"])
        .fails_with("a name from `llama-hip list`");

    let shown = home
        .command("show")
        .with(&["MINE", "--json", "--ctx=256"])
        .json();
    assert_eq!(shown["fit"]["placement"]["context_size"], 256);
    let unnamed = home.command("run").with(&[""; 0]);
    assert!(unnamed.code == Some(2) && unnamed.stderr.contains("no model is named"));
}

#[test]
fn a_local_gguf_is_quantised_once() {
    let home = Home::empty();
    home.write("my model.gguf", &Synthetic::medium().gguf().bytes());
    let name = |tag: &str| format!("{}:{tag}", home.path("my model.gguf").display());
    let pull = |name: &str| home.command("pull").with(&[name]);
    home.command("show")
        .with(&[name("q8_0")])
        .fails_with("pull");
    let (made, again) = (pull(&name("q8_0")), pull(&name("Q8_0")));
    assert!(made.stderr.contains("quantising") && again.stderr.is_empty());
    assert_eq!(made.text(), again.text());
    let shown = home.command("show").with(&["my_model", "--json"]).json();
    assert_eq!(shown["quantization"], "Q8_0");

    pull(&name("Q9")).fails_with("Q4_K_M");
    pull(&format!("{}:Q4_0", made.text().trim_end())).fails_with("quantised already");
    home.command("remove").with(&[name("Q8_0")]).text();
    assert!(!Path::new(made.text().trim_end()).exists() && home.path("my model.gguf").exists());
}

#[test]
fn models_come_and_go_while_all_are_served() {
    let home = Home::empty();
    let server = Server::spawn(home.command("serve").args(["--device=cpu", "--threads=1"]));
    let listed = || {
        server.get("/v1/models").json()["data"]
            .as_array()
            .unwrap()
            .len()
    };
    let ask = |name| server.post(COMPLETIONS, &json!({"model": name, "prompt": "hi"}));
    ask("any").is_refused(404, "llama-hip pull");

    for repository in ["owner/one", "owner/two"] {
        home.download(repository, &Synthetic::saying(repository));
    }
    assert_eq!(
        ask("owner/two:q8_0").json()["choices"][0]["text"],
        "owner/two"
    );
    assert_eq!(listed(), 2);
    let path = Synthetic::llama().file();
    for name in ["hf:owner/three", path.to_str().unwrap()] {
        server
            .post(COMPLETIONS, &short(name))
            .is_refused(404, "not found");
    }

    let worker = server.model(1)["pid"].as_u64().unwrap();
    home.command("remove").with(&["hf:owner/two:Q8_0"]).text();
    assert_eq!(listed(), 1);
    ask("owner/two:q8_0").is_refused(404, "name one of hf:owner/one:Q8_0");
    eventually(|| (!Path::new(&format!("/proc/{worker}")).exists()).then_some(()));
    assert!(
        server
            .get("/metrics")
            .body
            .contains("model_loaded{model=\"hf:owner/two:Q8_0\"} 0")
    );

    home.download("owner/two", &Synthetic::saying("back"));
    eventually(|| server.get("/health").json()["models"].get(1).map(drop));
    assert_eq!(ask("owner/two:q8_0").json()["choices"][0]["text"], "back");
}

#[test]
fn a_bundle_takes_a_model_and_its_projector_along() {
    let (home, program) = (Home::new(), env!("CARGO_BIN_EXE_llama-hip"));
    let bundle = || {
        home.command("bundle")
            .args([program, "--model=ollama:tiny", "--out"])
            .with(&[home.path("dist")])
    };
    let bundled = bundle().text().trim_end().to_owned();
    let shown = Command::new(bundled)
        .args(["show", "--json"])
        .arg(home.path("dist/models/ollama-tiny.gguf"))
        .output();
    let shown: serde_json::Value = serde_json::from_slice(&shown.unwrap().stdout).unwrap();
    assert_eq!(shown["abilities"], json!(["completion", "vision"]));
    home.command("bundle")
        .args([
            program,
            "--model=ollama:tiny",
            "--model=ollama:tiny",
            "--out",
        ])
        .with(&[home.path("dist")])
        .fails_with("cannot be models");
}

#[test]
fn a_bundled_program_finds_its_models_by_the_names_that_it_was_written_with() {
    let (home, program) = (Home::new(), env!("CARGO_BIN_EXE_llama-hip"));
    let model = fs::read(Synthetic::llama().file()).unwrap();
    home.write("assets/one.gguf", &model);
    let (_, head) = Synthetic::gemma4().with_head_apart();
    home.write("assets/mtp-Q8_0.gguf", &head.bytes());
    let digest = format!("sha256:{}", "3".repeat(64));
    let blob = format!("ollama/blobs/{}", digest.replace(':', "-"));
    home.write(&blob, br#"{"num_predict": 3}"#);
    let manifest = "ollama/manifests/registry.ollama.ai/library/tiny/latest";
    let mut layers: serde_json::Value =
        serde_json::from_slice(&fs::read(home.path(manifest)).unwrap()).unwrap();
    let layer = json!({"mediaType": "application/vnd.ollama.image.params", "digest": digest});
    layers["layers"].as_array_mut().unwrap().push(layer);
    home.write(manifest, layers.to_string().as_bytes());

    let mut bundle = home.command("bundle");
    bundle.current_dir(home.path("")).arg(program);
    let models = [
        "--model=ollama:tiny",
        "--model=./assets/one.gguf",
        "--model=mine",
    ];
    let bundled = bundle.args(models).with(&["--out=dist"]);
    let bundled = home.path(bundled.text().trim_end());
    assert!(home.path("dist/models/mtp-one.gguf").is_file());
    for original in ["ollama", "assets", "mine", "cache"] {
        fs::remove_dir_all(home.path(original)).unwrap();
    }
    let ask = |arguments: &[&str]| -> serde_json::Value {
        let mut command = Command::new(&bundled);
        let output = command.args(arguments).arg("--json").output().unwrap();
        assert!(output.status.success(), "{arguments:?}: {output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    };
    for (name, abilities) in [
        ("ollama:tiny:latest", json!(["completion", "vision"])),
        ("assets/one.gguf", json!(["completion"])),
    ] {
        assert_eq!(ask(&["show", name])["abilities"], abilities);
    }
    assert_eq!(ask(&["show", "mine"])["architecture"], "llama");
    let answer = ask(&[
        "run",
        "ollama:tiny",
        "Hi",
        "--device=cpu",
        "--temperature=0",
    ]);
    assert_eq!(answer["tokens"].as_array().unwrap().len(), 3);
}
