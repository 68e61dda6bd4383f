//! Replacing the file of a model that is in use. Windows does not allow that while it is mapped.
#![cfg(unix)]

use std::fs;

use llama_hip::{Device, Engine, EngineOptions, Model, ModelOptions};
use tests::{Synthetic, WeightType};

use crate::loading::remote::on_new_server;
use crate::support::{greedy, in_child, load_file, message, on_cpu, on_weights};

fn logits(model: &Model) -> Vec<f32> {
    model.session().unwrap().logits("abc").unwrap().to_vec()
}

/// No CPU repacks this type.
fn mapped() -> Synthetic {
    Synthetic::llama().weights(WeightType::F32)
}

#[test]
fn an_overwritten_file_fails_each_kind_of_request() {
    in_child(|| {
        for other in [mapped().seed(2).gguf().bytes(), Vec::new()] {
            let file = mapped().file();
            let model = load_file(&file);
            let (mut session, mut chat) = (model.session().unwrap(), model.chat().unwrap());
            let engine = Engine::new(&model, &EngineOptions::new()).unwrap();
            let mut running = model.complete("a", &greedy(50).ignore_end(true)).unwrap();
            running.events().next().unwrap().unwrap();

            // File times are as coarse as the kernel's tick.
            std::thread::sleep(std::time::Duration::from_millis(20));
            fs::write(&file, other).unwrap();
            for error in [
                message(running.finish()),
                message(session.logits("abc")),
                message(chat.send("a").and_then(|reply| reply.finish())),
                message(
                    (engine.complete("a", &greedy(1))).and_then(|sent| sent.blocking().finish()),
                ),
                message(model.session()),
                message(model.embed(["a"])),
            ] {
                assert!(error.contains("overwritten"), "{error}");
            }
        }
    });
}

#[test]
fn a_file_that_is_renamed_over_deleted_or_not_mapped_does_no_harm() {
    let file = Synthetic::llama().file();
    let model = load_file(&file);
    let expected = logits(&model);
    fs::rename(Synthetic::llama().seed(2).file(), &file).unwrap();
    assert_eq!(logits(&model), expected);

    let (mapped, read) = (load_file(&file), on_cpu().mmap(false).load(&file).unwrap());
    let expected = logits(&read);
    fs::remove_file(&file).unwrap();
    assert_eq!(logits(&mapped), expected);

    Synthetic::llama().seed(2).write(&file).unwrap();
    let read = on_cpu().mmap(false).load(&file).unwrap();
    fs::write(&file, "").unwrap();
    assert_eq!(logits(&read), expected);
}

/// As `cp` does, this first cuts the file to nothing.
fn assert_outlives_its_file(synthetic: Synthetic, options: ModelOptions) {
    let file = synthetic.file();
    let model = options.load(&file).unwrap();
    let expected = logits(&model);
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    assert!(!maps.contains(file.to_str().unwrap()));
    for other in [Vec::new(), synthetic.seed(2).gguf().bytes()] {
        fs::write(&file, other).unwrap();
        assert_eq!(logits(&model), expected);
    }
}

#[test]
fn a_model_that_is_all_on_a_server_is_not_mapped() {
    assert_outlives_its_file(Synthetic::llama(), on_new_server());
}

#[test]
#[ignore = "needs a GPU"]
fn a_model_that_is_all_on_a_gpu_is_not_mapped() {
    let on_gpu = ModelOptions::new().device(Device::Gpu);
    assert_outlives_its_file(Synthetic::medium(), on_gpu);
}

/// Every x86-64 processor with AVX2 repacks this type, and every ARM one with dot products.
#[test]
fn a_model_that_the_cpu_repacks_is_not_mapped() {
    assert_outlives_its_file(Synthetic::llama().weights(WeightType::Q4_0), on_cpu());
}

#[test]
fn a_model_is_mapped_if_the_cpu_computes_from_the_file_or_the_user_asks() {
    for options in [
        on_cpu(),
        on_new_server().gpu_layers(1),
        on_new_server().mmap(true),
    ] {
        let file = mapped().file();
        let _model = options.load(&file).unwrap();
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        assert!(maps.contains(file.to_str().unwrap()), "{options:?}");
    }
}

#[test]
fn a_file_that_is_written_to_while_it_is_read_fails_the_load() {
    let file = Synthetic::llama().file();
    let (path, other) = (
        file.to_path_buf(),
        Synthetic::llama().seed(2).gguf().bytes(),
    );
    // File times are as coarse as the kernel's tick.
    std::thread::sleep(std::time::Duration::from_millis(20));
    let overwrite = move |_| fs::write(&path, &other).unwrap();
    let loaded = on_cpu()
        .mmap(false)
        .on_stage(on_weights(overwrite))
        .load(&file);
    assert!(message(loaded).contains("overwritten"));
}
