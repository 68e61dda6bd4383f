//! Workers that die, hang or cannot load.

use std::io::Read;
use std::net::TcpStream;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tests::{Rng, Seeing, Synthetic, WeightType, damage, drawn};

use super::server::{CHAT, COMPLETIONS, Server, endless, eventually, short};
use crate::command::{file, greedy, signal};

fn rest(mut socket: TcpStream) -> String {
    let mut text = String::new();
    socket.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn a_death_ends_the_running_request_and_the_waiting_one_goes_on() {
    for (name, flags, cause) in [
        ("KILL", &[][..], "SIGKILL"),
        ("ABRT", &[], "SIGABRT"),
        ("STOP", &["--hang-timeout=6"], "no progress for 6s"),
    ] {
        let (server, mut request) = (Server::tireless(flags), short("any"));
        let mut running = server.occupy(&endless());
        running.read_exact(&mut [0; 1000]).unwrap();
        request["stream"] = true.into();
        let waiting = server.occupy(&request);
        signal(server.worker(0), name);
        let ending = rest(running);
        assert!(
            ending.contains("model_crashed") && ending.contains(cause),
            "{ending}"
        );
        assert!(rest(waiting).contains("data: [DONE]"));
        let health = server.model(0);
        assert!(
            health["restarts"] == 1 && health["last_error"].as_str().unwrap().contains(cause),
            "{health}"
        );
        assert!(server.log().contains(cause));
    }
}

#[test]
fn a_request_that_waits_behind_several_choices_outlives_its_worker() {
    let model = Synthetic::llama().context_length(1 << 16);
    let server = Server::tiny(model, &["--ctx=65536", "--parallel=2"]);
    let (mut both_slots, mut request) = (endless(), short("any"));
    (both_slots["n"], request["stream"]) = (2.into(), true.into());
    let mut running = server.occupy(&both_slots);
    let waiting = server.occupy(&request);
    running.read_exact(&mut [0; 10_000]).unwrap();
    let metrics = server.get("/metrics").body;
    for name in ["llama_hip_requests_waiting", "llama_hip_requests_running"] {
        let line = metrics.lines().find(|line| line.starts_with(name));
        assert!(line.unwrap().ends_with(" 1"), "{metrics}");
    }
    signal(server.worker(0), "KILL");
    assert!(rest(waiting).contains("data: [DONE]"));
}

#[test]
fn a_request_that_fails_as_it_runs_restarts_nothing() {
    let seeing = Seeing::at_once(Synthetic::llama().context_length(1 << 16));
    let (model, projector) = (file(seeing.model.bytes()), file(seeing.projector.bytes()));
    let flags = [
        "--ctx=65536",
        "--parallel=2",
        "--projector",
        projector.to_str().unwrap(),
    ];
    let server = Server::start(&model, &flags);
    let (worker, mut running) = (server.worker(0), server.occupy(&endless()));

    let banning =
        |tokens: Range<usize>| Value::from_iter(tokens.map(|token| (token.to_string(), false)));
    let vocabulary = llama_hip::Model::load(&model)
        .unwrap()
        .info()
        .vocabulary_size();
    let mut picture = drawn(48, 32, |x, y| [x as u8, y as u8, (x * y) as u8]);
    picture.truncate(picture.len() / 2);
    let url = format!("data:image/png;base64,{}", BASE64_STANDARD.encode(picture));
    let parts =
        json!([{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "what"}]);
    for mut request in [
        json!({"logit_bias": banning(0..vocabulary)}),
        json!({"logit_bias": banning(0..vocabulary), "temperature": 1}),
        json!({"logit_bias": banning(0..vocabulary - 1), "grammar": "root ::= [0-9]+"}),
        json!({"messages": [{"role": "user", "content": parts}]}),
    ] {
        if request["messages"].is_null() {
            request["messages"] = json!([{"role": "user", "content": "hi"}]);
        }
        server.post(CHAT, &request).is_refused(400, "");
    }
    // An agent has stored that picture, and its session must go on.
    let history = json!([{"role": "user", "content": parts}, {"role": "assistant", "content": "?"}, {"role": "user", "content": "Well?"}]);
    let answer = server.post(CHAT, &json!({"messages": history, "max_tokens": 1}));
    assert_eq!(answer.json()["usage"]["completion_tokens"], 1);
    assert_eq!(server.worker(0), worker);
    let mut stream = vec![0; 50_000];
    running.read_exact(&mut stream).unwrap();
    assert!(!String::from_utf8_lossy(&stream).contains("\"error\""));
}

#[test]
fn each_api_hears_of_a_death_in_its_own_form() {
    let model = Synthetic::llama().context_length(1 << 16);
    let server = Server::tiny(model, &["--ctx=65536", "--parallel=3", "--ignore-eos"]);
    let request =
        json!({"messages": [{"role": "user", "content": "hi"}], "input": "hi", "stream": true});
    let endings = [
        (
            "/v1/messages",
            "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"api_error\"",
        ),
        ("/v1/responses", "event: response.failed"),
        ("/api/chat", "{\"error\":\"the model's process ended"),
    ];
    let sockets = endings.map(|(path, _)| server.begin_at(path, &request));
    eventually(|| {
        server
            .get("/metrics")
            .body
            .contains("\"} 3\n# HELP llama_hip_prompt_tokens")
            .then_some(())
    });
    signal(server.worker(0), "KILL");
    for (socket, (path, ending)) in sockets.into_iter().zip(endings) {
        assert!(rest(socket).contains(ending), "{path}");
    }
}

#[test]
fn repeated_failures_back_off_and_end_when_the_cause_does() {
    let (folder, model) = (tempfile::tempdir().unwrap(), Synthetic::llama());
    let (path, aside) = (
        folder.path().join("model.gguf"),
        folder.path().join("aside"),
    );
    model.write(&path).unwrap();
    let server = Server::start(&path, &[]);
    let answer = server.ask("any");
    std::fs::rename(&path, &aside).unwrap();
    signal(server.worker(0), "KILL");
    let waits_long = |health: &Value| health["retry_in_seconds"].as_f64() > Some(0.5);
    let health = eventually(|| Some(server.model(0)).filter(waits_long));
    assert!(health["failures_in_a_row"].as_u64() >= Some(3), "{health}");
    server.get("/health").is_refused(503, "model.gguf");
    let refused = server.post(COMPLETIONS, &short("any"));
    refused.is_refused(503, "model.gguf");
    assert!(refused.headers.contains_key("retry-after"));

    std::fs::rename(&aside, &path).unwrap();
    eventually(|| (server.get("/health").status == 200).then_some(()));
    assert_eq!(server.ask("any"), answer);
}

#[cfg(target_os = "linux")]
#[test]
fn a_worker_listens_nowhere_and_ends_with_a_server_that_is_killed() {
    let server = Server::tiny(Synthetic::llama(), &[]);
    let worker = server.worker(0);
    let links = std::fs::read_dir(format!("/proc/{worker}/fd"))
        .unwrap()
        .flatten();
    let links = Vec::from_iter(links.filter_map(|link| link.path().read_link().ok()));
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let rows = table
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace()));
    let own = rows.filter(|row| links.contains(&format!("socket:[{}]", row[9]).into()));
    const ESTABLISHED: &str = "01";
    assert_eq!(Vec::from_iter(own.map(|row| row[3])), [ESTABLISHED]);

    signal(worker, "STOP");
    drop(server);
    let status = || std::fs::read_to_string(format!("/proc/{worker}/status")).ok();
    eventually(|| {
        status()
            .is_none_or(|status| status.contains("(zombie)"))
            .then_some(())
    });
}

