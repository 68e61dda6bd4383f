#include "guard.h"

using namespace lh;

llama_model * lh_model_load(const char * path, const llama_model_params * params) {
    return guard([&] { return require(llama_model_load_from_file(path, *params), "loading failed"); });
}

llama_adapter_lora * lh_adapter_load(llama_model * model, const char * path) {
    return guard([&] { return require(llama_adapter_lora_init(model, path), "loading failed"); });
}

bool lh_quantize(const char * from, const char * to, llama_ftype type) {
    return guard([&] {
        auto params = llama_model_quantize_default_params();
        params.ftype = type;
        return require(llama_model_quantize(from, to, &params) == 0, "quantising failed");
    });
}

bool lh_tokenize(const llama_vocab * vocab, lh_text text, bool parse_special, llama_token * tokens, int32_t capacity,
                 int32_t * count) {
    return guard([&] {
        require(llama_vocab_type(vocab) != LLAMA_VOCAB_TYPE_NONE, "the model has no tokenizer");
        require(text.size < INT32_MAX, "the text is too long");
        *count = llama_tokenize(vocab, text.data, int32_t(text.size), tokens, capacity, false, parse_special);
        return require(*count != INT32_MIN, "the text has too many tokens");
    });
}

bool lh_token_piece(const llama_vocab * vocab, llama_token id, char * piece, int32_t capacity, lh_token * token) {
    return guard([&] {
        require(llama_vocab_type(vocab) != LLAMA_VOCAB_TYPE_NONE, "the model has no tokenizer");
        token->attributes = llama_vocab_get_attr(vocab, id);
        token->ends_generation = llama_vocab_is_eog(vocab, id);
        token->size = llama_token_to_piece(vocab, id, piece, capacity, 0, true);
        return true;
    });
}
