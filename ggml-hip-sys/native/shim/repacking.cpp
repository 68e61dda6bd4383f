#include "ggml-cpp.h"
#include "guard.h"

bool lh_cpu_repacks(ggml_type type) {
    return lh::guard([&] {
        const auto cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
        if (!cpu || type < 0 || type >= GGML_TYPE_COUNT || ggml_blck_size(type) == 0) {
            return false;
        }
        const auto layouts_of = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
            ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(cpu), "ggml_backend_dev_get_extra_bufts"));

        // llama.cpp asks the same of each weight.
        const ggml_context_ptr context(lh::require(ggml_init({ 3 * ggml_tensor_overhead(), nullptr, true }), "no memory"));
        const auto width = 256 * ggml_blck_size(type);
        const auto weight = ggml_new_tensor_2d(context.get(), type, width, 256);
        const auto product = ggml_mul_mat(context.get(), weight, ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, width, 512));
        for (auto layout = layouts_of ? layouts_of(cpu) : nullptr; layout && *layout; ++layout) {
            const ggml_backend_buffer_ptr buffer(ggml_backend_buft_alloc_buffer(*layout, 0));
            weight->buffer = buffer.get();
            if (ggml_backend_dev_supports_op(cpu, product)) {
                return true;
            }
        }
        return false;
    });
}
