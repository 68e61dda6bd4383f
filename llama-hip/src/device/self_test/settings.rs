//! The variables that steer the self-test.

use std::env;
use std::time::Duration;

use ggml_hip_layout::variable::unquote;

use crate::{Error, Result};

const MODE: &str = "LLAMA_HIP_QUALIFY";
pub(super) const TIMEOUT: &str = "LLAMA_HIP_QUALIFY_TIMEOUT";
/// A step takes a fraction of a second, but the first may read gigabytes of ROCm from a slow disk.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    On,
    Off,
    /// Earlier processes' verdicts are replaced, and not read.
    Again,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Settings {
    pub(super) mode: Mode,
    /// For each step.
    pub(super) patience: Duration,
}

impl Settings {
    pub(super) fn current() -> Result<Self> {
        let read = |name| {
            env::var_os(name)
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        Self::parse(&read(MODE), &read(TIMEOUT))
    }

    fn parse(mode: &str, timeout: &str) -> Result<Self> {
        let wrong = |name, value, fix| Error::invalid(name, format!("it is `{value}`"), fix);
        let mode = match &*unquote(mode).to_ascii_lowercase() {
            "" | "on" | "auto" | "1" | "true" | "yes" => Mode::On,
            "off" | "0" | "false" | "no" => Mode::Off,
            "again" => Mode::Again,
            _ => return Err(wrong(MODE, mode, "set it to `on`, `off` or `again`")),
        };
        let patience = match unquote(timeout) {
            "" => PATIENCE,
            text => (text.trim_end_matches(['s', 'S', ' ']).parse::<u32>().ok())
                .filter(|&seconds| seconds > 0)
                .map(|seconds| Duration::from_secs(seconds.into()))
                .ok_or_else(|| {
                    wrong(
                        TIMEOUT,
                        timeout,
                        "set it to a whole number of seconds, such as 60",
                    )
                })?,
        };
        Ok(Self { mode, patience })
    }
}

#[test]
fn values_are_read_as_people_type_them() {
    let read = |mode, timeout| {
        Settings::parse(mode, timeout).map(|read| (read.mode, read.patience.as_secs()))
    };
    assert_eq!(read("", " ").unwrap(), (Mode::On, 20));
    assert_eq!(read("\"OFF\" ", "'90 s'\r").unwrap(), (Mode::Off, 90));
    assert_eq!(read("Again", "5").unwrap(), (Mode::Again, 5));
    for (mode, timeout, named) in [
        ("of", "", MODE),
        ("", "0", TIMEOUT),
        ("", "5ms", TIMEOUT),
        ("", "-1", TIMEOUT),
    ] {
        assert!(read(mode, timeout).unwrap_err().to_string().contains(named));
    }
}
