//! The fields of what the commands print.

use std::collections::BTreeSet;
use std::fs::File;
use std::process::Command;

use rocm_fixture::{Machine, RADEON_780M, RX_7900_XTX};
use serde_json::Value;
use tests::Synthetic;

use crate::assert_kept;
use crate::tree::{OURS, RELEASE, Succeed, Tree};

/// The path of each field in `value`, and its type unless it is null.
pub fn fields(path: &str, value: &Value) -> BTreeSet<String> {
    let mut lines = BTreeSet::from([path.to_owned()]);
    let kind = match value {
        Value::Null => return lines,
        Value::Bool(_) => "a boolean",
        Value::Number(number) if number.is_f64() => "a float",
        Value::Number(_) => "an integer",
        Value::String(_) => "a string",
        Value::Array(items) => {
            lines.extend(
                items
                    .iter()
                    .flat_map(|item| fields(&format!("{path}[]"), item)),
            );
            "an array"
        }
        Value::Object(members) => {
            lines.extend(
                members
                    .iter()
                    .flat_map(|(key, it)| fields(&format!("{path}.{key}"), it)),
            );
            "an object"
        }
    };
    lines.insert(format!("{path} is {kind}"));
    lines
}

#[test]
#[ignore = "builds the release"]
fn the_commands_fields() {
    let (model, encoder) = (Synthetic::llama().file(), Synthetic::encoder().file());
    let machine = Machine::linux();
    machine.gpus(&[RADEON_780M, RX_7900_XTX]);
    machine.classic("opt/rocm", "6.4", "gfx1030");
    machine.debian("5.2.21153", "gfx1100");
    machine.therock("opt/rocm/core-10.0", "gfx1030");
    machine.write("usr/lib/pkgconfig/hip.pc", vec![b' '; 2 << 20]);
    let printed = |tree: &Tree| {
        let mut lines = BTreeSet::new();
        let mut add = |name, command: &mut Command| lines.extend(fields(name, &command.json()));
        add(
            "run ",
            tree.llama_hip("run").arg(&model).args([
                "--json",
                "--seed=1",
                "-n4",
                "--ignore-eos",
                "hello",
            ]),
        );
        add(
            "embed ",
            tree.llama_hip("embed").arg(&encoder).args(["cat", "dog"]),
        );
        let text = File::open(RELEASE.root.join("LICENSE-MIT")).unwrap();
        add(
            "tokenize ",
            tree.llama_hip("tokenize").arg(&model).stdin(text),
        );
        add("doctor ", tree.llama_hip("doctor").arg("--json"));
        add(
            "doctor without libraries ",
            tree.llama_hip("doctor")
                .arg("--json")
                .env("LLAMA_HIP_LIB_DIR", &machine.root),
        );
        add(
            "rocm-locate ",
            tree.program("rocm-locate")
                .args(["--json", "--root"])
                .arg(&machine.root),
        );
        lines
    };
    let promised = printed(&RELEASE);
    for list in ["installs", "gpus", "problems", "skipped"] {
        assert!(
            promised.contains(&format!("rocm-locate .{list}[] is an object")),
            "{promised:#?}"
        );
    }
    assert_kept(&promised, &printed(&OURS));
}
