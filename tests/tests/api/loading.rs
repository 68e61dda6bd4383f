//! Loading: devices, memory, progress, adapters and the log.

pub mod remote;

use std::sync::{Arc, Mutex};

use llama_hip::{Cancel, Device, Engine, EngineOptions, Error, KvCache, ModelOptions};
use tests::Synthetic;

use crate::support::{
    greedy, in_child, largest_difference, load_with, logged, message, on_cpu, on_weights,
};

#[test]
fn handles_cross_threads() {
    fn shared<T: Clone + Send + Sync + 'static>() {}
    fn owned<T: Send + 'static>() {}
    fn error<T: std::error::Error + Send + Sync + 'static>() {}
    shared::<(llama_hip::Model, llama_hip::Engine, llama_hip::Gpu, Cancel)>();
    shared::<(
        ModelOptions,
        llama_hip::ChatOptions,
        llama_hip::GenerateOptions,
    )>();
    owned::<(
        llama_hip::Chat,
        llama_hip::Session,
        llama_hip::Reply<'static>,
        llama_hip::Response,
    )>();
    error::<Error>();

    let mut chat = load_with(&Synthetic::llama(), on_cpu()).chat().unwrap();
    let output = std::thread::spawn(move || chat.send_with("a", &greedy(3))?.finish())
        .join()
        .unwrap();
    assert_eq!(output.unwrap().tokens.len(), 3);
}

#[test]
fn a_cpu_run_always_has_a_reason_and_a_required_gpu_gives_it_as_an_error() {
    let file = Synthetic::llama().file();
    let reason = llama_hip::no_gpu_reason().unwrap();
    let automatic = ModelOptions::new().load(&file).unwrap();
    assert_eq!(automatic.placement().cpu_reason(), reason.as_ref());
    match (ModelOptions::new().device(Device::Gpu).load(&file), reason) {
        (Err(Error::NoGpu(given)), Some(reason)) => {
            assert!(given == reason && !reason.fix().is_empty())
        }
        (Ok(model), None) => assert_eq!(model.placement().gpu_layers(), 3),
        other => panic!("{other:?}"),
    }

    let asked = on_cpu().load(&file).unwrap();
    assert_eq!(
        (
            asked.placement().to_string().as_str(),
            asked.placement().gpu_layers()
        ),
        ("CPU", 0)
    );
    assert_eq!(
        asked.placement().cpu_reason().unwrap().cause(),
        "the CPU was asked for"
    );
}

#[test]
fn a_budget_shrinks_the_context_and_a_shortfall_says_what_would_fit() {
    let file = Synthetic::llama().context_length(1 << 20).file();
    let within = |mebibytes: u64| on_cpu().memory_budget(mebibytes << 20);
    let fitted = within(64).load(&file).unwrap().context_size();
    assert!((4096..1 << 17).contains(&fitted), "{fitted}");
    assert!(
        within(64)
            .kv_cache(KvCache::Q8_0)
            .load(&file)
            .unwrap()
            .context_size()
            > fitted
    );

    let Err(Error::OutOfMemory(shortfall)) = within(64).context_size(1 << 20).load(&file) else {
        panic!("it should not fit")
    };
    assert!(
        shortfall
            .to_string()
            .ends_with(&format!("fix: a context of {fitted} tokens would fit")),
        "{shortfall}"
    );
    assert!(
        within(64)
            .context_size(shortfall.would_fit.unwrap().context_size)
            .load(&file)
            .is_ok()
    );
    assert!(message(on_cpu().memory_budget(1000).load(&file)).contains("smaller model"));
}

#[test]
fn declared_contexts_share_the_budget_and_others_are_not_held_to_it() {
    let file = Synthetic::llama().context_length(1 << 18).file();
    let within = on_cpu().memory_budget(64 << 20);
    let alone = within.load(&file).unwrap();
    let shared = within.clone().parallel(16).load(&file).unwrap();
    assert!((4096..alone.context_size() / 4).contains(&shared.context_size()));
    let engine = Engine::new(&shared, &EngineOptions::new().parallel(16)).unwrap();
    // One request may have what is planned for many.
    assert!((4 * shared.context_size()..alone.context_size()).contains(&engine.context_size()));

    let sized = within.context_size(1 << 15);
    let model = sized.load(&file).unwrap();
    let sessions: Result<Vec<_>, _> = (0..5).map(|_| model.session()).collect();
    assert!(sessions.is_ok());
    let refusal = message(sized.parallel(16).load(&file));
    let fix = format!("a context of {} tokens would fit", shared.context_size());
    assert!(refusal.ends_with(&fix), "{refusal}");
}

#[test]
fn any_kind_of_model_takes_any_number_of_declared_contexts() {
    in_child(|| {
        for synthetic in [
            Synthetic::encoder(),
            Synthetic::sliding_window(),
            Synthetic::hybrid(),
        ] {
            for count in [3, 256] {
                let model = load_with(&synthetic, on_cpu().parallel(count));
                assert!(model.embed(["a"]).is_ok());
            }
        }
        let huge = on_cpu().parallel(256).context_size(1 << 24);
        let refusal = huge.memory_budget(1 << 30).load(Synthetic::llama().file());
        assert!(message(refusal).ends_with("tokens would fit"));
    });
}

