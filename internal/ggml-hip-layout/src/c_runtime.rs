//! The versions of Linux's C and C++ runtime: those that libraries need, and those that a system has.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::Os;
use crate::binary::Binary;

/// A version for each of `glibc`, `glibcxx` and `cxxabi`.
pub type Versions = BTreeMap<String, String>;

/// From symbol versions such as `GLIBC_2.4` and `GLIBC_2.34`, the newest of each runtime library.
pub fn newest<'a>(symbol_versions: impl IntoIterator<Item = &'a String> + Copy) -> Versions {
    let newest_of = |library: &str| {
        let versions = symbol_versions
            .into_iter()
            .filter_map(|name| name.strip_prefix(library)?.strip_prefix('_'));
        // Packed relocations have a version with no number, which came with glibc 2.36.
        let versions = versions.map(|version| {
            if version == "ABI_DT_RELR" {
                "2.36"
            } else {
                version
            }
        });
        let numbered = versions.filter_map(|version| Some((numbers(version)?, version)));
        Some((library.to_ascii_lowercase(), numbered.max()?.1.to_owned()))
    };
    ["GLIBC", "GLIBCXX", "CXXABI"]
        .into_iter()
        .filter_map(newest_of)
        .collect()
}

/// What this machine has for programs of `target`.
pub fn installed(target: &str) -> Versions {
    let dirs = system_dirs(target);
    let defined = |name| {
        let mut copies = dirs.iter().flat_map(|dir| Binary::read(&dir.join(name)));
        copies.next().map(|library| library.defined_versions)
    };
    let libraries = ["libc.so.6", "libstdc++.so.6"].into_iter();
    newest(&Vec::from_iter(libraries.filter_map(defined).flatten()))
}

/// In words, the first of `needed` that `installed` falls short of.
pub fn shortfall(needed: &Versions, installed: &Versions) -> Option<String> {
    let mut needed = Vec::from_iter(needed);
    needed.sort_by_key(|(name, _)| *name != "glibc");
    needed.into_iter().find_map(|(name, oldest)| {
        let title = match &**name {
            "glibc" => format!("glibc {oldest}"),
            _ => format!("a libstdc++ with {}_{oldest}", name.to_ascii_uppercase()),
        };
        match installed.get(name) {
            Some(found) if numbers(found) >= numbers(oldest) => None,
            Some(found) => Some(format!("{title}, and this system has {found}")),
            None => Some(format!("{title}, and none is in this system's folders")),
        }
    })
}

/// Where distributions keep a target's libraries, with Debian's folder for cross-compiling.
pub fn system_dirs(target: &str) -> Vec<PathBuf> {
    if Os::of_target(target) == Os::Windows {
        return Vec::new();
    }
    let triplet = target.replace("-unknown", "");
    [
        &format!("/usr/lib/{triplet}"),
        &format!("/lib/{triplet}"),
        &format!("/usr/{triplet}/lib"),
        "/usr/lib64",
        "/lib64",
        "/usr/lib",
    ]
    .map(PathBuf::from)
    .into()
}

fn numbers(version: &str) -> Option<Vec<u32>> {
    version.split('.').map(|part| part.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn versions(names: &str) -> Versions {
        newest(&Vec::from_iter(names.split(' ').map(str::to_owned)))
    }

    #[test]
    fn versions_are_compared_as_numbers() {
        let needed = versions("GLIBC_2.4 GLIBC_2.28 GLIBC_PRIVATE GLIBCXX_3.4.9");
        let lacks = |installed| shortfall(&needed, &versions(installed));
        assert_eq!(lacks("GLIBC_2.28 GLIBCXX_3.4.30"), None);
        assert_eq!(
            lacks("GLIBC_2.9").unwrap(),
            "glibc 2.28, and this system has 2.9"
        );
        assert!(lacks("GLIBC_2.40").unwrap().contains("libstdc++"));
    }

    #[test]
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    fn this_system_has_what_this_program_needs() {
        let program = Binary::read(&std::env::current_exe().unwrap()).unwrap();
        let needed = newest(&program.symbol_versions);
        assert!(needed.contains_key("glibc"));
        let target = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
        assert_eq!(shortfall(&needed, &installed(&target)), None);
    }
}
