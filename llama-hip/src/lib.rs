//! Local language models on AMD GPUs: a safe API over llama.cpp.
