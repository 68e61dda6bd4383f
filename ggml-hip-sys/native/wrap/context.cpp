#include "context.h"

#include "llama-context.h"
#include "llama-memory.h"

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
