//! Engines in workers. This program is also their worker, and the application that some tests start.

mod faults;
mod same_api;
mod support;

use libtest_mimic::{Arguments, Trial};

macro_rules! trials {
    ($($(#[$condition:meta])* $test:path,)*) => {
        vec![$($(#[$condition])* Trial::test(stringify!($test), || {
            $test();
            Ok(())
        }),)*]
    };
}

fn main() {
    let application = std::env::var(faults::APPLICATION).ok();
    if application.as_deref() != Some(faults::WITHOUT_THE_LINE) {
        llama_hip::run_if_worker();
    }
    if let Some(name) = application {
        return faults::application(&name);
    }
    let trials = trials![
        same_api::replies_and_errors_are_those_of_this_process,
        same_api::a_long_history_is_cut_and_scored_alike,
        same_api::tools_run_in_the_program,
        same_api::pictures_and_embeddings_cross,
        same_api::real_reranking_crosses,
        same_api::a_reply_stops_and_frees_its_place,
        same_api::a_load_reports_and_can_be_cancelled,
        faults::a_killed_worker_fails_its_reply_and_the_next_one_works,
        #[cfg(unix)]
        faults::so_does_one_that_hangs,
        faults::so_does_one_that_loses_its_rpc_server,
        #[cfg(target_os = "linux")]
        faults::a_gpu_that_aborts_or_hangs_ends_no_program,
        faults::no_damaged_gguf_ends_the_program,
        faults::a_worker_ends_with_its_model_and_with_its_program,
        faults::a_program_without_the_line_is_told_and_starts_nothing,
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
