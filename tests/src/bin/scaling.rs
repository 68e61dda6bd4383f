//! Time and memory at an input's usual size and at ten times that. docs/performance.md has the method.
//!
//! Usage: scaling [TEMPLATE]. Each measurement is a process of its own, on Linux.

use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use llama_hip::{
    ChatOptions, Constraint, Device, GenerateOptions, Message, Model, ModelOptions, Tool,
};
use serde_json::{Value, json};
use tests::{Synthetic, TOOL_TEMPLATE};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Each input, and its usual size.
const CASES: [(&str, usize); 7] = [
    ("prompt words", 10_000),
    ("messages", 300),
    ("tools", 20),
    ("tool properties", 25),
    ("schema properties", 50),
    ("stop strings", 6),
    ("texts to embed", 200),
];
const REPETITIONS: usize = 3;

fn main() -> Result<()> {
    let template = env::args().nth(1);
    if let Ok(one) = env::var("SCALING_CASE") {
        let (case, size): (String, usize) = serde_json::from_str(&one)?;
        let template = template.map_or(Ok(TOOL_TEMPLATE.into()), fs::read_to_string)?;
        println!("{}", json!(measure(&case, size, &template)?));
        return Ok(());
    }
    println!(
        "| Input | Size | ms | MiB | Ten times: ms | MiB | Time ratio |\n|---|---:|---:|---:|---:|---:|---:|"
    );
    for (case, size) in CASES {
        let in_child = |size: usize| -> Result<(f64, f64)> {
            let mut child = Command::new(env::current_exe()?);
            child
                .args(&template)
                .env("SCALING_CASE", json!((case, size)).to_string());
            Ok(serde_json::from_slice(
                &child.stderr(std::io::stderr()).output()?.stdout,
            )?)
        };
        let ((time, memory), (more_time, more_memory)) = (in_child(size)?, in_child(10 * size)?);
        let ratio = more_time / time;
        println!(
            "| {case} | {size} | {time:.0} | {memory:.1} | {more_time:.0} | {more_memory:.1} | {ratio:.1} |"
        );
    }
    Ok(())
}

/// The best time in milliseconds, and the growth of the peak resident memory in MiB.
fn measure(case: &str, size: usize, template: &str) -> Result<(f64, f64)> {
    let synthetic = match case {
        "texts to embed" => Synthetic::encoder(),
        _ => Synthetic::llama()
            .context_length(1 << 20)
            .chat_template(template),
    };
    let model = ModelOptions::new()
        .device(Device::Cpu)
        .threads(1)
        .load(synthetic.file())?;
    run(&model, case, 1)?;
    // This lowers the recorded peak to what is resident now.
    fs::write("/proc/self/clear_refs", "5")?;
    let before = peak_mebibytes()?;
    let mut best = f64::INFINITY;
    for _ in 0..REPETITIONS {
        best = best.min(run(&model, case, size)?);
    }
    Ok((best, peak_mebibytes()? - before))
}

/// Times all that comes before a prompt is evaluated, or the whole of a stop string's or an embedding's work.
fn run(model: &Model, case: &str, size: usize) -> Result<f64> {
    let sentence = |number| format!("Sentence {number} has <some> ordinary words.");
    let object = |count: usize| {
        let properties =
            (0..count).map(|number| (format!("field{number}"), json!({"type": "string"})));
        json!({"type": "object", "properties": Value::from_iter(properties)})
    };
    let tool = |number, properties| {
        Tool::new(
            format!("tool{number}"),
            sentence(number),
            object(properties),
        )
    };
    let (mut chat, mut generate) = (ChatOptions::new(), GenerateOptions::new().max_tokens(0));
    let mut messages = vec![Message::user("Hi")];
    let started = Instant::now();
    match case {
        "prompt words" => messages[0].content = (0..size / 6).map(sentence).collect(),
        "messages" => {
            let turn = |number| {
                [
                    Message::assistant(sentence(number)),
                    Message::user(sentence(number)),
                ]
            };
            messages.extend((0..size / 2).flat_map(turn));
        }
        "tools" => chat = (0..size).fold(chat, |chat, number| chat.tool(tool(number, 5))),
        "tool properties" => chat = chat.tool(tool(0, size)),
        "schema properties" => {
            generate = generate
                .constraint(Constraint::json_schema(&object(size))?)
                .max_tokens(8)
        }
        "stop strings" => {
            generate = (0..size)
                .map(sentence)
                .fold(generate, GenerateOptions::stop)
                .max_tokens(200)
        }
        _ => {
            model.embed((0..size).map(sentence))?;
            return Ok(started.elapsed().as_secs_f64() * 1e3);
        }
    }
    let mut chat = model.chat_with(chat.generate(generate.seed(1)))?;
    *chat.messages_mut() = messages;
    chat.reply()?.finish()?;
    Ok(started.elapsed().as_secs_f64() * 1e3)
}

fn peak_mebibytes() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.ok_or("there is no peak")?.trim().parse::<f64>()? / 1024.0)
}
