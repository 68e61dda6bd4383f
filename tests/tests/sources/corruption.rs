//! Damaged models are loaded and run in a child process, which must survive each of them.
//! `LLAMA_HIP_TEST_SEED` draws other damage.

use std::path::Path;
use std::{env, fs};

use tests::{HfModel, Rng, Synthetic, damage};

use crate::import::hf_model;
use crate::probe::{Answer, Probe};

const CASES: usize = 2000;
const MAX_CPU_SECONDS: f64 = 5.0;
const MAX_BYTES: u64 = 2_000_000_000;

/// `damaged` writes a case into the folder and returns the model's path.
fn survive(mut damaged: impl FnMut(&Path, usize, &mut Rng) -> std::path::PathBuf) {
    let seed = env::var("LLAMA_HIP_TEST_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    let cache = tempfile::tempdir().unwrap();
    let mut probe = Probe::generating(cache.path());
    let (mut ran, mut failures) = (0, Vec::new());
    let (mut slowest, mut largest) = (0.0f64, 0);
    for case in 0..CASES {
        let folder = tempfile::tempdir().unwrap();
        probe.send(
            damaged(
                folder.path(),
                case,
                &mut Rng::named(seed, &case.to_string()),
            )
            .display(),
        );
        let failure = match probe.receive() {
            Ok(Answer {
                cpu_seconds: Some(seconds),
                ..
            }) if seconds > MAX_CPU_SECONDS => format!("it took {seconds} s"),
            Ok(Answer {
                peak_bytes: Some(bytes),
                ..
            }) if bytes > MAX_BYTES => format!("it took {bytes} bytes"),
            Ok(Answer {
                outcome: Err(error),
                ..
            }) if !error.contains("\nfix: ") => format!("no fix in {error:?}"),
            Ok(answer) => {
                ran += usize::from(answer.outcome.is_ok());
                slowest = slowest.max(answer.cpu_seconds.unwrap_or_default());
                largest = largest.max(answer.peak_bytes.unwrap_or_default());
                let _ = fs::remove_dir_all(cache.path().join("v1"));
                continue;
            }
            Err(death) => death,
        };
        failures.push(format!(
            "case {case}, kept in {}: {failure}",
            folder.keep().display()
        ));
        probe = Probe::generating(cache.path());
    }
    println!(
        "seed {seed}: {ran} of {CASES} ran; at most {slowest:.2} s of CPU time and {} MB",
        largest / 1_000_000
    );
    assert!(
        failures.is_empty(),
        "with seed {seed}:\n{}",
        failures.join("\n")
    );
    assert!(
        (CASES / 20..CASES / 2).contains(&ran),
        "{ran} cases ran: the damage is too harsh or too mild"
    );
}

#[test]
fn no_damaged_gguf_kills_the_process() {
    let models = [Synthetic::llama(), Synthetic::sentencepiece_llama()]
        .map(|model| model.width(64).context_length(256).gguf());
    let bytes = models.each_ref().map(|model| model.bytes());
    survive(|folder, case, rng| {
        let path = folder.join("model.gguf");
        fs::write(
            &path,
            damage::gguf(&models[case % 2], &bytes[case % 2], rng),
        )
        .unwrap();
        path
    });
}

#[test]
fn no_damaged_safetensors_folder_kills_the_process() {
    let checkpoints = HfModel::NAMES.map(hf_model);
    survive(|folder, case, rng| {
        let sound = &checkpoints[case % checkpoints.len()];
        sound.write(folder).unwrap();
        let (name, bytes) = damage::checkpoint_file(sound, rng);
        fs::write(folder.join(name), bytes).unwrap();
        folder.into()
    });
}
