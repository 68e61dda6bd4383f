// Upstream's KV cache, with a quicker mask for a prompt's batch. Upstream's takes time in the square of the
// batch, 50 ms for 4,096 tokens, and a GPU waits for the first one.
#include "ggml.h"

struct args_set_input_attn_mask;
template <typename T> static void set_input_attn_mask_impl(const args_set_input_attn_mask & args, T * data, bool causal_attn);
template <> void set_input_attn_mask_impl<ggml_fp16_t>(const args_set_input_attn_mask & args, ggml_fp16_t * data, bool causal_attn);
template <> void set_input_attn_mask_impl<float>(const args_set_input_attn_mask & args, float * data, bool causal_attn);

#include "llama-kv-cache.cpp"

namespace {

// Whether the batch is one sequence's text, in order. A picture's cells share their positions.
bool is_one_text(const args_set_input_attn_mask & args) {
    // For fewer, sorting the cells costs more than it saves.
    constexpr uint32_t fewest_tokens = 64;
    const auto & batch = *args.ubatch;
    return batch.n_tokens >= fewest_tokens && batch.n_seqs_unq == 1 && args.n_stream == 1 && !args.block_uniform &&
           !args.hparams.use_alibi &&
           std::adjacent_find(batch.pos, batch.pos + batch.n_tokens, std::greater_equal<>()) == batch.pos + batch.n_tokens &&
           (!batch.embd || !batch.is_pos_2d());
}

// Each row is the one before it, with the cells that it has reached, and without those that have left its window.
template <typename T> void fill_for_text(const args_set_input_attn_mask & args, T * data) {
    const auto & batch = *args.ubatch;
    const auto sequence = batch.seq_id[0][0];
    const auto & cells = args.v_cells.at(args.seq_to_stream[sequence]);
    std::vector<std::pair<llama_pos, int32_t>> columns;
    for (int32_t column = 0; column < args.n_kv; ++column) {
        const int32_t cell = args.rows ? args.rows[column] : column;
        if (cell >= 0 && !cells.is_empty(cell) && cells.seq_has(cell, sequence)) {
            columns.emplace_back(cells.pos_get(cell), column);
        }
    }
    if (!std::is_sorted(columns.begin(), columns.end())) {
        std::sort(columns.begin(), columns.end());
    }

    const T seen = llama_cast<T>(0.0f), hidden = llama_cast<T>(-INFINITY);
    std::vector<T> row(args.n_kv, hidden);
    auto oldest = columns.begin(), next = oldest;
    for (uint32_t token = 0; token < batch.n_tokens; ++token) {
        const llama_pos position = batch.pos[token];
        for (; next != columns.end() && next->first <= position; ++next) {
            row[next->second] = seen;
        }
        for (; oldest != next && llama_hparams::is_masked_swa(args.n_swa, args.swa_type, oldest->first, position); ++oldest) {
            row[oldest->second] = hidden;
        }
        std::copy(row.begin(), row.end(), data + token * args.n_kv);
    }
}

template <typename T> void fill_mask(const args_set_input_attn_mask & args, T * data, bool is_causal) {
    if (!is_causal) {
        set_input_attn_mask_impl<T, false>(args, data);
    } else if (is_one_text(args)) {
        fill_for_text(args, data);
    } else {
        set_input_attn_mask_impl<T, true>(args, data);
    }
}

} // namespace

template <> void set_input_attn_mask_impl<ggml_fp16_t>(const args_set_input_attn_mask & args, ggml_fp16_t * data, bool causal_attn) {
    fill_mask(args, data, causal_attn);
}

template <> void set_input_attn_mask_impl<float>(const args_set_input_attn_mask & args, float * data, bool causal_attn) {
    fill_mask(args, data, causal_attn);
}
