//! The secret that a server and its clients share, and where it comes from.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use ggml_hip_layout::files::hex;
use ggml_hip_layout::scratch::Scratch;
use ggml_hip_layout::variable::{self, unquote};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const VARIABLE: &str = "LLAMA_HIP_RPC_KEY";
/// Whoever sees a handshake can try keys against it at leisure.
const LENGTH: std::ops::RangeInclusive<usize> = 16..=1024;
const WHAT: &str = "the RPC key";

/// How an [`RpcServer`](crate::RpcServer) and its clients prove themselves to each other.
///
/// Each end shows that it knows one key, which is never sent. What follows is not encrypted.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RpcAuth {
    /// The key in `LLAMA_HIP_RPC_KEY`, or else the one in the file `llama-hip/rpc-key` under `~/.config`
    /// (`XDG_CONFIG_HOME`; on Windows, `APPDATA`). That file is made at first use.
    #[default]
    Auto,
    /// This key, of 16 to 1,024 bytes. Spaces and quotes around it do not count.
    Key(String),
    /// No proof, as in llama.cpp's own programs. **Whoever reaches such a server can run code on it.**
    Off,
}

impl fmt::Debug for RpcAuth {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Auto => "Auto",
            Self::Key(_) => "Key(..)",
            Self::Off => "Off",
        })
    }
}

impl RpcAuth {
    pub(super) fn key(&self) -> Result<Option<Key>> {
        match self {
            Self::Auto => Key::find(|name| env::var_os(name), env::home_dir().as_deref()).map(Some),
            Self::Key(text) => Key::parse(text, "the program's options").map(Some),
            Self::Off => Ok(None),
        }
    }
}

#[derive(Clone)]
pub(super) struct Key {
    pub(super) secret: String,
    /// Where it is from, for messages.
    pub(super) origin: String,
}

impl Key {
    fn find(lookup: impl Fn(&str) -> Option<OsString>, home: Option<&Path>) -> Result<Self> {
        let named = lookup(VARIABLE).unwrap_or_default();
        let named = named.to_string_lossy();
        if !unquote(&named).is_empty() {
            return Self::parse(&named, VARIABLE);
        }
        let path = file_path(lookup, home).ok_or_else(|| {
            let fix = format!("set {VARIABLE}");
            Error::invalid(WHAT, "there is no home folder to keep it in", fix)
        })?;
        let text = read_or_create(&path).map_err(|error| {
            Error::invalid(
                WHAT,
                format!("cannot use {}: {error}", path.display()),
                format!("delete that file to get a new key, or set {VARIABLE}"),
            )
        })?;
        Self::parse(&text, &path.display().to_string())
    }

    fn parse(text: &str, origin: &str) -> Result<Self> {
        let secret = unquote(text);
        if !LENGTH.contains(&secret.len()) || secret.contains(char::is_control) {
            let (least, most) = LENGTH.into_inner();
            return Err(Error::invalid(
                WHAT,
                format!("the one in {origin} is not a line of {least} to {most} bytes"),
                "copy the whole key that the server uses; a server makes one if it has none",
            ));
        }
        Ok(Self {
            secret: secret.to_owned(),
            origin: origin.to_owned(),
        })
    }
}

/// Not in the cache, which people delete and share.
fn file_path(lookup: impl Fn(&str) -> Option<OsString>, home: Option<&Path>) -> Option<PathBuf> {
    let name = if cfg!(windows) {
        "APPDATA"
    } else {
        "XDG_CONFIG_HOME"
    };
    let named = lookup(name).and_then(|value| variable::folder(&value, home));
    let folder = (named.filter(|it| it.is_absolute())).or_else(|| Some(home?.join(".config")))?;
    Some(folder.join("llama-hip").join("rpc-key"))
}

fn read_or_create(path: &Path) -> io::Result<String> {
    if !path.try_exists()? {
        create(path)?;
    }
    let file = File::open(path)?;
    // On Windows it has the rights of the user's profile, which keep other users out.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&file.metadata()?) & 0o077 != 0 {
        return Err(io::Error::other(
            "other users have access to it, which `chmod 600` takes away",
        ));
    }
    io::read_to_string(file.take(2 * *LENGTH.end() as u64))
}

fn create(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let (aside, mut file) = Scratch::file(folder)?;
    writeln!(file, "{}", hex(&random()?))?;
    file.sync_all()?;
    // Unlike a rename, a link leaves in place the key of a process that was quicker.
    match fs::hard_link(aside.path(), path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

pub(super) fn random() -> io::Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use ggml_hip_layout::files;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn find(home: &Path, value: &str) -> Result<Key> {
        Key::find(|name| (name == VARIABLE).then(|| value.into()), Some(home))
    }

    #[test]
    fn programs_that_start_together_make_one_key_and_the_variable_comes_first() {
        let home = tempfile::TempDir::with_prefix("我的 home").unwrap();
        let secret = |value| find(home.path(), value).unwrap().secret;
        let made = std::thread::scope(|scope| {
            let makers = [(); 8].map(|()| scope.spawn(|| secret(" ")));
            makers.map(|maker| maker.join().unwrap())
        });
        assert!(made.iter().all(|key| key.len() == 64 && *key == made[0]));
        let folder = home.path().join(".config/llama-hip");
        assert_eq!(files::list(&folder), [folder.join("rpc-key")]);
        assert_eq!(secret("0123456789abcdef"), "0123456789abcdef");

        fs::remove_dir_all(folder).unwrap();
        assert_ne!(secret(""), made[0]);
    }

    #[test]
    fn an_unfit_file_is_refused_by_name_and_never_replaced() {
        let home = tempfile::tempdir().unwrap();
        let path = PathBuf::from(find(home.path(), "").unwrap().origin);
        let refusal = || find(home.path(), "").err().unwrap().to_string();
        let line = "0123456789abcdef\n";
        for text in [
            &b""[..],
            b"short",
            b"\xff\xfea\0",
            line.repeat(2).as_bytes(),
        ] {
            fs::write(&path, text).unwrap();
            assert!(refusal().contains("rpc-key"));
            assert_eq!(fs::read(&path).unwrap(), text);
        }
        #[cfg(unix)]
        {
            use std::os::unix::fs::PermissionsExt;
            fs::write(&path, line).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
            assert!(refusal().contains("chmod 600"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_key_is_the_same_however_it_is_saved_and_is_never_shown(key in "[a-zA-Z0-9+/=密]{16,64}", dress in 0..5usize) {
            let typed = ["@", " @ \n\n", "\"@\"", "'@'\n", "\u{feff}@\r\n"][dress].replace('@', &key);
            prop_assert_eq!(&Key::parse(&typed, "").unwrap().secret, &key);
            let shown = format!("{:?} {:?}", RpcAuth::Key(typed), Key::parse(&[&*key; 2].join("\n"), "").err().unwrap());
            prop_assert!(!shown.contains(&key));
        }
    }
}
