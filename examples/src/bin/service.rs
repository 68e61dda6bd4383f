//! A chat service: `service MODEL ADDRESS`, and then `curl -N ADDRESS/ada -d Hello`.
//!
//! Each path is a conversation. A client that disconnects drops its response, which cancels it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use axum::routing::get;
use futures_util::StreamExt;
use llama_hip::{ChatOptions, Conversation, Engine, EngineOptions, ModelOptions};

#[derive(Clone)]
struct App {
    engine: Engine,
    conversations: Arc<Mutex<HashMap<String, Conversation>>>,
}

impl App {
    fn conversation(&self, name: String) -> Conversation {
        let mut all = self.conversations.lock().unwrap();
        let start = || self.engine.conversation(ChatOptions::new());
        all.entry(name).or_insert_with(start).clone()
    }
}

async fn say(State(app): State<App>, Path(name): Path<String>, text: String) -> impl IntoResponse {
    let response = app.conversation(name).send(text).await;
    let response = response.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
    let events = response.map(|event| match event {
        Ok(event) => Event::default().json_data(event),
        Err(error) => Ok(Event::default().event("error").data(error.to_string())),
    });
    Ok::<_, (StatusCode, String)>(Sse::new(events))
}

async fn history(State(app): State<App>, Path(name): Path<String>) -> impl IntoResponse {
    axum::Json(app.conversation(name).messages())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, address] = &arguments[..] else {
        return Err("usage: service MODEL ADDRESS".into());
    };
    let model = ModelOptions::new().parallel(4).load_async(model).await?;
    let app = App {
        engine: Engine::new_async(&model, &EngineOptions::new()).await?,
        conversations: Arc::default(),
    };
    let routes = Router::new().route("/{name}", get(history).post(say));
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, routes.with_state(app)).await?)
}
