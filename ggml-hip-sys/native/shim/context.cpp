#include "../wrap/context.h"
#include "../wrap/pacing.h"
#include "guard.h"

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

bool lh_decode_paced(llama_context * context, const llama_batch * batch, float share, ggml_abort_callback should_stop,
                     void * data, lh_pending_save * const * saves, size_t count, float * hidden_states, size_t hidden_size) {
    return guard([&] {
        const pacing pacing{ share, should_stop, data, { saves, saves + count }, hidden_states, hidden_size };
        return check_decoding(decode_paced(context, *batch, pacing));
    });
}

bool lh_context_skips_foreign_cells(const llama_context * context) {
    return skips_foreign_cells(context);
}

bool lh_context_skip_foreign_cells(llama_context * context, bool skips) {
    return guard([&] { return require(skip_foreign_cells(context, skips), "failed to allocate memory for the computation"); });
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

static llama_state_seq_flags extent(bool is_checkpoint) {
    return is_checkpoint ? LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY : LLAMA_STATE_SEQ_FLAGS_NONE;
}

bool lh_sequence_size(llama_context * context, llama_seq_id sequence, bool is_checkpoint, size_t * size) {
    return guard([&] {
        *size = llama_state_seq_get_size_ext(context, sequence, extent(is_checkpoint));
        return require(*size > 0, "the state cannot be saved");
    });
}

bool lh_sequence_restore(llama_context * context, llama_seq_id sequence, bool is_checkpoint, const uint8_t * data, size_t size) {
    return guard([&] {
        return require(llama_state_seq_set_data_ext(context, data, size, sequence, extent(is_checkpoint)) == size,
                       "the state does not match");
    });
}

static lh_pending_save begin_part(llama_context * context, llama_seq_id sequence, uint8_t * data, size_t size, size_t from,
                                  size_t to, bool is_checkpoint) {
    require(to <= size, "the part lies outside the state");
    auto save = begin_save(context, sequence, extent(is_checkpoint), data, from, to);
    require(save.size == size, "the state has changed");
    return save;
}

bool lh_sequence_save_part(llama_context * context, llama_seq_id sequence, uint8_t * data, size_t size, size_t from, size_t to) {
    return guard([&] {
        auto save = begin_part(context, sequence, data, size, from, to, false);
        finish(save);
        return true;
    });
}

lh_pending_save * lh_sequence_save_begin(llama_context * context, llama_seq_id sequence, bool is_checkpoint, uint8_t * data,
                                         size_t size) {
    return guard([&] { return new lh_pending_save(begin_part(context, sequence, data, size, 0, size, is_checkpoint)); });
}

bool lh_pending_save_finish(lh_pending_save * save) {
    return guard([&] {
        finish(*save);
        return true;
    });
}

void lh_pending_save_free(lh_pending_save * save) {
    delete save;
}
