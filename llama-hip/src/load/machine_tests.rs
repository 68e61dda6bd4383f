//! The plans of machines that AMD owners have, with the figures of their public logs. llama.cpp
//! measures the memory, for models whose files have no weights, on stand-in GPUs.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;
use std::sync::LazyLock;

use ggml_hip_layout::part::{HIP, VULKAN};
use rocm_locate::Memory;
use tests::{Head, Synthetic};

use super::candidate::Candidate;
use super::fetched::Fetched;
use crate::device::{Chooser, Curve, Host, Rates, Remotes, Route, System, SystemGpu, by_card};
use crate::native::{BackendDevice, DeviceKind, Native};
use crate::plan::Refusals;
use crate::{Backend, ModelOptions, Placement, Result, Source};

/// Sizes are in MiB.
#[derive(Clone, Copy)]
struct Card {
    name: &'static str,
    is_integrated: bool,
    /// Its own memory, and what all programs use of that.
    dedicated: (u64, u64),
    shared: u64,
    /// Each back end, with the free and the total memory that it reports.
    seen_by: &'static [(&'static str, u64, u64)],
    /// By the back end.
    rates: fn(&str) -> Rates,
}

#[derive(Clone, Copy)]
struct Machine {
    title: &'static str,
    is_windows: bool,
    ram: u64,
    available: u64,
    cards: &'static [Card],
}

const RX_7900_XTX: Card = Card {
    name: "AMD Radeon RX 7900 XTX",
    is_integrated: false,
    dedicated: (24_560, 1500),
    shared: 32_000,
    seen_by: &[(HIP, 24_411, 24_560), (VULKAN, 23_748, 24_560)],
    rates: |_| Rates::default(),
};

/// HIP counts only its own process on Windows, so it reports more than Vulkan does.
const RX_9070_XT: Card = Card {
    name: "AMD Radeon RX 9070 XT",
    is_integrated: false,
    dedicated: (16_304, 1318),
    shared: 16_000,
    seen_by: &[(HIP, 16_152, 16_304), (VULKAN, 14_986, 16_304)],
    rates: |_| Rates::default(),
};

/// ROCm#6004, with the kernel's default for GTT.
const STRIX_HALO_ON_LINUX: Machine = Machine {
    title: "a Strix Halo with 128 GB on Linux",
    is_windows: false,
    ram: 127_918,
    available: 123_000,
    cards: &[Card {
        name: "AMD Radeon 8060S Graphics",
        is_integrated: true,
        dedicated: (512, 150),
        shared: 63_969,
        seen_by: &[(VULKAN, 64_300, 64_481)],
        rates: |_| Rates::default(),
    }],
};

/// What a log does not give, such as the RAM in use, is a usual figure.
const MACHINES: [Machine; 7] = [
    Machine {
        title: "a 780M with 16 GB on Windows",
        is_windows: true,
        ram: 15_284,
        available: 9500,
        cards: &[Card {
            name: "AMD Radeon 780M Graphics",
            is_integrated: true,
            dedicated: (512, 400),
            shared: 7642,
            seen_by: &[(VULKAN, 8011, 8154)],
            rates: |_| Rates::default(),
        }],
    },
    // TheRock#5543.
    Machine {
        title: "a 7900 XTX beside a Ryzen's iGPU on Windows",
        is_windows: true,
        ram: 64_000,
        available: 56_000,
        cards: &[
            Card {
                name: "AMD Radeon(TM) Graphics",
                is_integrated: true,
                dedicated: (512, 20),
                shared: 32_000,
                seen_by: &[(VULKAN, 30_886, 32_512)],
                rates: |_| Rates::default(),
            },
            RX_7900_XTX,
        ],
    },
    Machine {
        title: "a 9070 XT with 16 GB on Windows",
        is_windows: true,
        ram: 32_000,
        available: 25_000,
        cards: &[RX_9070_XT],
    },
    Machine {
        title: "two discrete cards on Linux",
        is_windows: false,
        ram: 64_000,
        available: 58_000,
        cards: &[
            RX_9070_XT,
            Card {
                name: "AMD Radeon RX 7800 XT",
                dedicated: (16_368, 30),
                seen_by: &[(HIP, 16_300, 16_368), (VULKAN, 16_330, 16_368)],
                ..RX_9070_XT
            },
        ],
    },
    STRIX_HALO_ON_LINUX,
    Machine {
        title: "the same with ttm.pages_limit raised to 120 GiB",
        cards: &[Card {
            shared: 122_880,
            seen_by: &[(HIP, 122_700, 122_880)],
            ..STRIX_HALO_ON_LINUX.cards[0]
        }],
        ..STRIX_HALO_ON_LINUX
    },
    // unsloth#10418, with 64 GiB set aside for the GPU.
    Machine {
        title: "a Strix Halo with 128 GB on Windows",
        is_windows: true,
        ram: 65_178,
        available: 55_000,
        cards: &[Card {
            name: "AMD Radeon(TM) 8060S Graphics",
            is_integrated: true,
            dedicated: (65_536, 1331),
            shared: 48_794,
            seen_by: &[(VULKAN, 108_613, 114_330)],
            rates: |_| Rates::default(),
        }],
    },
];

