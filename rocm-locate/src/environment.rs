//! The variables that a CMake build of HIP code needs, for a child process or for a shell.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Gfx, Install, InstallKind, Os, Problem, ProblemKind};

/// A shell's language.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Shell {
    /// sh, bash and zsh.
    Sh,
    /// PowerShell.
    PowerShell,
    /// cmd, typed or in a batch file.
    Cmd,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Change {
    Set(String),
    Remove,
    Prepend(Vec<PathBuf>),
}

/// Changes to the environment that make CMake and clang use one install. See [`Install::environment`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Environment {
    separator: &'static str,
    changes: Vec<(&'static str, Change)>,
}

impl Install {
    /// The variables with which CMake builds HIP code for `targets` from this install alone.
    pub fn environment(&self, targets: &[Gfx]) -> Environment {
        Environment::new(self, targets)
    }
}

impl Environment {
    fn new(install: &Install, targets: &[Gfx]) -> Self {
        let is_windows = install.os == Os::Windows;
        // CMake reads a backslash as an escape.
        let text = |path: &Path| {
            if is_windows {
                path.to_string_lossy().replace('\\', "/")
            } else {
                path.to_string_lossy().into_owned()
            }
        };
        let set = |path: Option<&Path>| path.map_or(Change::Remove, |path| Change::Set(text(path)));
        // With ROCM_PATH=/usr, clang looks for its bitcode where no distribution keeps it.
        let is_in_usr = matches!(install.kind, InstallKind::Debian | InstallKind::Fedora);
        let mut changes = vec![
            (
                "ROCM_PATH",
                set(Some(install.root()).filter(|_| !is_in_usr)),
            ),
            ("HIP_PATH", set(Some(install.root()))),
            ("HIP_PLATFORM", Change::Set("amd".to_owned())),
            ("HIP_CLANG_PATH", set(install.compiler_dir())),
            ("HIP_DEVICE_LIB_PATH", set(install.bitcode_dir())),
            ("HIPCXX", set(install.compiler())),
            (
                "CMAKE_PREFIX_PATH",
                Change::Prepend(
                    install
                        .cmake_prefixes()
                        .iter()
                        .map(|prefix| text(prefix).into())
                        .collect(),
                ),
            ),
        ];
        if is_windows {
            // Device code is compiled as C++ there, and the default generator would take MSVC for it.
            changes.push(("CC", set(install.c_compiler())));
            changes.push(("CXX", set(install.compiler())));
            changes.push(("CMAKE_GENERATOR", Change::Set("Ninja".to_owned())));
            changes.push(("PATH", Change::Prepend(install.library_dirs.clone())));
        } else if !is_in_usr {
            changes.push(("PATH", Change::Prepend(vec![install.root.join("bin")])));
            changes.push((
                "LD_LIBRARY_PATH",
                Change::Prepend(install.library_dirs.clone()),
            ));
        }
        if !targets.is_empty() {
            changes.push((
                "GPU_TARGETS",
                Change::Set(
                    targets
                        .iter()
                        .map(Gfx::as_str)
                        .collect::<Vec<_>>()
                        .join(";"),
                ),
            ));
        }
        changes.retain(|(_, change)| *change != Change::Prepend(Vec::new()));
        Self {
            separator: if is_windows { ";" } else { ":" },
            changes,
        }
    }

    /// Makes the changes for `command`. Search paths keep the command's own entries, or else this
    /// process's, behind the new ones.
    pub fn apply(&self, command: &mut Command) {
        for (name, change) in &self.changes {
            match change {
                Change::Set(value) => command.env(name, value),
                Change::Remove => command.env_remove(name),
                Change::Prepend(dirs) => {
                    let own = command
                        .get_envs()
                        .find(|(key, _)| key == name)
                        .map(|(_, value)| value.map(ToOwned::to_owned));
                    let mut value = std::ffi::OsString::from(self.joined(dirs));
                    // An empty entry would mean the working folder.
                    if let Some(old) = own
                        .unwrap_or_else(|| std::env::var_os(name))
                        .filter(|old| !old.is_empty())
                    {
                        value.push(self.separator);
                        value.push(old);
                    }
                    command.env(name, value)
                }
            };
        }
    }