#[test]
fn damaged_models_and_an_endless_template_leave_the_sound_one_answering() {
    const DAMAGED: usize = 500;
    let (folder, model) = (
        tempfile::tempdir().unwrap(),
        Synthetic::llama().width(64).context_length(256),
    );
    let (sound, path) = (model.gguf(), |name: &str| folder.path().join(name));
    let (bytes, mut rng) = (sound.bytes(), Rng::new(1));
    let mut command = greedy("serve", &path("sound"));
    sound.write(&path("sound")).unwrap();
    let template = "{% for a in range(9999) %}{% for b in range(9999) %}{% for c in range(9999) %}{% endfor %}{% endfor %}{% endfor %}";
    model
        .chat_template(template)
        .write(path("endless"))
        .unwrap();
    for name in (0..DAMAGED).map(|case| case.to_string()) {
        std::fs::write(path(&name), damage::gguf(&sound, &bytes, &mut rng)).unwrap();
        command.arg(path(&name));
    }
    let server = Server::spawn(
        command
            .arg(path("endless"))
            .args(["--max-loaded=4", "--parallel=1"]),
    );
    let (expected, mut answered) = (server.ask("sound"), 0);
    let stuck = server.begin_at(
        CHAT,
        &json!({"model": "endless", "messages": [{"role": "user", "content": "hi"}]}),
    );
    for case in 0..DAMAGED {
        let answer = server.post(COMPLETIONS, &short(&case.to_string()));
        match answer.status {
            200 => answered += 1,
            status => answer.is_refused(status, ""),
        }
        assert_eq!(server.ask("sound"), expected);
    }
    assert!(
        (DAMAGED / 20..DAMAGED / 2).contains(&answered),
        "{answered}"
    );
    let refusal = rest(stuck);
    assert!(refusal.contains("template"), "{refusal}");
    assert_eq!(server.get("/health").json()["status"], "degraded");
}

