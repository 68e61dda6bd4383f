//! `serve`, on a loopback port of its own for each test.

mod access;
mod agents;
mod api;
mod choices;
mod clients;
mod dialects;
#[cfg(unix)]
mod faults;
mod limits;
mod load;
mod models;
mod page;
mod pictures;
mod prompts;
mod python;
#[cfg(unix)]
mod reports;
mod retrieval;
pub mod server;
#[cfg(unix)]
mod shutdown;
mod strain;
