//! llama.cpp's quantiser.

use std::path::Path;

use ggml_hip_sys::raw;

use super::{Failure, Native, c_path};
use crate::{Error, Result};

/// The kinds that need no importance matrix.
const KINDS: [(&str, raw::llama_ftype); 19] = [
    ("F32", raw::LLAMA_FTYPE_ALL_F32),
    ("F16", raw::LLAMA_FTYPE_MOSTLY_F16),
    ("BF16", raw::LLAMA_FTYPE_MOSTLY_BF16),
    ("Q8_0", raw::LLAMA_FTYPE_MOSTLY_Q8_0),
    ("Q6_K", raw::LLAMA_FTYPE_MOSTLY_Q6_K),
    ("Q5_K_M", raw::LLAMA_FTYPE_MOSTLY_Q5_K_M),
    ("Q5_K_S", raw::LLAMA_FTYPE_MOSTLY_Q5_K_S),
    ("Q5_1", raw::LLAMA_FTYPE_MOSTLY_Q5_1),
    ("Q5_0", raw::LLAMA_FTYPE_MOSTLY_Q5_0),
    ("Q4_K_M", raw::LLAMA_FTYPE_MOSTLY_Q4_K_M),
    ("Q4_K_S", raw::LLAMA_FTYPE_MOSTLY_Q4_K_S),
    ("Q4_1", raw::LLAMA_FTYPE_MOSTLY_Q4_1),
    ("Q4_0", raw::LLAMA_FTYPE_MOSTLY_Q4_0),
    ("IQ4_NL", raw::LLAMA_FTYPE_MOSTLY_IQ4_NL),
    ("IQ4_XS", raw::LLAMA_FTYPE_MOSTLY_IQ4_XS),
    ("Q3_K_L", raw::LLAMA_FTYPE_MOSTLY_Q3_K_L),
    ("Q3_K_M", raw::LLAMA_FTYPE_MOSTLY_Q3_K_M),
    ("Q3_K_S", raw::LLAMA_FTYPE_MOSTLY_Q3_K_S),
    ("Q2_K", raw::LLAMA_FTYPE_MOSTLY_Q2_K),
];

/// Writes the GGUF `from` again as `to`, with weights of a kind such as `Q4_K_M`.
pub(crate) fn quantize(from: &Path, to: &Path, kind: &str) -> Result<()> {
    let Some(&(_, kind)) = KINDS
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(kind))
    else {
        let known = KINDS.map(|(name, _)| name).join(", ");
        return Err(Error::invalid(
            "quantisation",
            format!("`{kind}` is unknown"),
            format!("use one of {known}"),
        ));
    };
    let native = Native::get()?;
    let run = || -> Result<(), Failure> {
        let (from, to) = (c_path(from)?, c_path(to)?);
        // SAFETY: both paths are terminated, and outlive the call.
        native.check(|shim| unsafe { shim.lh_quantize(from.as_ptr(), to.as_ptr(), kind) })
    };
    run().map_err(|failure| native.refusal(from, failure))
}
