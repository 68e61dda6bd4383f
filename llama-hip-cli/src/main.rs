//! The llama-hip command: run local language models on AMD GPUs.

fn main() {}
