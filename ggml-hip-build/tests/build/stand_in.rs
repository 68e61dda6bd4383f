//! Plays the build tool that it is named after, and records each call in `STAND_IN_CALLS`.
//!
//! `STAND_IN_FAULT` names what should go wrong. The compilers' messages are those of real ones.

use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, fs, thread};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn main() -> ExitCode {
    let program = env::current_exe().unwrap();
    let tool = program.file_stem().unwrap().to_str().unwrap();
    let args: Vec<String> = env::args().skip(1).collect();
    let fault = variable("STAND_IN_FAULT");
    if args == ["--linger"] {
        wait_for_gate();
        return ExitCode::SUCCESS;
    }
    if args.is_empty() || args == ["--version"] {
        let is_old = program.parent().unwrap().ends_with("old");
        println!(
            "{tool} version {}",
            if is_old { "3.16.3" } else { "3.30.0" }
        );
        return ExitCode::SUCCESS;
    }

    let seen = [
        "ROCM_PATH",
        "HIP_PATH",
        "HIPCXX",
        "CXXFLAGS",
        "VCToolsInstallDir",
        "CARGO_MAKEFLAGS",
    ]
    .map(|name| format!("{name}={}", variable(name)));
    let calls = fs::File::options()
        .append(true)
        .create(true)
        .open(variable("STAND_IN_CALLS"));
    let call = format!("{tool} {} | {}\n", args.join(" "), seen.join(" "));
    calls.unwrap().write_all(call.as_bytes()).unwrap();

    let result = match tool {
        "cmake" => cmake(&args, &fault),
        "ninja" => ninja(&fault),
        "cargo" => Err("error: could not resolve host: index.crates.io".to_owned()),
        _ => clang(&args, &fault),
    };
    result.map_or_else(
        |message| {
            eprintln!("{message}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn wait_for_gate() {
    let calls = variable("STAND_IN_CALLS");
    let sandbox = Path::new(&calls).parent().unwrap();
    while sandbox.exists() && !sandbox.join("gate").exists() {
        thread::sleep(Duration::from_millis(10));
    }
}

fn cmake(args: &[String], fault: &str) -> Result<(), String> {
    let mut cache = String::new();
    for (name, value) in args
        .iter()
        .filter_map(|arg| arg.strip_prefix("-D")?.split_once('='))
    {
        let value = if fault == "other rocm" && name == "rocblas_DIR" {
            "/other/rocblas"
        } else {
            value
        };
        let is_ignored = fault.strip_prefix("ignores ") == Some(name);
        let kind = if is_ignored {
            "UNINITIALIZED"
        } else {
            "STRING"
        };
        cache += &format!("{name}:{kind}={value}\n");
        if is_ignored && !name.starts_with("GGML_") {
            eprintln!(
                "CMake Warning:\n  Manually-specified variables were not used by the project:\n\n    {name}\n"
            );
        }
    }
    fs::write("CMakeCache.txt", cache).unwrap();
    match fault {
        "configure" => Err("-- Detecting C compile features - done\nCMake Error at hip.cmake:4 (message):\n  No such package\n-- Configuring incomplete".to_owned()),
        _ => Ok(()),
    }
}

fn ninja(fault: &str) -> Result<(), String> {
    let cache = fs::read_to_string("CMakeCache.txt").unwrap();
    let is_hip = cache.contains("LLAMA_HIP_PART:STRING=hip");
    let make = |name: &str, content: &str| {
        let is_windows = cache.contains("CMAKE_RC_COMPILER");
        let file = if is_windows {
            format!("bin/{name}.dll")
        } else {
            format!("bin/lib{name}.so")
        };
        fs::create_dir_all("bin").unwrap();
        fs::write(file, content).unwrap();
    };
    match fault {
        "slow" => wait_for_gate(),
        "no module" if is_hip => return Ok(()),
        "killed" => {
            make("half-written", "");
            std::process::exit(137);
        }
        "leaves a child" => {
            #[allow(clippy::zombie_processes, reason = "it is meant to outlive its parent")]
            Command::new(env::current_exe().unwrap())
                .arg("--linger")
                .spawn()
                .unwrap();
            std::process::exit(137);
        }
        "disk" => {
            return Err(
                "a.cpp:9:1: fatal error: error writing to a.s: No space left on device".to_owned(),
            );
        }
        "memory" => {
            return Err("c++: fatal error: Killed signal terminated program cc1plus".to_owned());
        }
        "compile" => {
            let noise = "a.cu:1:1: warning: loop not unrolled\n".repeat(2000);
            return Err(format!(
                "{noise}FAILED: b.o\nb.cu:7:3: error: use of undeclared identifier 'first'\n    7 |   first();\n\
                 [3/9] Building c.o\nc.cu:1:1: error: second\n{noise}ninja: build stopped: subcommand failed."
            ));
        }
        _ => {}
    }
    let core = ["ggml-base", "ggml", "ggml-cpu", "llama", "llama-hip-shim"];
    for name in if is_hip {
        &["ggml-base", "ggml-hip"][..]
    } else {
        &core
    } {
        make(name, &cache);
    }
    Ok(())
}

fn clang(args: &[String], fault: &str) -> Result<(), String> {
    if args.iter().any(|arg| arg == "--offload-arch=gfx1299") {
        return Err("clang++: error: invalid target ID 'gfx1299'; format is a processor name followed by an optional colon-delimited list of features".to_owned());
    }
    if variable("VCToolsInstallDir").contains("14.51") {
        return Err("cmath:1:1: error: __device__ function 'isgreater' cannot overload __host__ __device__ function 'isgreater'".to_owned());
    }
    if fault == "no headers" {
        if args.iter().any(|arg| arg == "-v") {
            eprintln!("Found candidate GCC installation: /usr/lib/gcc/x86_64-linux-gnu/13");
            eprintln!("Selected GCC installation: /usr/lib/gcc/x86_64-linux-gnu/14");
        }
        return Err("cuda_wrappers/cmath:27:15: fatal error: 'cmath' file not found".to_owned());
    }
    Ok(())
}
