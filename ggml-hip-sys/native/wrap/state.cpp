#include "state.h"

#include "llama-context.h"
#include "llama-io.h"
#include "llama-kv-cache-iswa.h"
#include "llama-memory-hybrid.h"

#include <algorithm>
#include <cstring>
#include <typeinfo>

namespace {

struct part_writer : llama_io_write_i {
    part_writer(llama_context * context, uint8_t * data, size_t from, size_t to) : save{ context, data }, from(from), to(to) {}

    void write(const void * source, size_t size) override {
        advance(size, [&](size_t skipped, size_t place, size_t count) {
            std::memcpy(save.data + place, static_cast<const uint8_t *>(source) + skipped, count);
        });
    }

    void write_tensor(ggml_tensor * tensor, size_t offset, size_t size) override {
        advance(size, [&](size_t skipped, size_t place, size_t count) {
            // A stream's tensor is a view, and a graph has other views of the same whole.
            save.unread[tensor->view_src ? tensor->view_src : tensor].push_back({ tensor->view_offs + offset + skipped, count, place });
        });
    }

    size_t n_bytes() override { return save.size; }

    template <typename Copy> void advance(size_t size, Copy && copy) {
        const size_t first = std::max(save.size, from), last = std::min(save.size + size, to);
        if (first < last) {
            copy(first - save.size, first, last - first);
        }
        save.size += size;
    }

    lh_pending_save save;
    size_t from, to;
};

// DeepSeek 4's, for one, is zeroed when a sequence is truncated.
bool changes_only_in_graphs(const llama_memory_i & memory) {
    const auto & type = typeid(memory);
    return type == typeid(llama_kv_cache) || type == typeid(llama_kv_cache_iswa) ||
           type == typeid(llama_memory_hybrid) || type == typeid(llama_memory_recurrent);
}

// In one call, which a back end may make one transfer of.
template <typename Iterator> void read_ranges(lh_pending_save & save, Iterator first, Iterator last) {
    if (save.busy) {
        lh::wait(save.busy);
        save.busy = nullptr;
    }
    std::vector<const ggml_tensor *> tensors;
    std::vector<size_t> offsets, sizes, places;
    for (auto entry = first; entry != last; ++entry) {
        for (const auto & range : entry->second) {
            tensors.push_back(entry->first);
            offsets.push_back(range.offset);
            sizes.push_back(range.size);
            places.push_back(range.place);
        }
    }
    ggml_backend_tensor_get_n(tensors.data(), save.data, offsets.data(), sizes.data(), places.data(), tensors.size());
    save.unread.erase(first, last);
}

} // namespace

void lh::wait(const llama_context * context) {
    const auto scheduler = context->get_sched();
    for (int index = 0; index < ggml_backend_sched_get_n_backends(scheduler); ++index) {
        ggml_backend_synchronize(ggml_backend_sched_get_backend(scheduler, index));
    }
}

lh_pending_save lh::begin_save(llama_context * context, llama_seq_id sequence, llama_state_seq_flags part, uint8_t * data,
                               size_t from, size_t to) {
    // Upstream's `io_magic`.
    const uint32_t magic = 0xaf143cd8;
    part_writer writer(context, data, from, to);
    writer.write(&magic, sizeof magic);
    writer.write(&sequence, sizeof sequence);
    context->get_memory()->state_write(writer, sequence, part);
    if (!changes_only_in_graphs(*context->get_memory())) {
        finish(writer.save);
    }
    return std::move(writer.save);
}

void lh::read(lh_pending_save & save, const ggml_tensor * tensor) {
    const auto found = save.unread.find(tensor);
    if (found != save.unread.end()) {
        read_ranges(save, found, std::next(found));
    }
}

void lh::finish(lh_pending_save & save) {
    if (!save.unread.empty()) {
        read_ranges(save, save.unread.begin(), save.unread.end());
    }
}
