//! Local language models on AMD GPUs: a safe API over llama.cpp.
//!
//! ```no_run
//! use std::io::Write;
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let model = llama_hip::Model::load("Qwen3-8B-Q4_K_M.gguf")?;
//!     let mut chat = model.chat()?;
//!     for line in std::io::stdin().lines() {
//!         for piece in chat.send(&line?)? {
//!             print!("{}", piece?);
//!             std::io::stdout().flush()?;
//!         }
//!         println!();
//!     }
//!     Ok(())
//! }
//! ```
//!
//! The build finds the GPU, and gets llama.cpp for it: compiled with HIP where ROCm is installed, and else
//! ready-built with Vulkan, which needs only the driver. `GGML_GPU_TARGETS=gfx1103` or `GGML_VULKAN=on` chooses
//! instead; the `ggml-hip-sys` crate lists the build's variables. A GPU must pass a self-test before its
//! first model. A model that cannot use one runs on the CPU, and [`Model::placement`] says why.
//!
//! | To | Use |
//! |---|---|
//! | choose devices, memory, adapters | [`ModelOptions`], [`gpus`] |
//! | hold a conversation, call tools | [`Chat`], [`ChatOptions`], [`Tool`] |
//! | continue raw text | [`Model::complete`], [`Session`] |
//! | sample, speculate, stop, cancel | [`GenerateOptions`], [`Cancel`] |
//! | get JSON, or text in a grammar | [`Constraint`] |
//! | score a text, or several answers | [`Model::score`], [`Chat::score_choices`] |
//! | show pictures | [`Picture`], [`Message::picture`] |
//! | embed and rerank texts | [`Model::embed`], [`Model::rerank`] |
//! | read metadata, fetch by name | [`ModelInfo`], [`Source`] |
//! | ship a program | `cargo build --release`, which gives one file; [`set_library_dir`] and [`set_model_dir`] for an installer's layout |
//! | serve many requests at once, or from async code | `Engine`, `Conversation` |
//!
//! # Features
//!
//! None is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `hub` | downloads of `hf:OWNER/REPO` |
//! | `import` | safetensors models |
//! | `json` | output held to a type, a JSON Schema or a regex; tools made from types and functions |
//! | `engine` | continuous batching, and async replies |
//! | `worker` | an engine in a process of its own, so that no fault of the GPU ends the program |
//! | `testing` | a scripted model for your own tests |
//! | `pictures` | pictures in chats |
//! | `rpc` | the devices of other machines |
//!
//! This crate turns on `preserve_order` in `serde_json`, so that a schema's properties and a tool's
//! arguments keep their order. Cargo applies that to the whole program: its JSON maps iterate in the
//! order of insertion, and not sorted.
//!
//! # Users' text
//!
//! Text in messages, tools, tool results, template variables and completion prompts never becomes a
//! control token, or a marker such as `<think>`, whatever the template does with it. The noncharacter
//! U+FDD0 is reserved for this, and becomes U+FFFD in input. Templates, token ids,
//! `Prompt::markup` and `Model::tokenize_markup` are trusted.
//!
//! # Async
//!
//! With `engine`, the methods that end in `_async`, a `Conversation` and a `Response` work on any runtime, and
//! hold up none of its threads. Dropping a future or a response cancels its work.
//!
//! # Failures
//!
//! Misuse of this API gives an [`Error`], and after any but [`Error::Inference`] the model is as it was. Three things can still end the process from inside
//! llama.cpp: a fault of the GPU or its driver, a malformed model that passes our checks, and writing
//! over a model's file while it runs. With `rpc`, so does a lost connection. An engine in a `worker` turns each into an error.
//!
//! llama.cpp's log goes to [`tracing`], under the target `llama_cpp`. A subscriber must not load a
//! model or make a context. With no subscriber, a fall-back from the best GPU is printed once on standard error.

#![cfg_attr(docsrs, feature(doc_cfg))]

mod background;
mod builder;
mod cancel;
mod chat;
mod constraint;
mod device;
mod embed;
#[cfg(feature = "engine")]
mod engine;
mod error;
mod generate;
mod load;
mod lock;
mod media;
#[cfg(doctest)]
mod misuse;
mod model;
mod model_options;
mod native;
mod os_path;
mod plan;
mod sample;
mod session;
mod source;
mod template;
#[cfg(feature = "testing")]
pub mod testing;
mod text;
mod throughput;
mod weights;
#[cfg(feature = "worker")]
#[doc(hidden)]
pub mod worker;

#[doc(hidden)]
pub use builder::Builder;
pub use cancel::Cancel;
pub use chat::{Chat, ChatOptions, ChoiceScore, Overflow};
pub use constraint::Constraint;
pub use device::{
    Backend, Device, DeviceShare, DriverSetting, Gpu, Placement, RemoteDevice, Speed, Verdict,
    driver_settings, gpus, no_gpu_reason,
};
#[cfg(feature = "rpc")]
pub use device::{RpcAuth, RpcServer, remote_devices, remote_devices_with};
pub use embed::{EmbedOptions, Embeddings, Ranking, RerankOptions, TextKind};
#[cfg(feature = "engine")]
pub use engine::{Conversation, Engine, EngineOptions, Response};
pub use error::{CpuReason, Error, Fit, Result, Shortfall};
pub use generate::{
    DraftCount, DraftsBySource, Event, FinishReason, GenerateOptions, Output, Prompt, Reply, Usage,
};
pub use ggml_hip_sys::{LoadError, set_library_dir};
#[doc(inline)]
pub use llama_hip_models::bundled::set_model_dir;
#[doc(inline)]
pub use llama_hip_models::{
    FetchProgress, FetchStage, Found, GgufError, MetadataList, MetadataValue, ModelDefaults,
    ModelInfo, SourceError,
};
#[cfg(all(feature = "hub", feature = "import"))]
#[doc(inline)]
pub use llama_hip_models::{Installed, Origin, Removal, Variant, installed};
pub use media::Picture;
pub use model::Model;
pub use model_options::ModelOptions;
pub use native::{KvCache, Pooling};
#[doc(inline)]
pub use rocm_locate::Diagnostic;
pub use sample::TokenLogprobs;
pub use session::Session;
pub use source::{Source, ToSource};
pub use template::{Message, Role, Tool, ToolCall, ToolChoice};
pub use throughput::Throughput;
#[cfg(feature = "worker")]
#[doc(inline)]
pub use worker::run_if_worker;

/// A token's id in a model's vocabulary.
pub type Token = u32;
