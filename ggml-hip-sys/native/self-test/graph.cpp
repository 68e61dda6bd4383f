#include "graph.h"

#include "ggml-alloc.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string_view>

namespace {

constexpr size_t most_tensors = 64;

std::vector<char> quantized(ggml_type type, int64_t columns, const std::vector<float> & values) {
    const int64_t rows = values.size() / columns;
    std::vector<char> bytes(rows * ggml_row_size(type, columns));
    ggml_quantize_chunk(type, values.data(), bytes.data(), 0, rows, columns, nullptr);
    return bytes;
}

} // namespace

graph::graph()
    : context(ggml_init({ most_tensors * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true })) {
    if (!context) {
        throw std::bad_alloc();
    }
    nodes = ggml_new_graph(*this);
}

std::vector<float> graph::random_values(int64_t count) {
    std::vector<float> values(count);
    for (auto & value : values) {
        value = float(generator() % 2001) / 1000.0f - 1.0f;
    }
    return values;
}

// Any bytes make a block of an IQ type, so this keeps those whose scale happens to suit.
std::vector<char> graph::random_blocks(ggml_type type, size_t size) {
    const auto & traits = *ggml_get_type_traits(type);
    std::vector<char> bytes(size);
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

std::vector<char> graph::random_bytes(ggml_type type, int64_t columns, int64_t rows) {
    // Quantising to these starts with seconds of building tables.
    if (std::string_view(ggml_type_name(type)).substr(0, 2) == "iq") {
        return random_blocks(type, rows * ggml_row_size(type, columns));
    }
    return quantized(type, columns, random_values(columns * rows));
}

ggml_tensor * graph::random(ggml_type type, int64_t columns, int64_t rows, int64_t planes) {
    auto * tensor = ggml_new_tensor_3d(*this, type, columns, rows, planes);
    return inputs.emplace_back(tensor, random_bytes(type, columns, rows * planes)).first;
}

ggml_tensor * graph::tiled(ggml_type type, int64_t columns, int64_t rows, int64_t planes) {
    auto * tensor = ggml_new_tensor_3d(*this, type, columns, rows, planes);
    auto bytes = random_bytes(type, columns, 1);
    // `load` repeats it. A piece that stays in the processor's cache is quickest.
    while (bytes.size() < (4 << 20) && ggml_nbytes(tensor) % (2 * bytes.size()) == 0) {
        const auto half = bytes;
        bytes.insert(bytes.end(), half.begin(), half.end());
    }
    return inputs.emplace_back(tensor, std::move(bytes)).first;
}

ggml_tensor * graph::choices(int64_t count, int64_t tokens, int64_t limit) {
    auto * tensor = ggml_new_tensor_2d(*this, GGML_TYPE_I32, count, tokens);
    std::vector<char> bytes(ggml_nbytes(tensor));
    for (int64_t token = 0; token < tokens; ++token) {
        const int64_t first = generator() % limit, step = generator() % limit | 1;
        for (int64_t i = 0; i < count; ++i) {
            const auto choice = int32_t((first + i * step) % limit);
            std::memcpy(&bytes[(token * count + i) * sizeof choice], &choice, sizeof choice);
        }
    }
    return inputs.emplace_back(tensor, std::move(bytes)).first;
}

ggml_tensor * graph::also(ggml_tensor * node) {
    ggml_set_output(node);
    ggml_build_forward_expand(nodes, node);
    return node;
}

ggml_tensor * graph::floats(ggml_type type, int64_t columns, int64_t rows, const std::vector<float> & values) {
    return inputs.emplace_back(ggml_new_tensor_2d(*this, type, columns, rows), quantized(type, columns, values)).first;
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
    result = also(new_result);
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
        for (size_t offset = 0; offset < ggml_nbytes(tensor); offset += bytes.size()) {
            ggml_backend_tensor_set(tensor, bytes.data(), offset, bytes.size());
        }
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
