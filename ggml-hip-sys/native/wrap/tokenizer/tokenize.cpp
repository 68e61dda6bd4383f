// Compiles llama.cpp's llama-vocab.cpp with our own `llama_tokenize`. It finds the special tokens,
// for which upstream takes quadratic time, and tokenizes each stretch between them on its own.

#include "llama.h"
#include "special_tokens.h"
#include "wordpiece.h"

#define llama_tokenize lh_upstream_tokenize
#include "llama-vocab.cpp"
#undef llama_tokenize

namespace lh {

// Two facts that upstream keeps private.
struct PrivateFacts {
    static const std::vector<llama_token> & ranked_special_tokens(const llama_vocab & vocab) {
        return vocab.pimpl->cache_special_tokens;
    }

    static llama_metaspace_prepend_scheme prepend_scheme(const llama_vocab & vocab) {
        return vocab.pimpl->metaspace_prepend_scheme;
    }
};

namespace {

constexpr auto ranked_special_tokens = PrivateFacts::ranked_special_tokens;
constexpr auto prepend_scheme        = PrivateFacts::prepend_scheme;

void append(std::vector<llama_token> & tokens, const std::vector<llama_token> & more, size_t skipped = 0) {
    tokens.insert(tokens.end(), more.begin() + skipped, more.end());
}

std::vector<llama_token> sentencepieces(const llama_vocab & vocab, std::string_view stretch, bool is_start) {
    const std::string space = "\xE2\x96\x81";
    std::string       text(stretch);
    llama_escape_whitespace(text);
    // A scheme is that of the `tokenizers` library's Metaspace, which upstream reads and does not apply.
    const auto scheme    = prepend_scheme(vocab);
    const bool is_spaced = text.compare(0, space.size(), space) == 0;
    if (scheme == LLAMA_METASPACE_PREPEND_SCHEME_NEVER ?
            vocab.get_add_space_prefix() :
            !is_spaced && (is_start || scheme == LLAMA_METASPACE_PREPEND_SCHEME_ALWAYS)) {
        text.insert(0, space);
    }
    // With less room, upstream copies all the tokens for each character that it spells as bytes.
    std::vector<llama_token> tokens;
    tokens.reserve(text.size());
    llm_tokenizer_spm_session(vocab).tokenize(text, tokens);
    return tokens;
}

// How much of `stretch` to give to upstream at once. No cut changes a token.
size_t next_portion(const llama_vocab & vocab, std::string_view stretch) {
    const auto has = [&](const char * token) { return vocab.text_to_token(token) != LLAMA_TOKEN_NULL; };
    // After each closing tag, upstream starts afresh and searches all the rest for an opening one.
    if (vocab.get_tokenizer_model() == "hybriddna" && has("<dna>") && has("</dna>") && has("<oov>")) {
        const std::string_view tag   = "</dna>";
        const size_t           place = stretch.find(tag);
        return place == stretch.npos ? stretch.size() : place + tag.size();
    }
    // This pre-tokenizer leaves spaces as they are, and upstream aborts on trying to merge one.
    if (vocab.get_pre_type() == LLAMA_VOCAB_PRE_TYPE_WHITESPACE) {
        return std::clamp(stretch.find(' '), size_t(1), stretch.size());
    }
    return stretch.size();
}

void append_portions(const llama_vocab & vocab, std::string_view stretch, std::vector<llama_token> & tokens) {
    while (!stretch.empty()) {
        const size_t length = next_portion(vocab, stretch);
        append(tokens, vocab.tokenize(std::string(stretch.substr(0, length)), false, false));
        stretch.remove_prefix(length);
    }
}

// Nothing below U+0300 changes under NFC.
bool may_compose(std::string_view stretch) {
    return std::any_of(stretch.begin(), stretch.end(), [](char byte) { return uint8_t(byte) >= 0xCC; });
}

// Upstream applies NFC only to Unigram vocabularies.
void append_composed(const llama_vocab & vocab, std::string_view stretch, std::vector<llama_token> & tokens) {
    std::string text;
    for (const uint32_t character : unicode_cpts_normalize_nfc(unicode_cpts_from_utf8(std::string(stretch)))) {
        text += unicode_cpt_to_utf8(character);
    }
    // Composing can spell an added token, as the Kelvin sign becomes a K. That must stay text.
    size_t start = 0;
    for (const SpecialToken & spelt : find_special_tokens(vocab, ranked_special_tokens(vocab), text, false)) {
        for (size_t end = spelt.start; end < spelt.end; start = end) {
            end += unicode_len_utf8(text[end]);
            append_portions(vocab, std::string_view(text).substr(start, end - start), tokens);
        }
    }
    append_portions(vocab, std::string_view(text).substr(start), tokens);
}

// `stretch` holds no special token.
void append_stretch(const llama_vocab & vocab, std::string_view stretch, bool is_start,
                    std::vector<llama_token> & tokens) {
    if (vocab.get_type() == LLAMA_VOCAB_TYPE_WPM) {
        append_wordpieces(vocab, std::string(stretch), tokens);
    } else if (vocab.get_type() == LLAMA_VOCAB_TYPE_SPM) {
        append(tokens, sentencepieces(vocab, stretch, is_start));
    } else if (vocab.get_type() == LLAMA_VOCAB_TYPE_BPE && vocab.get_normalizer_opts().nfc && may_compose(stretch)) {
        append_composed(vocab, stretch, tokens);
    } else {
        append_portions(vocab, stretch, tokens);
    }
}

std::vector<llama_token> tokenize(const llama_vocab & vocab, std::string_view text, bool add_special,
                                  bool parse_special) {
    const std::vector<llama_token> frame = vocab.tokenize(std::string(), add_special, false);
    const bool has_opening = !frame.empty() && (vocab.get_add_bos() || vocab.get_type() == LLAMA_VOCAB_TYPE_WPM);
    std::vector<llama_token> tokens(frame.begin(), frame.begin() + has_opening);

    SpecialToken last{ LLAMA_TOKEN_NULL, 0, 0 };
    const auto   append_until = [&](size_t end) {
        if (last.end == end) {
            return;
        }
        if (last.id != LLAMA_TOKEN_NULL && vocab.get_type() == LLAMA_VOCAB_TYPE_BPE &&
            prepend_scheme(vocab) == LLAMA_METASPACE_PREPEND_SCHEME_FIRST) {
            // The token before it tells upstream that this is not the start.
            const std::string led(text.substr(last.start, end - last.start));
            append(tokens, vocab.tokenize(led, false, parse_special), 1);
        } else {
            append_stretch(vocab, text.substr(last.end, end - last.end), last.end == 0, tokens);
        }
    };
    for (const SpecialToken & special : find_special_tokens(vocab, ranked_special_tokens(vocab), text, parse_special)) {
        append_until(special.start);
        tokens.push_back(special.id);
        last = special;
    }
    append_until(text.size());
    append(tokens, frame, has_opening);
    return tokens;
}

}  // namespace
}  // namespace lh

int32_t llama_tokenize(const llama_vocab * vocab, const char * text, int32_t length, llama_token * tokens,
                       int32_t capacity, bool add_special, bool parse_special) {
    const auto found = lh::tokenize(*vocab, std::string(text, length), add_special, parse_special);
    if (found.size() >= size_t(INT32_MAX)) {
        return INT32_MIN;
    }
    const auto count = int32_t(found.size());
    if (count > capacity) {
        return -count;
    }
    std::copy(found.begin(), found.end(), tokens);
    return count;
}
