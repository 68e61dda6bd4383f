//! One system's share of a release: the packages of ready-built libraries, and the command.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ggml_hip_build::prebuilt::index::{self, Package, Platform};
use ggml_hip_build::source::Source;
use ggml_hip_build::tree;
use ggml_hip_layout::binary::Binary;
use ggml_hip_layout::os::{PICTURES, RPC, stem};
use ggml_hip_layout::part::{BIN, Role, VULKAN};
use ggml_hip_layout::{c_runtime, files, folder, pack};

use super::command;
use super::output::{self, VERSION};
use crate::cross::{ARM, Cross};
use crate::util;

const X86_LINUX: &str = "x86_64-unknown-linux-gnu";
/// Each target that a release serves, and its name in packages and archives.
const TARGETS: [(&str, &str); 3] = [
    (X86_LINUX, "x86_64-linux"),
    (ARM, "aarch64-linux"),
    ("x86_64-pc-windows-msvc", "x86_64-windows"),
];
const DESCRIPTION: &str = "platform.json";
const CORE: &str = "core";

/// A finished folder.
pub struct Built {
    pub triple: &'static str,
    name: &'static str,
    pub folder: PathBuf,
    pub platform: Platform,
}

impl Built {
    /// The command's archive.
    pub fn command(&self) -> PathBuf {
        self.folder.join(command::archive_name(self.name))
    }
}

/// This machine's own comes first, since its command bundles the other.
pub fn build_all(platforms: &Path, may_cross: bool) -> Result<()> {
    which::which("zstd").context("the packages are compressed with zstd\nfix: install it")?;
    let host = util::output(Command::new("rustc").args(["--print", "host-tuple"]))?;
    let arm = (may_cross && host == X86_LINUX)
        .then(Cross::arm)
        .transpose()?;
    build(platforms, &host, None)?;
    arm.map_or(Ok(()), |cross| build(platforms, ARM, Some(&cross)))
}

fn build(platforms: &Path, triple: &str, cross: Option<&Cross>) -> Result<()> {
    let &(_, name) = (TARGETS.iter().find(|target| target.0 == triple))
        .with_context(|| format!("a release has nothing for {triple}"))?;
    let out = platforms.join(triple);
    tree::remove(&out)?;
    fs::create_dir_all(&out)?;

    let sources = sources()?;
    let bundle = command::bundle(name, cross)?;
    let dir = bundle.join(BIN);
    let manifest = folder::read_manifest(&dir)?.context("the bundle has no manifest")?;
    let mut symbol_versions = Vec::new();
    let mut packs = [CORE, PICTURES, RPC, VULKAN].map(|name| (name, Vec::new()));
    for part in &manifest.parts {
        let path = dir.join(&part.path);
        symbol_versions.extend(Binary::read(&path)?.symbol_versions);
        let own = match &part.role {
            Role::Gpu { backend } => Some(backend.clone()),
            _ => stem(&part.path),
        };
        let place = packs.iter().position(|pack| own.as_deref() == Some(pack.0));
        packs[place.unwrap_or(0)].1.push(path);
    }
    let (core, vulkan) = packs.split_at(3);
    let package = |packs| write_package(packs, name, &bundle, &out);
    let mut compilers = manifest.build.compilers;
    compilers.sort();
    compilers.dedup();
    let platform = Platform {
        sources,
        needs: c_runtime::newest(&symbol_versions),
        compilers,
        packages: [package(core)?, package(vulkan)?].into(),
    };
    eprintln!("The libraries for {triple} need {:?}", platform.needs);

    command::archive(&bundle, &out.join(command::archive_name(name)))?;
    let json = serde_json::to_string_pretty(&platform)?;
    Ok(tree::write(&out.join(DESCRIPTION), json)?)
}

/// Those that have been built, here or on other systems.
pub fn read_all(platforms: &Path) -> Result<Vec<Built>> {
    let mut all = Vec::new();
    for (triple, name) in TARGETS {
        let folder = platforms.join(triple);
        let Ok(json) = fs::read(folder.join(DESCRIPTION)) else {
            eprintln!("warning: nothing was built for {triple}, whose users will compile it all");
            continue;
        };
        let platform: Platform = serde_json::from_slice(&json)?;
        ensure!(
            platform.sources == sources()?
                && (platform.packages.values()).all(|package| package.version == VERSION),
            "{} was built from other sources\nfix: build it again, or delete it",
            folder.display()
        );
        all.push(Built {
            triple,
            name,
            folder,
            platform,
        });
    }
    ensure!(
        !all.is_empty(),
        "{} holds no system's files\nfix: run `cargo xtask dist platform` first",
        platforms.display()
    );
    Ok(all)
}

fn sources() -> Result<String> {
    let crate_dir = util::workspace().join("ggml-hip-sys");
    Ok(index::sources(&crate_dir, &Source::pinned(&crate_dir))?)
}

/// Writes the crate for the part that the first of `packs` is named after.
fn write_package(
    packs: &[(&str, Vec<PathBuf>)],
    system: &str,
    bundle: &Path,
    out: &Path,
) -> Result<(String, Package)> {
    let part = packs[0].0;
    let mut package = Package {
        name: format!("ggml-hip-{part}-{system}"),
        version: VERSION.to_owned(),
        packs: Default::default(),
    };
    let folder = out.join(&package.name);
    for (name, paths) in packs {
        ensure!(!paths.is_empty(), "the build made nothing for {name}");
        let bytes = pack::make(paths, compress)?;
        package.packs.insert((*name).into(), tree::sha256(&bytes));
        files::write(&folder.join(package.file_name(name)), &bytes)?;
    }
    output::copy_folder(&bundle.join("licenses"), &folder.join("licenses"))?;

    let what = if part == CORE {
        "llama.cpp for any processor"
    } else {
        "llama.cpp's Vulkan module"
    };
    let about = format!("Internal to llama-hip: {what}, ready-built for {system}");
    let manifest = format!(
        "[package]\nname = {:?}\ndescription = {about:?}\nversion = {VERSION:?}\n\
         edition.workspace = true\nlicense = \"MIT AND Apache-2.0\"\n",
        package.name
    );
    tree::write(&folder.join("Cargo.toml"), manifest)?;
    let source = format!(
        "//! {about}.\n//!\n//! The build of `ggml-hip-sys` reads this crate's files. It has no code.\n"
    );
    tree::write(&folder.join("src/lib.rs"), source)?;
    Ok((part.to_owned(), package))
}

/// The registry's limit on size calls for far more than the build's own compressor gives.
fn compress(contents: &[u8]) -> io::Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let plain = folder.path().join("plain");
    fs::write(&plain, contents)?;
    let mut zstd = Command::new("zstd");
    zstd.args(["--quiet", "-19", "--no-check"]).arg(&plain);
    util::run(&mut zstd).map_err(io::Error::other)?;
    fs::read(plain.with_extension("zst"))
}
