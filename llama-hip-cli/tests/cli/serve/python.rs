//! The makers' own Python clients.

use std::process::Command;

use tests::{TOOL_TEMPLATE, minilm, smollm2};

use super::server::Server;
use crate::command::{file, llama_hip};

/// Runs the script `NAME_client.py`.
pub fn passes(name: &str, args: &[&str]) -> bool {
    let python = std::env::var_os("CLIENTS_PYTHON").expect("CLIENTS_PYTHON should be set");
    let mut check = Command::new(python);
    check.arg(format!(
        "{}/tests/{name}_client.py",
        env!("CARGO_MANIFEST_DIR")
    ));
    let status = check.args(args).env("NO_PROXY", "127.0.0.1").status();
    status.unwrap().success()
}

#[test]
#[ignore = "needs CLIENTS_PYTHON, a Python that has the openai, anthropic and ollama packages"]
fn the_official_python_clients_work() {
    let template = file(TOOL_TEMPLATE);
    let config = file(format!(
        "api-key = 'key'\ndevice = 'cpu'\nthreads = 1\ntemperature = 0\n\
         [models.chat]\nmodel = '{}'\ntemplate = '{}'\n[models.embed]\nmodel = '{}'",
        smollm2().display(),
        template.display(),
        minilm().display(),
    ));
    let server = Server::spawn(llama_hip("serve").arg("--config").arg(&config));
    let fails = |maker: &&str| !passes(maker, &[&server.address]);
    assert_eq!(
        Vec::from_iter(["openai", "anthropic", "ollama"].into_iter().filter(fails)),
        [""; 0]
    );
}
