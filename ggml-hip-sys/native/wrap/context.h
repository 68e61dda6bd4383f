// What llama.cpp's API has no call for. These are compiled into its library, to reach its internals.
#pragma once

#include "llama.h"

namespace lh {

// Moves the data of `llama_memory_seq_cp`, which upstream leaves to the next batch.
LLAMA_API bool finish_copies(llama_context * context);

// Upstream chooses between LongRoPE's two sets of factors by the context's size. This has it choose by `tokens`.
LLAMA_API bool scale_rope(llama_context * context, uint32_t tokens);

} // namespace lh
