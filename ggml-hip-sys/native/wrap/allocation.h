#pragma once

#include "ggml-backend.h"

extern "C" {

// ggml-alloc.c calls these two in place of ggml's own, for weights, caches and compute buffers alike.
GGML_API ggml_backend_buffer_t lh_alloc_buffer(ggml_backend_buffer_type_t type, size_t size);
GGML_API ggml_backend_buffer_t lh_alloc_buffer_n(ggml_backend_buffer_type_t type, ggml_tensor ** tensors, int count);

// Whether one of them has failed on this thread since the last call.
GGML_API bool lh_take_refusal(void);
}
