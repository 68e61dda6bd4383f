//! Plays the build tool that it is named after, and records each call in `STAND_IN_CALLS`.
//!
//! `STAND_IN_FAULT` names what should go wrong. The compilers' messages are those of real ones.

use std::io::{Read, Write};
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
        match (tool, is_old) {
            ("python3", _) => println!("Python 3.12.0"),
            ("ccache", false) => println!("ccache version 4.11.2"),
            ("ccache", true) => println!("ccache version 3.7.7"),
            ("amdclang++", _) => println!(
                "AMD clang version 19.0.0git (https://github.com/RadeonOpenCompute/llvm-project roc-6.4.3)"
            ),
            (_, true) => println!("{tool} version 3.16.3"),
            (_, false) => println!("{tool} version 3.30.0"),
        }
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
        "glslc" if fault == "old glslc" => Err("error: extension not supported".to_owned()),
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

/// As a launcher does that then dies. Only for a jobserver that is a pipe.
fn take_token() {
    let flags = variable("CARGO_MAKEFLAGS");
    let (_, descriptors) = flags.split_once("--jobserver-auth=").unwrap();
    let (read, _) = descriptors.split_once(',').unwrap();
    let mut pipe = fs::File::open(format!("/dev/fd/{read}")).unwrap();
    pipe.read_exact(&mut [0]).unwrap();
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
    let setting = |name: &str| {
        let mut lines = cache.lines();
        lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(":STRING="))
    };
    let part = setting("LLAMA_HIP_PART").unwrap();
    let (library, program) = match setting("CMAKE_RC_COMPILER") {
        Some(_) => ("bin/{}.dll", "bin/{}.exe"),
        None => ("bin/lib{}.so", "bin/{}"),
    };
    let make = |form: &str, name: &str| {
        fs::create_dir_all("bin").unwrap();
        fs::write(form.replace("{}", name), &cache).unwrap();
    };
    println!("[1/4] Building a.o");
    match fault {
        "slow" => wait_for_gate(),
        "no module" if part == "hip" => return Ok(()),
        "shader"
            if setting("Vulkan_GLSLC_EXECUTABLE").is_some_and(|it| !it.contains("/cache/")) =>
        {
            return Err("cannot compile matmul_f16\n".to_owned());
        }
        "joined" if setting("LLAMA_HIP_JOIN") != Some("false") => {
            return Err(
                "FAILED: [code=2] CMakeFiles/llama.dir/Unity/unity_memory_cxx.cxx.obj \n\
                 a.cpp(9): error C2084: function 'f' already has a body"
                    .to_owned(),
            );
        }
        "killed" => {
            make(library, "half-written");
            std::process::exit(137);
        }
        "interrupted" => {
            take_token();
            return Err("ninja: build stopped: interrupted by user.".to_owned());
        }
        "module interrupted" if part != "core" => {
            return Err("ninja: build stopped: interrupted by user.".to_owned());
        }
        "terminated" => {
            take_token();
            let kill = format!("kill -TERM {}", std::process::id());
            Command::new("/bin/sh")
                .args(["-c", &kill])
                .status()
                .unwrap();
        }
        "compiler stopped" => {
            return Err(
                "FAILED: [code=1] CMakeFiles/llama.dir/Unity/unity_memory_cxx.cxx.o \n\
                 c++ was stopped, with signal: 2 (SIGINT)"
                    .to_owned(),
            );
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
    match part {
        "core" => {
            for name in ["ggml-base", "ggml", "ggml-cpu", "llama", "llama-hip-shim"] {
                make(library, name);
            }
            make(program, "llama-hip-qualify");
        }
        "glslc" => make(program, "glslc"),
        module => {
            make(library, "ggml-base");
            make(library, &format!("ggml-{module}"));
        }
    }
    Ok(())
}

fn clang(args: &[String], fault: &str) -> Result<(), String> {
    if args.iter().any(|arg| arg == "--offload-arch=gfx1299") {
        return Err("clang++: error: invalid target ID 'gfx1299'; format is a processor name followed by an optional colon-delimited list of features".to_owned());
    }
    let toolset = variable("VCToolsInstallDir");
    if toolset.contains("14.60") {
        return Err("yvals_core.h:1:1: error: static assertion failed: error STL1000: Unexpected compiler version".to_owned());
    }
    let has_wrapper = |arg: &String| {
        let folder = arg.strip_prefix("-isystem").unwrap_or_default();
        Path::new(folder)
            .join("__clang_hip_runtime_wrapper.h")
            .exists()
    };
    if toolset.contains("14.51") && !args.iter().any(has_wrapper) {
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
