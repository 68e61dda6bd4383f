//! Where llama.cpp comes from.

use std::fs;
use std::path::Path;

use ggml_hip_build::cache::Cache;
use ggml_hip_build::env::Env;
use ggml_hip_build::source::{Source, USED};
use ggml_hip_build::tree::{self, Tree};
use ggml_hip_layout::pin;

use crate::sandbox::Sandbox;

/// A machine whose Cargo has no network.
fn offline() -> Sandbox {
    let mut sandbox = Sandbox::new();
    let cargo = sandbox.program("bin/cargo");
    sandbox
        .set("CARGO_HOME", sandbox.path("cargo"))
        .set("CARGO", cargo)
        .unset("LLAMA_CPP_SRC");
    sandbox
}

#[test]
fn the_vendored_copy_builds_offline_and_mends_the_caches() {
    let sandbox = offline();
    let (env, here) = (Env::current(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let pinned = Source::pinned(&here.join("../../ggml-hip-sys"), here)
        .provide(&env, &Cache::locate(&env).unwrap())
        .unwrap();
    let vendored = Tree::read(&sandbox.path("crate/llama.cpp"), USED).unwrap();
    Tree::read(&pinned.folder, USED)
        .unwrap()
        .mirror(&vendored)
        .unwrap();

    let copy = format!("cache/src/{}", &pin::ARCHIVE_SHA256[..16]);
    sandbox.write(&format!("{copy}/src/llama.cpp"), "damaged");
    sandbox.write(&format!("{copy}/src/stray.cpp"), "");
    assert!(sandbox.manifest().llama_cpp().starts_with(pin::VERSION));
    assert_eq!(
        Tree::read(&sandbox.path(&copy), USED).unwrap().digest(),
        pin::TREE_SHA256
    );
    assert_eq!(sandbox.calls("cargo").len(), 0);
}

#[test]
fn a_copy_that_is_not_the_pin_is_never_built() {
    let sandbox = offline();
    let name = format!("{}-{}", pin::CARRIER, pin::CARRIER_VERSION);
    sandbox.write("crate/llama.cpp/include/llama.h", "older");
    sandbox.write(
        &format!("cargo/registry/cache/mirror/{name}.crate"),
        "other",
    );
    sandbox.write(
        &format!("cargo/registry/src/mirror/{name}/llama.cpp/include/llama.h"),
        "other",
    );
    sandbox.fails_with(&["could not resolve host", "LLAMA_CPP_SRC"]);
    assert!(sandbox.calls("cargo")[0].contains(&format!(
        "{}@{}",
        pin::CARRIER,
        pin::CARRIER_VERSION
    )));
    assert_eq!(sandbox.builds(), 0);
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
