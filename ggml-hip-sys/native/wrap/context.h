// What llama.cpp's API has no call for. These are compiled into its library, to reach its internals.
#pragma once

#include "llama.h"

namespace lh {

// Moves the data of `llama_memory_seq_cp`, which upstream leaves to the next batch.
LLAMA_API bool finish_copies(llama_context * context);

// Upstream chooses between LongRoPE's two sets of factors by the context's size. This has it choose by `tokens`.
LLAMA_API bool scale_rope(llama_context * context, uint32_t tokens);

// `llama_decode`, which waits for each layer and then throws if `should_stop`. A GPU otherwise takes no notice of a cancel.
LLAMA_API int32_t decode_by_layer(llama_context * context, llama_batch batch, ggml_abort_callback should_stop, void * data);

// Whether a sequence attends to its own cells of a shared cache alone, and not to all of them under a mask.
// A new context has this wherever its back end can do it.
LLAMA_API bool & skips_foreign_cells(llama_context * context);

// Writes bytes `from` to `to` of what `llama_state_seq_get_data` would, to the same places, and gives the whole size.
LLAMA_API size_t save_part(llama_context * context, llama_seq_id sequence, uint8_t * data, size_t from, size_t to);

} // namespace lh
