// Finds the spellings of special tokens in a text, as llama.cpp does, in linear time.

#pragma once

#include "vocabulary.h"

#include <string_view>
#include <vector>

namespace lh {

struct SpecialToken {
    llama_token id;
    // Where it lies in the text, with any white space that it swallows.
    size_t start;
    size_t end;
};

// `ranked` is longest first, and an earlier token wins where two overlap. Unless `parse_special`,
// only user-defined tokens count. The result is in the text's order.
std::vector<SpecialToken> find_special_tokens(const llama_vocab & vocab, const std::vector<llama_token> & ranked,
                                              std::string_view text, bool parse_special);

}  // namespace lh
