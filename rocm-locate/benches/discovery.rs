//! Times discovery on this machine, and on a made-up one that is crowded with installs.

use std::hint::black_box;
use std::time::{Duration, Instant};

use rocm_fixture::{Machine, RADEON_780M, RX_7900_XTX};
use rocm_locate::Host;

const RUNS: usize = 51;
/// As many as Debian's rocBLAS has.
const KERNEL_FILES: usize = 1350;

fn crowded() -> Machine {
    let machine = Machine::linux();
    machine.gpus(&[RADEON_780M, RX_7900_XTX]);
    machine.debian("6.4.43484", "gfx1100");
    machine.wheels("venv", "gfx1100 gfx1103");
    for version in ["6.3", "6.4", "7.2"] {
        let root = format!("opt/rocm-{version}.3");
        machine.classic(&root, version, "gfx1100");
        for index in 0..KERNEL_FILES {
            machine.touch(
                &root,
                &format!("lib/rocblas/library/TensileLibrary_Type_{index}_gfx1100.co"),
            );
        }
    }
    machine
}

/// Linux counts this thread's time on a CPU, which other work on the machine barely changes.
fn cpu_time() -> Option<Duration> {
    let counters = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    counters
        .split(' ')
        .next()?
        .parse()
        .ok()
        .map(Duration::from_nanos)
}

fn measure<T>(name: &str, work: impl Fn() -> T) {
    let timed = |_| {
        let started = Instant::now();
        black_box(work());
        started.elapsed()
    };
    let before = cpu_time();
    let mut times: Vec<_> = (0..RUNS).map(timed).collect();
    let cpu = before
        .zip(cpu_time())
        .map(|(before, after)| format!("   mean CPU {:>9.2?}", (after - before) / RUNS as u32));
    times.sort();
    println!(
        "{name:<46} median {:>9.2?}   best {:>9.2?}{}",
        times[RUNS / 2],
        times[0],
        cpu.unwrap_or_default()
    );
}

fn main() {
    let machine = crowded();
    let made_up = machine.host().with_var("VIRTUAL_ENV", "/venv");
    for (name, host) in [
        ("this machine", Host::current()),
        ("made-up machine", made_up),
    ] {
        let report = host.locate();
        measure(
            &format!(
                "{name}: report ({} installs, {} GPUs)",
                report.installs().len(),
                report.gpus().len()
            ),
            || host.locate(),
        );
        measure(&format!("{name}: GPUs alone"), || host.gpus());
    }
}
