//! Finds the licence texts of other projects' libraries.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;

use ggml_hip_layout::files::{Entry, file_name, list, tree};

/// Those that a ROCm install keeps for its parts. A distribution's `/usr` holds every program's.
pub(super) fn of_install(root: &Path) -> Vec<Entry> {
    if root.ends_with("usr") {
        return Vec::new();
    }
    let is_license = |file: &Entry| {
        let name = file_name(&file.to).to_ascii_lowercase();
        ["licen", "copying", "notice", "eula"]
            .iter()
            .any(|word| name.contains(word))
    };
    let folders = ["share/doc", "share/licenses"].iter();
    folders
        .flat_map(|dir| tree(&root.join(dir), Path::new("licenses/rocm")))
        .filter(is_license)
        .collect()
}

/// Those of the Debian or RPM package that a library came from.
pub(super) fn of_package(library: &Path) -> Vec<Entry> {
    let Ok(real) = library.canonicalize() else {
        return Vec::new();
    };
    if let Some(package) = debian_package(&real) {
        let from = Path::new("/usr/share/doc").join(&package).join("copyright");
        let Ok(text) = fs::read_to_string(&from) else {
            return Vec::new();
        };
        let cited = list(Path::new("/usr/share/common-licenses")).into_iter();
        let cited = cited
            .filter(|path| text.contains(&*path.to_string_lossy()))
            .map(|path| entry("common", &path));
        return cited.chain([entry(&package, &from)]).collect();
    }
    let listed = query("rpm", "-qLf", real.as_os_str()).unwrap_or_default();
    let texts = listed.lines().map(Path::new).filter(|path| path.is_file());
    texts
        .map(|path| entry(&file_name(path.parent().unwrap_or(path)), path))
        .collect()
}

fn debian_package(library: &Path) -> Option<String> {
    // A file in `/usr/lib` may be listed under `/lib`. MinGW's DLLs are copies, known by name alone.
    let tail = library
        .strip_prefix("/usr")
        .map_or(file_name(library), |path| path.display().to_string());
    let owners = query("dpkg-query", "--search", format!("*/{tail}").as_ref())?;
    Some(owners.split([':', ',']).next()?.to_owned())
}

fn query(program: &str, flag: &str, argument: &OsStr) -> Option<String> {
    let output = Command::new(program)
        .arg(flag)
        .arg(argument)
        .output()
        .ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

fn entry(folder: &str, from: &Path) -> Entry {
    Entry {
        to: Path::new("licenses").join(folder).join(file_name(from)),
        from: from.into(),
    }
}