static STAND_INS: LazyLock<Vec<BackendDevice>> = LazyLock::new(|| {
    let (native, folder) = (Native::get().unwrap(), tempfile::tempdir().unwrap());
    native.load_stand_in(&tests::stand_in::module(
        "fixture",
        "ss",
        native.runtime().dir(),
        folder.path(),
    ))
});

impl Machine {
    fn routes(&self, native: Native) -> Vec<Route> {
        let mut cpu = native.devices().next().unwrap().unwrap();
        (cpu.memory_total, cpu.memory_free) = (self.ram << 20, self.available << 20);
        let address = |place: usize| format!("0000:0{place}:00.0");
        let known = |(place, card): (usize, &Card)| {
            let mut memory = Memory::default();
            [memory.dedicated, memory.dedicated_used, memory.shared] =
                [card.dedicated.0, card.dedicated.1, card.shared].map(|size| Some(size << 20));
            SystemGpu {
                name: card.name.into(),
                address: address(place).parse().ok(),
                is_integrated: card.is_integrated,
                memory,
                ..SystemGpu::default()
            }
        };
        let system = System {
            is_windows: self.is_windows,
            gpus: self.cards.iter().enumerate().map(known).collect(),
        };
        let mut routes = Vec::new();
        for (place, card) in self.cards.iter().enumerate() {
            for &(module, free, total) in card.seen_by {
                let mut device = STAND_INS[place].clone();
                (device.memory_free, device.memory_total) = (free << 20, total << 20);
                device.description = card.name.into();
                device.pci_address = match self.is_windows && module == VULKAN {
                    true => String::new(),
                    false => address(place),
                };
                if card.is_integrated {
                    device.kind = DeviceKind::IntegratedGpu;
                }
                let mut route = Route::new(module, device, &system, &cpu);
                route.rates = (card.rates)(module);
                routes.push(route);
            }
        }
        routes
    }

    fn place(&self, model: &Path, options: ModelOptions) -> Result<(Placement, bool)> {
        let (native, options) = (Native::get()?, &options.qualify(false));
        let cards = by_card(self.routes(native));
        let fetched = Fetched::new(&Source::parse(model)?, options)?;
        let chooser = Chooser::among(
            cards,
            native,
            options.device_request(),
            fetched.workload(native, options),
        )?;
        let candidate = Candidate {
            native,
            host: Host::under(tempfile::tempdir().unwrap().path(), self.ram << 20),
            options,
            fetched,
            choice: chooser.best()?,
            chooser,
            remotes: Remotes::default(),
            head: None,
        };
        let candidate = candidate.with_head(None);
        let planned = candidate.plan(None, &Refusals::default())?;
        Ok((planned.placement, planned.layout.is_paging))
    }
}

