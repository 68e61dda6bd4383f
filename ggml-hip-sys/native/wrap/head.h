// What a draft head needs, and llama.cpp's API has no call for. These are compiled into its library.
#pragma once

#include "llama.h"

namespace lh {

// Whether a model of this architecture has a state that each token changes in place.
LLAMA_API bool is_recurrent(const char * architecture);
// Whether `n_rs_seq` lets that state go back.
LLAMA_API bool has_rollback(const char * architecture);

// Throws unless `head` can draft for `model`. Upstream aborts on most mismatches.
LLAMA_API void check_head(const llama_model * model, const llama_model * head);

// `llama_decode`, for tokens that each come with a hidden state. Without outputs, only the head's memory is computed.
LLAMA_API int32_t decode_head(llama_context * head, llama_batch batch, const float * const * hidden_states);

// Allocates now what a change of the context's outputs would have its next batch allocate.
LLAMA_API void reserve(llama_context * context);

} // namespace lh
