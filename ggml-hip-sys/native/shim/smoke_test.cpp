#include "guard.h"

#include "ggml-cpp.h"

#include <cmath>
#include <vector>

using namespace lh;

namespace {

// Wide enough that ggml sends the F16 product to BLAS, where a missing kernel aborts.
constexpr int64_t depth = 256, rows = 128, columns = 96;

std::vector<float> pattern(int64_t count, int64_t stride) {
    std::vector<float> values(count);
    for (int64_t i = 0; i < count; ++i) {
        values[i] = float(i * stride % 61) / 30.0f - 1.0f;
    }
    return values;
}

// The error of one matrix product on `backend`, relative to the size of the right answer.
float product_error(ggml_backend_t backend, ggml_type type) {
    ggml_context_ptr context(require(ggml_init({ 8 * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true }),
                                     "cannot allocate a graph"));
    auto * left = ggml_new_tensor_2d(context.get(), type, depth, rows);
    auto * right = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, depth, columns);
    auto * product = ggml_mul_mat(context.get(), left, right);
    auto * graph = ggml_new_graph(context.get());
    ggml_build_forward_expand(graph, product);
    ggml_backend_buffer_ptr buffer(
        require(ggml_backend_alloc_ctx_tensors(context.get(), backend), "cannot allocate memory on the device"));

    const auto a = pattern(depth * rows, 7), b = pattern(depth * columns, 13);
    std::vector<char> packed(ggml_nbytes(left));
    ggml_quantize_chunk(type, a.data(), packed.data(), 0, rows, depth, nullptr);
    ggml_backend_tensor_set(left, packed.data(), 0, packed.size());
    ggml_backend_tensor_set(right, b.data(), 0, ggml_nbytes(right));
    require(ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS, "the computation failed");
    std::vector<float> result(rows * columns);
    ggml_backend_tensor_get(product, result.data(), 0, ggml_nbytes(product));

    double error = 0, size = 0;
    for (int64_t i = 0; i < rows * columns; ++i) {
        double expected = 0;
        for (int64_t k = 0; k < depth; ++k) {
            expected += double(a[i % rows * depth + k]) * b[i / rows * depth + k];
        }
        error += (result[i] - expected) * (result[i] - expected);
        size += expected * expected;
    }
    return float(std::sqrt(error / size));
}

} // namespace

bool lh_device_smoke_test(ggml_backend_dev_t device) {
    return guard([&] {
        ggml_backend_ptr backend(require(ggml_backend_dev_init(device, nullptr), "the device cannot be opened"));
        for (const auto type : { GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_Q8_0 }) {
            const float error = product_error(backend.get(), type);
            if (!(error < 0.05f)) {
                throw std::runtime_error(std::string("a product of ") + ggml_type_name(type) +
                                         " matrices has a relative error of " + std::to_string(error));
            }
        }
        return true;
    });
}
