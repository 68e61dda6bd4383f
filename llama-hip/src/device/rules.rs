//! Which entries are one card, which may be used, and which is best.

use std::cmp::Reverse;
use std::path::Path;

use rocm_locate::{Gfx, PciAddress};

use super::system::is_same_name;
use crate::{CpuReason, Error, Result};

/// The targets that there is code for. `None` is unknown, and does not count against a GPU.
pub(super) struct Kernels<'a> {
    pub(super) built: Option<&'a [Gfx]>,
    /// Also `None` with the built-in BLAS, which has the module's own targets.
    pub(super) blas: Option<Vec<Gfx>>,
}

impl Kernels<'_> {
    /// The check before the first kernel. Without it ROCm aborts the process, at the first large product.
    pub(super) fn problem(&self, name: &str, target: Option<&Gfx>) -> Option<CpuReason> {
        let Some(target) = target else {
            return Some(CpuReason::new(
                format!("the HIP runtime gives no gfx target for {name}"),
                "update ROCm; `llama-hip doctor` shows what is loaded",
            ));
        };
        let lacks = |targets: Option<&[Gfx]>, serves: fn(&Gfx, &Gfx) -> bool| {
            targets.is_some_and(|targets| !targets.iter().any(|built| serves(built, target)))
        };
        let fix = if lacks(self.blas.as_deref(), Gfx::runs_on) {
            format!(
                "build again with GGML_GPU_TARGETS={target} and GGML_HIP_BLAS=builtin, or install a ROCm whose rocBLAS has {target} kernels (`llama-hip doctor` gives the command)"
            )
        } else if lacks(self.built, ggml_hip_layout::kernels::suits) {
            format!("build again with GGML_GPU_TARGETS={target}")
        } else {
            return None;
        };
        let list = |targets: Option<&[Gfx]>| match targets {
            None => "unknown targets".to_owned(),
            Some([]) => "no target".to_owned(),
            Some(targets) => targets
                .iter()
                .map(Gfx::as_str)
                .collect::<Vec<_>>()
                .join(", "),
        };
        let mut cause = format!(
            "{name} is {target}, but this build has code for {}",
            list(self.built)
        );
        if let Some(blas) = &self.blas {
            cause += &format!(", and rocBLAS has kernels for {}", list(Some(blas)));
        }
        Some(CpuReason::new(cause, fix))
    }
}

/// rocBLAS opens its kernels by a narrow path, and aborts if it cannot.
pub(super) fn unreadable_kernels(folder: &Path) -> CpuReason {
    CpuReason::new(
        format!(
            "rocBLAS cannot open {}, as Windows' code page lacks some of its characters",
            folder.display()
        ),
        r"build again with GGML_HIP_BLAS=builtin or with LLAMA_HIP_CACHE=C:\llama-hip; or move a bundle to such a folder",
    )
}

/// The least is tried first: a discrete GPU before an integrated one, then the larger.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Standing(bool, Reverse<u64>);

impl Standing {
    pub(super) fn new(integrated: bool, memory: u64) -> Self {
        Self(integrated, Reverse(memory))
    }
}

/// What one back end says of a card.
pub(super) struct BackendView<'a> {
    pub(super) module: &'a str,
    pub(super) address: Option<PciAddress>,
    pub(super) name: &'a str,
}

impl BackendView<'_> {
    fn is_of_same_card(&self, other: &Self) -> bool {
        match self.address.zip(other.address) {
            Some((own, theirs)) => own == theirs,
            None => is_same_name(self.name, other.name),
        }
    }
}

/// Gathers the `items` of each card, keeping their order.
pub(super) fn group<T>(items: Vec<T>, sighting: impl Fn(&T) -> BackendView<'_>) -> Vec<Vec<T>> {
    let mut cards: Vec<Vec<T>> = Vec::new();
    for item in items {
        // A back end that lists an address twice has split that card into partitions.
        let matches = |earlier: &T| {
            let (earlier, new) = (sighting(earlier), sighting(&item));
            earlier.module != new.module && earlier.is_of_same_card(&new)
        };
        match cards.iter().position(|card| card.iter().all(matches)) {
            Some(card) => cards[card].push(item),
            None => cards.push(vec![item]),
        }
    }
    cards
}

