#include "grammar.h"
#include "guard.h"

#include "reasoning-budget.h"

#include <cmath>
#include <vector>

using namespace lh;

namespace {

bool applies(const lh_grammar & grammar) {
    if (!grammar.reasoning) {
        return true;
    }
    const auto state = common_reasoning_budget_get_state(grammar.reasoning.get());
    return state == REASONING_BUDGET_IDLE || state == REASONING_BUDGET_DONE;
}

void apply(lh_grammar & grammar, llama_token_data * candidates, size_t count) {
    if (applies(grammar)) {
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
        return new lh_grammar{ std::move(rules), nullptr };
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
        const bool applied = applies(*grammar);
        if (grammar->reasoning) {
            llama_sampler_accept(grammar->reasoning.get(), token);
        }
        if (applied) {
            llama_sampler_accept(grammar->rules.get(), token);
        } else if (applies(*grammar)) {
            // In some formats, what ends the reasoning is the opening of a tool call.
            if (const auto * ending = common_reasoning_budget_get_end_match(grammar->reasoning.get())) {
                for (const auto end_token : *ending) {
                    llama_sampler_accept(grammar->rules.get(), end_token);
                }
            }
        }
        return true;
    });
}
