#include "graph.h"

#include "ggml-alloc.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <string_view>

namespace {

constexpr size_t most_tensors = 64;

} // namespace

graph::graph()
    : context(ggml_init({ most_tensors * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true })) {
    if (!context) {
        throw std::bad_alloc();
    }
}

ggml_tensor * graph::input(ggml_tensor * tensor, const std::vector<float> & values) {
    std::vector<char> bytes(ggml_nbytes(tensor));
    ggml_quantize_chunk(tensor->type, values.data(), bytes.data(), 0, ggml_nrows(tensor), tensor->ne[0], nullptr);
    return inputs.emplace_back(tensor, std::move(bytes)).first;
}

std::vector<float> graph::random_values(int64_t count) {
    std::vector<float> values(count);
    for (auto & value : values) {
        value = float(generator() % 2001) / 1000.0f - 1.0f;
    }
    return values;
}

// Any bytes make a block of an IQ type, so this keeps those whose scale happens to suit.
std::vector<char> graph::random_blocks(const ggml_tensor * tensor) {
    const auto & traits = *ggml_get_type_traits(tensor->type);
    std::vector<char> bytes(ggml_nbytes(tensor));
    std::vector<float> values(traits.blck_size);
    const auto is_below = [](float bound) { return [=](float value) { return std::abs(value) < bound; }; };
    for (char * block = bytes.data(); block < bytes.data() + bytes.size();) {
        std::generate_n(block, traits.type_size, [&] { return char(generator() >> 8); });
        traits.to_float(block, values.data(), traits.blck_size);
        if (std::all_of(values.begin(), values.end(), is_below(2)) &&
            !std::all_of(values.begin(), values.end(), is_below(0.25f))) {
            block += traits.type_size;
        }
    }
    return bytes;
}

ggml_tensor * graph::random(ggml_type type, int64_t columns, int64_t rows, int64_t planes) {
    auto * tensor = ggml_new_tensor_3d(*this, type, columns, rows, planes);
    // Quantising to these starts with seconds of building tables.
    if (std::string_view(ggml_type_name(type)).substr(0, 2) == "iq") {
        return inputs.emplace_back(tensor, random_blocks(tensor)).first;
    }
    return input(tensor, random_values(columns * rows * planes));
}

ggml_tensor * graph::tiled(ggml_type type, int64_t columns, int64_t rows) {
    auto * tensor = ggml_new_tensor_2d(*this, type, columns, rows);
    std::vector<char> bytes(ggml_nbytes(tensor));
    ggml_quantize_chunk(type, random_values(columns).data(), bytes.data(), 0, 1, columns, nullptr);
    for (int64_t row = 1; row < rows; ++row) {
        std::memcpy(&bytes[row * tensor->nb[1]], bytes.data(), tensor->nb[1]);
    }
    return inputs.emplace_back(tensor, std::move(bytes)).first;
}

ggml_tensor * graph::floats(ggml_type type, int64_t columns, int64_t rows, const std::vector<float> & values) {
    return input(ggml_new_tensor_2d(*this, type, columns, rows), values);
}

ggml_tensor * graph::indices(ggml_type type, int64_t count, int64_t limit) {
    auto * tensor = ggml_new_tensor_1d(*this, type, count);
    std::vector<char> bytes(ggml_nbytes(tensor));
    for (int64_t i = 0; i < count; ++i) {
        // An odd step reaches no number twice. The low bytes come first on every target.
        const int64_t index = (3 + 7 * i) % limit;
        std::memcpy(&bytes[i * tensor->nb[0]], &index, tensor->nb[0]);
    }
    return inputs.emplace_back(tensor, std::move(bytes)).first;
}

bool graph::load(ggml_backend_t new_backend, ggml_tensor * new_result) {
    backend = new_backend;
    result = new_result;
    nodes = ggml_new_graph(*this);
    ggml_set_output(result);
    ggml_build_forward_expand(nodes, result);
    for (int i = 0; i < ggml_graph_n_nodes(nodes); ++i) {
        if (!ggml_backend_supports_op(backend, ggml_graph_node(nodes, i))) {
            return false;
        }
    }
    buffer.reset(ggml_backend_alloc_ctx_tensors(*this, backend));
    if (!buffer) {
        throw no_room();
    }
    for (const auto & [tensor, bytes] : inputs) {
        ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
    }
    return true;
}

void graph::redraw() {
    auto * tensor = inputs.front().first;
    ggml_backend_tensor_set(tensor, random_values(ggml_nelements(tensor)).data(), 0, ggml_nbytes(tensor));
}

void graph::start() {
    switch (ggml_backend_graph_compute_async(backend, nodes)) {
        case GGML_STATUS_SUCCESS:      break;
        case GGML_STATUS_ALLOC_FAILED: throw no_room();
        default:                       throw std::runtime_error("it reported a failure");
    }
}

std::vector<float> graph::compute() {
    start();
    ggml_backend_synchronize(backend);
    std::vector<float> values(ggml_nelements(result));
    ggml_backend_tensor_get(result, values.data(), 0, ggml_nbytes(result));
    return values;
}

double graph::seconds_to_repeat() {
    const auto began = std::chrono::steady_clock::now();
    for (int runs = 1;; ++runs) {
        start();
        ggml_backend_synchronize(backend);
        const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - began;
        if (spent.count() > 0.5) {
            return spent.count() / runs;
        }
    }
}
