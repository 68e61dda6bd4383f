//! Example programs and benchmarks for llama-hip.
