//! Where models come from, and which files are refused.

mod choice;
mod corruption;
mod hub;
mod hub_server;
mod import;
mod installed;
mod metadata;
mod names;
mod ollama;
mod probe;
mod projectors;
mod recovery;
mod settings;
mod transformers;
mod upgrades;
mod validation;
mod variables;
mod variants;
mod waiting;

use std::fmt::{Debug, Display};

use llama_hip::{Device, GenerateOptions, Model, ModelOptions, Output, ToSource};

/// Reads the weights, since Windows can neither replace nor delete a file that is mapped.
fn load(source: impl ToSource) -> Model {
    let options = ModelOptions::new().device(Device::Cpu).threads(1);
    options.mmap(false).load(source).unwrap()
}

fn complete(model: &Model, options: GenerateOptions) -> Output {
    let reply = model.complete("the cat", &options).unwrap();
    reply.finish().unwrap()
}

/// Asserts an error whose cause has these words, and that ends with a fix.
#[track_caller]
fn assert_refused<T: Debug>(result: Result<T, impl Display>, cause: &str) {
    let message = match result {
        Ok(value) => panic!("expected an error about {cause:?}, got {value:?}"),
        Err(error) => error.to_string(),
    };
    assert!(message.contains(cause), "expected {cause:?} in: {message}");
    assert!(
        message
            .lines()
            .last()
            .is_some_and(|line| line.starts_with("fix: ")),
        "no fix in: {message}"
    );
}
