#include "context.h"

#include "llama-context.h"
#include "llama-memory.h"

#include <algorithm>
#include <utility>

bool lh::finish_copies(llama_context * context) {
    const auto update = context->get_memory()->init_update(context, false);
    const auto status = update->get_status();
    return status == LLAMA_MEMORY_STATUS_NO_UPDATE || (status == LLAMA_MEMORY_STATUS_SUCCESS && update->apply());
}

bool lh::scale_rope(llama_context * context, uint32_t tokens) {
    context->synchronize();
    // Once the memory exists, only `llama_model::get_rope_factors` depends on this.
    const_cast<llama_cparams &>(context->get_cparams()).n_ctx_seq = tokens;
    // A graph that is kept for reuse holds the other factors, and building any graph discards it.
    const uint32_t sequences = context->n_seq_max();
    const auto     memory    = context->get_memory()->init_full();
    return memory && context->graph_reserve(sequences, sequences, sequences, memory.get(), /* split_only */ true);
}

bool lh::skips_foreign_cells(const llama_context * context) {
    return context->get_cparams().fused_kv_rows;
}

bool lh::skip_foreign_cells(llama_context * context, bool skips) {
    if (std::exchange(const_cast<llama_cparams &>(context->get_cparams()).fused_kv_rows, skips) == skips) {
        return true;
    }
    // The work space was laid out for the other graph. Each batch that outgrew the last would wait for the GPU, to do that again.
    const uint32_t tokens = std::min(context->n_ctx(), context->n_ubatch());
    const auto     memory = context->get_memory()->init_full();
    return memory && context->graph_reserve(tokens, context->n_seq_max(), std::min(tokens, context->get_cparams().n_outputs_max), memory.get());
}
