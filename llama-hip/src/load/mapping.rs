//! How the weights that stay on the host are held: mapped from the file, read, or pinned by a driver.
//!
//! A mapping pays where the CPU computes straight from it. Where the weights are copied anyway, to a
//! device or into a faster layout, it would only keep them in RAM twice, and leave the process at the
//! mercy of whoever writes to the file.

use crate::ModelInfo;
use crate::device::{Accelerator, record_driver_setting};
use crate::native::{ModelParams, Native};
use crate::plan::Layout;

/// llama.cpp leaves a table of embeddings past this size in the file, and reads only the rows that it needs.
const LAZY_TENSOR_BYTES: u64 = 4 << 30;

pub(super) fn settle(native: Native, layout: &Layout, info: &ModelInfo, params: &mut ModelParams) {
    params.may_repack = !layout.is_paging;
    // What llama.cpp reads for the CPU goes into the GPU's pinned buffers.
    if layout.is_pinned() || !is_mapping_needed(native, layout, info) {
        params.prefer_reading();
    }
    // A driver that is asked to pin more than it can does not refuse, but loses the device (llama.cpp#27360).
    let on_host = layout.weights[layout.devices.len()];
    let risk = |gpu: &Accelerator| match gpu.memory.unified {
        Some(_) => Some(format!("they would take from the memory of {}", gpu.name)),
        None => (on_host > gpu.memory.pinnable?)
            .then(|| format!("the driver of {} cannot pin that much", gpu.name)),
    };
    if let Some(reason) = layout.devices.iter().find_map(risk) {
        params.forbid_pinning();
        record_driver_setting("the CPU's weights are not in host buffers", reason);
    }
}

fn is_mapping_needed(native: Native, layout: &Layout, info: &ModelInfo) -> bool {
    // Beside a GPU, llama.cpp keeps the CPU's weights as they are, for the GPU to borrow.
    let is_repacked = || {
        layout.devices.iter().all(|device| device.gpu.is_none())
            && native.cpu_repacks(info.main_tensor_type())
    };
    layout.is_paging
        || info.largest_tensor_bytes() > LAZY_TENSOR_BYTES
        || !(layout.is_offloaded(layout.layers) || is_repacked())
}
