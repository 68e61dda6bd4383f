//! A few good first models, and which of them suit a machine.

use serde::Deserialize;

/// For a context and the work space.
const SPARE_BYTES: u64 = 1 << 30;

#[derive(Deserialize)]
struct File {
    models: Vec<Suggestion>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suggestion {
    pub name: String,
    gigabytes: f64,
    #[serde(default)]
    has_experts: bool,
    pub about: String,
}

/// In bytes.
#[derive(Clone, Copy)]
pub struct Memory {
    pub ram: u64,
    /// What is free on the best GPU, if there is one.
    pub gpu: Option<u64>,
    pub is_unified: bool,
}

impl Suggestion {
    pub fn bytes(&self) -> u64 {
        (self.gigabytes * 1e9) as u64
    }

    pub fn fits_gpu(&self, memory: Memory) -> bool {
        memory.gpu >= Some(self.bytes() + SPARE_BYTES)
    }

    /// A third of the RAM is left to the desktop. Beside a GPU that it overflows, a dense model would be slow.
    fn suits(&self, memory: Memory) -> bool {
        let beside = memory.gpu.filter(|_| !memory.is_unified);
        let fits = self.bytes() + SPARE_BYTES <= memory.ram / 3 * 2 + beside.unwrap_or(0);
        self.fits_gpu(memory) || fits && (self.has_experts || beside.is_none())
    }
}

/// The smallest first, and always that one.
pub fn suiting(memory: Memory) -> Vec<Suggestion> {
    let file: File = toml::from_str(include_str!("suggestions.toml")).expect("a valid list");
    let all = file.models.into_iter().enumerate();
    all.filter_map(|(index, it)| (index == 0 || it.suits(memory)).then_some(it))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_machine_is_offered_what_fits_it() {
        let offered = |ram: u64, gpu: Option<u64>, is_unified| {
            let gpu = gpu.map(|gib| gib << 30);
            let models = suiting(Memory {
                ram: ram << 30,
                gpu,
                is_unified,
            });
            assert!(
                models
                    .iter()
                    .all(|it| llama_hip::Source::parse(&it.name).is_ok())
            );
            Vec::from_iter(models.iter().map(|it| it.gigabytes as u32))
        };
        assert_eq!(offered(2, None, false), [1]);
        assert_eq!(offered(16, Some(8), true), [1, 3, 6]);
        assert_eq!(offered(16, Some(6), false), [1, 3, 12]);
        assert_eq!(offered(32, Some(16), false), [1, 3, 6, 12, 23]);
    }
}
