#pragma once

#include "graph.h"

#include <functional>
#include <string>

// A family of kernels, written as its kind and its numbers with dashes between: `product-12`.
// llama-hip's device/self_test/suite.rs lists them.
struct suite {
    explicit suite(const std::string & name);

    std::string kind;
    std::vector<int64_t> numbers;
};

struct check {
    // Completes "it failed at ...".
    std::string name;
    // Returns the result, which is F32.
    std::function<ggml_tensor *(graph &)> build;
    // Whether the graph is computed again and again. Its result must then be a `ggml_scale`.
    bool is_replayed = false;
};

std::vector<check> checks_of(const suite & suite);
