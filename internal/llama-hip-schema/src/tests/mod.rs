//! Grammars are run on single bytes, so no model is needed.

mod enforced;
mod numbers;
mod refused;
mod support;
mod tools;
