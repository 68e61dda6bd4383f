//! `serve`, on a loopback port of its own for each test.

mod access;
mod api;
mod clients;
mod limits;
mod load;
mod prompts;
mod server;
#[cfg(unix)]
mod shutdown;
mod strain;
