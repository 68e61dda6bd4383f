// Upstream's graph helpers. To keep states to roll back to, they have each recurrent layer compute the same few
// indices, with three kernels. Here the later layers take the first one's.
#include "llama-graph.h"

static ggml_tensor * cast_once(ggml_context * context, ggml_tensor * tensor, ggml_type type) {
    const bool is_slot_order = tensor->op == GGML_OP_SCALE && tensor->src[0]->op == GGML_OP_ARANGE;
    const auto earlier = is_slot_order ? ggml_get_tensor(context, "s_slot_rev") : nullptr;
    return earlier ? earlier : ggml_cast(context, tensor, type);
}

#define ggml_cast cast_once
#include "llama-graph.cpp"
