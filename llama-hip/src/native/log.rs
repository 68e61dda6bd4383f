//! Sends llama.cpp's log to `tracing`, under the target `llama_cpp`.

use ggml_hip_sys::raw;

use super::{copy, locks};

pub(super) unsafe extern "C" fn forward_to_tracing(level: raw::ggml_log_level, line: raw::lh_text) {
    // SAFETY: the shim keeps the line alive during this call.
    let line = || unsafe { copy(line) };
    let forward = || match level {
        raw::GGML_LOG_LEVEL_ERROR => tracing::error!(target: "llama_cpp", "{}", line()),
        raw::GGML_LOG_LEVEL_WARN => tracing::warn!(target: "llama_cpp", "{}", line()),
        raw::GGML_LOG_LEVEL_INFO => tracing::info!(target: "llama_cpp", "{}", line()),
        _ => tracing::debug!(target: "llama_cpp", "{}", line()),
    };
    // A subscriber's panic has been printed by the hook, and must not unwind into C++.
    let _ = locks::calling_back(|| std::panic::catch_unwind(forward));
}
