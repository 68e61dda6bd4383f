//! A Debian root in the cache, for packages that the machine's own distribution lacks.
//!
//! It needs root. Every mount is in a private namespace, and so ends with its command.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ggml_hip_build::cache::Cache;
use ggml_hip_build::env::Env;
use ggml_hip_build::tree;

use crate::util;

/// Takes the root, the folders to share, `--`, and the command.
const ENTER: &str = r#"set -e
root=$1; shift
mount -t proc proc "$root/proc"
while [ "$1" != -- ]; do mkdir -p "$root$1"; mount --rbind "$1" "$root$1"; shift; done; shift
folder=$(pwd); [ -d "$root$folder" ] || folder=/
exec chroot "$root" /usr/bin/env -C "$folder" "$@""#;

const PREFER_ROCM: &str =
    "Package: src:roc* src:hip*\nPin: release a=experimental\nPin-Priority: 990\n";

#[derive(Debug, Clone)]
pub struct Root {
    path: PathBuf,
    shared: Vec<PathBuf>,
    search_path: String,
}

impl Root {
    /// Opens `<cache>/lanes/<name>`, first making it from `suite` and adding whichever `packages` it lacks.
    /// Of `experimental`, which is no whole system, only ROCm is taken.
    pub fn ensure(name: &str, suite: &str, packages: &[&str]) -> Result<Self> {
        ensure!(
            cfg!(target_os = "linux") && util::output(Command::new("id").arg("-u"))? == "0",
            "this lane runs in a Debian {suite} root, which only root on Linux can make and enter\n\
             fix: run it as root, in a container or a virtual machine if you prefer"
        );
        let cache = Cache::locate(&Env::current())?;
        let _lock = cache.lock(&format!("lane-{name}"), || {})?;
        let root = Self {
            path: cache.path("lanes", name),
            shared: vec!["/dev".into(), "/sys".into()],
            search_path: "/usr/sbin:/usr/bin".to_owned(),
        };
        if !root.path.is_dir() {
            bootstrap(&root.path, suite)?;
        }
        root.copy_network_settings()?;
        install(|program| root.command(program), packages)?;
        // Installing ca-certificates replaces the host's bundle.
        root.copy_network_settings()?;
        Ok(root)
    }

    /// Where the root lies, seen from outside.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes a folder visible inside, at the same path.
    pub fn share(mut self, folder: impl Into<PathBuf>) -> Self {
        self.shared.push(folder.into());
        self
    }

    /// Shares what `cargo` needs: the toolchain, the workspace and the user's caches.
    pub fn with_rust(mut self) -> Result<Self> {
        let env = Env::current();
        let home = env.home().context("there is no home folder")?;
        let sysroot = util::sysroot()?;
        let cargo_home = util::cargo_home()?;
        // Unless Cargo's own folder is listed, Cargo looks there first, and finds rustup's proxies.
        self.search_path = format!(
            "{}/bin:{}/bin:{}",
            sysroot.display(),
            cargo_home.display(),
            self.search_path
        );
        let elsewhere = ["XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "CCACHE_DIR"];
        let elsewhere = elsewhere
            .into_iter()
            .filter_map(|name| env.get(name).map(PathBuf::from));
        let folders = [
            sysroot,
            cargo_home,
            util::workspace().into(),
            home.join(".cache"),
            util::cache()?,
        ];
        self.shared.extend(
            folders
                .into_iter()
                .chain(elsewhere)
                .filter(|folder| folder.is_dir()),
        );
        Ok(self)
    }

    /// A command that runs inside, in the same working folder if that is shared.
    ///
    /// Variables set on it reach the program, but for `PATH`, which is the root's own.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("unshare");
        command
            .args(["--mount", "sh", "-c", ENTER, "sh"])
            .arg(&self.path)
            .args(&self.shared);
        command
            .args(["--", &format!("PATH={}", self.search_path)])
            .arg(program);
        command
    }

    fn copy_network_settings(&self) -> Result<()> {
        for file in [
            "etc/resolv.conf",
            "etc/hosts",
            "etc/ssl/certs/ca-certificates.crt",
        ] {
            if let Ok(content) = fs::read(Path::new("/").join(file)) {
                // The root's may be a link, which from here would lead out of it.
                tree::remove(&self.path.join(file))?;
                tree::write(&self.path.join(file), content)?;
            }
        }
        let settings = [
            "dump",
            "Acquire::http",
            "Acquire::https",
            "Acquire::Retries",
        ];
        if let Ok(apt) = Command::new("apt-config").args(settings).output() {
            tree::write(&self.path.join("etc/apt/apt.conf.d/90host"), apt.stdout)?;
        }
        // Testing's index expires in a week, and a snapshot or a caching mirror serves an older one.
        // Its signature is still checked.
        Ok(tree::write(
            &self.path.join("etc/apt/apt.conf.d/90snapshot"),
            "Acquire::Check-Valid-Until \"false\";\n",
        )?)
    }
}

/// Installs whichever of `packages` this machine lacks, with apt.
pub fn install_on_host(packages: &[&str]) -> Result<()> {
    install(|program| Command::new(program), packages)
        .with_context(|| format!("cannot install {}; apt needs root", packages.join(", ")))
}

fn install(command: impl Fn(&str) -> Command, packages: &[&str]) -> Result<()> {
    let is_installed = |package: &&str| {
        let status = command("dpkg-query")
            .args(["--show", "--showformat=${db:Status-Status}", package])
            .output();
        status.is_ok_and(|status| status.stdout == b"installed")
    };
    let missing: Vec<&str> = packages
        .iter()
        .copied()
        .filter(|package| !is_installed(package))
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("Installing {}", missing.join(" "));
    let apt = || {
        let mut apt = command("apt-get");
        apt.args(["-qq", "--yes"])
            .env("DEBIAN_FRONTEND", "noninteractive");
        apt
    };
    util::run(apt().arg("update"))?;
    util::output(
        apt()
            .args(["install", "--no-install-recommends"])
            .args(missing),
    )?;
    util::run(apt().arg("clean"))
}

fn bootstrap(path: &Path, suite: &str) -> Result<()> {
    if which::which("debootstrap").is_err() {
        install_on_host(&["debootstrap", "debian-archive-keyring"])?;
    }
    eprintln!("Making a Debian {suite} root in {}", path.display());
    let aside = path.with_extension("part");
    tree::remove(&aside)?;
    fs::create_dir_all(&aside).with_context(|| format!("cannot create {}", aside.display()))?;
    let is_experimental = suite == "experimental";
    let base = if is_experimental { "unstable" } else { suite };
    let mirror = std::env::var("DEBIAN_MIRROR")
        .unwrap_or_else(|_| "http://deb.debian.org/debian".to_owned());
    util::output(
        Command::new("unshare")
            .args(["--mount", "debootstrap", "--variant=minbase", base])
            .arg(&aside)
            .arg(&mirror),
    )?;
    if is_experimental {
        let source = format!("deb {mirror} experimental main\n");
        tree::write(&aside.join("etc/apt/sources.list.d/rocm.list"), source)?;
        tree::write(&aside.join("etc/apt/preferences.d/rocm"), PREFER_ROCM)?;
    }
    fs::rename(&aside, path).with_context(|| format!("cannot create {}", path.display()))
}
