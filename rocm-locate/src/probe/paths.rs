//! Turns the host's paths, as users type them, into paths that this process can open.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use super::Probe;
use crate::host::{canonicalize, without_verbatim_prefix};

/// Linux's own limit on the links in one path.
const MAX_LINKS: usize = 40;

impl Probe<'_> {
    /// Where the host's path `text` is for this process.
    pub fn path(&self, text: &str) -> PathBuf {
        let text = self.expand_home(unquote(text));
        let text = if self.is_windows() {
            without_verbatim_prefix(&text).replace('\\', "/")
        } else {
            text
        };
        let path = match &self.host.root {
            Some(root) => root.join(self.without_drive(&text).trim_start_matches('/')),
            None => self.host.working_dir.clone().unwrap_or_default().join(text),
        };
        path.components().collect()
    }

    /// The path in a variable. A blank variable counts as unset.
    pub fn path_var(&self, name: &str) -> Option<PathBuf> {
        self.host
            .var(name)
            .filter(|value| !unquote(value).is_empty())
            .map(|value| self.path(value))
    }

    /// The paths in a list such as `PATH`'s.
    pub fn path_list(&self, list: Option<&str>) -> Vec<PathBuf> {
        let separators: &[char] = if self.is_windows() {
            &[';']
        } else {
            &[':', ';']
        };
        let entries = list.unwrap_or_default().split(separators);
        entries
            .filter(|entry| !unquote(entry).is_empty())
            .map(|entry| self.path(entry))
            .collect()
    }

    /// A Windows folder that a variable can move, such as `ProgramFiles`.
    pub fn known_folder(&self, variable: &str, default: &str) -> PathBuf {
        self.path(self.host.unwatched_var(variable).unwrap_or(default))
    }

    pub fn system32(&self) -> PathBuf {
        self.known_folder("SystemRoot", r"C:\Windows")
            .join("System32")
    }

    /// The program `name` in `dir`.
    pub fn program(&self, dir: &Path, name: &str) -> Option<PathBuf> {
        let suffix = if self.is_windows() { ".exe" } else { "" };
        self.first(dir, &[&format!("{name}{suffix}")])
    }

    /// No shell expands `~` in quotes or in a configuration file.
    fn expand_home(&self, text: &str) -> String {
        let home = self.host.unwatched_var(if self.is_windows() {
            "USERPROFILE"
        } else {
            "HOME"
        });
        match (text.strip_prefix('~'), home) {
            (Some(rest), Some(home)) if rest.starts_with(['/', '\\']) => format!("{home}{rest}"),
            _ => text.to_owned(),
        }
    }

    fn without_drive<'t>(&self, text: &'t str) -> &'t str {
        match text.as_bytes() {
            [letter, b':', ..] if self.is_windows() && letter.is_ascii_alphabetic() => &text[2..],
            _ => text,
        }
    }

    pub(super) fn openable(&self, path: &Path) -> io::Result<PathBuf> {
        match &self.host.root {
            Some(root) => self.resolve_inside(root, path),
            None => Ok(path.to_owned()),
        }
    }

    pub(super) fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        match &self.host.root {
            Some(root) => self.resolve_inside(root, path),
            None => canonicalize(path),
        }
    }

    /// Follows links as if `root` were `/`, so that neither they nor `..` lead out of it.
    fn resolve_inside(&self, root: &Path, path: &Path) -> io::Result<PathBuf> {
        let known = |ancestor: &Path| {
            let resolved = self.resolved.borrow().get(ancestor.as_os_str())?.clone();
            Some((resolved, path.strip_prefix(ancestor).ok()?))
        };
        let from_root = || Some((root.to_owned(), path.strip_prefix(root).ok()?));
        let start = path.ancestors().take(2).find_map(known).or_else(from_root);
        let (mut resolved, rest) = start.ok_or(io::ErrorKind::NotFound)?;
        let mut pending: Vec<OsString> = steps_reversed(rest).collect();
        let mut links = 0;
        while let Some(step) = pending.pop() {
            if step == ".." {
                if resolved != root {
                    resolved.pop();
                }
                continue;
            }
            let next = match step.to_str() {
                Some(name) => resolved.join(self.spelling(&resolved, name)),
                None => resolved.join(step),
            };
            if !fs::symlink_metadata(&next)?.is_symlink() {
                resolved = next;
                continue;
            }
            links += 1;
            if links > MAX_LINKS {
                return Err(io::Error::other("its symbolic links form a loop"));
            }
            let target = fs::read_link(&next)?;
            if target.has_root() {
                root.clone_into(&mut resolved);
            }
            pending.extend(steps_reversed(target.strip_prefix(root).unwrap_or(&target)));
        }
        self.resolved
            .borrow_mut()
            .insert(path.into(), resolved.clone());
        Ok(resolved)
    }

    /// How `dir` spells `name`. Windows's paths ignore letter case, but a drive that is mounted
    /// elsewhere may not, and one install must not be found under two spellings.
    pub(super) fn spelling(&self, dir: &Path, name: &str) -> String {
        let system_respells = cfg!(windows) && self.host.root.is_none();
        if !self.is_windows() || system_respells {
            return name.to_owned();
        }
        let names = self.names(dir);
        let alike = names
            .iter()
            .filter(|other| other.eq_ignore_ascii_case(name));
        alike
            .min_by_key(|other| *other != name)
            .map_or(name, String::as_str)
            .to_owned()
    }
}

fn steps_reversed(path: &Path) -> impl Iterator<Item = OsString> {
    let steps = path
        .components()
        .filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    steps.rev().map(|part| part.as_os_str().to_owned())
}

/// cmd keeps the quotes of `set NAME="value"`, and the space before `&&`.
fn unquote(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}'))
}

/// The last part of a path, in lower case.
pub(crate) fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_ascii_lowercase()
}
