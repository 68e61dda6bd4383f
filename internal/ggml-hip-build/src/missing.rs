//! Reports all the tools that are missing at once, with the command that installs them.

use rocm_locate::PackageManager::{self, Apt, Dnf, Emerge, Image, Nix, Pacman, Zypper};

use crate::error::Diagnostic;
use crate::target::Target;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Package {
    Compiler,
    Cmake,
    Ninja,
    Python,
}

/// A tool that was not found, and what was wrong.
#[derive(Debug, Clone)]
pub struct Missing(pub Package, pub String);

pub type Found<T> = Result<T, Vec<Missing>>;

const WINGET: [&str; 4] = [
    "Microsoft.VisualStudio.2022.BuildTools --override \
     \"--passive --add Microsoft.VisualStudio.Workload.VCTools --includeRecommended\"",
    "Kitware.CMake",
    "Ninja-build.Ninja",
    "Python.Python.3.13",
];

pub fn explain(missing: &[Missing], target: &Target, own: Option<PackageManager>) -> Diagnostic {
    let mut packages: Vec<Package> = missing.iter().map(|tool| tool.0).collect();
    packages.dedup();
    let pick = |names: [&str; 4], separator| {
        Vec::from_iter(packages.iter().map(|&package| names[package as usize])).join(separator)
    };
    let install = |manager: PackageManager| {
        let compiler = compiler_package(manager, target)?;
        let [cmake, ninja, python] = match manager {
            Apt | Dnf | Image => ["cmake", "ninja-build", "python3"],
            Zypper | Nix => ["cmake", "ninja", "python3"],
            Pacman => ["cmake", "ninja", "python"],
            Emerge => ["dev-build/cmake", "dev-build/ninja", "dev-lang/python"],
        };
        Some(manager.install(&pick([&compiler, cmake, ninja, python], " ")))
    };

    let mut commands = if target.host_is_windows() {
        vec![format!(
            "winget install {}",
            pick(WINGET, "; winget install ")
        )]
    } else if let Some(command) = own.and_then(install) {
        vec![command]
    } else {
        let common = [("Debian, Ubuntu", Apt), ("Fedora", Dnf), ("Arch", Pacman)];
        let labelled = |(label, manager)| Some(format!("{label}: {}", install(manager)?));
        common.into_iter().filter_map(labelled).collect()
    };
    if !packages.contains(&Package::Compiler) && !packages.contains(&Package::Python) {
        let wheels = pick(["", "cmake", "ninja", ""], " ");
        commands.push(format!("with Python: pip install {wheels}"));
    }
    let list = String::from_iter(missing.iter().map(|tool| format!("\n  - {}", tool.1)));
    Diagnostic::new(
        format!("building llama.cpp needs tools that were not found:{list}"),
        format!("install them with one of\n  {}", commands.join("\n  ")),
    )
}

/// `None` where a cross compiler is no single package.
fn compiler_package(manager: PackageManager, target: &Target) -> Option<String> {
    let gnu = target.gnu_prefix();
    Some(match (manager, target.is_cross(), target.is_windows()) {
        (Apt, false, _) => "g++".to_owned(),
        (Dnf | Image | Zypper, false, _) => "gcc-c++".to_owned(),
        (Pacman | Nix, false, _) => "gcc".to_owned(),
        (Emerge, false, _) => "sys-devel/gcc".to_owned(),
        (Apt, true, true) => "g++-mingw-w64-x86-64-posix".to_owned(),
        (Dnf | Image, true, true) => "mingw64-gcc-c++".to_owned(),
        (Pacman, true, true) => "mingw-w64-gcc".to_owned(),
        (Apt, true, false) => format!("g++-{}", gnu.replace('_', "-")),
        (Dnf | Image, true, false) => format!("gcc-c++-{gnu}"),
        (Pacman, true, false) => format!("{gnu}-gcc"),
        (Zypper | Emerge | Nix, true, _) => return None,
    })
}
