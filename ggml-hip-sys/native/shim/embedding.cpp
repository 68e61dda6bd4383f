#include "guard.h"

using namespace lh;

const float * lh_token_embedding(llama_context * context, int32_t index) {
    return guard([&] { return require(llama_get_embeddings_ith(context, index), "the model gave no embedding"); });
}
