#include "context.h"

#include "llama-context.h"
#include "llama-io.h"
#include "llama-memory.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace {

// While it lives, the scheduler stops after each layer's last node.
struct layer_watch {
    layer_watch(llama_context * context, ggml_abort_callback should_stop, void * data)
        : context(context), should_stop(should_stop), data(data) {
        install(on_node);
    }

    ~layer_watch() { install(nullptr); }

    // A new graph takes the callback from the parameters, and a reused one leaves the scheduler's.
    void install(ggml_backend_sched_eval_callback callback) {
        auto & params = const_cast<llama_cparams &>(context->get_cparams());
        params.cb_eval = callback;
        params.cb_eval_user_data = this;
        ggml_backend_sched_set_eval_callback(context->get_sched(), callback, this);
    }

    static bool on_node(ggml_tensor * node, bool is_question, void * self) {
        const auto & watch = *static_cast<layer_watch *>(self);
        if (is_question) {
            return std::strncmp(node->name, "l_out", 5) == 0;
        }
        // To return false would only skip to the next split.
        if (watch.should_stop(watch.data)) {
            throw std::runtime_error("the computation was aborted");
        }
        return true;
    }

    llama_context * context;
    ggml_abort_callback should_stop;
    void * data;
};

struct part_writer : llama_io_write_i {
    part_writer(uint8_t * data, size_t from, size_t to) : data(data), from(from), to(to) {}

    void write(const void * source, size_t size) override {
        advance(size, [&](size_t skipped, size_t place, size_t count) {
            std::memcpy(data + place, static_cast<const uint8_t *>(source) + skipped, count);
        });
    }

    void write_tensor(ggml_tensor * tensor, size_t offset, size_t size) override {
        advance(size, [&](size_t skipped, size_t place, size_t count) {
            tensors.push_back(tensor);
            offsets.push_back(offset + skipped);
            places.push_back(place);
            counts.push_back(count);
        });
    }

    size_t n_bytes() override { return end; }

    template <typename Copy> void advance(size_t size, Copy && copy) {
        const size_t first = std::max(end, from), last = std::min(end + size, to);
        if (first < last) {
            copy(first - end, first, last - first);
        }
        end += size;
    }

    uint8_t * data;
    size_t from, to, end = 0;
    std::vector<const ggml_tensor *> tensors;
    std::vector<size_t> offsets, places, counts;
};

} // namespace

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

int32_t lh::decode_by_layer(llama_context * context, llama_batch batch, ggml_abort_callback should_stop, void * data) {
    const layer_watch watch(context, should_stop, data);
    return llama_decode(context, batch);
}

bool & lh::skips_foreign_cells(llama_context * context) {
    return const_cast<llama_cparams &>(context->get_cparams()).fused_kv_rows;
}

size_t lh::save_part(llama_context * context, llama_seq_id sequence, uint8_t * data, size_t from, size_t to) {
    context->synchronize();
    // Upstream's `io_magic`.
    const uint32_t magic = 0xaf143cd8;
    part_writer writer(data, from, to);
    writer.write(&magic, sizeof magic);
    writer.write(&sequence, sizeof sequence);
    context->get_memory()->state_write(writer, sequence, LLAMA_STATE_SEQ_FLAGS_NONE);
    ggml_backend_tensor_get_n(writer.tensors.data(), data, writer.offsets.data(), writer.counts.data(), writer.places.data(),
                              writer.tensors.size());
    return writer.end;
}
