//! What is tested.

use crate::device::backend::title;
use crate::native::BackendDevice;

#[derive(Clone, Copy)]
pub(in crate::device) struct Subject<'a> {
    pub(in crate::device) module: &'a str,
    /// Without one, the module only has to load and list its devices.
    pub(in crate::device) device: Option<&'a BackendDevice>,
    /// The other hardware on which the outcome depends.
    pub(in crate::device) surroundings: &'a str,
}

impl Subject<'_> {
    /// Whether something else holds most of the memory, and so may hold the GPU up too.
    pub(super) fn is_crowded(self) -> bool {
        self.device
            .is_some_and(|device| device.memory_free < device.memory_total / 2)
    }

    pub(super) fn name(self) -> String {
        let backend = title(self.module);
        match self.device {
            Some(device) => format!("{} through {backend}", device.description),
            None => format!("the {backend} module"),
        }
    }
}
