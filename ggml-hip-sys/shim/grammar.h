#pragma once

#include "llama-cpp.h"

struct lh_grammar {
    llama_sampler_ptr rules;
    // Follows the model in and out of its reasoning, where a tool call's opening is only text. May be null.
    llama_sampler_ptr reasoning;
    // Set while the reply may not end, although the rules allow it: it is still only white space.
    const llama_vocab * awaits_text = nullptr;
};
