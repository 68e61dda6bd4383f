//! What worked with the release still works. Each test asks the release itself, and then this tree.
#![cfg(unix)]

mod api;
mod flags;
mod json;
mod server;
mod stored;
mod tree;

use std::collections::BTreeSet;

/// Fails with each of the release's `promised` lines that is not among `ours`.
#[track_caller]
fn assert_kept(promised: &BTreeSet<String>, ours: &BTreeSet<String>) {
    assert!(!promised.is_empty(), "nothing was read from the release");
    let broken: Vec<_> = promised.difference(ours).map(String::as_str).collect();
    assert!(
        broken.is_empty(),
        "the release has these, and this tree does not:\n{}",
        broken.join("\n")
    );
    println!("{} promises kept", promised.len());
}
