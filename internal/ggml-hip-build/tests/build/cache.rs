//! What is built again, and what is not.

use std::time::{Duration, SystemTime};
use std::{fs, thread};

use ggml_hip_build::jobserver::Client;
use ggml_hip_build::{headers, tree};
use ggml_hip_layout::usage;

use crate::installs::DEBIAN;
use crate::sandbox::Sandbox;

fn wait_until(done: impl Fn() -> bool) {
    for _ in 0..12_000 {
        if done() {
            return;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("it never happened");
}

fn is_waiting(sandbox: &Sandbox) -> bool {
    sandbox
        .told()
        .iter()
        .any(|line| line.starts_with("waiting for another build"))
}

#[test]
fn another_profile_project_or_path_builds_nothing() {
    let mut sandbox = DEBIAN.machine();
    let first = sandbox.build();
    assert_eq!(sandbox.builds(), 2);

    fs::rename(sandbox.path("crate"), sandbox.path("other checkout")).unwrap();
    sandbox.program("other/cc");
    sandbox.program("other/c++");
    for (name, folder) in [
        ("CARGO_MANIFEST_DIR", "other checkout"),
        ("OUT_DIR", "other"),
        ("PATH", "other"),
    ] {
        sandbox.set(name, sandbox.path(folder));
    }
    sandbox
        .set("PROFILE", "release")
        .set("NUM_JOBS", "7")
        .set("GGML_GPU_TARGETS", "GFX1103, gfx1103");
    assert_eq!(sandbox.build(), first);
    assert_eq!((sandbox.builds(), sandbox.calls("clang++").len()), (2, 1));
}

#[test]
fn a_runner_that_restores_only_lib_compiles_nothing() {
    let mut sandbox = DEBIAN.machine();
    sandbox.build();
    for file in ggml_hip_layout::files::tree(&sandbox.path("cache/lib"), "restored/lib".as_ref()) {
        let content = fs::read_to_string(file.from).unwrap();
        sandbox.write(file.to.to_str().unwrap(), &content);
    }
    fs::remove_dir_all(sandbox.path("cache")).unwrap();
    sandbox.set("LLAMA_HIP_CACHE", sandbox.path("restored"));
    assert!(sandbox.build().join("libggml-hip.so").is_file());
    assert_eq!(sandbox.builds(), 2);
}

#[test]
fn cargo_is_told_to_watch_settings_but_not_path_or_anything_new() {
    let sandbox = DEBIAN.machine();
    let start = SystemTime::now() - Duration::from_secs(60);
    let env = sandbox.env();
    let output = sandbox
        .with_machine(&env, |machine| machine.build())
        .unwrap();
    for name in [
        "GGML_HIP",
        "GGML_CPU",
        "GGML_CMAKE_ARGS",
        "LLAMA_CPP_SRC",
        "LLAMA_HIP_CACHE",
        "LLAMA_HIP_LIB_DIR",
        "LLAMA_HIP_EMBED",
        "LLAMA_HIP_SKIP_BUILD",
        "GGML_PREBUILT",
        "CXX",
    ] {
        assert!(env.watched().contains(name), "{name}");
    }
    assert!(!env.watched().contains("PATH"));
    assert!(
        output
            .watched
            .iter()
            .any(|path| path.ends_with("share/hip/version"))
    );
    assert!(output.watched.iter().all(|path| path.exists()));
    let made = output.staged.unwrap().watched;
    assert!(made.iter().any(|path| path.ends_with("libggml-hip.so")));
    for path in made {
        assert!(
            fs::metadata(&path).unwrap().modified().unwrap() < start,
            "{}",
            path.display()
        );
    }
}

#[test]
fn a_new_target_builds_only_a_new_module_and_the_old_one_is_kept() {
    let mut sandbox = DEBIAN.machine();
    for (target, builds) in [("gfx1103", 2), ("gfx1030", 3), ("gfx1103", 3)] {
        sandbox.set("GGML_GPU_TARGETS", target);
        let made_with = fs::read_to_string(sandbox.build().join("libggml-hip.so")).unwrap();
        assert!(
            made_with.contains(&format!("\nCMAKE_HIP_ARCHITECTURES:STRING={target}\n")),
            "{made_with}"
        );
        assert_eq!(sandbox.builds(), builds);
    }
}

#[test]
fn each_change_rebuilds_only_the_part_that_it_touches() {
    let mut sandbox = DEBIAN.machine();
    sandbox.build();
    let rebuilt = |sandbox: &Sandbox| {
        let before = sandbox.calls("cmake").len();
        sandbox.build();
        let part = |call: &String| {
            if call.contains("-DLLAMA_HIP_PART=hip") {
                "hip"
            } else {
                "core"
            }
        };
        sandbox.calls("cmake")[before..]
            .iter()
            .map(part)
            .collect::<Vec<_>>()
    };
    for (file, parts) in [
        ("crate/native/shim/shim.cpp", &["core"][..]),
        ("crate/native/cmake/core.cmake", &["core"]),
        ("crate/native/cmake/core-units.cmake", &["core"]),
        ("crate/native/cmake/core-later.cmake", &["core"]),
        ("crate/native/wrap/later.cpp", &["core"]),
        ("crate/native/cmake/prefetch.c", &["core"]),
        ("crate/native/cmake/hip.cmake", &["hip"]),
        ("crate/native/cmake/hip-units.cmake", &["hip"]),
        ("crate/native/cmake/hip-compress.cmake", &["hip"]),
        ("crate/native/unpack/unpack.c", &["hip"]),
        ("crate/native/blas/blas.cu", &[]),
        (
            "usr/lib/x86_64-linux-gnu/cmake/rocblas/rocblas-config-version.cmake",
            &["hip"],
        ),
        ("llama.cpp/src/llama.cpp", &["core", "hip"]),
    ] {
        sandbox.write(file, "changed");
        assert_eq!(rebuilt(&sandbox), parts, "{file}");
    }
    DEBIAN.set_version(&sandbox, 5);
    assert_eq!(rebuilt(&sandbox), ["hip"]);
    assert_eq!(
        rebuilt(sandbox.set("GGML_CMAKE_ARGS", "-DGGML_CUDA_NO_PEER_COPY=ON")),
        ["hip"]
    );
    assert_eq!(rebuilt(sandbox.set("GGML_CPU", "portable")), ["core"]);
    assert_eq!(rebuilt(sandbox.set("CXXFLAGS", "-g")), ["core"]);
}

#[test]
fn only_the_module_leaves_the_hip_build() {
    let sandbox = DEBIAN.machine();
    let base = fs::read_to_string(sandbox.build().join("libggml-base.so")).unwrap();
    assert!(base.contains("LLAMA_HIP_PART:STRING=core"));
}

#[test]
fn two_builds_at_once_compile_once() {
    let mut sandbox = Sandbox::new();
    sandbox.set("STAND_IN_FAULT", "slow");
    thread::scope(|scope| {
        let builds = [(); 2].map(|()| scope.spawn(|| sandbox.build()));
        wait_until(|| is_waiting(&sandbox));
        sandbox.write("gate", "");
        let [first, second] = builds.map(|build| build.join().unwrap());
        assert_eq!(first, second);
    });
    assert_eq!(sandbox.builds(), 1);
}

#[test]
fn a_build_lends_its_token_while_it_compiles_or_waits_for_another() {
    let mut sandbox = Sandbox::new();
    let pool = Client::new(0).unwrap();
    sandbox.jobserver = Some(pool.clone());
    sandbox.set("STAND_IN_FAULT", "slow");
    let lent = thread::scope(|scope| {
        let _builds = [(); 2].map(|()| scope.spawn(|| sandbox.build()));
        wait_until(|| is_waiting(&sandbox));
        let lent = pool.available().unwrap();
        sandbox.write("gate", "");
        lent
    });
    assert_eq!((lent, pool.available().unwrap()), (2, 0));
}

#[test]
#[cfg(unix)]
fn an_interrupted_build_says_so_without_waiting_for_a_lost_token_and_then_resumes() {
    for (fault, sign) in [
        ("interrupted", "interrupted by user"),
        ("terminated", "ninja ended with signal: 15"),
        ("compiler stopped", "c++ was stopped"),
    ] {
        let mut sandbox = Sandbox::new();
        sandbox.jobserver = Some(Client::new(0).unwrap());
        sandbox.set("STAND_IN_FAULT", fault);
        let build = thread::spawn(move || {
            sandbox.fails_with(&["the build was interrupted", sign]);
            sandbox
        });
        wait_until(|| build.is_finished());

        let mut sandbox = build.join().unwrap();
        sandbox.jobserver = None;
        sandbox.unset("STAND_IN_FAULT").build();
        let is_joined = |call: &String| call.contains("-DLLAMA_HIP_JOIN=true");
        assert!(sandbox.calls("cmake").iter().all(is_joined));
    }
}

#[test]
fn another_header_gives_the_core_another_hash_in_the_same_folder_and_leaves_the_module() {
    let sandbox = DEBIAN.machine();
    let hash = || headers::hash(&sandbox.path("crate"));
    sandbox.build();
    for name in headers::FILES {
        let (before, builds) = (hash(), sandbox.builds());
        let name = format!("crate/{name}");
        let text = fs::read_to_string(sandbox.path(&name)).unwrap_or_default() + "\n";
        sandbox.write(&name, &text.replace('\n', "\r\n"));
        let on_windows = hash();
        sandbox.write(&name, &text);
        assert!(hash() != before && hash() == on_windows);

        let shim = fs::read_to_string(sandbox.build().join("libllama-hip-shim.so")).unwrap();
        assert!(shim.contains(&format!("LLAMA_HIP_HEADERS:STRING={}", hash())));
        assert_eq!(sandbox.builds(), builds + 1);
    }
    let folders = tree::list(&sandbox.path("cache/build")).unwrap();
    assert_eq!(
        folders.iter().filter(|it| it.starts_with("core")).count(),
        1
    );
}

#[test]
fn a_killed_build_resumes_in_its_folder_and_leaves_nothing_half_written() {
    let mut sandbox = Sandbox::new();
    sandbox
        .set("STAND_IN_FAULT", "killed")
        .fails_with(&["compiling llama.cpp failed"]);
    assert!(!sandbox.path("cache/lib").exists());
    let folder = sandbox
        .path("cache/build")
        .join(&tree::list(&sandbox.path("cache/build")).unwrap()[0]);
    fs::write(folder.join("finished.o"), "").unwrap();

    let libraries = sandbox.unset("STAND_IN_FAULT").build();
    assert!(!libraries.join("libhalf-written.so").exists());
    assert!(folder.join("finished.o").exists() && folder.join("bin/libllama.so").exists());
}

#[cfg(unix)]
#[test]
fn a_build_waits_for_the_tools_that_a_killed_one_left_running() {
    let mut sandbox = Sandbox::new();
    sandbox
        .set("STAND_IN_FAULT", "leaves a child")
        .fails_with(&[]);
    sandbox.unset("STAND_IN_FAULT");
    thread::scope(|scope| {
        scope.spawn(|| sandbox.build());
        wait_until(|| is_waiting(&sandbox));
        assert_eq!(sandbox.builds(), 1);
        sandbox.write("gate", "");
    });
    assert_eq!(sandbox.builds(), 2);
}

#[test]
fn a_damaged_or_deleted_entry_is_mended() {
    let sandbox = Sandbox::new();
    let library = sandbox.build().join("libllama.so");
    let good = fs::read(&library).unwrap();
    let entry = sandbox
        .path("cache/lib")
        .join(&tree::list(&sandbox.path("cache/lib")).unwrap()[0]);
    let damages: [&dyn Fn() -> std::io::Result<()>; 7] = [
        &|| fs::write(entry.join("libllama.so"), vec![0; good.len()]),
        &|| fs::write(&library, "truncated"),
        &|| fs::remove_file(&library),
        &|| fs::remove_file(entry.join("libggml-cpu.so")),
        &|| fs::write(entry.join("SHA256SUMS"), ""),
        &|| fs::remove_dir_all(&entry),
        &|| fs::remove_dir_all(sandbox.path("cache")),
    ];
    for (index, damage) in damages.iter().enumerate() {
        damage().unwrap();
        assert_eq!(
            sandbox.build().join("libllama.so"),
            library,
            "damage {index}"
        );
        assert_eq!(fs::read(&library).unwrap(), good, "damage {index}");
        assert!(entry.join("libggml-cpu.so").exists(), "damage {index}");
    }
}

#[test]
fn a_long_build_says_once_what_it_builds_and_where_its_log_is() {
    let sandbox = DEBIAN.machine();
    sandbox.build();
    sandbox.build();
    let [core, module] = &sandbox.told()[..] else {
        panic!("{:?}", sandbox.told())
    };
    assert!(
        core.starts_with("building llama.cpp")
            && module.starts_with("building the HIP module for gfx1103")
    );
    let log = fs::read_to_string(module.split_once("log: ").unwrap().1).unwrap();
    assert!(log.contains("-DGPU_TARGETS=gfx1103"));
}

#[test]
fn a_long_build_says_how_far_it_is_and_holds_its_folders() {
    let mut sandbox = Sandbox::new();
    sandbox.set("STAND_IN_FAULT", "slow").report_every = Duration::from_millis(5);
    let are_free = |area: &str| {
        let folders = ggml_hip_layout::files::list(&sandbox.path("cache").join(area));
        Vec::from_iter(folders.iter().map(|it| usage::claim(it).unwrap().is_some()))
    };
    let while_building = thread::scope(|scope| {
        let build = scope.spawn(|| sandbox.build());
        while sandbox.told().len() < 2 && !build.is_finished() {
            thread::sleep(sandbox.report_every);
        }
        let free = ["build", "src"].map(are_free);
        sandbox.write("gate", "");
        free
    });
    assert_eq!(while_building, [[false], [false]]);
    let told = sandbox.told();
    assert!(told[0].contains("once for all your projects"));
    assert!(told[1].contains(": 1 of 4 steps done after "), "{told:?}");
}