fn plans(model: Synthetic) -> String {
    let (file, mut text) = (model.sparse_file(), String::new());
    for machine in MACHINES {
        let (placement, is_paging) = machine.place(&file, ModelOptions::new()).unwrap();
        // The exact size depends on the work space of the CPU's kernels.
        let thousands = placement.context_size() / 4096 * 4;
        writeln!(text, "{}\n  {placement}", machine.title).unwrap();
        let paging = if is_paging {
            ", paging from the file"
        } else {
            ""
        };
        writeln!(
            text,
            "  through {}, {thousands}K tokens{paging}",
            placement.backend()
        )
        .unwrap();
        let pinned = if placement.is_pinned() {
            ", pinned"
        } else {
            ""
        };
        let cache = placement.expert_cache_bytes() >> 30;
        writeln!(
            text,
            "  batches of {}{pinned}, an expert cache of {cache} GiB",
            placement.batch_size()
        )
        .unwrap();
        for reason in placement.reasons().iter().filter(|it| it.contains("draft")) {
            writeln!(text, "  {reason}").unwrap();
        }
        for note in placement
            .fallbacks()
            .filter(|it| it.cause().starts_with("part of"))
        {
            writeln!(text, "  {}\n  fix: {}", note.cause(), note.fix()).unwrap();
        }
    }
    text
}

#[test]
fn a_dense_8b() {
    insta::assert_snapshot!(plans(Synthetic::qwen3_8b()));
}

#[test]
fn a_30b_mixture_of_experts() {
    insta::assert_snapshot!(plans(Synthetic::qwen3_30b_a3b()));
}

#[test]
fn a_27b_hybrid_with_a_draft_head() {
    insta::assert_snapshot!(plans(Synthetic::qwen3_5_27b().head(Head::Random)));
}

#[test]
fn drafts_give_up_their_memory_before_a_layer_leaves_the_gpu() {
    let file = Synthetic::qwen3_5_9b()
        .small_vocabulary()
        .head(Head::Random)
        .sparse_file();
    let mut kinds = BTreeSet::new();
    for budget in (4000..5800).step_by(200) {
        let options = ModelOptions::new()
            .memory_budget(budget << 20)
            .context_size(4096);
        let [with, without] = [true, false].map(|speculates| {
            MACHINES[1]
                .place(&file, options.clone().speculate(speculates))
                .unwrap()
                .0
        });
        assert_eq!(with.gpu_layers(), without.gpu_layers(), "in {budget} MiB");
        kinds.insert(String::from_iter(
            with.reasons()
                .iter()
                .filter(|it| it.contains("draft"))
                .cloned(),
        ));
    }
    for said in ["head is not used", "head is loaded", "up to 7"] {
        assert!(kinds.iter().any(|it| it.contains(said)), "{kinds:?}");
    }
}

#[test]
fn a_120b_mixture_of_experts() {
    insta::assert_snapshot!(plans(Synthetic::gpt_oss_120b()));
}

#[test]
fn a_model_past_the_kernels_limit_gets_the_setting_that_raises_it() {
    let file = Synthetic::gpt_oss_120b()
        .layers(50)
        .small_vocabulary()
        .sparse_file();
    let (placement, _) = STRIX_HALO_ON_LINUX
        .place(&file, ModelOptions::new())
        .unwrap();
    let fixes = Vec::from_iter(placement.fallbacks().map(|it| it.fix()));
    assert!(
        fixes.contains(&"start Linux with ttm.pages_limit=31195136"),
        "{fixes:?}"
    );

    let (raised, _) = MACHINES[5].place(&file, ModelOptions::new()).unwrap();
    assert_eq!((raised.gpu_layers(), raised.cpu_expert_layers()), (51, 0));
}

#[test]
fn a_lack_of_free_ram_shortens_the_context_and_moves_no_layer_into_the_same_ram() {
    let busy = Machine {
        available: 4000,
        ..MACHINES[0]
    };
    let file = Synthetic::qwen3_8b().small_vocabulary().sparse_file();
    let (placement, is_paging) = busy.place(&file, ModelOptions::new()).unwrap();
    assert_eq!(
        (placement.gpu_layers(), placement.context_size(), is_paging),
        (37, 4096, false)
    );
}

