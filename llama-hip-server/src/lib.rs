//! OpenAI's, Anthropic's and Ollama's HTTP APIs over local models, as an axum [`Router`](axum::Router).
//!
//! ```no_run
//! use llama_hip_server::{Config, ModelConfig, Server};
//!
//! # async fn mount(app: axum::Router) -> Result<axum::Router, Box<dyn std::error::Error>> {
//! let model = ModelConfig::new("qwen", "Qwen3-8B-Q4_K_M.gguf");
//! let server = Server::start(Config::new().model(model)).await?;
//! let app = app.nest("/llm", server.router());
//! # Ok(app) }
//! ```
//!
//! Each loaded model runs in a worker: another process of your own program. A fault of the GPU then
//! costs only the answers that were running. So **`main` must begin with [`run_if_worker`]**, before it
//! starts an async runtime:
//!
//! ```no_run
//! fn main() -> std::io::Result<()> {
//!     llama_hip_server::run_if_worker();
//!     let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
//!     runtime.block_on(async { /* start the server here */ });
//!     Ok(())
//! }
//! ```
//!
//! In a browser, the router's root is a page to chat in.
//!
//! A server never downloads. Fetch an `hf:` model first, with [`llama_hip::Source::fetch`].
//!
//! The limits on bodies, queues and unread output hold wherever the router is mounted. The limits on
//! connections and on slow clients belong to whoever accepts them, such as [`Server::serve`].

mod api;
mod config;
mod duration;
mod error;
mod execution;
mod executor;
mod http;
mod memory;
mod metrics;
mod models;
mod names;
mod page;
mod request_log;
mod routes;
mod scheduler;
mod server;
mod status;

#[doc(inline)]
pub use llama_hip::worker::run_if_worker;

pub use self::config::{Config, ModelConfig};
pub use self::http::Access;
pub use self::server::Server;

/// Values that the `llama-hip` command's flags spell as requests do. Internal to the llama-hip family.
#[doc(hidden)]
pub mod spelling {
    pub use crate::api::{Count, WIDEST_WINDOW, switch};
    pub use crate::duration::parse_duration;
}
