// Handing a batch to the back ends a few layers at a time. This is compiled into llama.cpp's library.
#pragma once

#include "state.h"

namespace lh {

struct pacing {
    // The share of the batch that a GPU gets at once, since it cannot be stopped in that. With 0, it is never waited for.
    float share;
    ggml_abort_callback should_stop;
    void * data;
    // Each layer of these is copied just before the batch overwrites it, while the GPU computes the layers before.
    std::vector<lh_pending_save *> saves;
    // Gets so many numbers of the last batch's hidden states, once this one is under way. Neither has several outputs.
    float * hidden_states;
    size_t hidden_size;
};

// `llama_decode`, paced.
LLAMA_API int32_t decode_paced(llama_context * context, llama_batch batch, const pacing & pacing);

} // namespace lh
