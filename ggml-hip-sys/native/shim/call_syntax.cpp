#include "call_syntax.h"

#include "chat-peg-parser.h"

namespace lh {

namespace {

using id = peg_graph::id;
using tags = common_chat_peg_builder;

// The id of the call in the examples that upstream renders.
const std::string EXAMPLE_ID = "call00001";
// Functionary writes this before each part of a reply, and before the first one in the prompt.
const std::string RECIPIENT_MARK = ">>>";

std::string text_of(const peg_graph & graph, id node) {
    const auto * literal = graph.as<common_peg_literal_parser>(node);
    return literal ? literal->literal : "";
}

// Upstream assumes a comma between calls. Some formats have only white space there.
void allow_no_comma(peg_graph & graph, peg_graph::ids & parts) {
    for (auto & part : parts) {
        if (string_strip(text_of(graph, part)) == "," && graph.as<common_peg_choice_parser>(parts.back()) &&
            !graph.tagged(parts.back(), tags::TOOL_NAME).empty()) {
            part = graph.optional(part);
        }
    }
}

// In `NAME[CALL_ID]ID[ARGS]`, upstream expects `[ARGS]` both after the name and after the id.
void put_id_before_suffix(peg_graph & graph, peg_graph::ids & parts) {
    if (parts.size() < 3 || !graph.as<common_peg_atomic_parser>(parts[0]) || text_of(graph, parts[2]).empty()) {
        return;
    }
    const auto open = graph.children(parts[0]).front();
    auto * head = graph.has_tag(open, tags::TOOL_OPEN) ? graph.as<common_peg_sequence_parser>(graph.children(open).front()) : nullptr;
    if (head && text_of(graph, head->children.back()) == text_of(graph, parts[2]) && !graph.tagged(parts[1], tags::TOOL_ID).empty()) {
        head->children.insert(head->children.end() - 1, parts[1]);
        parts.erase(parts.begin() + 1, parts.begin() + 3);
    }
}

// Where the id comes before the name, upstream takes its example's for a part of the markup.
void allow_any_id(peg_graph & graph, peg_graph::ids & parts) {
    const auto text = text_of(graph, parts.front());
    if (string_starts_with(text, EXAMPLE_ID) && text != EXAMPLE_ID && parts.size() > 1 &&
        !graph.tagged(parts[1], tags::TOOL_NAME).empty()) {
        const auto rest = text.substr(EXAMPLE_ID.size());
        parts.front() = graph.sequence({ graph.tag(tags::TOOL_ID, graph.until({ rest })), graph.literal(rest) });
    }
}

// With Python's syntax, upstream takes any name with any arguments, so its grammar would hold nothing.
void allow_only_offered_tools(peg_graph & graph, peg_graph::ids & ways) {
    const auto * last = graph.as<common_peg_rule_parser>(ways.back());
    if (last && last->name == "tool-undeclared") {
        ways.pop_back();
    }
}

// No grammar can match a token that ends the generation, so it must be complete without that one.
void end_before_end_token(peg_graph & graph, peg_graph::ids & parts, const llama_vocab * vocab) {
    const auto tokens = common_tokenize(vocab, text_of(graph, parts.back()), false, true);
    if (tokens.size() == 1 && llama_vocab_is_eog(vocab, tokens.front())) {
        parts.back() = graph.optional(parts.back());
    }
}

} // namespace

void mend_call_syntax(peg_graph & graph, id calls, const std::string & opening, const llama_vocab * vocab) {
    graph.walk(calls, [&](id node) {
        if (auto * sequence = graph.as<common_peg_sequence_parser>(node); sequence && !sequence->children.empty()) {
            allow_no_comma(graph, sequence->children);
            put_id_before_suffix(graph, sequence->children);
            allow_any_id(graph, sequence->children);
        } else if (auto * choice = graph.as<common_peg_choice_parser>(node); choice && !choice->children.empty()) {
            allow_only_offered_tools(graph, choice->children);
        }
        return !graph.has_tag(node, tags::TOOL_ARGS) && !graph.has_tag(node, tags::TOOL_ARG);
    });
    const auto body = graph.children(calls).front();
    if (auto * sequence = graph.as<common_peg_sequence_parser>(body)) {
        end_before_end_token(graph, sequence->children, vocab);
    } else if (auto * each = graph.as<common_peg_repetition_parser>(body); each && string_ends_with(opening, RECIPIENT_MARK)) {
        each->child = graph.sequence({ graph.optional(graph.literal(RECIPIENT_MARK)), each->child });
    }
}

} // namespace lh