#[test]
fn cache_types_flash_attention_and_mapping_keep_the_logits() {
    let file = Synthetic::llama().file();
    let logits = |options: ModelOptions| {
        options
            .load(&file)
            .unwrap()
            .session()
            .unwrap()
            .logits("the same text")
            .unwrap()
            .to_vec()
    };
    let plain = logits(on_cpu());
    assert_eq!(logits(on_cpu().mmap(false)), plain);
    for options in [
        on_cpu().flash_attention(false),
        on_cpu().flash_attention(false).kv_cache(KvCache::F32),
        on_cpu().kv_cache(KvCache::Q8_0),
        on_cpu().kv_cache(KvCache::Q4_0),
    ] {
        let other = logits(options.clone());
        let cosine = tests::cosine(&other, &plain);
        assert!(
            other != plain && cosine > 0.97,
            "{cosine} under {options:?}"
        );
    }
}

#[test]
fn an_adapter_changes_the_logits_by_its_scale() {
    let adapter = Synthetic::lora().file();
    let logits = |options| {
        load_with(&Synthetic::llama(), options)
            .session()
            .unwrap()
            .logits("abc")
            .unwrap()
            .to_vec()
    };
    let base = logits(on_cpu());
    assert!(largest_difference(&logits(on_cpu().lora(&adapter, 0.0)), &base) < 1e-3);
    assert!(largest_difference(&logits(on_cpu().lora(&adapter, 1.0)), &base) > 0.1);
    assert!(matches!(
        on_cpu()
            .lora(&adapter, 1.0)
            .load(Synthetic::llama().width(64).file()),
        Err(Error::Load { .. })
    ));
}

#[test]
fn progress_rises_to_one_and_a_load_can_be_cancelled() {
    let (file, seen, cancel) = (
        Synthetic::llama().file(),
        Arc::new(Mutex::new(Vec::new())),
        Cancel::new(),
    );
    let record = Arc::clone(&seen);
    on_cpu()
        .on_stage(on_weights(move |fraction| {
            record.lock().unwrap().push(fraction)
        }))
        .load(&file)
        .unwrap();
    let seen = seen.lock().unwrap();
    assert!(seen.len() > 2 && seen.is_sorted() && seen.last() == Some(&1.0));

    let cancelling = on_cpu()
        .cancel(&cancel)
        .on_stage(on_weights(move |_| cancel.cancel()));
    assert!(matches!(cancelling.load(&file), Err(Error::Cancelled)));
}

#[test]
fn a_callback_may_panic_or_call_back_in() {
    in_child(|| {
        let file = Synthetic::llama().file();
        let panicking = || {
            on_cpu()
                .on_stage(on_weights(|_| panic!("from the callback")))
                .load(&file)
        };
        let panic = std::panic::catch_unwind(panicking).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"from the callback"));
        on_cpu()
            .on_stage(on_weights(|_| assert!(llama_hip::gpus().is_ok())))
            .load(&file)
            .unwrap();
    });
}

#[test]
fn a_callback_may_wait_for_threads_that_load_the_gpus_or_use_a_model() {
    in_child(|| {
        let other = load_with(&Synthetic::llama(), on_cpu());
        let report = move |_| {
            std::thread::scope(|scope| {
                scope.spawn(|| llama_hip::gpus().unwrap());
                scope.spawn(|| other.tokenize("a").unwrap());
            });
        };
        let model = load_with(&Synthetic::llama(), on_cpu().on_stage(on_weights(report)));
        assert!(model.session().unwrap().logits("a").is_ok());
    });
}

#[test]
fn llama_cpps_reason_is_in_the_error_and_its_log_goes_to_tracing() {
    in_child(|| {
        let file = Synthetic::llama()
            .set("general.architecture", "futuristic")
            .file();
        let (error, log) = logged(|| message(on_cpu().load(file)));
        assert!(
            error.contains("unknown model architecture: 'futuristic'")
                && error.contains("llama.cpp 1."),
            "{error}"
        );
        assert!(
            log.lines()
                .any(|line| line.contains("ERROR llama_cpp:") && line.contains("futuristic")),
            "{log}"
        );
    });
}

#[test]
fn a_model_loads_from_a_path_with_spaces_and_chinese() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("我的 模型.gguf");
    std::fs::copy(Synthetic::llama().file(), &path).unwrap();
    assert_eq!(on_cpu().load(&path).unwrap().path(), path);
}

#[test]
fn contradictory_options_are_named() {
    for (options, name) in [
        (on_cpu().context_size(1), "context_size"),
        (on_cpu().parallel(0), "parallel"),
        (on_cpu().threads(0), "threads"),
        (on_cpu().gpus([0]), "gpus"),
        (
            ModelOptions::new().gpus([0, 1]).gpu_split([1.0]),
            "gpu_split",
        ),
        (
            ModelOptions::new().device(Device::Gpu).gpu_layers(0),
            "gpu_layers",
        ),
        (
            on_cpu().kv_cache(KvCache::Q4_0).flash_attention(false),
            "kv_cache",
        ),
    ] {
        assert!(message(options.load("unread.gguf")).starts_with(name));
    }
}
