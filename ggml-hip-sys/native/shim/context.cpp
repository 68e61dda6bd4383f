#include "../wrap/context.h"
#include "guard.h"

#include <utility>

using namespace lh;

llama_context * lh_context_new(llama_model * model, const llama_context_params * params) {
    return guard([&] { return require(llama_init_from_model(model, *params), "no context was created"); });
}

bool lh_context_set_adapters(llama_context * context, llama_adapter_lora ** adapters, float * scales, size_t count) {
    return guard([&] {
        return require(llama_set_adapters_lora(context, adapters, count, scales) == 0, "the adapters were refused");
    });
}

static bool check_decoding(int32_t status) {
    switch (status) {
        case 0:  return true;
        case 1:  throw std::runtime_error("the context is full");
        case 2:  throw std::runtime_error("the computation was aborted");
        case -1: throw std::runtime_error("the batch is invalid");
        case -2: throw std::runtime_error("failed to allocate memory for the computation");
        default: throw std::runtime_error("the computation failed");
    }
}

bool lh_decode(llama_context * context, const llama_batch * batch) {
    return guard([&] { return check_decoding(llama_decode(context, *batch)); });
}

bool lh_decode_by_layer(llama_context * context, const llama_batch * batch, ggml_abort_callback should_stop, void * data) {
    return guard([&] { return check_decoding(decode_by_layer(context, *batch, should_stop, data)); });
}

bool lh_context_skip_foreign_cells(llama_context * context, bool skips) {
    return std::exchange(skips_foreign_cells(context), skips);
}

bool lh_context_scale_rope(llama_context * context, uint32_t tokens) {
    return guard([&] { return require(scale_rope(context, tokens), "the rope factors were not changed"); });
}

float * lh_logits(llama_context * context, int32_t index) {
    return guard([&] { return require(llama_get_logits_ith(context, index), "the model gave no logits"); });
}

const float * lh_embedding(llama_context * context, llama_seq_id sequence) {
    return guard([&] { return require(llama_get_embeddings_seq(context, sequence), "the model gave no embedding"); });
}

bool lh_sequence_truncate(llama_context * context, llama_seq_id sequence, llama_pos position) {
    return guard([&] {
        return require(llama_memory_seq_rm(llama_get_memory(context), sequence, position, -1),
                       "this model's memory cannot be rewound");
    });
}

bool lh_sequence_copy(llama_context * context, llama_seq_id from, llama_seq_id to) {
    return guard([&] {
        llama_memory_seq_cp(llama_get_memory(context), from, to, 0, -1);
        // Left pending, the copy would overwrite whatever either sequence holds by the next batch.
        return require(finish_copies(context), "the sequence was not copied");
    });
}

static bool save_state(llama_context * context, llama_seq_id sequence, uint8_t * data, size_t * size,
                       llama_state_seq_flags part) {
    return guard([&] {
        *size = data ? llama_state_seq_get_data_ext(context, data, *size, sequence, part)
                     : llama_state_seq_get_size_ext(context, sequence, part);
        return require(*size > 0, "the state cannot be saved");
    });
}

static bool restore_state(llama_context * context, llama_seq_id sequence, const uint8_t * data, size_t size,
                          llama_state_seq_flags part) {
    return guard([&] {
        return require(llama_state_seq_set_data_ext(context, data, size, sequence, part) == size,
                       "the state does not match");
    });
}

bool lh_sequence_save(llama_context * context, llama_seq_id sequence, uint8_t * data, size_t * size) {
    return save_state(context, sequence, data, size, LLAMA_STATE_SEQ_FLAGS_NONE);
}

bool lh_sequence_restore(llama_context * context, llama_seq_id sequence, const uint8_t * data, size_t size) {
    return restore_state(context, sequence, data, size, LLAMA_STATE_SEQ_FLAGS_NONE);
}

bool lh_sequence_save_part(llama_context * context, llama_seq_id sequence, uint8_t * data, size_t size, size_t from, size_t to) {
    return guard([&] {
        require(to <= size, "the part lies outside the state");
        return require(save_part(context, sequence, data, from, to) == size, "the state has changed");
    });
}

bool lh_checkpoint_save(llama_context * context, llama_seq_id sequence, uint8_t * data, size_t * size) {
    return save_state(context, sequence, data, size, LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY);
}

bool lh_checkpoint_restore(llama_context * context, llama_seq_id sequence, const uint8_t * data, size_t size) {
    return restore_state(context, sequence, data, size, LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY);
}
