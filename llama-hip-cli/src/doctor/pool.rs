//! What other machines offer, and where a model would lie.

use std::ffi::OsString;
use std::fmt;

use indicatif::HumanBytes;
use llama_hip::{Diagnostic, DriverSetting, ModelOptions, RpcAuth, Source};
use serde::{Deserialize, Serialize};

use super::settings;

#[derive(Clone, Debug, clap::Args, Serialize, Deserialize)]
pub struct Question {
    /// Also check these machines' `llama-hip rpc-server`s.
    #[arg(
        long,
        value_name = "HOST:PORT,…",
        value_delimiter = ',',
        conflicts_with = "report"
    )]
    rpc: Vec<String>,

    /// Use no key with the --rpc servers, as llama.cpp's own rpc-server needs.
    #[arg(long, requires = "rpc")]
    no_auth: bool,

    /// Also say where this model's layers would lie. Nothing is downloaded or sent.
    #[arg(long, value_name = "MODEL", conflicts_with = "report")]
    model: Option<OsString>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pool {
    servers: Vec<Server>,
    placement: Option<String>,
    /// What would be set for that model.
    driver_settings: Vec<DriverSetting>,
    /// Why there is no placement.
    pub problem: Option<Diagnostic>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Server {
    address: String,
    /// Of each device.
    memory_free: Vec<u64>,
    problem: Option<Diagnostic>,
}

impl Question {
    pub fn is_asked(&self) -> bool {
        !self.rpc.is_empty() || self.model.is_some()
    }

    pub fn answer(&self) -> Pool {
        let addresses = || self.rpc.iter().filter(|address| !address.trim().is_empty());
        let auth = match self.no_auth {
            true => RpcAuth::Off,
            false => RpcAuth::Auto,
        };
        let server = |address: &String| {
            let devices = llama_hip::remote_devices_with(address, &auth);
            Server {
                address: address.trim().into(),
                memory_free: devices
                    .iter()
                    .flatten()
                    .map(|device| device.memory_free)
                    .collect(),
                problem: devices.err().map(Into::into),
            }
        };
        let servers = addresses().map(server).collect();
        let place = |name| -> llama_hip::Result<_> {
            let source = Source::parse(name)?.lookup()?;
            source.find()?;
            ModelOptions::new()
                .rpc(addresses())
                .rpc_auth(auth.clone())
                .placement(source.offline(true))
        };
        let placement = self.model.as_ref().map(place).transpose();
        Pool {
            servers,
            placement: placement.iter().flatten().next().map(ToString::to_string),
            driver_settings: llama_hip::driver_settings(),
            problem: placement.err().map(Into::into),
        }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indented = |problem: &Diagnostic| problem.to_string().replace('\n', "\n  ");
        for Server {
            address,
            memory_free,
            problem,
        } in &self.servers
        {
            writeln!(formatter, "\nRPC server {address}")?;
            for (index, &bytes) in memory_free.iter().enumerate() {
                writeln!(formatter, "  device {index} offers {}", HumanBytes(bytes))?;
            }
            problem
                .iter()
                .try_for_each(|problem| writeln!(formatter, "  {}", indented(problem)))?;
        }
        let placement = self
            .placement
            .clone()
            .or(self.problem.as_ref().map(indented));
        placement
            .iter()
            .try_for_each(|text| writeln!(formatter, "\nPlacement\n  {text}"))?;
        settings::write(formatter, "Set for this model", &self.driver_settings)
    }
}
