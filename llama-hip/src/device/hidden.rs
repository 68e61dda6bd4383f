//! Hides from HIP the GPUs that this build has no code for.
//!
//! Some releases of ROCm 7 stop loading code at the first such GPU, which is often a Ryzen's
//! integrated one, and then have none for the card behind it (TheRock#5543).

use std::env;
use std::sync::OnceLock;

use rocm_locate::Gfx;

use super::driver_settings;
use super::rules::Kernels;
use crate::CpuReason;

const VARIABLE: &str = "HIP_VISIBLE_DEVICES";
/// With any of these the user has chosen, and HIP's numbers are no longer the system's.
const USERS_CHOICE: [&str; 3] = [VARIABLE, "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];

static HIDING: OnceLock<Hiding> = OnceLock::new();

pub(super) struct Hiding {
    /// The numbers of the others, as the variable takes them.
    visible: String,
    hidden: Vec<HiddenGpu>,
}

pub(super) struct HiddenGpu {
    pub(super) name: String,
    pub(super) is_integrated: bool,
    pub(super) reason: CpuReason,
}

pub(super) fn is_left_to_us() -> bool {
    USERS_CHOICE.iter().all(|name| env::var_os(name).is_none())
}

/// Empty until the module is loaded.
pub(super) fn gpus() -> &'static [HiddenGpu] {
    HIDING.get().map_or(&[], |hiding| &hiding.hidden)
}

/// What a helper needs to see the same GPUs as this process.
pub(super) fn variable() -> Option<(&'static str, &'static str)> {
    Some((VARIABLE, &HIDING.get()?.visible))
}

impl Hiding {
    /// Each of `listed` is a target, a space and a name. `None` if all have code, or none has.
    pub(super) fn new(listed: &[String], built: &[Gfx]) -> Option<Self> {
        let kernels = Kernels {
            built: Some(built),
            blas: None,
        };
        let without_code = |listed: &str| {
            let (target, name) = listed.split_once(' ')?;
            let target: Gfx = target.split(':').next()?.parse().ok()?;
            Some(HiddenGpu {
                name: name.to_owned(),
                is_integrated: target.is_integrated(),
                reason: kernels.problem(name, Some(&target))?,
            })
        };
        let (mut visible, mut hidden) = (Vec::new(), Vec::new());
        for (number, listed) in listed.iter().enumerate() {
            match without_code(listed) {
                Some(gpu) => hidden.push(gpu),
                None => visible.push(number.to_string()),
            }
        }
        (!visible.is_empty() && !hidden.is_empty()).then(|| Self {
            visible: visible.join(","),
            hidden,
        })
    }

    /// HIP reads the variable as it starts. It is then removed, since a child of this program may
    /// have code for other GPUs.
    pub(super) fn during<T>(self, start: impl FnOnce() -> T) -> T {
        let hiding = HIDING.get_or_init(|| self);
        for gpu in &hiding.hidden {
            driver_settings::record(format!("{VARIABLE}={}", hiding.visible), gpu.reason.cause());
        }
        ggml_hip_sys::set_variable(VARIABLE, Some(&hiding.visible));
        let started = start();
        ggml_hip_sys::set_variable(VARIABLE, None);
        started
    }
}

#[test]
fn only_gpus_without_code_are_hidden_and_never_all() {
    let built = ["gfx1100", "gfx90a"].map(|name| name.parse().unwrap());
    let visible = |listed: &[&str]| {
        let listed = Vec::from_iter(listed.iter().map(ToString::to_string));
        Hiding::new(&listed, &built).map(|hiding| hiding.visible)
    };
    let (small, card) = ("gfx1036 AMD Radeon(TM) Graphics", "gfx1100 RX 7900 XTX");
    assert_eq!(visible(&[small, card]).unwrap(), "1");
    assert_eq!(
        visible(&["gfx90a:sramecc+:xnack- MI210", small, " No Target"]).unwrap(),
        "0,2"
    );
    assert_eq!(visible(&[card, card]), None);
    assert_eq!(visible(&[small]), None);
}