/// 64 clients ask two models until so many workers have been killed. Gives the answers and the errors.
fn rush(server: &Server, kills: usize) -> [usize; 2] {
    let request = |case: usize| json!({"model": (["a", "b"][case % 2]), "prompt": format!("the cat is {case}"), "max_tokens": 6});
    let text = |case| {
        eventually(|| {
            Some(server.post(COMPLETIONS, &request(case))).filter(|answer| answer.status == 200)
        })
        .json()["choices"][0]["text"]
            .take()
    };
    let (expected, counts, is_done) = (
        Vec::from_iter((0..64).map(text)),
        [0, 0].map(AtomicUsize::new),
        OnceLock::new(),
    );
    let client = |case: usize| {
        while is_done.get().is_none() {
            let answer = server.post(COMPLETIONS, &request(case));
            match answer.status {
                200 => assert_eq!(answer.json()["choices"][0]["text"], expected[case]),
                _ => answer.is_refused(503, "SIGKILL"),
            }
            counts[usize::from(answer.status != 200)].fetch_add(1, Ordering::Relaxed);
        }
    };
    std::thread::scope(|scope| {
        for case in 0..64 {
            scope.spawn(move || client(case));
        }
        for kill in 0..kills {
            std::thread::sleep(Duration::from_secs(2));
            signal(server.worker(kill % 2), "KILL");
        }
        is_done.set(()).unwrap();
    });
    counts.map(AtomicUsize::into_inner)
}

/// In single precision, so that the size of a batch changes no answer.
fn exact_pair() -> Server {
    let models = [1, 2].map(|seed| {
        Synthetic::llama()
            .width(64)
            .weights(WeightType::F32)
            .seed(seed)
    });
    Server::several(
        models,
        &[
            "--parallel=8",
            "--ctx=256",
            "--ignore-eos",
            "--kv-cache=f32",
            "--flash-attention=off",
        ],
    )
}

#[test]
fn among_kills_each_client_gets_its_answer_or_the_reason() {
    let [answers, errors] = rush(&exact_pair(), 3);
    assert!(answers > errors, "{answers} answers, {errors} errors");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "a soak test, which prints the server's memory"]
fn memory_stays_flat_among_kills() {
    let server = exact_pair();
    let resident = [(); 5].map(|()| {
        let [answers, errors] = rush(&server, 6);
        let resident = super::server::kibibytes(server.child.id(), "VmRSS:");
        println!("6 kills: {answers} answers, {errors} errors, {resident} KiB resident");
        resident
    });
    assert!(resident[4] / resident[0] < 1.1);
}
