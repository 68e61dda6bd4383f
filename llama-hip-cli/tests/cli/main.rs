//! Tests of the built command, as a user runs it.

mod command;
mod doctor;
mod files;
mod piped;
mod pull;
mod reference;
mod refusals;
mod run;
mod serve;
#[cfg(unix)]
mod terminal;
