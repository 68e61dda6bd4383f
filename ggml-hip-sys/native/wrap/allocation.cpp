// Notes when a back end refuses memory. llama.cpp itself only logs that, and returns NULL.
#include "allocation.h"

namespace {

thread_local bool refused = false;

ggml_backend_buffer_t noted(ggml_backend_buffer_t buffer) {
    refused |= buffer == nullptr;
    return buffer;
}

} // namespace

ggml_backend_buffer_t lh_alloc_buffer(ggml_backend_buffer_type_t type, size_t size) {
    return noted(ggml_backend_buft_alloc_buffer(type, size));
}

ggml_backend_buffer_t lh_alloc_buffer_n(ggml_backend_buffer_type_t type, ggml_tensor ** tensors, int count) {
    return noted(ggml_backend_buft_alloc_buffer_n(type, tensors, count));
}

bool lh_take_refusal(void) {
    const bool was = refused;
    refused = false;
    return was;
}
