//! The Vulkan module, built with no SDK by a project outside the checkout, and run on Mesa's drivers.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use ggml_hip_layout::os::QUALIFIER;

use super::{bundle, check_reference, executable, megabytes, place_model, sizes};
use crate::debian::Root;
use crate::{tools, util, vendor};

/// What the README says a build needs, and the driver.
const PACKAGES: [&str; 5] = [
    "g++",
    "cmake",
    "ninja-build",
    "python3",
    "mesa-vulkan-drivers",
];
/// ggml leaves out a software rasteriser unless it is named. This Mesa's crashes in the check, and
/// later ones take minutes over it.
pub(super) const LAVAPIPE: [&str; 2] = ["GGML_VK_VISIBLE_DEVICES=0", "LLAMA_HIP_QUALIFY=off"];
/// What the reference model's placement says there.
pub(super) const ON_LAVAPIPE: [&str; 2] = ["llvmpipe", "(31 of 31 layers, "];
const LARGEST_MEGABYTES: u64 = 100;
/// Mesa's names for an RDNA2 card, an RDNA3 card, the 780M and an RDNA4 card.
const RADV_CARDS: [&str; 4] = ["navi21", "navi31", "phoenix", "gfx1201"];

/// A moved bundle, and the reference model.
struct Lane {
    scratch: PathBuf,
    folder: PathBuf,
    model: PathBuf,
}

pub fn run() -> Result<()> {
    let (lane, mesa) = Lane::build()?;
    check_shaders(&lane.folder.join("bin/libggml-vulkan.so"))?;
    ensure!(
        lane.folder.join("bin").join(QUALIFIER).is_file(),
        "the bundle has no {QUALIFIER}"
    );
    let megabytes = megabytes(&sizes(&lane.folder)?);
    ensure!(
        megabytes < LARGEST_MEGABYTES,
        "the bundle is {megabytes} MB"
    );
    eprintln!("ok: the bundle is {megabytes} MB");

    lane.expect(&mesa, &LAVAPIPE, &ON_LAVAPIPE)?;
    check_reference(usize::MAX, || lane.complete(&mesa, &LAVAPIPE))?;
    lane.expect(&mesa, &[], &["running on CPU", "found no GPU"])?;

    let bare = Root::ensure("bare", "testing", &[])?.share(&lane.scratch);
    lane.expect(&bare, &[], &["running on CPU", "libvulkan.so.1"])?;
    check_reference(1, || lane.complete(&bare, &[]))
}

/// Mesa's shim plays the kernel's driver. RADV then compiles as for a real card, and nothing executes.
pub fn run_on_radv() -> Result<()> {
    let (lane, _) = Lane::build()?;
    let packages = ["mesa-vulkan-drivers", "mesa-drm-shim"];
    let root = Root::ensure("radv", "unstable", &packages)?.share(&lane.scratch);
    for card in RADV_CARDS {
        let id = format!("AMDGPU_GPU_ID={card}");
        let shim = ["LD_PRELOAD=libamdgpu_noop_drm_shim.so", &id];
        let unchecked = ["LLAMA_HIP_QUALIFY=off", "RADV_DEBUG=shaderstats,nocache"];
        let said = lane.expect(
            &root,
            &[shim, unchecked].concat(),
            &["RADV", "(31 of 31 layers, "],
        )?;
        let pipelines = said.matches("*** SHADER STATS ***").count();
        ensure!(pipelines > 0, "RADV compiled nothing for {card}:\n{said}");
        eprintln!("ok: RADV compiles {pipelines} pipelines for {card}");

        // A card that computes nothing is what the check is there to find.
        lane.expect(&root, &shim, &["running on CPU", "failed its check"])?;
        check_reference(1, || lane.complete(&root, &shim))?;
    }
    Ok(())
}

impl Lane {
    /// Also returns the root, in which the cache is then no longer visible.
    fn build() -> Result<(Self, Root)> {
        tools::ensure()?;
        let scratch = util::scratch("vulkan")?;
        let root = Root::ensure("vulkan", "bookworm", &PACKAGES)?;
        let (project, crates) = (scratch.join("project"), scratch.join("crates"));
        let library = util::workspace().join("llama-hip");
        util::write_project(
            &project,
            &format!("llama-hip = {{ path = {library:?}, default-features = false }}"),
            include_str!("../../../examples/src/bin/complete.rs"),
        )?;
        vendor::pinned()?;
        vendor::vulkan(&crates)?;
        util::run(util::cargo().args(["fetch", "--quiet"]))?;

        let mut cargo = root.clone().with_rust()?.command("cargo");
        cargo
            .args(["build", "--offline"])
            .current_dir(project)
            .env("CARGO_TARGET_DIR", util::workspace().join("target/vulkan"))
            // A program is shipped without it, and it would outweigh all the libraries.
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
            .env("LLAMA_HIP_VENDOR", crates)
            .envs([("GGML_VULKAN", "on"), ("GGML_HIP", "off")]);
        let lane = Self {
            folder: scratch.join("moved here"),
            model: scratch.join("model.gguf"),
            scratch,
        };
        bundle(&executable(&mut cargo)?, &lane.folder)?;
        place_model(&lane.model)?;
        let root = root.share(&lane.scratch);
        Ok((lane, root))
    }

    fn complete(&self, root: &Root, variables: &[&str]) -> Command {
        let mut command = root.command("env");
        command
            .args(["--ignore-environment", "HOME=/root"])
            .args(variables)
            .arg(self.folder.join("bin/outside"))
            .arg(&self.model);
        command
    }

    /// Runs a prompt long enough for the kernels of large batches, and returns its standard error.
    fn expect(&self, root: &Root, variables: &[&str], words: &[&str]) -> Result<String> {
        let prompt = "One, two. ".repeat(10);
        let said = util::failure(self.complete(root, variables).args([&prompt, "2"]), 0)?;
        ensure!(
            words.iter().all(|word| said.contains(word)),
            "with {variables:?}, it did not say {words:?}:\n{said}"
        );
        eprintln!("ok: with {variables:?}, it says {words:?}");
        Ok(said)
    }
}

/// Each shader names the SPIR-V extensions that it uses.
pub(super) fn check_shaders(module: &Path) -> Result<()> {
    let bytes = fs::read(module)?;
    let text = String::from_utf8_lossy(&bytes);
    for extension in ["SPV_KHR_cooperative_matrix", "SPV_KHR_integer_dot_product"] {
        let shaders = text.matches(extension).count();
        ensure!(shaders > 10, "only {shaders} shaders use {extension}");
        eprintln!("ok: {shaders} shaders use {extension}");
    }
    Ok(())
}
