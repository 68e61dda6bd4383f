#include "guard.h"
#include "head.h"

#include "../src/llama-ext.h"

#include <algorithm>

using namespace lh;

static llama_model_ptr load_without_weights(const char * path, llama_model_params params) {
    params.no_alloc = true;
    params.load_mode = LLAMA_LOAD_MODE_NONE;
    return llama_model_ptr(require(llama_model_load_from_file(path, params), "loading failed"));
}

bool lh_measure(const char * path, const llama_model_params * model, const llama_context_params * context,
                const lh_head * head, lh_memory * memory, size_t count) {
    return guard([&] {
        // What is said of a model with altered metadata would mislead.
        if (model->kv_overrides && model->kv_overrides->key[0]) {
            log_quietly();
        }
        const auto weights = load_without_weights(path, *model);
        const llama_context_ptr measured(require(llama_init_from_model(weights.get(), *context), "no context was created"));
        require(size_t(llama_model_n_devices(weights.get())) + 1 == count, "llama.cpp did not use the chosen devices");
        std::fill_n(memory, count, lh_memory{});
        const auto memory_of = [&](ggml_backend_buffer_type_t type) -> lh_memory & {
            const auto device = ggml_backend_buft_is_host(type) ? nullptr : ggml_backend_buft_get_device(type);
            return memory[std::find(model->devices, model->devices + count - 1, device) - model->devices];
        };
        for (const auto & [type, bytes] : llama_get_memory_breakdown(measured.get())) {
            memory_of(type).weights += bytes.model;
            memory_of(type).context += bytes.context + bytes.compute;
        }
        if (!head) {
            return true;
        }

        const auto apart = head->path ? load_without_weights(head->path, *head->model) : nullptr;
        const auto its = new_head(measured.get(), (apart ? apart : weights).get(), *head->context);
        for (const auto & [type, bytes] : llama_get_memory_breakdown(its.get())) {
            memory_of(type).weights += apart ? bytes.model : 0;
            memory_of(type).head += bytes.context + bytes.compute;
        }
        // A batch's hidden states, their copy, and those that wait for the head.
        memory[count - 1].head += 3 * sizeof(float) * context->n_batch * llama_model_n_embd_out(weights.get());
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
