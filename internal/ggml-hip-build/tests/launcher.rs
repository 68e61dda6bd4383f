//! Real launchers under a real jobserver. This program also plays the launcher and the compiler.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use ggml_hip_build::jobserver::{self, Client};

fn main() -> ExitCode {
    #[allow(unsafe_code, reason = "as in the build script")]
    // SAFETY: this is the first thing that the process does.
    let inherited = unsafe { jobserver::inherited() };
    if let Some(status) = jobserver::launch(inherited.as_ref()) {
        return status;
    }
    if env::var_os("COMPILER_ECHOES").is_some() {
        io::copy(&mut io::stdin(), &mut io::stdout()).unwrap();
        return ExitCode::SUCCESS;
    }
    if let Some(log) = env::var_os("COMPILER_LOG") {
        return compile(log.as_ref());
    }

    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let [program, flag] = jobserver::install_launcher(folder.path()).unwrap();
    let launcher = || {
        let mut command = Command::new(&program);
        command.arg(&flag).env_remove(jobserver::VARIABLE);
        command
    };
    two_tokens_allow_two_compilers(launcher, &folder.path().join("log"));
    the_token_of_a_killed_launcher_goes_to_the_next(launcher, folder.path());
    a_compiler_that_does_not_finish_is_named_without_a_jobserver_too(launcher);
    println!("launcher: ok");
    ExitCode::SUCCESS
}

/// Logs its start and its end. It waits for a second one, so too few tokens fail as too many do.
fn compile(log: &Path) -> ExitCode {
    let mut file = fs::File::options()
        .append(true)
        .create(true)
        .open(log)
        .unwrap();
    file.write_all(b"(").unwrap();
    let has_company = (0..1200).any(|_| {
        thread::sleep(Duration::from_millis(50));
        fs::read(log).unwrap().starts_with(b"((")
    });
    file.write_all(b")").unwrap();
    ExitCode::from(if has_company { 7 } else { 1 })
}

fn two_tokens_allow_two_compilers(launcher: impl Fn() -> Command, log: &Path) {
    // As under `cargo build -j 2`: one token in the pool, and the build script's own.
    let pool = Client::new(1).unwrap();
    let start = |()| {
        let mut command = launcher();
        pool.configure(
            command
                .arg(env::current_exe().unwrap())
                .env("COMPILER_LOG", log),
        );
        command.spawn().unwrap()
    };
    let run = || {
        let launchers = [(); 8].map(start);
        Ok(launchers.map(|mut launcher| launcher.wait().unwrap().code()))
    };
    let watched = || jobserver::recovering_tokens(Some(&pool), log.parent().unwrap(), run);
    let (codes, recovered) = jobserver::lending_token(Some(&pool), watched).unwrap();
    assert_eq!((codes, recovered), ([Some(7); 8], 0));
    assert_eq!(pool.available().unwrap(), 1);

    let events = fs::read_to_string(log).unwrap();
    let running = events.chars().scan(0, |running, event| {
        *running += if event == '(' { 1 } else { -1 };
        Some(*running)
    });
    assert_eq!((events.len(), running.max()), (16, Some(2)), "{events}");
}

fn the_token_of_a_killed_launcher_goes_to_the_next(launcher: impl Fn() -> Command, folder: &Path) {
    let pool = Client::new(1).unwrap();
    let start = |input| {
        let mut command = launcher();
        command.arg(env::current_exe().unwrap());
        pool.configure(command.env("COMPILER_ECHOES", "1"));
        command.stdin(input).stdout(Stdio::piped()).spawn().unwrap()
    };
    let run = || {
        let mut first = start(Stdio::piped());
        // Its compiler echoes, so it has the only token.
        first.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        (first.stdout.as_mut().unwrap().read_exact(&mut [0])).unwrap();
        let mut second = start(Stdio::null());
        first.kill().and_then(|()| first.wait()).unwrap();
        let ended = (0..1200).find_map(|_| {
            thread::sleep(Duration::from_millis(50));
            second.try_wait().unwrap()
        });
        second.kill().and_then(|()| second.wait()).unwrap();
        Ok(ended.is_some_and(|status| status.success()))
    };
    let outcome = jobserver::recovering_tokens(Some(&pool), folder, run).unwrap();
    assert_eq!((outcome, pool.available().unwrap()), ((true, 1), 1));
}

fn a_compiler_that_does_not_finish_is_named_without_a_jobserver_too(
    launcher: impl Fn() -> Command,
) {
    let fails_with = |command: &[&str], phrase| {
        let output = launcher().args(command).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(phrase), "{said}");
    };
    fails_with(&["absent++"], "error: cannot run absent++");
    if cfg!(unix) {
        fails_with(&["sh", "-c", "kill -9 $$"], "sh: Killed");
        fails_with(&["sh", "-c", "kill -TERM $$"], "sh was stopped, with ");
    }
}
