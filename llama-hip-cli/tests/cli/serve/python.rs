//! The makers' own Python clients.

use std::process::Command;

use tests::{TOOL_TEMPLATE, minilm, smollm2};

use super::server::Server;
use crate::command::{file, llama_hip};

#[test]
#[ignore = "needs CLIENTS_PYTHON, a Python that has the openai, anthropic and ollama packages"]
fn the_official_python_clients_work() {
    let python = std::env::var_os("CLIENTS_PYTHON").expect("CLIENTS_PYTHON should be set");
    let template = file(TOOL_TEMPLATE);
    let config = file(format!(
        "api-key = 'key'\ndevice = 'cpu'\nthreads = 1\ntemperature = 0\n\
         [models.chat]\nmodel = '{}'\ntemplate = '{}'\n[models.embed]\nmodel = '{}'",
        smollm2().display(),
        template.display(),
        minilm().display(),
    ));
    let server = Server::spawn(llama_hip("serve").arg("--config").arg(&config));
    let fails = |maker: &&str| {
        let script = format!("{}/tests/{maker}_client.py", env!("CARGO_MANIFEST_DIR"));
        let mut check = Command::new(&python);
        !check
            .args([&script, &server.address])
            .env("NO_PROXY", "127.0.0.1")
            .status()
            .unwrap()
            .success()
    };
    assert_eq!(
        Vec::from_iter(["openai", "anthropic", "ollama"].into_iter().filter(fails)),
        [""; 0]
    );
}
