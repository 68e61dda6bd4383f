//! Running the runtime's tools, and reading what they print.

use super::overrides;
use crate::probe::Probe;

/// Makes one of the runtime's tools list every GPU as it really is.
pub(super) fn clear_gpu_variables(probe: &Probe, command: &mut std::process::Command) {
    for name in probe.host.variables.keys() {
        let upper = name.to_ascii_uppercase();
        if upper.ends_with("_VISIBLE_DEVICES") || upper.starts_with(overrides::VARIABLE) {
            command.env_remove(name);
        }
    }
}

/// The text after `label` on the first line that starts with it.
pub(super) fn labelled<'t>(text: &'t str, label: &str) -> Option<&'t str> {
    text.lines()
        .find_map(|line| line.trim_start().strip_prefix(label))
        .map(str::trim)
}
