#include "grammar.h"
#include "guard.h"

#include "common.h"

#include <algorithm>
#include <cmath>
#include <vector>

using namespace lh;

reasoning_tracker::reasoning_tracker(const llama_vocab * vocab, const std::string & opening, std::string start_tag,
                                     std::string end_tag) :
    vocab(vocab), start(std::move(start_tag)), end(std::move(end_tag)) {
    if (!start.empty() && !end.empty()) {
        const auto opened = opening.rfind(start);
        const auto closed = opening.find(end, opened == std::string::npos ? 0 : opened);
        phase = closed != std::string::npos ? after : opened != std::string::npos ? inside : before;
    }
}

void reasoning_tracker::accept(llama_token token) {
    if (phase == after) {
        return;
    }
    text += common_token_to_piece(vocab, token);
    if (phase == before) {
        text.erase(0, text.find_first_not_of(" \t\r\n"));
        phase = string_starts_with(text, start) ? inside : string_starts_with(start, text) ? before : after;
    }
    if (phase == inside) {
        phase = text.find(end) == std::string::npos ? inside : after;
        text.erase(0, text.size() - std::min(text.size(), end.size()));
    }
}

namespace {

void apply(lh_grammar & grammar, llama_token_data * candidates, size_t count) {
    if (!grammar.reasoning.is_inside()) {
        llama_token_data_array array{ candidates, count, -1, false };
        llama_sampler_apply(grammar.rules.get(), &array);
    }
    for (size_t i = 0; grammar.awaits_text && i < count; ++i) {
        if (llama_vocab_is_eog(grammar.awaits_text, candidates[i].id)) {
            candidates[i].logit = -INFINITY;
        }
    }
}

} // namespace

lh_grammar * lh_grammar_new(const llama_vocab * vocab, const char * gbnf) {
    return guard([&] {
        require(*gbnf != '\0', "the grammar is empty");
        llama_sampler_ptr rules(require(llama_sampler_init_grammar(vocab, gbnf, "root"), "it is not valid GBNF"));
        return new lh_grammar{ std::move(rules) };
    });
}

void lh_grammar_free(lh_grammar * grammar) {
    delete grammar;
}

bool lh_grammar_allows(lh_grammar * grammar, llama_token token, bool * allowed) {
    return guard([&] {
        llama_token_data candidate{ token, 0.0f, 0.0f };
        apply(*grammar, &candidate, 1);
        *allowed = candidate.logit != -INFINITY;
        return true;
    });
}

bool lh_grammar_mask(lh_grammar * grammar, float * logits, size_t count) {
    return guard([&] {
        std::vector<llama_token_data> candidates(count);
        for (size_t id = 0; id < count; ++id) {
            candidates[id] = { llama_token(id), logits[id], 0.0f };
        }
        apply(*grammar, candidates.data(), count);
        for (const auto & candidate : candidates) {
            logits[candidate.id] = candidate.logit;
        }
        return true;
    });
}

bool lh_grammar_accept(lh_grammar * grammar, llama_token token) {
    return guard([&] {
        if (grammar->awaits_text && !string_strip(common_token_to_piece(grammar->awaits_text, token)).empty()) {
            grammar->awaits_text = nullptr;
        }
        const bool was_reasoning = grammar->reasoning.is_inside();
        grammar->reasoning.accept(token);
        // The token that ends the reasoning may also begin a call.
        if (!was_reasoning || !grammar->reasoning.is_inside()) {
            llama_sampler_accept(grammar->rules.get(), token);
        }
        return true;
    });
}
