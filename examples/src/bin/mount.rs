//! An application with OpenAI's, Anthropic's and Ollama's APIs beside its own routes: `mount MODEL ADDRESS`.
//!
//! A client then takes `http://ADDRESS/llm/v1` as its base URL.

use axum::Router;
use axum::routing::get;
use llama_hip_server::{Config, ModelConfig, Server};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The server starts this program again for each model.
    llama_hip_server::run_if_worker();
    tokio::runtime::Runtime::new()?.block_on(serve())
}

async fn serve() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, address] = &arguments[..] else {
        return Err("usage: mount MODEL ADDRESS".into());
    };
    llama_hip::Source::parse(model)?.fetch()?;
    let server = Server::start(Config::new().model(ModelConfig::new("assistant", model))).await?;
    let app = Router::new()
        .route("/", get("My application"))
        .nest("/llm", server.router());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}
