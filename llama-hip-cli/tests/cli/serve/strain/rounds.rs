//! Large embeddings and reranks, which are done in slices beside short ones.

use std::io::ErrorKind;

use serde_json::{Value, json};
use tests::{Synthetic, real};

use crate::serve::server::{EMBEDDINGS, Server, eventually};

#[test]
fn short_ones_do_not_wait_for_a_large_one() {
    let long = vec!["Interest rates rose again. ".repeat(70); 2048];
    let rerank = |query: &str, texts: &[String]| json!({"query": query, "documents": texts});
    let cases = [
        (
            Server::start(&real::fetch("cross-encoder/ms-marco-MiniLM-L6-v2"), &[]),
            ("/v1/rerank", "/results/0/relevance_score"),
            rerank("Did rates rise?", &long),
            rerank("What do cats eat?", &["Cats eat fish.".into()]),
        ),
        (
            Server::tiny(Synthetic::llama().layers(8).context_length(2048), &[]),
            (EMBEDDINGS, "/data/0/embedding/0"),
            json!({"input": long}),
            json!({"input": "Cats eat fish."}),
        ),
    ];
    for (server, (path, pointer), large, short) in cases {
        let ask = || {
            server
                .post(path, &short)
                .json()
                .pointer(pointer)
                .unwrap()
                .as_f64()
                .unwrap()
        };
        let (alone, large) = (ask(), server.begin_at(path, &large));
        let is_running =
            |line: &str| line.starts_with("llama_hip_requests_running") && line.ends_with(" 1");
        eventually(|| {
            server
                .get("/metrics")
                .body
                .lines()
                .any(is_running)
                .then_some(())
        });
        assert!((ask() - alone).abs() < 5e-3);
        large.set_nonblocking(true).unwrap();
        assert_eq!(
            large.peek(&mut [0]).unwrap_err().kind(),
            ErrorKind::WouldBlock
        );
    }
}

#[test]
fn a_sliced_request_keeps_its_order_its_count_and_the_index_in_its_error() {
    let server = Server::tiny(Synthetic::encoder(), &[]);
    let mut texts = Vec::from_iter((0..700).map(|number| format!("the cat is {number}")));
    let embed = |texts: &[String]| server.post(EMBEDDINGS, &json!({"input": texts}));
    let (all, mut tokens) = (embed(&texts).json(), 0);
    assert_eq!(all["data"].as_array().unwrap().len(), texts.len());
    let numbers = |item: &Value| {
        Vec::from_iter(
            item["embedding"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(Value::as_f64),
        )
    };
    for (start, some) in (0..).step_by(100).zip(texts.chunks(100)) {
        let some = embed(some).json();
        tokens += some["usage"]["prompt_tokens"].as_u64().unwrap();
        for index in 0..100 {
            let (found, expected) = (
                numbers(&all["data"][start + index]),
                numbers(&some["data"][index]),
            );
            assert!(
                found
                    .iter()
                    .zip(expected)
                    .all(|(a, b)| (a - b).abs() < 2e-3)
            );
        }
    }
    assert_eq!(all["usage"]["prompt_tokens"], tokens);
    texts[650] = "a ".repeat(200);
    embed(&texts).is_refused(400, "input[650]");
}
