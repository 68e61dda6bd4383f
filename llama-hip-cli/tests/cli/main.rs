//! Tests of the built command, as a user runs it.

mod cache;
mod command;
mod doctor;
#[cfg(target_os = "linux")]
mod fallbacks;
mod files;
mod help;
mod home;
mod installed;
mod piped;
#[cfg(target_os = "linux")]
mod placement;
mod pull;
mod reference;
mod refusals;
mod rpc;
mod run;
mod serve;
#[cfg(target_os = "linux")]
mod stand_in;
#[cfg(unix)]
mod terminal;
