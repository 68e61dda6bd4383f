//! The environment as a value, so that tests can supply their own.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ggml_hip_layout::variable;

use crate::error::{Diagnostic, Result};

#[derive(Debug, Clone, Default)]
pub struct Env {
    variables: BTreeMap<OsString, OsString>,
    /// Shared with clones.
    watched: Arc<Mutex<BTreeSet<String>>>,
}

impl Env {
    pub fn current() -> Self {
        let mut env = Self::default();
        std::env::vars_os().for_each(|(name, value)| env.set(name, value));
        env
    }

    pub fn set(&mut self, name: impl AsRef<OsStr>, value: impl Into<OsString>) {
        self.variables.insert(key(name.as_ref()), value.into());
    }

    pub fn remove(&mut self, name: &str) {
        self.variables.remove(&key(name.as_ref()));
    }

    /// A variable whose change must not rerun the build, such as `PATH`. Empty means unset.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        let value = self.variables.get(&key(name.as_ref()))?;
        (!value.is_empty()).then_some(value)
    }

    /// A variable whose change reruns the build, less surrounding spaces and quotes.
    pub fn setting(&self, name: &str) -> Option<String> {
        self.watch_list().insert(name.to_owned());
        let value = self.get(name)?.to_string_lossy();
        let value = variable::unquote(&value);
        (!value.is_empty()).then(|| value.to_owned())
    }

    /// A setting that names a folder.
    pub fn folder_setting(&self, name: &str) -> Result<Option<PathBuf>> {
        let Some(value) = self.setting(name) else {
            return Ok(None);
        };
        let path = variable::folder(value.as_ref(), self.home().as_deref()).unwrap_or_default();
        if !path.is_absolute() {
            return Err(Diagnostic::new(
                format!(
                    "{name}={value} is relative, and Cargo runs a build script in another folder"
                ),
                "give the full path, or add `relative = true` to it in .cargo/config.toml",
            ));
        }
        Ok(Some(path))
    }

    /// The names that [`Self::setting`] was asked for.
    pub fn watched(&self) -> BTreeSet<String> {
        self.watch_list().clone()
    }

    fn watch_list(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.watched.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The folders in a list such as `PATH`.
    pub fn folders(&self, name: &str) -> Vec<PathBuf> {
        self.get(name)
            .into_iter()
            .flat_map(std::env::split_paths)
            .collect()
    }

    /// Puts `folders` at the front of a list such as `PATH`.
    pub fn prepend(&mut self, name: &str, folders: impl IntoIterator<Item = PathBuf>) {
        // A folder with the list's separator in its name cannot be listed.
        let folders = folders
            .into_iter()
            .filter(|folder| std::env::join_paths([folder]).is_ok());
        if let Ok(list) = std::env::join_paths(folders.chain(self.folders(name))) {
            self.set(name, list);
        }
    }

    pub fn home(&self) -> Option<PathBuf> {
        self.get(if cfg!(windows) { "USERPROFILE" } else { "HOME" })
            .map(PathBuf::from)
    }

    /// A command that sees this environment and no other.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(&self.variables)
            .stdin(Stdio::null());
        command
    }
}

fn key(name: &OsStr) -> OsString {
    if cfg!(windows) {
        name.to_ascii_uppercase()
    } else {
        name.to_owned()
    }
}
