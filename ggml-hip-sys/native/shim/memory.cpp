#include "guard.h"

#include "../src/llama-ext.h"
#include "llama-cpp.h"

#include <algorithm>

using namespace lh;

bool lh_measure(const char * path, const llama_model_params * model, const llama_context_params * context,
                lh_memory * memory, size_t count) {
    return guard([&] {
        // What is said of a model with altered metadata would mislead.
        if (model->kv_overrides && model->kv_overrides->key[0]) {
            log_quietly();
        }
        auto params = *model;
        params.no_alloc = true;
        params.load_mode = LLAMA_LOAD_MODE_NONE;
        const llama_model_ptr weights(require(llama_model_load_from_file(path, params), "loading failed"));
        const llama_context_ptr measured(require(llama_init_from_model(weights.get(), *context), "no context was created"));
        require(size_t(llama_model_n_devices(weights.get())) + 1 == count, "llama.cpp did not use the chosen devices");
        std::fill_n(memory, count, lh_memory{});
        for (const auto & [type, bytes] : llama_get_memory_breakdown(measured.get())) {
            const auto device = ggml_backend_buft_is_host(type) ? nullptr : ggml_backend_buft_get_device(type);
            auto & own = memory[std::find(params.devices, params.devices + count - 1, device) - params.devices];
            own.weights += bytes.model;
            own.context += bytes.context + bytes.compute;
        }
        return true;
    });
}

ggml_backend_buffer_type_t lh_cpu_buffer_type(void) {
    return ggml_backend_cpu_buffer_type();
}

bool lh_device_largest_tensor(ggml_backend_dev_t device, uint64_t * bytes) {
    return guard([&] {
        // No call gives the limit, but a device declines any tensor past it.
        const auto takes = [&](int64_t size) {
            const auto stride = size_t(size);
            const ggml_tensor tensor{ GGML_TYPE_I8, nullptr, { size, 1, 1, 1 }, { 1, stride, stride, stride } };
            return ggml_backend_dev_supports_op(device, &tensor);
        };
        int64_t taken = 0, declined = int64_t(1) << 50;
        if (!takes(declined)) {
            while (declined - taken > 1) {
                const auto middle = (taken + declined) / 2;
                (takes(middle) ? taken : declined) = middle;
            }
        }
        *bytes = taken;
        return true;
    });
}
