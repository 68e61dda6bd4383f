//! Builds llama.cpp for AMD GPUs and loads it at run time.

pub mod raw;
