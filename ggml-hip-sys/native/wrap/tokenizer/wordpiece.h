// BERT's tokenizer, as the `tokenizers` library has it. llama.cpp's keeps only the first part of a
// decomposed character, and drops vowel signs with the accents, so Korean and Indic texts collide.

#pragma once

#include "vocabulary.h"

namespace lh {

void append_wordpieces(const llama_vocab & vocab, const std::string & text, std::vector<llama_token> & tokens);

}  // namespace lh