/// A Strix Halo's prefill went from 164 to 214 tokens a second with ROCm when its batch rose from
/// 512 to 2,048, and from 143 to 129 with RADV, which generates 1.17 times as fast.
fn strix_halo_rates(module: &str) -> Rates {
    let (one, usual, large) = if module == HIP {
        (3.5e-3, 164.0, 214.0)
    } else {
        (3e-3, 143.0, 129.0)
    };
    let curve = Curve::new(vec![
        (1.0, one),
        (512.0, 16.0 / usual),
        (2048.0, 64.0 / large),
    ])
    .unwrap();
    Rates {
        are_measured: true,
        dense: curve.clone(),
        experts: curve,
        node: 0.0,
        ..Rates::default()
    }
}

#[test]
fn the_batch_and_the_back_end_follow_the_rates() {
    const BOTH: Card = Card {
        seen_by: &[(HIP, 63_000, 63_969), (VULKAN, 64_300, 64_481)],
        rates: strix_halo_rates,
        ..STRIX_HALO_ON_LINUX.cards[0]
    };
    let file = Synthetic::qwen3_30b_a3b().small_vocabulary().sparse_file();
    let plan = |cards, backend| {
        let machine = Machine {
            cards,
            ..STRIX_HALO_ON_LINUX
        };
        let (placement, _) = machine
            .place(&file, ModelOptions::new().backend(backend))
            .unwrap();
        (placement.backend().to_owned(), placement.batch_size())
    };
    assert_eq!(plan(&[BOTH], Backend::Hip), ("hip".into(), 2048));
    assert_eq!(plan(&[BOTH], Backend::Vulkan), ("vulkan".into(), 512));
    assert_eq!(plan(&[BOTH], Backend::Auto).0, "hip");
    const SWAPPED: Card = Card {
        rates: |module| match module {
            HIP => Rates {
                node: 1e-5,
                ..strix_halo_rates(HIP)
            },
            _ => strix_halo_rates(HIP),
        },
        ..BOTH
    };
    assert_eq!(plan(&[SWAPPED], Backend::Auto), ("vulkan".into(), 2048));
}

/// An H200's, whose fast link makes a cache gain least.
fn fast_rates(_: &str) -> Rates {
    let curve = |points: &[(f64, f64)]| Curve::new(points.into()).unwrap();
    Rates {
        are_measured: true,
        dense: curve(&[
            (1.0, 4e-4),
            (512.0, 6.07e-3),
            (1024.0, 11.8e-3),
            (2048.0, 23.04e-3),
            (4096.0, 45.26e-3),
        ]),
        experts: curve(&[
            (1.0, 7e-4),
            (512.0, 0.02),
            (1024.0, 0.0285),
            (2048.0, 0.0457),
            (4096.0, 0.079),
        ]),
        cpu: curve(&[(1.0, 9e-3), (8.0, 0.1)]),
        pinned_upload: 55e9,
        mapped_upload: 8e9,
        trip: 25e-6,
        node: 1.8e-6,
    }
}

const FAST: Machine = Machine {
    cards: &[Card {
        rates: fast_rates,
        ..RX_7900_XTX
    }],
    ..MACHINES[3]
};

#[test]
fn the_largest_batch_is_only_for_a_model_that_gains_much_from_it() {
    let batch = |model: Synthetic| {
        let placed = FAST.place(&model.small_vocabulary().sparse_file(), ModelOptions::new());
        placed.unwrap().0.batch_size()
    };
    assert_eq!(
        [Synthetic::qwen3_8b(), Synthetic::qwen3_30b_a3b()].map(batch),
        [2048, 4096]
    );
}

/// With ten layers' experts fixed on the GPU, a context of 32,768 would leave a cache of under 2 GiB.
#[test]
fn no_experts_are_fixed_where_a_long_context_would_take_their_cache() {
    let file = Synthetic::qwen3_30b_a3b().sparse_file();
    let options = ModelOptions::new().memory_budget(11 << 30);
    let (placement, _) = FAST.place(&file, options).unwrap();
    assert_eq!(
        (
            placement.cpu_expert_layers(),
            placement.expert_cache_bytes() >> 30
        ),
        (48, 8)
    );
}
