// Saving a sequence's state in parts. This is compiled into llama.cpp's library, to reach its internals.
#pragma once

#include "llama.h"

#include <unordered_map>
#include <vector>

// A state whose tensors are still to be copied to `data`.
struct lh_pending_save {
    struct range {
        size_t offset, size, place;
    };

    // Its context, until the batch that was running has been waited for.
    llama_context * busy;
    uint8_t * data;
    size_t size = 0;
    std::unordered_map<const ggml_tensor *, std::vector<range>> unread;
};

namespace lh {

// Waits for all that the back ends have been given. Unlike `llama_synchronize`, it may be called in the middle of a batch.
void wait(const llama_context * context);

// Of what `llama_state_seq_get_data` would write, this writes bytes `from` to `to` to the same places, but for
// the tensors. Those stay valid while the sequence is truncated, and until anything else changes the memory.
LLAMA_API lh_pending_save begin_save(llama_context * context, llama_seq_id sequence, llama_state_seq_flags part, uint8_t * data,
                                     size_t from, size_t to);

// Copies what the state has of `tensor`, unless that is done.
LLAMA_API void read(lh_pending_save & save, const ggml_tensor * tensor);

LLAMA_API void finish(lh_pending_save & save);

} // namespace lh
