//! Whether a model's file is mapped into memory, or read.
//!
//! A mapping pays where the CPU computes straight from it. Where the weights are copied anyway, to a
//! device or into a faster layout, it would only keep them in RAM twice, and leave the process at the
//! mercy of whoever writes to the file.

use crate::ModelInfo;
use crate::native::Native;
use crate::plan::Layout;

/// llama.cpp leaves a table of embeddings past this size in the file, and reads only the rows that it needs.
const LAZY_TENSOR_BYTES: u64 = 4 << 30;

pub(super) fn is_needed(native: Native, layout: &Layout, info: &ModelInfo, layers: usize) -> bool {
    // Beside a GPU, llama.cpp keeps the CPU's weights as they are, for the GPU to borrow.
    let is_repacked = || {
        layout.devices.iter().all(|device| device.gpu.is_none())
            && native.cpu_repacks(info.main_tensor_type())
    };
    layout.is_paging
        || info.largest_tensor_bytes() > LAZY_TENSOR_BYTES
        || !(layout.is_offloaded(layers) || is_repacked())
}
