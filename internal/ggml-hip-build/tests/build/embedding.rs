//! Which builds carry their libraries, and which files those are.

use std::fs;

use ggml_hip_build::embed;
use ggml_hip_layout::files::{self, file_name};
use ggml_hip_layout::pack::Pack;

use crate::installs::DEBIAN;
use crate::sandbox::Sandbox;

/// Builds, and names the files that the program would carry. Each must equal the staged one.
pub fn carried(sandbox: &Sandbox) -> Vec<String> {
    let output = sandbox.try_build().unwrap();
    let (dir, mut names) = (output.staged.unwrap().dir, Vec::new());
    for pack in Pack::parse_all(&output.embedded).unwrap() {
        let unpacked = pack.for_each(|file, content| {
            assert_eq!(content, fs::read(dir.join(&file.name)).unwrap());
            names.push(file.name.clone());
            Ok(())
        });
        unpacked.unwrap();
    }
    names.sort();
    names
}

#[test]
fn a_release_build_carries_them_unless_the_variable_says_otherwise() {
    let mut sandbox = DEBIAN.machine();
    let all = Vec::from_iter(files::list(&sandbox.build()).iter().map(|it| file_name(it)));
    assert!(all.contains(&"libggml-hip.so".into()) && all.contains(&"llama-hip-qualify".into()));
    for (profile, value, carries) in [
        ("debug", "", false),
        ("release", "", true),
        ("release", "AUTO", true),
        ("release", "\"off\" ", false),
        ("debug", "1", true),
    ] {
        sandbox.set("PROFILE", profile).set(embed::VARIABLE, value);
        let expected = if carries { &all[..] } else { &[] };
        assert_eq!(carried(&sandbox), expected, "{profile} {value}");
    }
    sandbox.set(embed::VARIABLE, "always");
    sandbox.fails_with(&["LLAMA_HIP_EMBED=always"]);
}

#[test]
fn a_damaged_pack_in_the_cache_is_made_again() {
    let mut sandbox = Sandbox::new();
    let whole = carried(sandbox.set("PROFILE", "release"));
    let kept = sandbox.build().with_file_name(embed::FILE_NAME);
    let mut bytes = fs::read(&kept).unwrap();
    let inside = bytes.len() - 20;
    bytes[inside] ^= 1;
    fs::write(kept, bytes).unwrap();
    assert_eq!(carried(&sandbox), whole);
}

#[test]
fn libraries_in_a_named_folder_are_carried_only_on_request() {
    let mut sandbox = Sandbox::new();
    let whole = carried(sandbox.set("PROFILE", "release"));
    let dir = sandbox.build();
    assert_eq!(carried(sandbox.set("LLAMA_HIP_LIB_DIR", &dir)), [""; 0]);
    assert_eq!(carried(sandbox.set(embed::VARIABLE, "on")), whole);

    fs::remove_file(dir.join("llama-hip.json")).unwrap();
    sandbox.fails_with(&["has no manifest"]);
}
