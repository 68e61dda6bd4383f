//! Where the per-user cache is. docs/reference/building.md lists what it holds.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::variable;

/// Names the cache's folder.
pub const VARIABLE: &str = "LLAMA_HIP_CACHE";
const PLATFORM: &str = if cfg!(windows) {
    "LOCALAPPDATA"
} else {
    "XDG_CACHE_HOME"
};

/// The folder that [`VARIABLE`] names, even a relative one, else `llama-hip` in the platform's
/// cache or in `~/.cache`. `None` if that needs a home folder, and there is none.
pub fn root(lookup: impl Fn(&str) -> Option<OsString>, home: Option<&Path>) -> Option<PathBuf> {
    let folder = |name| variable::folder(&lookup(name)?, home);
    if let Some(named) = folder(VARIABLE) {
        return (!named.starts_with("~")).then_some(named);
    }
    let platform = folder(PLATFORM).filter(|folder| folder.is_absolute());
    Some(
        platform
            .or_else(|| Some(home?.join(".cache")))?
            .join("llama-hip"),
    )
}

#[test]
fn the_variable_comes_before_the_platforms_cache_and_that_before_the_home_folder() {
    let home = std::path::absolute("家").unwrap();
    let with = |named: &str, platform: &str, home| {
        root(
            |name| Some(if name == VARIABLE { named } else { platform }.into()),
            home,
        )
    };
    for (named, platform, expected) in [
        ("\"~/a b/\" ", "~/c", home.join("a b")),
        ("here", "~/c", "here".into()),
        (" ", "~/c", home.join("c/llama-hip")),
        ("", "relative", home.join(".cache/llama-hip")),
    ] {
        assert_eq!(with(named, platform, Some(&home)), Some(expected));
    }
    assert_eq!([with("", "", None), with("~/a", "", None)], [None, None]);
}
