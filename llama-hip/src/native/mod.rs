//! The owners of native pointers. All of this crate's `unsafe` is below this module, and each type
//! here is sound for any argument that the rest of the crate can give it.

#![allow(unsafe_code)]

mod architecture;
mod backend;
mod batch;
mod budget;
mod context;
mod context_params;
mod decoder;
mod decoding;
mod embedding;
mod grammar;
mod library;
mod locks;
mod log;
mod model;
mod params;
mod pending_save;
mod projector;
mod quantize;
#[cfg(feature = "rpc")]
mod rpc;
mod state;
#[cfg(feature = "rpc")]
mod stream;
mod teardown;
mod template;
mod text;
#[cfg(test)]
pub(crate) mod upstream_sampler;
mod zeroed;

pub(crate) use self::architecture::Undo;
pub(crate) use self::backend::{BackendDevice, DeviceKind};
pub(crate) use self::batch::{Batch, NextToken};
pub(crate) use self::budget::Budget;
pub(crate) use self::context::Context;
pub(crate) use self::context_params::{ContextParams, ExpertCache, Pooled, Purpose, Speculation};
pub use self::context_params::{KvCache, Pooling};
pub(crate) use self::decoder::Decoder;
pub(crate) use self::decoding::Interrupt;
pub(crate) use self::grammar::Grammar;
pub(crate) use self::library::Native;
pub(crate) use self::model::{Model, TokenKind};
pub(crate) use self::params::{DraftHead, Measurement, ModelParams};
pub(crate) use self::pending_save::Extent;
pub(crate) use self::projector::{ChunkSlice, ImageChunk, ImageChunks, Projector, ProjectorParams};
pub(crate) use self::quantize::quantize;
#[cfg(feature = "rpc")]
pub(crate) use self::rpc::{Hooks, Peer, Rpc};
pub(crate) use self::teardown::{Teardown, finish_teardown};
pub(crate) use self::template::{ParsedReply, Template, Turn};
use self::text::{c_path, c_string, copy, lend};
pub(crate) use self::zeroed::zeroed;
pub(crate) use crate::error::Failure;
