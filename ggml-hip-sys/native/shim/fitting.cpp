#include "guard.h"

// Upstream's fitting swaps the process's logger while it runs, which would race with every other
// thread. Compiling it here, with that one call disarmed, lets it run beside them.
#define llama_log_set(...) ((void) 0)
#include "fit.cpp"
#undef llama_log_set

bool lh_fit(const char * path, llama_model_params * model, llama_context_params * context, float * split,
            llama_model_tensor_buft_override * overrides, size_t * margins, uint32_t min_context) {
    return lh::guard([&] {
        const auto status = common_fit_params({ path }, model, context, split, overrides, margins, min_context, nullptr,
                                              GGML_LOG_LEVEL_ERROR);
        return lh::require(status != COMMON_PARAMS_FIT_STATUS_ERROR, "loading failed");
    });
}

bool lh_measure(const char * path, const llama_model_params * model, const llama_context_params * context,
                uint64_t * bytes, size_t count) {
    return lh::guard([&] {
        std::vector<ggml_backend_dev_t> devices;
        uint32_t layers, skipped, trained_context, experts;
        const auto usage = common_get_device_memory_data({ path }, model, context, devices, layers, skipped, trained_context,
                                                         experts, GGML_LOG_LEVEL_ERROR);
        lh::require(usage.size() == count, "llama.cpp did not use the chosen devices");
        for (const auto & device : usage) {
            *bytes++ = device.model + device.context + device.compute;
        }
        return true;
    });
}

bool lh_device_largest_tensor(ggml_backend_dev_t device, uint64_t * bytes) {
    return lh::guard([&] {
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
