//! Many clients at once, some of which leave early.

use std::collections::HashSet;
use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use tests::{Rng, Synthetic, WeightType};

use super::server::{COMPLETIONS, EMBEDDINGS, Server};

const CLIENTS: u64 = 64;
const ANSWERS: usize = 2000;

/// For about half of what the slots would hold.
const SMALL_POOL: &str = "--batch=64 --memory-budget=2MiB";

struct Crowd {
    server: Server,
    /// Requests, each with the answer that it gets alone. No two answers are the same.
    cases: Vec<(Value, String)>,
    /// The answers that had a long prompt cached, and those that had a draft accepted.
    saved: [AtomicUsize; 2],
}

impl Crowd {
    /// In single precision, so that the size of a batch changes no answer.
    fn new(memory: &str) -> Self {
        let model = Synthetic::llama().width(64).weights(WeightType::F32);
        let flags = "--parallel=16 --queue=256 --ignore-eos --kv-cache=f32 --flash-attention=off";
        let server = Server::tiny(
            model,
            &Vec::from_iter(flags.split(' ').chain(memory.split(' '))),
        );
        let mut seen = HashSet::new();
        let cases = (0..4000).map(request).filter_map(|request| {
            let answer = server.post(COMPLETIONS, &request).json();
            let text = answer["choices"][0]["text"].as_str()?.to_owned();
            seen.insert(text.clone()).then_some((request, text))
        });
        let cases: Vec<_> = cases.take(CLIENTS as usize).collect();
        assert_eq!(cases.len(), CLIENTS as usize);
        Self {
            server,
            cases,
            saved: Default::default(),
        }
    }

    /// Gets and checks [`ANSWERS`] answers, and gives the number of requests abandoned among them.
    fn rush(&self, seed: u64) -> usize {
        let (answers, abandoned) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let client = |mut rng: Rng| {
            while answers.fetch_add(1, Ordering::Relaxed) < ANSWERS {
                if rng.below(4) == 0 {
                    self.abandon(&mut rng);
                    abandoned.fetch_add(1, Ordering::Relaxed);
                }
                self.check(&mut rng);
            }
        };
        std::thread::scope(|scope| {
            for number in 0..CLIENTS {
                scope.spawn(move || client(Rng::new(seed * CLIENTS + number)));
            }
        });
        abandoned.into_inner()
    }

    fn check(&self, rng: &mut Rng) {
        let ((mut request, expected), streams) = (rng.pick(&self.cases).clone(), rng.below(2) == 0);
        request["stream"] = streams.into();
        let answer = self.server.post(COMPLETIONS, &request);
        if streams {
            assert_eq!(answer.streamed("/text"), expected);
        } else {
            let answer = answer.json();
            assert_eq!(answer["choices"][0]["text"], expected);
            let count = |field| answer["usage"].pointer(field).unwrap().as_u64().unwrap();
            let saved = [
                count("/prompt_tokens_details/cached_tokens") > 90,
                count("/accepted_tokens") > 0,
            ];
            for (answers, is_saved) in self.saved.iter().zip(saved) {
                answers.fetch_add(is_saved.into(), Ordering::Relaxed);
            }
        }
    }

    /// Leaves at once, in the queue, or in the middle of the answer.
    fn abandon(&self, rng: &mut Rng) {
        let (mut request, streams) = (rng.pick(&self.cases).0.clone(), rng.below(4) > 0);
        (request["stream"], request["max_tokens"]) = (streams.into(), 200.into());
        let mut wanted = vec![0; if streams { rng.below(1000) } else { 0 }];
        self.server.begin(&request).read_exact(&mut wanted).unwrap();
    }
}

/// Every other one is long enough for the prompt cache, and repeats itself enough for drafts.
fn request(number: u64) -> Value {
    if number.is_multiple_of(2) {
        return json!({"prompt": format!("the cat is {number}"), "max_tokens": 6});
    }
    let mut rng = Rng::new(number);
    let prompt: Vec<_> = (0..100).map(|_| 97 + rng.below(2)).collect();
    let grammar = "root ::= [ab]+";
    json!({"prompt": prompt, "grammar": grammar, "max_tokens": 16, "temperature": 1, "seed": number})
}

