//! A hub that asks for a pause, or falls silent.

use std::ops::ControlFlow;

use llama_hip::{FetchProgress, FetchStage, SourceError};
use tests::Synthetic;

use crate::assert_refused;
use crate::hub::{FILE, hub};
use crate::hub_server::{Fault, Hub};

const AT_ONCE: Fault = Fault::Limited("Retry-After: 0\r\n");
const IN_A_WHILE: Fault = Fault::Limited("RateLimit: \"api\";r=0;t=280\r\n");

/// Cancels at the third report that `is_waiting`, which only a wait that keeps reporting reaches.
fn assert_cancelled(hub: &Hub, is_waiting: impl Fn(FetchProgress<'_>) -> bool) {
    let mut reports = 0;
    let result = hub.source("").fetch_with_progress(|progress| {
        reports += usize::from(is_waiting(progress));
        match reports {
            3 => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    });
    assert!(matches!(result, Err(SourceError::Cancelled)), "{result:?}");
}

#[test]
fn a_rate_limit_is_waited_out_and_reported() {
    let hub = hub();
    let not_spent = Fault::Limited("RateLimit: \"api\";r=9;t=9999\r\nRetry-After: 0\r\n");
    hub.state()
        .api_faults
        .extend([not_spent, Fault::Status(429)]);
    hub.state().faults.extend([AT_ONCE; 4]);
    let mut stages = Vec::new();
    let result = hub.source("").fetch_with_progress(|progress| {
        stages.push(progress.stage);
        ControlFlow::Continue(())
    });
    result.unwrap();
    stages.retain(|&stage| stage != FetchStage::List);
    stages.dedup();
    let [limit, download] = [FetchStage::RateLimit, FetchStage::Download];
    assert_eq!(stages[..3], [limit, download, limit]);
}

#[test]
fn the_wait_for_a_rate_limit_is_bounded() {
    let hub = hub();
    let an_hour = Fault::Limited("Retry-After: 3600\r\n");
    hub.state().api_faults.push_back(an_hour);
    assert_refused(
        hub.source("").fetch(),
        "due in 3600 s\nfix: try again later",
    );
    hub.state().faults.extend([AT_ONCE; 100]);
    assert_refused(hub.source("").fetch(), "429 Too Many Requests");
    assert_eq!(hub.downloads().len(), 8);
}

#[test]
fn a_cached_model_waits_for_no_rate_limit() {
    let hub = hub();
    let path = hub.source("").fetch().unwrap();
    let fetch = || {
        hub.source("").fetch_with_progress(|progress| {
            assert_ne!(progress.stage, FetchStage::RateLimit);
            ControlFlow::Continue(())
        })
    };
    hub.state().api_faults.push_back(IN_A_WHILE);
    assert_eq!(fetch().unwrap(), path);
    hub.change(FILE, Synthetic::llama().seed(2).gguf().bytes());
    hub.state().faults.extend([IN_A_WHILE; 3]);
    assert_eq!(fetch().unwrap(), path);
}

#[test]
fn every_wait_can_be_cancelled() {
    let hub = hub();
    for (fault, stage) in [
        (IN_A_WHILE, FetchStage::RateLimit),
        (Fault::Silence, FetchStage::List),
        (Fault::StallAfter(1), FetchStage::List),
    ] {
        hub.state().api_faults.push_back(fault);
        assert_cancelled(&hub, |progress| progress.stage == stage);
    }
    for (fault, done) in [(Fault::StallAfter(5000), 5000), (Fault::Silence, 5000)] {
        hub.state().faults.push_back(fault);
        assert_cancelled(&hub, |progress| progress.done == done);
    }
    assert_eq!(hub.blobs()[0].1, 5000);
}
