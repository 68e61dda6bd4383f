//! What was set for the drivers, for a terminal.

use std::fmt::{self, Formatter};

use llama_hip::DriverSetting;

pub fn write(f: &mut Formatter<'_>, title: &str, settings: &[DriverSetting]) -> fmt::Result {
    if !settings.is_empty() {
        writeln!(f, "\n{title}")?;
    }
    (settings.iter()).try_for_each(|it| writeln!(f, "  {}\n    why: {}", it.setting, it.reason))
}