#[test]
fn clients_that_come_and_go_each_get_their_own_answer() {
    let crowd = Crowd::new("--ctx=256");
    assert!(crowd.rush(0) > ANSWERS / 8);
    assert!(crowd.saved[0].load(Ordering::Relaxed) > ANSWERS / 10);
}

#[test]
fn so_they_do_where_the_context_cannot_hold_them_all() {
    let crowd = Crowd::new(SMALL_POOL);
    let pool = crowd.server.model(0)["placement"]["context_size"].as_u64();
    assert!(matches!(pool, Some(512..=1024)), "{pool:?}");
    assert!(crowd.rush(0) > ANSWERS / 8);
}

#[test]
fn embeddings_that_share_batches_each_get_their_own_vectors_counts_and_errors() {
    let server = Server::tiny(Synthetic::encoder(), &["--queue=64"]);
    let request = |client: usize| {
        let words = if client % 8 == 7 { 200 } else { 1 + client };
        let input = vec![format!("{client} {}", "a ".repeat(words)); 1 + client % 3];
        json!({"input": input, "truncate": client % 16 == 7})
    };
    let embed = |client| {
        let answer = server.post(EMBEDDINGS, &request(client));
        if client % 16 == 15 {
            answer.is_refused(400, "input[0]");
            return (Vec::new(), Value::Null);
        }
        let mut answer = answer.json();
        let items = answer["data"].as_array().unwrap().iter();
        let numbers = items.flat_map(|item| item["embedding"].as_array().unwrap());
        (
            Vec::from_iter(numbers.flat_map(Value::as_f64)),
            answer["usage"].take(),
        )
    };
    std::thread::scope(|scope| {
        let alone: Vec<_> = (0..32).map(embed).collect();
        for (client, (expected, usage)) in alone.into_iter().enumerate() {
            scope.spawn(move || {
                for found in [client; 5].map(embed) {
                    assert_eq!((found.0.len(), &found.1), (expected.len(), &usage));
                    assert!((found.0.iter().zip(&expected)).all(|(a, b)| (a - b).abs() < 2e-3));
                }
            });
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "a soak test, which prints the server's memory"]
fn memory_stays_flat() {
    let crowd = Crowd::new(SMALL_POOL);
    let rounds = (1..=6).map(|round| {
        let abandoned = crowd.rush(round);
        let resident = kibibytes(&crowd.server, "VmRSS:");
        println!(
            "round {round}: {ANSWERS} answers, {abandoned} disconnects, {resident} KiB resident"
        );
        resident
    });
    let resident: Vec<_> = rounds.collect();
    println!(
        "long prompts cached, and answers with drafts: {:?}",
        crowd.saved
    );
    let growth = resident[5] / resident[0];
    println!("last round / first round: {growth:.3}");
    assert!(growth < 1.1);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "a measurement, which prints the server's memory"]
fn log_probabilities_take_about_their_own_size() {
    let model = Synthetic::llama().layers(1).width(64).context_length(8192);
    let server = Server::tiny(model, &["--parallel=1", "--ignore-eos"]);
    let messages = json!([{"role": "user", "content": "hi"}]);
    let request = json!({"messages": messages, "max_tokens": 8000, "top_logprobs": 100});
    let before = kibibytes(&server, "VmRSS:");
    let mut socket = server.begin_at(super::server::CHAT, &request);
    let answer = std::io::copy(&mut socket, &mut std::io::sink()).unwrap() as f64 / 1024.0;
    let [peak, kept] = ["VmHWM:", "VmRSS:"].map(|name| kibibytes(&server, name) - before);
    println!(
        "an answer of {answer:.0} KiB: {peak} KiB more at the peak, {kept} KiB more afterwards"
    );
    assert!(peak < 2.0 * answer);
}

#[cfg(target_os = "linux")]
fn kibibytes(server: &Server, name: &str) -> f64 {
    [server.child.id(), server.worker(0)]
        .map(|process| super::server::kibibytes(process, name))
        .iter()
        .sum()
}
