//! A server that runs for one measurement or check: ours, or llama.cpp's.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub struct Server {
    child: Child,
    client: ureq::Agent,
    pub address: String,
}

impl Server {
    /// Adds a free port to `command`, and waits until the model is loaded.
    pub fn start(command: &mut Command) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let command = command.args(["--port", &address.port().to_string()]);
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false);
        let mut server = Self {
            child: (command.stdout(Stdio::null()).stderr(Stdio::null()).spawn())
                .with_context(|| format!("cannot run {command:?}"))?,
            client: config.build().into(),
            address: address.to_string(),
        };
        let health = format!("http://{address}/health");
        while !(server.client.get(&health).call()).is_ok_and(|answer| answer.status().is_success())
        {
            ensure!(
                server.child.try_wait()?.is_none(),
                "a server did not start\nfix: run it to see why: {command:?}"
            );
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(server)
    }

    pub fn health(&self) -> Result<Value> {
        let mut answer = self
            .client
            .get(format!("http://{}/health", self.address))
            .call()?;
        Ok(serde_json::from_str(&answer.body_mut().read_to_string()?)?)
    }

    /// The answer, and the seconds until it was whole.
    pub fn post(&self, path: &str, request: &Value) -> Result<(Value, f64)> {
        let (request, started) = (request.to_string(), Instant::now());
        let post = self.client.post(format!("http://{}{path}", self.address));
        let mut answer = post.content_type("application/json").send(request)?;
        let body = answer.body_mut().with_config().read_to_string()?;
        let seconds = started.elapsed().as_secs_f64();
        ensure!(answer.status().is_success(), "{path} answered: {body:.500}");
        Ok((serde_json::from_str(&body)?, seconds))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
