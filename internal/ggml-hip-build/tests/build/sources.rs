//! Where llama.cpp comes from.

use std::fs;
use std::path::{Path, PathBuf};

use ggml_hip_build::cache::Cache;
use ggml_hip_build::env::Env;
use ggml_hip_build::source::Source;
use ggml_hip_build::tree::{self, Tree};
use ggml_hip_build::upstream::USED;
use ggml_hip_layout::pin;

use crate::sandbox::Sandbox;

/// A machine with no way to download.
fn offline() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.unset("LLAMA_CPP_SRC");
    sandbox
}

fn pinned() -> PathBuf {
    let (env, here) = (Env::current(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let source = Source::pinned(&here.join("../../ggml-hip-sys"));
    source
        .provide(&env, &Cache::locate(&env).unwrap())
        .unwrap()
        .folder
}

#[test]
fn the_vendored_copy_builds_offline_and_mends_the_caches() {
    let sandbox = offline();
    let vendored = Tree::read(&sandbox.path("crate/llama.cpp"), USED).unwrap();
    Tree::read(&pinned(), USED)
        .unwrap()
        .mirror(&vendored)
        .unwrap();

    let copy = format!("cache/src/{}", &pin::TREE_SHA256[..16]);
    sandbox.write(&format!("{copy}/src/llama.cpp"), "damaged");
    sandbox.write(&format!("{copy}/src/stray.cpp"), "");
    assert!(sandbox.manifest().llama_cpp().starts_with(pin::VERSION));
    assert_eq!(
        Tree::read(&sandbox.path(&copy), USED).unwrap().digest(),
        pin::TREE_SHA256
    );
}

#[test]
fn a_copy_that_is_not_the_pin_is_never_built_and_each_source_is_listed() {
    let sandbox = offline();
    sandbox.write("crate/llama.cpp/include/llama.h", "older");
    sandbox.fails_with(&[
        "llama.cpp: its files are not the pinned ones",
        &format!("{}, through pip: there is no Python", pin::PACKAGE),
        &format!("{}.tar.gz: cannot run curl", pin::COMMIT),
        "to build offline, set LLAMA_CPP_SRC",
    ]);
    assert_eq!(sandbox.builds(), 0);
}

#[test]
fn a_users_copy_of_the_pinned_commit_counts_as_the_pin() {
    let mut sandbox = Sandbox::new();
    let sys = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../ggml-hip-sys");
    sandbox.write(
        "crate/src/raw/headers.sha256",
        &fs::read_to_string(sys.join("src/raw/headers.sha256")).unwrap(),
    );
    sandbox.set("LLAMA_CPP_SRC", pinned());
    assert!(sandbox.manifest().llama_cpp().contains(&pin::COMMIT[..10]));
}

#[test]
#[cfg(unix)]
fn upstreams_archive_is_taken_only_with_the_pinned_files() {
    use std::io::{BufRead, BufReader, Write};

    let mut sandbox = offline();
    for tool in ["curl", "tar", "gzip"] {
        std::os::unix::fs::symlink(which::which(tool).unwrap(), sandbox.path("bin").join(tool))
            .unwrap();
    }
    let copy = Tree::read(&sandbox.path("upstream/llama.cpp-commit"), USED).unwrap();
    Tree::read(&pinned(), USED).unwrap().mirror(&copy).unwrap();
    let pack = || {
        let mut tar = std::process::Command::new("tar");
        let tar = tar.args(["-cf-", "--use-compress-program=gzip -1", "llama.cpp-commit"]);
        tar.current_dir(sandbox.path("upstream"))
            .output()
            .unwrap()
            .stdout
    };
    let sound = pack();
    sandbox.write("upstream/llama.cpp-commit/src/llama.cpp", "altered");
    let archives = [pack(), sound];

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    sandbox.set(
        "LLAMA_CPP_URL",
        format!("http://{}/a.tar.gz", listener.local_addr().unwrap()),
    );
    std::thread::spawn(move || {
        for (client, archive) in listener.incoming().flatten().zip(archives) {
            BufReader::new(&client)
                .lines()
                .find(|line| line.as_ref().unwrap().is_empty());
            let head = format!(
                "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n",
                archive.len()
            );
            (&client)
                .write_all(&[head.as_bytes(), &archive].concat())
                .unwrap();
        }
    });
    sandbox.fails_with(&["a.tar.gz: its files are not the pinned ones"]);
    assert_eq!(sandbox.builds(), 0);
    assert!(sandbox.manifest().llama_cpp().starts_with(pin::VERSION));
    assert!(!sandbox.path("cache/build/download").exists());
}

#[test]
fn a_users_tree_must_have_the_headers_of_the_bindings() {
    let mut sandbox = Sandbox::new();
    sandbox.write("llama.cpp/include/llama.h", "int llama(void);\r\n");
    sandbox.build();
    sandbox.write("llama.cpp/include/llama.h", "long llama(void);\n");
    sandbox.fails_with(&["include/llama.h", pin::COMMIT, "cargo xtask bindings"]);
    sandbox
        .set("LLAMA_CPP_SRC", sandbox.path("out"))
        .fails_with(&["has no include/llama.h"]);
}

#[test]
fn a_users_tree_is_only_read_and_an_edit_keeps_its_build_folder() {
    let sandbox = Sandbox::new();
    sandbox.build();
    fs::rename(
        sandbox.path("llama.cpp/src/llama.cpp"),
        sandbox.path("llama.cpp/src/renamed.cpp"),
    )
    .unwrap();
    let before = Tree::read(&sandbox.path(""), &["llama.cpp", "crate"])
        .unwrap()
        .listing();
    sandbox.build();
    assert_eq!(
        Tree::read(&sandbox.path(""), &["llama.cpp", "crate"])
            .unwrap()
            .listing(),
        before
    );

    assert_eq!(
        (
            sandbox.builds(),
            tree::list(&sandbox.path("cache/build")).unwrap().len()
        ),
        (2, 1)
    );
    let copy = sandbox
        .path("cache/src")
        .join(&tree::list(&sandbox.path("cache/src")).unwrap()[0]);
    assert_eq!(tree::list(&copy.join("src")).unwrap(), ["renamed.cpp"]);
}
