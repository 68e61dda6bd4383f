//! Subcommands, flags, their listed values, and variables.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use checks::{Crate, crate_roots, files};

use crate::assert_kept;
use crate::tree::{OURS, RELEASE, Succeed, Tree};

const LOOKUPS: [&str; 5] = ["var(", "var_os(", "folder(", "env.", "env = "];

/// A call for each subcommand, flag and listed value in the release's help for `command`.
fn calls(command: &str) -> Vec<String> {
    let mut words = command.split(' ');
    let help = RELEASE
        .program(words.next().unwrap())
        .args(words)
        .arg("-h")
        .text();
    let mut found = vec![command.to_owned()];
    let (mut section, mut taker) = ("", String::new());
    for line in help.lines() {
        let words = line
            .split_whitespace()
            .map(|word| word.trim_end_matches([',', '.']));
        let indent = line.len() - line.trim_start().len();
        match words.clone().next() {
            None => {}
            Some(_) if indent == 0 => (section, taker) = (line, String::new()),
            Some(name) if section == "Commands:" && indent == 2 && name != "help" => {
                found.extend(calls(&format!("{command} {name}")));
            }
            Some(_) if indent <= 6 => {
                for flag in words.take_while(|word| word.starts_with('-')) {
                    let flag = flag.split(['[', '=']).next().unwrap();
                    found.push(format!("{command} {flag}"));
                    taker = format!("{flag}=");
                }
            }
            Some(_) => {}
        }
        if let Some((_, values)) = line.split_once("[possible values: ") {
            let values = values.split(']').next().unwrap().split(", ");
            found.extend(values.map(|value| format!("{command} {taker}{value}")));
        }
    }
    found
}

/// How the parser takes `call`. The `--help` after it keeps the command from running.
fn parsed(tree: &Tree, call: &str) -> String {
    let mut words = call.split(' ');
    let output = tree
        .program(words.next().unwrap())
        .args(words)
        .arg("--help")
        .output()
        .unwrap();
    // A flag whose value may start with a hyphen takes the `--help`, and then the model is missing.
    let takes_value = ["a value is required", "'--help' for", "were not provided"];
    let verdict = match String::from_utf8_lossy(&output.stderr) {
        _ if output.status.success() => "is accepted",
        error if takes_value.iter().any(|text| error.contains(text)) => "takes a value",
        _ => "is refused",
    };
    format!("`{call}` {verdict}")
}

#[test]
#[ignore = "builds the release"]
fn subcommands_flags_and_values() {
    let calls = [calls("llama-hip"), calls("rocm-locate")].concat();
    let [promised, ours] = [&RELEASE, &OURS]
        .map(|tree| BTreeSet::from_iter(calls.iter().map(|call| parsed(tree, call))));
    assert_eq!(
        promised.iter().find(|line| line.ends_with("is refused")),
        None,
        "the help was misread"
    );
    assert!(promised.contains("`llama-hip run --device=cpu` is accepted"));
    assert!(parsed(&OURS, "llama-hip run --device=abacus").ends_with("is refused"));
    assert_kept(&promised, &ours);
}

/// The strings that look like a variable's name in the published crates, outside tests.
fn names_in_code(tree: &Tree) -> BTreeSet<String> {
    let manifests = tree
        .packages
        .iter()
        .map(|package| Path::new(package["manifest_path"].as_str().unwrap()));
    let roots = manifests.flat_map(|manifest| crate_roots(manifest.parent().unwrap()));
    let mut names = BTreeSet::from_iter(
        roots.flat_map(|root| Vec::from_iter(Crate::read(&root).strings().cloned())),
    );
    names.retain(|name| {
        name.len() > 1 && name.starts_with(char::is_uppercase) && name.chars().all(is_in_name)
    });
    names
}

fn is_in_name(c: char) -> bool {
    matches!(c, 'A'..='Z' | '0'..='9' | '_')
}

/// The variables that the build reads, by itself or through a library.
fn watched(tree: &Tree) -> BTreeSet<String> {
    let output = tree.build_script_output();
    let names = output
        .lines()
        .filter_map(|line| line.split_once(":rerun-if-env-changed="));
    names.map(|(_, name)| name.to_owned()).collect()
}

#[test]
#[ignore = "builds the release"]
fn variables() {
    let text = |extension: &str| -> String {
        let files = files(&RELEASE.root).into_iter();
        let files = files.filter(|file| file.extension().is_some_and(|it| it == extension));
        files
            .map(|file| fs::read_to_string(file).unwrap())
            .collect()
    };
    let (docs, code) = (text("md"), text("rs"));
    // A name is a variable's if the docs have it, or a line of code that looks one up.
    let lookups = code
        .lines()
        .filter(|line| LOOKUPS.iter().any(|call| line.contains(call)));
    let documented = docs
        .split(|c| !is_in_name(c))
        .filter(|word| word.contains('_') || word.len() > 6);
    let known = BTreeSet::from_iter(lookups.flat_map(|line| line.split('"')).chain(documented));
    let mut promised = names_in_code(&RELEASE);
    promised.retain(|name| known.contains(&**name));
    promised.extend(watched(&RELEASE));
    // Cargo sets these for a build script, and a user does not.
    let cargos = [
        "CARGO_CFG_",
        "CARGO_MANIFEST_",
        "CARGO_PKG_",
        "HOST",
        "NUM_JOBS",
        "OUT_DIR",
        "TARGET",
    ];
    promised
        .retain(|name| !name.ends_with('_') && !cargos.iter().any(|start| name.starts_with(start)));
    for name in [
        "CXXFLAGS",
        "LOCALAPPDATA",
        "HUGGINGFACE_HUB_CACHE",
        "LLAMA_HIP_API_KEY",
    ] {
        assert!(
            promised.contains(name),
            "{name} was not found in the release"
        );
    }
    assert_kept(&promised, &(&names_in_code(&OURS) | &watched(&OURS)));
}