pub(super) fn check_indices(named: &[usize], count: usize) -> Result<()> {
    match named
        .iter()
        .enumerate()
        .find(|&(place, index)| *index >= count || named[..place].contains(index))
    {
        Some((_, index)) => Err(Error::invalid(
            "gpus",
            format!("{index} is out of range, or named twice"),
            format!("use indices below {count}, each once"),
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    fn targets(list: &str) -> Vec<Gfx> {
        list.split_whitespace()
            .map(|name| name.parse().unwrap())
            .collect()
    }

    fn problem(gpu: &str, built: &str, blas: &str) -> Option<CpuReason> {
        Kernels {
            built: Some(&targets(built)),
            blas: Some(targets(blas)),
        }
        .problem("Radeon", gpu.parse().ok().as_ref())
    }

    #[test]
    fn a_gpu_needs_kernels_in_both_the_build_and_blas() {
        assert_eq!(problem("gfx1100", "gfx1030 gfx1100", "gfx1100"), None);

        let not_built = problem("gfx1101", "gfx1100", "gfx1100 gfx1101").unwrap();
        assert_eq!(
            not_built.cause(),
            "Radeon is gfx1101, but this build has code for gfx1100, and rocBLAS has kernels for gfx1100, gfx1101"
        );
        assert_eq!(not_built.fix(), "build again with GGML_GPU_TARGETS=gfx1101");

        assert!(
            problem("gfx1103", "gfx1103", "gfx1100")
                .unwrap()
                .fix()
                .contains("rocBLAS has gfx1103")
        );
        assert!(
            problem("gfx1103", "gfx1103", "")
                .unwrap()
                .cause()
                .ends_with("no target")
        );
        assert!(
            problem("", "gfx1103", "gfx1103")
                .unwrap()
                .cause()
                .contains("no gfx target")
        );
    }

    #[test]
    fn the_builtin_blas_serves_whatever_was_built() {
        let kernels = Kernels {
            built: Some(&targets("gfx1103")),
            blas: None,
        };
        let problem = |gpu: &str| kernels.problem("Radeon", gpu.parse().ok().as_ref());
        assert_eq!(problem("gfx1103"), None);
        assert_eq!(
            problem("gfx1031").unwrap().cause(),
            "Radeon is gfx1031, but this build has code for gfx1103"
        );
    }

    #[test]
    fn the_best_gpu_is_discrete_then_large() {
        let mut gpus = [(true, 96), (false, 8), (false, 16)];
        gpus.sort_by_key(|&(integrated, gib)| Standing::new(integrated, gib * GIB));
        assert_eq!(gpus, [(false, 16), (false, 8), (true, 96)]);
    }

    #[test]
    fn a_card_is_known_by_its_address_and_failing_that_by_its_name() {
        let cards = |seen: &[(&'static str, &'static str, &'static str)]| {
            let cards = group(
                seen.iter().copied().enumerate().collect(),
                |&(_, (module, address, name))| BackendView {
                    module,
                    address: address.parse().ok(),
                    name,
                },
            );
            let places = |card: Vec<(usize, _)>| card.into_iter().map(|(place, _)| place).collect();
            cards.into_iter().map(places).collect::<Vec<Vec<_>>>()
        };
        let (first, second) = ("0000:0c:00.0", "0000:03:00.0");
        assert_eq!(
            cards(&[
                ("hip", first, "RX 7600"),
                ("hip", second, "RX 7600"),
                ("vulkan", second, "RX 7600 (RADV NAVI33)"),
                ("vulkan", "0000:00:02.0", "RX 7600 (RADV NAVI33)"),
                ("vulkan", "0000:0C:00.0", "other words"),
            ]),
            [vec![0, 4], vec![1, 2], vec![3]]
        );
        assert_eq!(
            cards(&[
                ("hip", first, "RX 7600"),
                ("hip", first, "RX 7600"),
                ("vulkan", "", "RX 7600 XT"),
                ("vulkan", "", "RX 7600 (RADV NAVI33)"),
            ]),
            [vec![0, 3], vec![1], vec![2]]
        );
    }

    #[test]
    fn named_gpus_exist_and_differ() {
        assert!(check_indices(&[1, 0], 2).is_ok());
        assert!(check_indices(&[2], 2).is_err());
        assert!(check_indices(&[0, 1, 0], 2).is_err());
    }
}
