//! Reranking and shortened vectors, from the server and from the commands.

use serde_json::json;
use tests::{Synthetic, real};

use super::server::{EMBEDDINGS, Server};
use crate::command::{Finish, llama_hip};

#[test]
fn documents_come_best_first_with_the_scores_of_the_command() {
    let model = real::fetch("cross-encoder/ms-marco-MiniLM-L6-v2");
    let (query, texts) = (
        "What do cats eat?",
        [
            "Interest rates rose.",
            "Cats eat fish and meat.",
            "Cats sleep a lot.",
        ],
    );
    let scores = llama_hip("rerank")
        .arg(&model)
        .args(["--threads=1", query])
        .with(&texts)
        .json();
    let server = Server::start(&model, &[]);
    let mut request = json!({"query": query, "documents": [texts[0], {"text": texts[1]}, texts[2]], "top_n": 2, "return_documents": true});
    let results = server.post("/v1/rerank", &request).json()["results"].take();
    assert_eq!(
        [&results[0]["index"], &results[1]["index"], &results[2]],
        [&json!(1), &json!(2), &json!(null)]
    );
    assert_eq!(results[0]["document"]["text"], texts[1]);
    assert!((0.5..1.0).contains(&results[0]["relevance_score"].as_f64().unwrap()));

    let bare = json!({"query": query, "texts": texts, "top_n": 1, "return_text": true});
    assert_eq!(
        server.post("/rerank", &bare).json(),
        json!([{"index": 1, "score": results[0]["relevance_score"], "text": texts[1]}])
    );

    request["raw_scores"] = true.into();
    let raw = server.post("/v2/rerank", &request).json()["results"][0]["relevance_score"]
        .as_f64()
        .unwrap();
    assert!((raw - scores[1].as_f64().unwrap()).abs() < 1e-3);
    request["documents"] = json!([]);
    assert_eq!(
        server.post("/v1/rerank", &request).json()["results"],
        json!([])
    );
    request["documents"] = json!(["word ".repeat(600)]);
    server.post("/v1/rerank", &request).json();
    request["truncate"] = false.into();
    server
        .post("/v1/rerank", &request)
        .is_refused(400, "documents[0]");
}

#[test]
fn a_vector_is_shortened_and_an_embedder_ranks_nothing() {
    let server = Server::tiny(Synthetic::encoder(), &[]);
    let request = json!({"input": "cat", "dimensions": 8, "input_type": "clustering"});
    let vector = server.post(EMBEDDINGS, &request).json()["data"][0]["embedding"].take();
    assert_eq!(vector.as_array().unwrap().len(), 8);
    assert_eq!(
        server.post("/api/embed", &request).json()["embeddings"][0],
        vector
    );
    let parts = json!({"content": [{"type": "text", "text": "c"}, {"type": "text", "text": "at"}]});
    for content in [json!("cat"), json!({"prompt_string": "cat"}), parts] {
        let request = json!({"content": content, "dimensions": 8});
        assert_eq!(
            server.post("/embedding", &request).json(),
            json!([{"index": 0, "embedding": [vector]}])
        );
    }
    server
        .post("/v1/rerank", &json!({"query": "a", "documents": ["b"]}))
        .is_refused(400, "rerank");
}
