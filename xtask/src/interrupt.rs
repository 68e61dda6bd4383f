//! Presses Ctrl-C in the middle of a first build, in a terminal of its own. Linux only.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use ggml_hip_layout::files::list;

/// Checks what the terminal showed and that no compiler is left. Returns how many steps the build had.
pub fn first_build(cargo: &Command, cache: &Path) -> Result<u32> {
    let mut terminal = Command::new("script");
    terminal
        .args([
            "--quiet",
            "--return",
            "--command",
            r#"exec "$CARGO" build --offline"#,
            "/dev/null",
        ])
        .envs(
            cargo
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        )
        .envs([
            ("CARGO", cargo.get_program()),
            ("SHELL", "/bin/sh".as_ref()),
        ])
        .current_dir(cargo.get_current_dir().context("Cargo has no folder")?);
    let shown = tempfile::NamedTempFile::new()?;
    let mut terminal = terminal
        .stdin(Stdio::piped())
        .stdout(shown.reopen()?)
        .spawn()?;
    let all = loop {
        if let Some((5.., all)) = steps(cache) {
            break all;
        }
        ensure!(
            terminal.try_wait()?.is_none(),
            "the build ended too soon:\n{}",
            fs::read_to_string(&shown)?
        );
        thread::sleep(Duration::from_millis(10));
    };
    let mut keyboard = terminal.stdin.take().context("the terminal has no input")?;
    keyboard.write_all(b"\x03")?;
    ensure!(!terminal.wait()?.success(), "Ctrl-C did not stop the build");

    let shown = fs::read_to_string(&shown)?;
    ensure!(
        shown.contains("llama-hip: building") && shown.contains("once for all your projects"),
        "the terminal showed:\n{shown}"
    );
    let works_in_cache = |process: &_| {
        fs::read_link(Path::join(process, "cwd")).is_ok_and(|it| it.starts_with(cache))
    };
    let is_quiet = |_| {
        thread::sleep(Duration::from_millis(100));
        !list(Path::new("/proc"))
            .iter()
            .any(|process| works_in_cache(process))
    };
    ensure!((0..50).any(is_quiet), "a compiler outlived Ctrl-C");
    Ok(all)
}

/// The core's steps that are done, and all of them, by its last log.
pub fn steps(cache: &Path) -> Option<(u32, u32)> {
    let log = fs::read_to_string(list(&cache.join("logs")).first()?).ok()?;
    log.lines().rev().find_map(|line| {
        let (done, all) = line.strip_prefix('[')?.split_once(']')?.0.split_once('/')?;
        done.parse().ok().zip(all.parse().ok())
    })
}
