//! Tests for whatever GPU ggml finds: `cargo test -p tests --test api gpu:: -- --ignored --test-threads=1`.

use llama_hip::{Device, Engine, EngineOptions, Error, Model, ModelOptions};
use tests::{Finished, Synthetic, WeightType, cosine};

use crate::support::{greedy, largest_difference, letters, load_file};

/// The largest difference from the CPU's logits, as a fraction of the largest logit.
const TOLERANCE: f32 = 0.02;

fn on_gpu() -> ModelOptions {
    ModelOptions::new().device(Device::Gpu)
}

/// A prompt, which takes the matrix kernels, and then one token, which takes the vector kernels.
fn assert_logits_agree(gpu: &Model, cpu: &Model) {
    let (mut gpu_session, mut cpu_session) = (gpu.session().unwrap(), cpu.session().unwrap());
    for length in [100, 101] {
        let (found, expected) = (
            gpu_session.logits(letters(length)).unwrap(),
            cpu_session.logits(letters(length)).unwrap(),
        );
        let error = largest_difference(found, expected)
            / expected.iter().map(|logit| logit.abs()).fold(0.0, f32::max);
        println!(
            "{}: error {error:.5}, cosine {:.6}",
            gpu.placement(),
            cosine(found, expected)
        );
        assert!(error < TOLERANCE && cosine(found, expected) > 0.999);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn every_layer_is_offloaded_and_the_logits_agree_with_the_cpus() {
    let file = Synthetic::medium().file();
    let model = Model::load(&file).unwrap();
    let placement = model.placement();
    assert_eq!(
        (placement.cpu_reason(), placement.gpu_layers()),
        (None, placement.layers())
    );
    let before = placement.gpus()[0].memory_free().unwrap();
    let taken = before
        - llama_hip::gpus().unwrap()[placement.gpus()[0].index()]
            .memory_free()
            .unwrap();
    assert!(
        taken > model.info().weight_bytes() / 2,
        "the GPU holds only {taken} bytes"
    );
    assert_logits_agree(&model, &load_file(&file));
    placement.gpus()[0].self_test().unwrap();
}

#[test]
#[ignore = "needs a GPU"]
fn a_budget_lowers_the_context_and_then_the_layers() {
    let file = Synthetic::medium()
        .layers(24)
        .context_length(1 << 18)
        .file();
    let weights = llama_hip::ModelInfo::read(&file).unwrap().weight_bytes();
    let roomy = on_gpu()
        .memory_budget(weights + (600 << 20))
        .load(&file)
        .unwrap();
    println!("{} tokens on {}", roomy.context_size(), roomy.placement());
    assert!(
        roomy.placement().gpu_layers() == 25 && (4096..1 << 18).contains(&roomy.context_size())
    );

    let tight = on_gpu().memory_budget(weights).load(&file).unwrap();
    println!("{} tokens on {}", tight.context_size(), tight.placement());
    assert!((1..25).contains(&tight.placement().gpu_layers()));
    assert_logits_agree(&tight, &load_file(&file));

    let fallen = ModelOptions::new().memory_budget(1 << 10).load(&file);
    assert!(matches!(fallen, Err(Error::OutOfMemory(_))), "{fallen:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn too_large_a_context_says_what_would_fit_and_that_fits() {
    let file = Synthetic::medium()
        .layers(48)
        .context_length(1 << 23)
        .file();
    let Err(Error::OutOfMemory(shortfall)) =
        on_gpu().gpu_layers(49).context_size(1 << 23).load(&file)
    else {
        panic!("it should not fit")
    };
    println!("{shortfall}");
    let fit = shortfall.would_fit.unwrap();
    let model = on_gpu().context_size(fit.context_size).load(&file).unwrap();
    let mut first = model.session().unwrap();

    // The plan was for one context, so a second is refused.
    let Err(Error::OutOfMemory(refused)) = model.session() else {
        panic!("a second context should not fit")
    };
    println!("{refused}");
    assert!(refused.would_fit.unwrap().context_size < model.context_size());
    assert_eq!(first.complete("a", &greedy(4)).output().tokens.len(), 4);
}

#[test]
#[ignore = "needs a GPU"]
fn the_weights_leave_room_for_the_declared_slots() {
    let file = Synthetic::medium().layers(24).file();
    let weights = llama_hip::ModelInfo::read(&file).unwrap().weight_bytes();
    let options = on_gpu()
        .context_size(4096)
        .memory_budget(weights + (300 << 20));
    let slots = EngineOptions::new().parallel(8);

    let alone = options.load(&file).unwrap();
    assert_eq!(alone.placement().gpu_layers(), 25);
    assert!(matches!(
        Engine::new(&alone, &slots),
        Err(Error::OutOfMemory(_))
    ));

    let shared = options.parallel(8).load(&file).unwrap();
    println!("8 slots on {}", shared.placement());
    assert!((1..25).contains(&shared.placement().gpu_layers()));
    let engine = Engine::new(&shared, &slots).unwrap();
    assert_eq!(engine.context_size(), 4096);
    let response = engine.complete("a", &greedy(4).ignore_end(true)).unwrap();
    assert_eq!(response.blocking().finish().unwrap().tokens.len(), 4);
}

#[test]
#[ignore = "needs a GPU"]
fn the_context_and_the_layers_are_fitted_under_a_split() {
    let file = Synthetic::medium()
        .layers(24)
        .context_length(1 << 18)
        .file();
    let weights = llama_hip::ModelInfo::read(&file).unwrap().weight_bytes();
    let count = llama_hip::gpus().unwrap().len().min(2);
    let split = on_gpu()
        .gpus(0..count)
        .gpu_split([3.0, 1.0].into_iter().take(count));
    let within = |bytes| split.clone().memory_budget(bytes).load(&file).unwrap();

    let roomy = within(weights + (900 << 20));
    println!("{} tokens on {}", roomy.context_size(), roomy.placement());
    assert_eq!(roomy.placement().gpu_layers(), 25);
    assert!((4096..1 << 18).contains(&roomy.context_size()));

    let tight = within(weights);
    println!("{} tokens on {}", tight.context_size(), tight.placement());
    assert!((1..25).contains(&tight.placement().gpu_layers()));
    assert_logits_agree(&tight, &load_file(&file));
}

#[test]
#[ignore = "needs two GPUs of one size, or GGML_CUDA_DEVICES=2"]
fn a_model_that_is_too_large_for_one_card_takes_two() {
    let file = Synthetic::medium().layers(48).file();
    let free = llama_hip::gpus().unwrap()[0].memory_free().unwrap();
    // A token takes 1 KiB in each layer.
    let tokens = (free * 5 / 4 / 48 / 1024) as usize;
    let model = ModelOptions::new()
        .context_size(tokens)
        .load(&file)
        .unwrap();
    let layers = Vec::from_iter(model.placement().devices().iter().map(|it| it.layers));
    assert!(
        matches!(layers[..], [(1..), (1..), 0]),
        "{}",
        model.placement()
    );
    assert_logits_agree(&model, &load_file(&file));
    drop(model);
    assert_eq!(Model::load(&file).unwrap().placement().gpus().len(), 1);
}

#[test]
#[ignore = "needs a GPU"]
fn todays_architectures_pass_their_self_tests_and_agree_with_the_cpu() {
    for shape in [
        Synthetic::qwen3_30b_a3b(),
        Synthetic::qwen3_5_9b(),
        Synthetic::gpt_oss_120b(),
    ] {
        let file = shape.miniature().weights(WeightType::F16).file();
        assert_logits_agree(&on_gpu().load(&file).unwrap(), &load_file(&file));
    }
    assert!(
        llama_hip::driver_settings()
            .iter()
            .all(|it| !it.setting.contains("DISABLE"))
    );
}

#[test]
#[ignore = "needs a GPU"]
fn layers_that_stay_on_the_cpu_are_held_to_its_memory() {
    // 96 layers of 1 KiB a token: 336 GiB, in tensors that fit a Vulkan buffer.
    let file = Synthetic::medium().layers(96).file();
    let options = on_gpu().gpu_layers(1).parallel(7).context_size(1 << 19);
    let Err(Error::OutOfMemory(shortfall)) = options.load(&file) else {
        panic!("it should not fit")
    };
    println!("{shortfall}");
    assert!(shortfall.device.contains("CPU") && shortfall.would_fit.is_some());
}

#[test]
#[ignore = "needs a GPU"]
fn work_moves_between_threads_and_shares_a_batch() {
    let file = Synthetic::medium().file();
    let model = on_gpu().gpus([0]).gpu_split([1.0]).load(&file).unwrap();
    let mut session = model.session().unwrap();
    let options = greedy(8).logprobs(0).ignore_end(true);
    let mut reply = session.complete(letters(20), &options).unwrap();
    reply.events().next().unwrap().unwrap();
    let alone = std::thread::scope(|scope| scope.spawn(|| reply.finish().unwrap()).join().unwrap());

    let engine = Engine::new(&model, &EngineOptions::new().parallel(8)).unwrap();
    let responses: Vec<_> = (13..=20)
        .map(|length| engine.complete(letters(length), &options).unwrap())
        .collect();
    let batched = responses
        .into_iter()
        .map(|response| response.blocking().finish().unwrap())
        .next_back()
        .unwrap();
    assert!((batched.logprobs[0].logprob - alone.logprobs[0].logprob).abs() < 0.1);
    assert!(
        model
            .embed(["a", "b c"])
            .unwrap()
            .vectors
            .iter()
            .flatten()
            .all(|x| x.is_finite())
    );
}

#[test]
#[ignore = "needs a GPU"]
#[cfg(target_os = "linux")]
fn a_cpu_run_loads_no_gpu_module() {
    crate::support::in_child(|| {
        let has_module = || {
            std::fs::read_to_string("/proc/self/maps")
                .unwrap()
                .lines()
                .any(|line| {
                    ["hip", "vulkan", "cuda"]
                        .iter()
                        .any(|name| line.contains(&format!("ggml-{name}.so")))
                })
        };
        load_file(Synthetic::llama().file())
            .complete("a", &greedy(1))
            .output();
        assert!(!has_module());
        assert!(!llama_hip::gpus().unwrap().is_empty() && has_module());
    });
}
