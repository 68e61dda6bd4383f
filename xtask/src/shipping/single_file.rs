//! A program that carries its libraries, alone in a root that has only the driver.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use ggml_hip_build::tree;

use super::vulkan::{LAVAPIPE, ON_LAVAPIPE};
use super::{bundle_with, check_reference};
use crate::debian::Root;
use crate::{dist, util};

const LARGEST: u64 = 30_000_000;
/// Inside the root. Both are emptied for a first start.
const HOME: &str = "/home/someone";
const TEMP: &str = "/tmp/llama-hip-0";
const ROUNDS: usize = 15;

struct Machine {
    root: Root,
    folder: PathBuf,
}

/// `start` is a program of the same build, which prints the milliseconds that loading the libraries took.
pub fn check(complete: &Path, start: &Path, model: &Path) -> Result<()> {
    let size = fs::metadata(complete)?.len();
    ensure!(size < LARGEST, "the program is {size} bytes");
    eprintln!("ok: the program is {:.1} MB", size as f64 / 1e6);

    let folder = util::scratch("single-file")?;
    let root = Root::ensure("lavapipe", "bookworm", &["mesa-vulkan-drivers"])?.share(&folder);
    fs::copy(complete, folder.join("complete"))?;
    fs::copy(start, folder.join("start"))?;
    fs::hard_link(model, folder.join("model.gguf"))
        .or_else(|_| fs::copy(model, folder.join("model.gguf")).map(drop))?;
    bundle_with(Command::new(dist::cli()), start, &folder.join("bundle"))?;
    let machine = Machine { root, folder };

    machine.empty_caches()?;
    let complete = || machine.script(r#"exec ./complete model.gguf "$@""#);
    let said = util::failure(complete().args(["Hello", "1"]), 0)?;
    let is_offloaded = ON_LAVAPIPE.iter().all(|words| said.contains(words));
    ensure!(is_offloaded, "it did not run on lavapipe:\n{said}");
    check_reference(usize::MAX, complete)?;

    machine.check_kills_and_crowds()?;
    machine.check_unfit_folders()?;
    machine.time_starts()
}

impl Machine {
    /// Its mounts end with it.
    fn script(&self, script: &str) -> Command {
        let mut command = self.root.command("env");
        command
            .current_dir(&self.folder)
            .args(["--ignore-environment", "PATH=/usr/bin"])
            .arg(format!("HOME={HOME}"))
            .args(LAVAPIPE)
            .args(["sh", "-ec", script, "sh"]);
        command
    }

    fn empty_caches(&self) -> Result<()> {
        let outside = |folder: &str| self.root.path().join(&folder[1..]);
        tree::remove(&outside(HOME))?;
        tree::remove(&outside(TEMP))?;
        Ok(fs::create_dir(outside(HOME))?)
    }

    fn check_kills_and_crowds(&self) -> Result<()> {
        for milliseconds in [20, 60, 120, 200] {
            self.empty_caches()?;
            let mut killed = self.script("exec ./start").stdout(Stdio::null()).spawn()?;
            std::thread::sleep(Duration::from_millis(milliseconds));
            killed.kill()?;
            killed.wait()?;
            let crowd = [(); 8].map(|()| self.script("./start").stdout(Stdio::null()).spawn());
            for start in crowd {
                ensure!(start?.wait()?.success(), "a start failed");
            }
        }
        eprintln!("ok: after a kill, eight starts at once all succeed");
        Ok(())
    }

    fn check_unfit_folders(&self) -> Result<()> {
        let mount = |options| format!("mount -t tmpfs -o mode=700,{options} none $folder");
        for (spoil, complaint) in [
            (mount("size=5m"), "No space left on device"),
            (mount("noexec"), "noexec"),
            (mount("ro"), "Read-only file system"),
            ("chown daemon $folder".into(), "belongs to another user"),
        ] {
            let start_after = |folders: &str| {
                self.empty_caches()?;
                let script =
                    format!("for folder in {folders}; do mkdir -p $folder; {spoil}; done; ./start");
                anyhow::Ok(self.script(&script))
            };
            util::output(&mut start_after(HOME)?)?;
            let said = util::failure(&mut start_after(&format!("{HOME} {TEMP}"))?, 1)?;
            ensure!(
                said.matches(complaint).count() == 2 && said.contains("fix: set LLAMA_HIP_CACHE"),
                "after `{spoil}`, it said:\n{said}"
            );
            eprintln!("ok: it passes over a folder, and with none left says {complaint:?}");
        }
        Ok(())
    }

    /// These are measurements, and so are only printed.
    fn time_starts(&self) -> Result<()> {
        let mut times = [(); 3].map(|()| Vec::new());
        for _ in 0..ROUNDS {
            self.empty_caches()?;
            for (times, program) in times
                .iter_mut()
                .zip(["./start", "./start", "bundle/bin/start"])
            {
                times.push(util::output(&mut self.script(program))?.parse::<f64>()?);
            }
        }
        for (mut times, what) in times.into_iter().zip(["first", "later", "bundle's"]) {
            times.sort_by(f64::total_cmp);
            let (least, median) = (times[0], times[ROUNDS / 2]);
            println!("A {what} start: {median:.1} ms in the median, and {least:.1} at least");
        }
        Ok(())
    }
}
