// What llama.cpp's API has no call for. These are compiled into its library, to reach its internals.
#pragma once

#include "llama.h"

namespace lh {

// Moves the data of `llama_memory_seq_cp`, which upstream leaves to the next batch.
LLAMA_API bool finish_copies(llama_context * context);

// Upstream chooses between LongRoPE's two sets of factors by the context's size. This has it choose by `tokens`.
LLAMA_API bool scale_rope(llama_context * context, uint32_t tokens);

// Whether a sequence attends to its own cells of a shared cache alone, and not to all of them under a mask.
// A new context has this wherever its back end can do it.
LLAMA_API bool skips_foreign_cells(const llama_context * context);
LLAMA_API bool skip_foreign_cells(llama_context * context, bool skips);

} // namespace lh
