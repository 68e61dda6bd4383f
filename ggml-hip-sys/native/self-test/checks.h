#pragma once

#include "graph.h"

#include <functional>
#include <string>

struct check {
    // Completes "it failed at ...".
    std::string name;
    // Returns the result, which is F32.
    std::function<ggml_tensor *(graph &)> build;
};

// The operations that every model needs.
std::vector<check> essential_checks();
// A model can do without these.
std::vector<check> flash_attention_checks();

// For a bug report, with the work in each: bytes of weights for one token, then operations for a prompt.
std::vector<std::pair<check, double>> timed_checks();
