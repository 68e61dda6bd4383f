//! `serve`, on a loopback port of its own for each test.

mod access;
mod api;
mod limits;
mod load;
mod server;
#[cfg(unix)]
mod shutdown;
