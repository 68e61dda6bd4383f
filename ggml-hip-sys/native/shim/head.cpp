#include "head.h"

#include "../wrap/head.h"
#include "guard.h"

using namespace lh;

llama_context_ptr lh::new_head(llama_context * context, llama_model * head, llama_context_params params) {
    check_head(llama_get_model(context), head);
    params.ctx_type = LLAMA_CONTEXT_TYPE_MTP;
    params.ctx_other = context;
    return llama_context_ptr(require(llama_init_from_model(head, params), "no context was created for the head"));
}

bool lh_architecture_is_recurrent(const char * architecture) {
    return guard([&] { return is_recurrent(architecture); });
}

bool lh_architecture_has_rollback(const char * architecture) {
    return guard([&] { return has_rollback(architecture); });
}

llama_context * lh_head_new(llama_context * context, llama_model * head, const llama_context_params * params) {
    return guard([&] {
        auto own = new_head(context, head, *params);
        llama_set_embeddings_nextn(own.get(), true, /* only of outputs */ true);
        reserve(own.get());
        llama_set_embeddings_nextn(context, true, llama_get_ctx_other(own.get()) == context);
        reserve(context);
        return own.release();
    });
}

bool lh_head_decode(llama_context * head, const llama_batch * batch, const float * const * hidden_states) {
    return guard([&] { return require(decode_head(head, *batch, hidden_states) == 0, "the head's computation failed"); });
}

const float * lh_hidden_states(llama_context * context) {
    return guard([&] { return require(llama_get_embeddings_nextn(context), "the model gave no hidden states"); });
}
