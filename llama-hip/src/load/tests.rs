//! The plan against real measurements, in a container whose files are made up.

use std::fs;
use std::path::PathBuf;

use tempfile::{TempDir, TempPath};
use tests::{Synthetic, WeightType};

use super::candidate::Candidate;
use super::loader::candidate;
use crate::device::Host;
use crate::native::{ContextParams, Purpose};
use crate::plan::{CachePolicy, Lease, MemoryPlan, Refusals};
use crate::weights::Weights;
use crate::{Device, Error, ModelOptions, Result, Source};

const MIB: u64 = 1 << 20;

struct Container {
    root: TempDir,
    file: TempPath,
}

impl Container {
    fn new(mebibytes: u64, model: &Synthetic) -> Self {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("proc/self");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("cgroup"), "0::/").unwrap();
        fs::write(folder.join("mountinfo"), "1 0 0:1 / / rw - cgroup2 none rw").unwrap();
        let container = Self {
            root,
            file: model.file(),
        };
        fs::write(container.path("memory.max"), (mebibytes * MIB).to_string()).unwrap();
        container
    }

    /// Each of its tokens takes 512 bytes of cache.
    fn with_long_model(mebibytes: u64) -> Self {
        Self::new(mebibytes, &Synthetic::llama().context_length(1 << 18))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn candidate<'a>(&self, options: &'a ModelOptions) -> Candidate<'a> {
        Candidate {
            host: Host::under(self.root.path(), 64 << 30),
            ..candidate(&Source::parse(&self.file).unwrap(), options, &|| ()).unwrap()
        }
    }

    fn load(&self, options: ModelOptions) -> Result<(Weights, MemoryPlan)> {
        let options = options.device(Device::Cpu);
        self.candidate(&options)
            .plan(None, &Refusals::default())?
            .read()
    }
}

fn would_fit<T>(result: Result<T>) -> Option<usize> {
    match result.err() {
        Some(Error::OutOfMemory(shortfall)) => {
            assert!(shortfall.device.contains("container"), "{shortfall}");
            shortfall.would_fit.map(|fit| fit.context_size)
        }
        other => panic!("{other:?}"),
    }
}

fn leases(weights: &Weights, plan: &MemoryPlan) -> Vec<Lease> {
    let lease = |_| plan.lease(weights, plan.context).ok();
    (0..1000).map_while(lease).collect()
}

#[test]
fn a_context_is_fitted_to_the_container_or_refused_with_what_would_fit() {
    let container = Container::with_long_model(64);
    let fitted = container.load(ModelOptions::new()).unwrap().1.context.cells;
    assert!((4096..1 << 17).contains(&fitted), "{fitted}");
    let refusal = container.load(ModelOptions::new().context_size(1 << 18));
    assert_eq!(would_fit(refusal), Some(fitted));
}

#[test]
fn later_contexts_have_what_the_living_ones_leave() {
    let container = Container::with_long_model(64);
    let options = ModelOptions::new()
        .context_size(8192)
        .memory_budget(40 * MIB);
    let (weights, plan) = container.load(options).unwrap();
    let mut alive = leases(&weights, &plan);
    assert!((2..16).contains(&alive.len()), "{}", alive.len());

    alive.truncate(1);
    let large = plan.context.sized(1, 1 << 17);
    let fit = would_fit(plan.lease(&weights, large)).unwrap();
    assert!(would_fit(alive[0].change(large, 0)).unwrap() >= fit);
    assert!(plan.lease(&weights, plan.context.sized(1, fit)).is_ok());

    let doubled = plan.context.sized(1, 16_384);
    assert!(!alive[0].change(doubled, 64 << 20).unwrap());
    assert!(alive[0].change(doubled, 1 << 20).unwrap());
}

#[test]
fn what_others_take_of_the_container_after_the_load_counts() {
    let container = Container::with_long_model(64);
    let (weights, plan) = container.load(ModelOptions::new()).unwrap();
    assert!(plan.lease(&weights, plan.context).is_ok());
    fs::write(container.path("memory.stat"), format!("anon {}", 40 * MIB)).unwrap();
    assert!(would_fit(plan.lease(&weights, plan.context)).is_some());
}

