#include "wordpiece.h"

#include "marks.h"
#include "unicode-data.h"
#include "unicode.h"

#include <algorithm>

namespace lh {
namespace {

// A longer word is unknown. This is BERT's number: GGUF has no key for it.
constexpr size_t LONGEST_WORD = 100;

// GGUF puts U+2581 before the pieces that start a word, and nothing before the others.
constexpr uint32_t WORD_START = 0x2581;

template <size_t N> bool is_within(const uint32_t (&edges)[N], uint32_t character) {
    return character >= edges[0] && (std::upper_bound(edges, edges + N, character) - edges) % 2 == 1;
}

bool is_dropped(uint32_t character) {
    const bool is_space   = character == '\t' || character == '\n' || character == '\r';
    const bool is_control = unicode_cpt_flags_from_cpt(character).is_control && !is_within(KEPT_CONTROL_EDGES, character);
    return character == 0xFFFD || (is_control && !is_space);
}

bool is_accent(uint32_t character) {
    return unicode_cpt_flags_from_cpt(character).is_accent_mark && !is_within(KEPT_MARK_EDGES, character);
}

bool is_ideograph(uint32_t character) {
    // `tokenizers` starts extension E 256 places late.
    const bool is_skipped = 0x2B820 <= character && character < 0x2B920;
    const bool is_newer   = 0x2CEB0 <= character && character < 0x2F800;
    return unicode_cpt_is_han(character) && !is_skipped && !is_newer;
}

bool is_a_word_alone(uint32_t character) {
    const unicode_cpt_flags flags = unicode_cpt_flags_from_cpt(character);
    const bool is_punctuation = bool(flags.is_punctuation) != is_within(OTHER_PUNCTUATION_EDGES, character);
    return is_punctuation || (flags.is_symbol && character < 0x80) || is_ideograph(character);
}

// Unicode's canonical decomposition, which is at most three levels deep.
void decompose(uint32_t character, std::vector<uint32_t> & parts) {
    constexpr uint32_t VOWELS = 21, FINALS = 28, SYLLABLES = 19 * VOWELS * FINALS;
    if (const uint32_t hangul = character - 0xAC00; hangul < SYLLABLES) {
        parts.push_back(0x1100 + hangul / FINALS / VOWELS);
        parts.push_back(0x1161 + hangul / FINALS % VOWELS);
        if (hangul % FINALS != 0) {
            parts.push_back(0x11A7 + hangul % FINALS);
        }
    } else if (const auto pair = unicode_decomposition.find(character); pair != unicode_decomposition.end()) {
        decompose(pair->second.first, parts);
        if (pair->second.second != 0) {
            decompose(pair->second.second, parts);
        }
    } else {
        parts.push_back(character);
    }
}

// Sets `parts` to what becomes of one character.
void normalize(uint32_t character, const llama_vocab::normalizer_options & options, std::vector<uint32_t> & parts) {
    parts.clear();
    if (is_dropped(character)) {
        return;
    }
    // Of all capitals, only the dotted I has a lower case of two characters.
    if (options.strip_accents || (options.lowercase && character == 0x130)) {
        decompose(character, parts);
    } else {
        parts.push_back(character);
    }
    if (options.strip_accents) {
        parts.erase(std::remove_if(parts.begin(), parts.end(), is_accent), parts.end());
    }
    if (options.lowercase) {
        std::transform(parts.begin(), parts.end(), parts.begin(), unicode_tolower);
    }
}

// Appends the longest piece of `word` from `start` on, and returns its end: `start` if there is none.
size_t append_piece(const llama_vocab & vocab, const std::vector<uint32_t> & word, size_t start,
                    std::vector<llama_token> & tokens) {
    // Inside a word, U+2581 and what follows it would be taken for the start of another.
    const size_t limit = start > 0 && word[start] == WORD_START ? start + 1 : word.size();

    std::string piece = start == 0 ? unicode_cpt_to_utf8(WORD_START) : "";
    size_t      end   = start;
    while (end < limit && piece.size() < size_t(vocab.max_token_len())) {
        piece += unicode_cpt_to_utf8(word[end++]);
    }
    for (; end > start; end--) {
        if (const llama_token token = vocab.text_to_token(piece); token != LLAMA_TOKEN_NULL) {
            tokens.push_back(token);
            break;
        }
        piece.resize(piece.size() - unicode_cpt_to_utf8(word[end - 1]).size());
    }
    return end;
}

void append_word(const llama_vocab & vocab, const std::vector<uint32_t> & word, std::vector<llama_token> & tokens) {
    const size_t before = tokens.size();
    for (size_t start = 0; start < word.size();) {
        const size_t end = word.size() > LONGEST_WORD ? start : append_piece(vocab, word, start, tokens);
        if (end == start) {
            tokens.resize(before);
            tokens.push_back(vocab.token_unk());
            return;
        }
        start = end;
    }
}

}  // namespace

void append_wordpieces(const llama_vocab & vocab, const std::string & text, std::vector<llama_token> & tokens) {
    std::vector<uint32_t> word;
    std::vector<uint32_t> parts;

    const auto end_word = [&] {
        append_word(vocab, word, tokens);
        word.clear();
    };
    for (const uint32_t character : unicode_cpts_from_utf8(text)) {
        normalize(character, vocab.get_normalizer_opts(), parts);
        for (const uint32_t part : parts) {
            if (unicode_cpt_flags_from_cpt(part).is_whitespace) {
                end_word();
            } else if (is_a_word_alone(part)) {
                end_word();
                word.push_back(part);
                end_word();
            } else {
                word.push_back(part);
            }
        }
    }
    end_word();
}

}  // namespace lh
