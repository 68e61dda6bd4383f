#pragma once

#include "ggml-backend.h"
#include "ggml-cpp.h"

#include <cstdint>
#include <random>
#include <stdexcept>
#include <utility>
#include <vector>

// The back end has no room for a graph, which says nothing against it.
struct no_room : std::runtime_error {
    no_room() : std::runtime_error("its memory is full") {}
};

// One small computation. Built the same way twice, it has the same inputs.
class graph {
public:
    graph();

    operator ggml_context *() { return context.get(); }

    // Inputs, with up to three dimensions. Random values lie between about -1 and 1.
    ggml_tensor * random(ggml_type type, int64_t columns, int64_t rows = 1, int64_t planes = 1);
    // One random row many times over, which is quick to make.
    ggml_tensor * tiled(ggml_type type, int64_t columns, int64_t rows, int64_t planes = 1);
    ggml_tensor * floats(ggml_type type, int64_t columns, int64_t rows, const std::vector<float> & values);
    // `count` numbers below `limit`, which must be a power of two. None comes twice within `limit`.
    ggml_tensor * indices(ggml_type type, int64_t count, int64_t limit);
    // For each token, `count` different numbers below `limit`, which must be a power of two.
    ggml_tensor * choices(int64_t count, int64_t tokens, int64_t limit);

    // Has `node` computed too, although the result does not need it.
    ggml_tensor * also(ggml_tensor * node);

    // Gives the inputs to the back end. False if that leaves one of the operations to the CPU.
    bool load(ggml_backend_t backend, ggml_tensor * result);
    // Gives the first input, which must be F32, new random values.
    void redraw();
    // Starts the computation, which a GPU finishes later.
    void start();
    // Computes, and gives the result, which must be F32.
    std::vector<float> compute();

    ggml_tensor * result = nullptr;

private:
    std::vector<float> random_values(int64_t count);
    std::vector<char> random_bytes(ggml_type type, int64_t columns, int64_t rows);
    std::vector<char> random_blocks(ggml_type type, size_t size);

    ggml_context_ptr context;
    ggml_backend_buffer_ptr buffer;
    ggml_backend_t backend = nullptr;
    ggml_cgraph * nodes = nullptr;
    std::minstd_rand generator;
    std::vector<std::pair<ggml_tensor *, std::vector<char>>> inputs;
};
