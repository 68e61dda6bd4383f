//! What is checked.

use ggml_hip_sys::ModulePlan;

use crate::native::BackendDevice;

#[derive(Clone, Copy)]
pub(in crate::device) struct Subject<'a> {
    pub(in crate::device) module: &'a ModulePlan,
    /// Without one, the module only has to load and list its devices.
    pub(in crate::device) device: Option<&'a BackendDevice>,
}

impl Subject<'_> {
    /// Whether something else holds most of the memory, and so may hold the GPU up too.
    pub(super) fn is_crowded(self) -> bool {
        self.device
            .is_some_and(|device| device.memory_free < device.memory_total / 2)
    }
}
