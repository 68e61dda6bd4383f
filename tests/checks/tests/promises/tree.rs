//! The two source trees, and their programs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, OnceLock};
use std::{env, fs};

use checks::workspace;
use serde_json::Value;

const RELEASE_COMMIT: &str = "8cd63f5";

pub static RELEASE: LazyLock<Tree> = LazyLock::new(Tree::release);
pub static OURS: LazyLock<Tree> = LazyLock::new(|| Tree::new(workspace().into(), target().into()));

pub struct Tree {
    pub root: PathBuf,
    pub target: PathBuf,
    /// The published packages, as `cargo metadata` describes them.
    pub packages: Vec<Value>,
    built: OnceLock<String>,
}

fn target() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()
}

impl Tree {
    fn new(root: PathBuf, target: PathBuf) -> Self {
        let mut metadata = Command::new(env!("CARGO"));
        metadata
            .current_dir(&root)
            .args(["metadata", "--no-deps", "--format-version=1"]);
        let mut packages = metadata.json()["packages"].as_array().unwrap().clone();
        packages.retain(|package| package["publish"].is_null());
        Self {
            root,
            target,
            packages,
            built: OnceLock::new(),
        }
    }

    fn release() -> Self {
        let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join(RELEASE_COMMIT);
        if !root.exists() {
            let aside = tempfile::tempdir_in(root.parent().unwrap()).unwrap();
            let archive = aside.path().join("release.tar");
            let mut git = Command::new("git");
            git.current_dir(workspace())
                .args(["archive", RELEASE_COMMIT, "--output"])
                .arg(&archive);
            assert!(
                git.status().unwrap().success(),
                "cannot read the release, {RELEASE_COMMIT}\nfix: run `git fetch --unshallow` in a clone"
            );
            Command::new("tar")
                .current_dir(&aside)
                .arg("-xf")
                .arg(&archive)
                .text();
            fs::rename(aside.keep(), &root).unwrap();
        }
        Self::new(root.clone(), root.join("target"))
    }

    /// Both trees share compiled dependencies, and each has its own results.
    pub fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .current_dir(&self.root)
            .args([subcommand, "--locked", "--target-dir"])
            .arg(&self.target);
        // Build scripts watch these, which Cargo set for this test.
        for (name, _) in env::vars().filter(|(name, _)| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            cargo.env_remove(name);
        }
        if self.root != workspace() {
            cargo.env("CARGO_BUILD_BUILD_DIR", target());
            // Cargo would take one tree's crate for the other's, unless their profiles differ.
            for package in &self.packages {
                cargo.arg(format!(
                    "--config=profile.dev.package.{}.codegen-units=15",
                    package["name"]
                ));
            }
        }
        cargo
    }

    /// Builds the programs, once, and gives Cargo's messages.
    fn build(&self) -> &str {
        // With `--examples`, dependencies have the features that they have in `cargo test`.
        let targets = [
            "--workspace",
            "--examples",
            "--bin=llama-hip",
            "--bin=rocm-locate",
        ];
        let format = "--message-format=json-render-diagnostics";
        self.built
            .get_or_init(|| self.cargo("build").args(targets).arg(format).text())
    }

    /// What the build scripts of this tree's own crates told Cargo.
    pub fn build_script_output(&self) -> String {
        let output = |line: &str| {
            let message: Value = serde_json::from_str(line).ok()?;
            self.packages
                .iter()
                .find(|package| package["id"] == message["package_id"])?;
            let file = Path::new(message["out_dir"].as_str()?).with_file_name("output");
            Some(fs::read_to_string(file).unwrap())
        };
        self.build().lines().filter_map(output).collect()
    }

    pub fn path_of(&self, program: &str) -> PathBuf {
        self.build();
        self.target.join("debug").join(program)
    }

    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.path_of(name));
        command.env_remove("LLAMA_HIP_API_KEY").stdin(Stdio::null());
        command
    }

    pub fn llama_hip(&self, subcommand: &str) -> Command {
        let mut command = self.program("llama-hip");
        command.arg(subcommand);
        command
    }

    /// A subcommand on `model`, set to give the same answer each time.
    pub fn greedy(&self, subcommand: &str, model: &Path) -> Command {
        let mut command = self.llama_hip(subcommand);
        command.arg(model).args(GREEDY);
        command
    }
}

pub const GREEDY: [&str; 3] = ["--device=cpu", "--threads=1", "--temperature=0"];

/// The standard output of a command that has to succeed.
pub trait Succeed {
    fn text(&mut self) -> String;

    fn json(&mut self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }
}

impl Succeed for Command {
    fn text(&mut self) -> String {
        let output = self.output().unwrap();
        assert!(
            output.status.success(),
            "{self:?}\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }
}

pub fn read_json(file: &Path) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}
