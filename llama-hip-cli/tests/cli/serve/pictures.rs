//! Pictures, in each API and in `run`.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tests::{Rng, Seeing, Synthetic, drawn};

use super::server::{CHAT, Server};
use crate::command::{Finish, file, greedy};

fn asking(url: &str) -> Value {
    let parts =
        json!([{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "what"}]);
    json!({"messages": [{"role": "user", "content": parts}]})
}

fn data_url(bytes: &[u8]) -> String {
    format!("data:image/png;base64,{}", BASE64_STANDARD.encode(bytes))
}

#[test]
fn each_api_shows_the_model_what_run_does() {
    let seeing = Seeing::at_once(Synthetic::llama());
    let (model, projector) = (file(seeing.model.bytes()), file(seeing.projector.bytes()));
    let flags = [
        "--projector",
        projector.to_str().unwrap(),
        "-n12",
        "--ignore-eos",
    ];
    let picture = drawn(48, 32, |x, y| [(x * 5) as u8, (y * 7) as u8, 0]);
    let saved = file(&picture);
    let expected = greedy("run", &model)
        .args(flags)
        .arg("--image")
        .arg(&saved)
        .with(&["--json", "what"])
        .json();

    let (server, url, data) = (
        Server::start(&model, &flags),
        data_url(&picture),
        BASE64_STANDARD.encode(&picture),
    );
    let user = |picture: Value| json!([{"role": "user", "content": [picture, {"type": "text", "text": "what"}]}]);
    for (path, request, pointer) in [
        (CHAT, asking(&url), "/choices/0/message/content"),
        (
            "/v1/responses",
            json!({"input": user(json!({"type": "input_image", "image_url": url}))}),
            "/output/0/content/0/text",
        ),
        (
            "/v1/messages",
            json!({"messages": user(json!({"type": "image", "source": {"type": "base64", "data": data}}))}),
            "/content/0/text",
        ),
        (
            "/api/generate",
            json!({"prompt": "what", "images": [data], "stream": false}),
            "/response",
        ),
    ] {
        assert_eq!(
            server.post(path, &request).json().pointer(pointer),
            Some(&expected["text"]),
            "{path}"
        );
    }

    // Noise, so as large as a phone's photo.
    let photo = drawn(1600, 1200, |x, y| {
        std::array::from_fn(|colour| {
            Rng::new(u64::from(x << 16 | y) * 3 + colour as u64).bits() as u8
        })
    });
    assert!(photo.len() > 5 << 20);
    let answer = server.post(CHAT, &asking(&data_url(&photo))).json();
    assert_eq!(
        answer["usage"]["prompt_tokens"],
        expected["prompt_tokens"].as_array().unwrap().len()
    );
}

#[test]
fn an_address_a_path_and_a_model_that_cannot_see_are_refused() {
    let (server, picture) = (
        Server::tiny(Synthetic::llama(), &[]),
        drawn(8, 8, |_, _| [0; 3]),
    );
    let saved = file(&picture);
    for (url, cause) in [
        (
            format!("http://{}/health", server.address),
            "fetches no address",
        ),
        (saved.display().to_string(), "opens no path"),
        (data_url(b"not a picture"), "messages[0].content[0]"),
        (data_url(&picture), "projector"),
    ] {
        server.post(CHAT, &asking(&url)).is_refused(400, cause);
    }
}