    /// The changes as lines of `shell`, quoted so that no value runs as code.
    ///
    /// # Errors
    /// If a path holds a character that the shell cannot quote, or the separator of a search path.
    pub fn script(&self, shell: Shell) -> Result<String, Problem> {
        let mut script = String::new();
        for (name, change) in &self.changes {
            script += &self.line(shell, name, change)?;
            script.push('\n');
        }
        if shell == Shell::Cmd && !script.is_ascii() {
            script.insert_str(0, "chcp 65001 >nul\n");
        }
        Ok(script)
    }

    fn joined(&self, dirs: &[PathBuf]) -> String {
        dirs.iter()
            .map(|dir| dir.to_string_lossy())
            .collect::<Vec<_>>()
            .join(self.separator)
    }

    fn line(&self, shell: Shell, name: &str, change: &Change) -> Result<String, Problem> {
        let separator = self.separator;
        Ok(match (change, shell) {
            (Change::Remove, Shell::Sh) => format!("unset {name}"),
            (Change::Remove, Shell::PowerShell) => format!("$env:{name} = $null"),
            (Change::Remove, Shell::Cmd) => format!("set \"{name}=\""),
            (Change::Set(value), Shell::Sh) => format!("export {name}={}", quote(shell, value)?),
            (Change::Set(value), Shell::PowerShell) => {
                format!("$env:{name} = {}", quote(shell, value)?)
            }
            (Change::Set(value), Shell::Cmd) => format!("set \"{name}={}\"", quote(shell, value)?),
            (Change::Prepend(dirs), _) => {
                if let Some(dir) = dirs
                    .iter()
                    .find(|dir| dir.to_string_lossy().contains(separator))
                {
                    return Err(unquotable(
                        &dir.to_string_lossy(),
                        &format!("`{separator}` separates the entries of {name}"),
                    ));
                }
                let dirs = quote(shell, &self.joined(dirs))?;
                match shell {
                    Shell::Sh => format!("export {name}={dirs}\"${{{name}:+{separator}${name}}}\""),
                    Shell::PowerShell => format!(
                        "$env:{name} = (@({dirs}, $env:{name}) -ne $null) -join '{separator}'"
                    ),
                    Shell::Cmd => format!(
                        "if defined {name} (set \"{name}={dirs}{separator}%{name}%\") else set \"{name}={dirs}\""
                    ),
                }
            }
        })
    }
}

/// For cmd, the quotes go around the whole assignment, so the value is only checked.
fn quote(shell: Shell, value: &str) -> Result<String, Problem> {
    match shell {
        _ if value.contains(char::is_control) => {
            Err(unquotable(value, "it holds a control character"))
        }
        Shell::Sh => Ok(format!("'{}'", value.replace('\'', r"'\''"))),
        Shell::PowerShell => {
            // PowerShell takes typographic quotes for plain ones.
            let doubled = |c: char| std::iter::repeat_n(c, if "'‘’‚‛".contains(c) { 2 } else { 1 });
            Ok(format!(
                "'{}'",
                value.chars().flat_map(doubled).collect::<String>()
            ))
        }
        Shell::Cmd if value.contains(['%', '!', '"']) => Err(unquotable(
            value,
            "cmd has no quoting of %, ! and \" that holds both typed and in a batch file",
        )),
        Shell::Cmd => Ok(value.to_owned()),
    }
}

fn unquotable(value: &str, reason: &str) -> Problem {
    let message = format!("{value:?} cannot be written safely for this shell: {reason}");
    Problem::error(
        ProblemKind::Unquotable,
        message,
        "move ROCm to a folder without that character, or in place of cmd use PowerShell",
    )
}
