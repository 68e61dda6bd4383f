//! The parts of ggml-hip-sys's build script that the tasks share, so that both agree on where things are.
#![allow(dead_code, reason = "the tasks use only some of each module")]

#[path = "../../ggml-hip-sys/build/cache.rs"]
pub mod cache;
#[path = "../../ggml-hip-sys/build/env.rs"]
pub mod env;
#[path = "../../ggml-hip-sys/build/error.rs"]
pub mod error;
#[path = "../../ggml-hip-sys/build/fetch.rs"]
pub mod fetch;
#[path = "../../ggml-hip-sys/build/pin.rs"]
pub mod pin;
#[path = "../../ggml-hip-sys/build/settings.rs"]
pub mod settings;
#[path = "../../ggml-hip-sys/build/source.rs"]
pub mod source;
#[path = "../../ggml-hip-sys/build/target.rs"]
pub mod target;
#[path = "../../ggml-hip-sys/build/tools.rs"]
pub mod tools;
#[path = "../../ggml-hip-sys/build/tree.rs"]
pub mod tree;
