//! The parts of llama.cpp's tokenizers that `ggml-hip-sys/native/wrap/tokenizer` replaces.

mod implied;
mod like_upstream;
mod long_runs;
mod models;
mod wordpiece;
