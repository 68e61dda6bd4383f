//! The flags of `serve`. A configuration file has the same names.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueHint;
use llama_hip::{Builder, Diagnostic};
use llama_hip_server::spelling::parse_duration;
use llama_hip_server::{Access, Config};

use super::model_flags::ServedFlags;
use crate::flags::setting::{Settable, Setting};
use crate::flags::size;

/// Serve models in a page to chat in, and through the HTTP APIs of OpenAI, Anthropic and Ollama. The sampling flags set the requests' defaults.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Models, named as for `run`. A request's `model` chooses among several [default: --all].
    #[arg(value_name = "MODEL", value_hint = ValueHint::AnyPath)]
    pub models: Vec<OsString>,

    /// A TOML file of these flags, with a table of its own for each model.
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Also serve each model that `llama-hip list` shows, as they come and go.
    #[arg(long)]
    pub all: bool,

    /// The model's name in requests and answers; one for each MODEL [default: MODEL, or its file's name].
    #[arg(long, value_name = "NAME")]
    pub alias: Vec<String>,

    /// The address to listen on; 0.0.0.0 lets other machines in.
    #[arg(long, default_value = "127.0.0.1")]
    pub host: String,

    /// The port to listen on; 0 takes a free one.
    #[arg(long, default_value_t = 8080)]
    pub port: u16,

    /// The most memory for all loaded models together, such as 20GiB [default: what is free].
    #[arg(long, value_name = "SIZE", value_parser = size)]
    total_memory: Option<u64>,

    /// The most models that are loaded at once [default: as many as fit].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    max_loaded: Option<u16>,

    /// Restart a model that has work and makes no progress for this long.
    #[arg(long, value_name = "TIME", default_value = "120s", value_parser = patience)]
    hang_timeout: Duration,

    #[command(flatten)]
    pub served: ServedFlags,

    /// Require the header `Authorization: Bearer KEY`, or `x-api-key: KEY`.
    #[arg(
        long,
        value_name = "KEY",
        env = "LLAMA_HIP_API_KEY",
        hide_env_values = true,
        help_heading = "Access"
    )]
    pub api_key: Option<String>,

    /// Also answer to this host name, to those under *.NAME, or to any with *; may be repeated.
    #[arg(
        long,
        value_name = "NAME",
        value_delimiter = ',',
        help_heading = "Access"
    )]
    allow_host: Vec<String>,

    /// Also answer web pages from this origin, SCHEME://*.NAME or SCHEME://*, or from any with *; may be repeated.
    #[arg(
        long,
        value_name = "URL",
        value_delimiter = ',',
        help_heading = "Access"
    )]
    allow_origin: Vec<String>,
}

impl Args {
    /// Without the models and the access.
    pub fn server_config(&self) -> Config {
        Config::new()
            .with(self.total_memory, Config::total_memory)
            .with(self.max_loaded.map(Into::into), Config::max_loaded)
            .hang_timeout(self.hang_timeout)
    }

    pub fn access(&self) -> Result<Access, Diagnostic> {
        let mut access = Access::new();
        if let Some(key) = &self.api_key {
            access = access
                .api_key(key)
                .map_err(|error| error.about("--api-key"))?;
        }
        for host in &self.allow_host {
            access = access
                .allow_host(host)
                .map_err(|error| error.about("--allow-host"))?;
        }
        for origin in &self.allow_origin {
            access = access
                .allow_origin(origin)
                .map_err(|error| error.about("--allow-origin"))?;
        }
        Ok(access)
    }
}

impl Settable for Args {
    fn set(&mut self, setting: &Setting<'_>) -> Result<bool, Diagnostic> {
        match setting.name() {
            "all" => self.all = setting.switch()?,
            "host" => self.host = setting.parse()?.unwrap_or(self.host.clone()),
            "port" => self.port = setting.parse()?.unwrap_or(self.port),
            "total-memory" => self.total_memory = setting.one(size)?,
            "max-loaded" => self.max_loaded = setting.one(clap::value_parser!(u16).range(1..))?,
            "hang-timeout" => {
                self.hang_timeout = setting.one(patience)?.unwrap_or(self.hang_timeout)
            }
            "api-key" => self.api_key = setting.parse()?,
            "allow-host" => self.allow_host = setting.texts()?,
            "allow-origin" => self.allow_origin = setting.texts()?,
            _ => return self.served.set(setting),
        }
        Ok(true)
    }
}

fn patience(text: &str) -> Result<Duration, &'static str> {
    Some(parse_duration(text)?)
        .filter(|time| time.as_secs() >= 2)
        .ok_or("it must be at least 2 seconds")
}
