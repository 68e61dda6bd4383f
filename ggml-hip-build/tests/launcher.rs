//! Real launchers under a real jobserver. This program also plays the launcher and the compiler.

use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, fs, thread};

use ggml_hip_build::jobserver::{self, Client, Loan};

fn main() -> ExitCode {
    #[allow(unsafe_code, reason = "as in the build script")]
    // SAFETY: this is the first thing that the process does.
    let inherited = unsafe { jobserver::inherited() };
    if let Some(status) = jobserver::launch(inherited.as_ref()) {
        return status;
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
    let loan = Loan::new(&pool).unwrap();
    let launchers = [(); 8].map(|()| {
        let mut command = launcher();
        pool.configure(
            command
                .arg(env::current_exe().unwrap())
                .env("COMPILER_LOG", log),
        );
        command.spawn().unwrap()
    });
    let codes = launchers.map(|mut launcher| launcher.wait().unwrap().code());
    assert_eq!(codes, [Some(7); 8]);
    drop(loan);
    assert_eq!(pool.available().unwrap(), 1);

    let events = fs::read_to_string(log).unwrap();
    let running = events.chars().scan(0, |running, event| {
        *running += if event == '(' { 1 } else { -1 };
        Some(*running)
    });
    assert_eq!((events.len(), running.max()), (16, Some(2)), "{events}");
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
    }
}
