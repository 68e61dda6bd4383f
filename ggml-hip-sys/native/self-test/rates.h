// Measurements for the planner. Each is reported as `found NAME VALUE`, and times are in seconds.
// llama-hip's device/rates.rs reads them.
#pragma once

#include "checks.h"

// `products-TYPE` and `routing-TYPE`: for each number of tokens, the time for 10^9 weights that each token uses.
void time_products(ggml_backend_t gpu, ggml_type type, bool are_experts);
// `link`: the bytes a second of `pinned` and `mapped` uploads, a `trip` to the GPU and back, and one small `node`.
void time_link(ggml_backend_t gpu);
// `host-TYPE-THREADS`: as `products`, for one token and for a few.
void time_host(ggml_backend_t cpu, ggml_type type, int threads);

struct product_kind {
    ggml_type type;
    bool are_experts;
};

// Has the kernels that `time_products` will use compiled, on several threads at once.
void compile_products(ggml_backend_t gpu, const std::vector<product_kind> & kinds);
