use rocm_locate::{Memory, PciAddress};

/// A GPU as Windows describes it. Internal to the llama-hip family.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Adapter {
    pub name: String,
    pub vendor_id: u32,
    pub device_id: u32,
    pub address: Option<PciAddress>,
    /// Its own pools, and nothing of the system's.
    pub memory: Memory,
}
