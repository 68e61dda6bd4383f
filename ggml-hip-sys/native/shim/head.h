#pragma once

#include "llama-cpp.h"

namespace lh {

// `lh_head_new`, which throws, and allocates nothing for the outputs.
llama_context_ptr new_head(llama_context * context, llama_model * head, llama_context_params params);

} // namespace lh