#[test]
fn declared_contexts_fit_as_chats_and_as_slots() {
    let container = Container::with_long_model(128);
    let (weights, plan) = container.load(ModelOptions::new()).unwrap();
    assert_eq!(leases(&weights, &plan).len(), 1);

    let (weights, plan) = container.load(ModelOptions::new().parallel(4)).unwrap();
    assert_eq!(leases(&weights, &plan).len(), 4);
    assert!(plan.has_room(plan.context.sized(4, plan.context.cells)));
}

#[test]
fn a_model_whose_file_has_gone_is_still_held_to_the_limit() {
    let container = Container::with_long_model(64);
    let options = ModelOptions::new().context_size(16_384).mmap(false);
    let (weights, plan) = container.load(options.clone()).unwrap();
    let measured = leases(&weights, &plan).len();
    let (weights, plan) = container.load(options).unwrap();
    fs::remove_file(&container.file).unwrap();
    assert_eq!(leases(&weights, &plan).len(), measured);
}

#[test]
fn weights_that_the_cpu_repacks_count_and_can_be_larger_only_if_mapped() {
    let model = Synthetic::llama().width(1024).layers(16);
    let container = Container::new(64, &model.weights(WeightType::Q4_0).context_length(256));
    assert!(container.file.metadata().unwrap().len() > 64 * MIB);
    assert_eq!(
        would_fit(container.load(ModelOptions::new().mmap(false))),
        None
    );
    let (weights, plan) = container.load(ModelOptions::new()).unwrap();
    assert!(plan.tracker.layout.is_paging && plan.lease(&weights, plan.context).is_ok());
}

#[test]
fn an_encoder_is_refused_a_text_whose_batch_would_not_fit() {
    let container = Container::new(64, &Synthetic::encoder().context_length(8192));
    let (weights, plan) = container.load(ModelOptions::new()).unwrap();
    let text = |batch| ContextParams {
        purpose: Purpose::Embed {
            pooling: crate::native::Pooled::AsTrained,
            batch,
        },
        ..plan.context.sized(1, batch)
    };
    let fit = would_fit(plan.lease(&weights, text(8192))).unwrap();
    assert!(plan.lease(&weights, text(fit)).is_ok());
}

#[test]
fn stored_states_take_what_the_contexts_leave_or_half_of_it_and_count_against_later_ones() {
    let container = Container::with_long_model(64);
    let (weights, plan) = container
        .load(ModelOptions::new().context_size(8192))
        .unwrap();
    let lease = plan.lease(&weights, plan.context).unwrap();
    let fill = |policy| Vec::from_iter((0..100).map_while(|_| lease.store(1 << 20, policy)));
    let half = fill(CachePolicy::LeaveAsMuch).len();
    let all = fill(CachePolicy::TakeAll);
    assert!(
        (30..60).contains(&all.len()) && half == all.len() / 2,
        "{half} of {}",
        all.len()
    );
    assert!(plan.lease(&weights, plan.context).is_err());
    drop(all);
    assert!(plan.lease(&weights, plan.context).is_ok());
}

#[test]
fn stored_states_keep_within_a_budget() {
    let container = Container::with_long_model(1024);
    let options = ModelOptions::new()
        .context_size(8192)
        .memory_budget(40 * MIB);
    let (weights, plan) = container.load(options).unwrap();
    let lease = plan.lease(&weights, plan.context).unwrap();
    let fits = [8 << 20, 40 << 20].map(|bytes| lease.store(bytes, CachePolicy::TakeAll).is_some());
    assert_eq!(fits, [true, false]);
}

#[test]
fn a_model_leaves_room_for_its_draft_model() {
    let container = Container::with_long_model(64);
    let options = ModelOptions::new().device(Device::Cpu);
    let (of_draft, none) = (options.clone().context_size(20_000), Refusals::default());
    let [model, draft] = [&options, &of_draft].map(|options| container.candidate(options));
    let draft = draft.plan(None, &none).unwrap();
    let [alone, beside] = [None, Some(&draft)]
        .map(|draft| model.plan(draft, &none).unwrap().placement.context_size());
    assert!(beside < alone / 2, "{beside} of {alone}");
}
