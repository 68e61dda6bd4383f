//! Misuse that must not compile. This, for comparison, does:
//!
//! ```no_run
//! let model = llama_hip::Model::load("model.gguf").unwrap();
//! let mut session = model.session().unwrap();
//! let logits = session.logits("a").unwrap();
//! println!("{}", logits[0]);
//! ```
//!
//! Logits cannot be read after the next evaluation has overwritten them:
//!
//! ```compile_fail,E0499
//! let model = llama_hip::Model::load("model.gguf").unwrap();
//! let mut session = model.session().unwrap();
//! let logits = session.logits("a").unwrap();
//! session.clear();
//! println!("{}", logits[0]);
//! ```
//!
//! Nor after their context is freed:
//!
//! ```compile_fail,E0505
//! let model = llama_hip::Model::load("model.gguf").unwrap();
//! let mut session = model.session().unwrap();
//! let logits = session.logits("a").unwrap();
//! drop(session);
//! println!("{}", logits[0]);
//! ```
//!
//! Two generations cannot run on one context:
//!
//! ```compile_fail,E0499
//! fn misuse(chat: &mut llama_hip::Chat) {
//!     let first = chat.send("a");
//!     let second = chat.send("b");
//! }
//! ```
//!
//! A callback cannot keep a borrow that may end before it is called:
//!
//! ```compile_fail,E0373
//! let label = String::from("loading");
//! let options = llama_hip::ModelOptions::new().on_stage(|_| println!("{label}"));
//! ```
//!
//! Batches, sequence ids, logit indices, fitting margins and tensor overrides cannot be reached:
//!
//! ```compile_fail,E0603
//! use llama_hip::native::{Batch, Context, ModelParams};
//! ```
//!
//! Nor can a sampler be assembled, or a token be accepted by hand:
//!
//! ```compile_fail,E0603
//! use llama_hip::sample::Sampler;
//! ```
//!
//! ```compile_fail,E0603
//! use llama_hip::constraint::Matcher;
//! ```
