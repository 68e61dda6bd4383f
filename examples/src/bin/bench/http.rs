//! A streaming client that is small enough to cost nothing beside the server.

use std::io::{Read, Write};
use std::net::TcpStream;

use llama_hip::Token;
use serde_json::{Value, json};

use crate::result::Result;

/// Streams a completion to its end, and gives the server's count of its tokens.
pub fn complete(server: &str, prompt: &[Token], max_tokens: usize) -> Result<usize> {
    let body = json!({
        "prompt": prompt,
        "max_tokens": max_tokens,
        "ignore_eos": true,
        "stream": true,
        "stream_options": {"include_usage": true},
    })
    .to_string();
    let request = format!(
        "POST /v1/completions HTTP/1.1\r\nHost: {server}\r\nConnection: close\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let (mut connection, mut response) = (TcpStream::connect(server)?, String::new());
    connection.write_all(request.as_bytes())?;
    connection.read_to_string(&mut response)?;

    let events = response
        .lines()
        .rev()
        .filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
    let tokens = events
        .take(1)
        .find_map(|event| event["usage"]["completion_tokens"].as_u64());
    Ok(tokens.ok_or_else(|| format!("the server answered: {response:.500}"))? as usize)
}
