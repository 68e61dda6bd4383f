#include "reply_format.h"

#include "argument_grammar.h"
#include "call_syntax.h"
#include "tagged_arguments.h"

#include "chat-peg-parser.h"

#include <algorithm>

namespace lh {

namespace {

using id = peg_graph::id;
using tags = common_chat_peg_builder;

constexpr id NONE = COMMON_PEG_INVALID_PARSER_ID;

bool contains(const std::string & text, const std::string & part) {
    return text.find(part) != std::string::npos;
}

bool is_blank(const std::string & text) {
    return string_strip(text).empty();
}

// The rule for all of a reply's calls.
id find_calls(const peg_graph & graph) {
    id calls = NONE;
    graph.walk(graph.root, [&](id node) {
        const auto * rule = graph.as<common_peg_rule_parser>(node);
        if (calls == NONE && rule && rule->trigger) {
            calls = node;
        }
        return calls == NONE;
    });
    return calls;
}

// Upstream's grammar for a required call allows any text before it, which may go on without end.
peg_graph without_text(peg_graph graph) {
    const auto is_only_text = [&](id node) {
        return !graph.tagged(node, tags::CONTENT).empty() && graph.tagged(node, tags::TOOL_NAME).empty();
    };
    graph.walk(graph.root, [&](id node) {
        auto * choice = graph.as<common_peg_choice_parser>(node);
        if (choice && !std::all_of(choice->children.begin(), choice->children.end(), is_only_text)) {
            auto & ways = choice->children;
            ways.erase(std::remove_if(ways.begin(), ways.end(), is_only_text), ways.end());
        }
        const auto * rule = graph.as<common_peg_rule_parser>(node);
        return !rule || !rule->trigger;
    });
    for (const auto node : graph.tagged(graph.root, tags::CONTENT)) {
        graph[node] = common_peg_space_parser{};
    }
    return graph;
}

std::string write_grammar(const peg_graph & graph, argument_grammar & arguments, bool is_lazy) {
    const auto arena = graph.build();
    const auto rules = build_grammar([&](const common_grammar_builder & upstream) {
        auto builder = upstream;
        builder.add_schema = [&](const std::string &, const common_chat_schema & schema) {
            return arguments.json(schema, upstream);
        };
        arena.build_grammar(builder, is_lazy);
    });
    return rules + arguments.text();
}

} // namespace

reply_format::reply_format(const common_chat_session & session, const common_chat_templates_inputs & inputs,
                           const llama_vocab * vocab, bool has_lazy_grammar) :
    opening(session.generation_prompt()) {
    params.format = session.format();
    params.generation_prompt = common_chat_input(opening);
    if (!session.thinking_end_tags().empty()) {
        closer = string_strip(session.thinking_end_tags().front());
    }

    const auto only_text = [&](common_chat_peg_builder & p) { return p.literal(opening) + p.content(p.rest()); };
    auto graph = session.parser().empty() ? peg_graph(build_chat_peg_parser(only_text)) : peg_graph(session.parser());
    argument_grammar arguments;
    match_opening(graph, session.thinking_start_tag());
    const auto calls = find_calls(graph);
    if (calls != NONE) {
        opener = graph.first_literal(calls);
        mend_call_syntax(graph, calls, opening, vocab);
    }
    if (!graph.tagged(graph.root, tags::TOOL_ARG).empty()) {
        // Only this format's mapper turns Python's values into JSON.
        if (params.format == COMMON_CHAT_FORMAT_PEG_NATIVE) {
            allow_python_values(graph, arguments);
        }
        allow_tight_tags(graph);
        allow_any_order(graph, inputs.tools, arguments);
    }
    keep_calls_from_ending_reasoning(graph);
    if (!session.grammar().empty()) {
        const bool allows_text = has_lazy_grammar || inputs.continue_final_message != COMMON_CHAT_CONTINUATION_NONE;
        gbnf = write_grammar(allows_text ? graph : without_text(graph), arguments, has_lazy_grammar);
    }
    strict = graph.build();

    graph.walk(graph.root, [&](id node) {
        if (const auto * literal = graph.as<common_peg_literal_parser>(node); literal && !is_blank(literal->literal)) {
            markup.push_back(string_strip(literal->literal));
        }
        return node != calls;
    });
    std::sort(markup.begin(), markup.end(), [](auto & a, auto & b) { return a.size() > b.size(); });
    keep_all_text(graph, calls);
    tolerant = graph.build();
}

// Some parsers expect the opening that follows a user's message, but a tool's result gets another.
void reply_format::match_opening(peg_graph & graph, const std::string & reasoning_start) const {
    auto * root = graph.as<common_peg_sequence_parser>(graph.root);
    const auto * expected = root ? graph.as<common_peg_literal_parser>(root->children.front()) : nullptr;
    if (expected && !string_starts_with(opening, expected->literal)) {
        const auto find = [&](const std::string & tag) { return tag.empty() ? std::string::npos : opening.find(tag); };
        root->children.front() = graph.literal(opening.substr(0, std::min(find(reasoning_start), find(closer))));
    }
}

// Some parsers end the reasoning at a call's opener, also where the model only mentions that.
void reply_format::keep_calls_from_ending_reasoning(peg_graph & graph) {
    if (closer.empty() || opener.empty()) {
        return;
    }
    const auto bare_opener = string_strip(opener);
    openers_in_reasoning = { bare_opener };
    for (const auto reasoning : graph.tagged(graph.root, tags::REASONING)) {
        auto * until = graph.as<common_peg_until_parser>(graph.children(reasoning).front());
        if (!until || std::count(until->delimiters.begin(), until->delimiters.end(), bare_opener) == 0) {
            continue;
        }
        auto & ends = until->delimiters;
        const auto openers = std::stable_partition(ends.begin(), ends.end(), [&](auto & it) { return contains(it, closer); });
        std::transform(openers, ends.end(), std::back_inserter(openers_in_reasoning), string_strip);
        ends.erase(openers, ends.end());
    }
}

void reply_format::keep_all_text(peg_graph & graph, id calls) const {
    // A model may close reasoning that it has not opened.
    const auto stray_closer = graph.optional(graph.literal(closer));

    // Text that the parser would skip.
    peg_graph::ids skipped;
    graph.walk(graph.root, [&](id node) {
        if (graph.as<common_peg_until_parser>(node)) {
            skipped.push_back(node);
        }
        return node != calls && !graph.as<common_peg_tag_parser>(node) && !graph.as<common_peg_atomic_parser>(node);
    });
    for (const auto node : skipped) {
        const auto until = *graph.as<common_peg_until_parser>(node);
        const auto kept = graph.add(until);
        graph[node] = until.delimiters == std::vector{ closer } ?
                          common_peg_sequence_parser{ { graph.tag(tags::REASONING, kept) } } :
                          common_peg_sequence_parser{ { stray_closer, graph.tag(tags::CONTENT, kept) } };
    }

    // From wherever a part of the format fails, the reply is text with any calls that are in it.
    peg_graph::ids parts{ stray_closer };
    if (!opener.empty()) {
        const auto text = graph.tag(tags::CONTENT, graph.until({ opener }));
        parts.push_back(graph.repeated(graph.sequence({ text, calls })));
    }
    parts.push_back(graph.tag(tags::CONTENT, graph.until({})));
    const auto fallback = graph.sequence(parts);

    const auto steps = graph.as<common_peg_sequence_parser>(graph.root) ? graph.children(graph.root) : peg_graph::ids{ graph.root };
    auto rest = graph.choice({ graph.add(common_peg_end_parser{}), fallback });
    for (size_t index = steps.size(); index-- > 0;) {
        const auto otherwise = index > 0 ? fallback : graph.sequence({ graph.literal(opening), fallback });
        rest = graph.choice({ graph.sequence({ steps[index], rest }), otherwise });
    }
    graph.root = rest;
}

common_chat_msg reply_format::parse_strictly(const common_chat_input & reply) const {
    return common_chat_peg_parse(strict, reply, true, params);
}

common_chat_msg reply_format::parse(const common_chat_input & reply, bool is_whole) {
    auto message = common_chat_peg_parse(tolerant, reply, !is_whole, params);
    const bool only_reasons = !message.reasoning_content.empty() && message.content.empty() && message.tool_calls.empty();
    if (only_reasons && !contains(reply.text, closer)) {
        return parse_unclosed_reasoning(reply, is_whole, std::move(message));
    }
    if (is_whole) {
        message.content += unfinished_end(reply, !message.tool_calls.empty());
    }
    return message;
}

// Calls are calls if the reply ends with them, and reasoning if more of that follows. Until the end
// shows which, they are held back.
common_chat_msg reply_format::parse_unclosed_reasoning(const common_chat_input & reply, bool is_whole,
                                                       common_chat_msg message) {
    for (;;) {
        size_t start = std::string::npos;
        for (const auto & it : openers_in_reasoning) {
            start = std::min(start, reply.text.find(it, searched));
        }
        if (start == std::string::npos) {
            break;
        }
        auto closed = reply.substr(0, start);
        closed.append(common_chat_input(closer));
        closed.append(reply.substr(start));
        auto calling = common_chat_peg_parse(tolerant, closed, !is_whole, params);
        if (is_blank(calling.content) && !(is_whole && calling.tool_calls.empty())) {
            if (!is_whole) {
                calling.tool_calls.clear();
            }
            calling.content.clear();
            return calling;
        }
        searched = start + 1;
    }
    for (const auto & it : openers_in_reasoning) {
        if (const auto start = string_find_partial_stop(message.reasoning_content, it); !is_whole && start != std::string::npos) {
            message.reasoning_content.erase(start);
        }
    }
    return message;
}

// The end of a reply that the parser holds back while it waits for more, such as a call with no name yet.
std::string reply_format::unfinished_end(const common_chat_input & reply, bool has_calls) const {
    common_peg_parse_context context(opening + reply.text, COMMON_PEG_PARSE_FLAG_LENIENT | COMMON_PEG_PARSE_FLAG_COMPLETE);
    const auto result = tolerant.parse(context);
    if (!result.need_more_input() || has_calls) {
        return {};
    }
    size_t shown = opening.size();
    context.ast.visit(result, [&](const common_peg_ast_node & node) {
        if (node.tag == tags::CONTENT || node.tag == tags::REASONING) {
            shown = std::max(shown, node.end);
        }
    });
    for (auto rest = context.input.substr(shown);;) {
        const auto bare = string_strip(rest);
        const auto is_whole = [&](const std::string & it) { return string_starts_with(bare, it); };
        const auto is_begun = [&](const std::string & it) { return string_starts_with(it, bare); };
        if (bare.empty() || std::any_of(markup.begin(), markup.end(), is_begun)) {
            return {};
        }
        const auto next = std::find_if(markup.begin(), markup.end(), is_whole);
        if (next == markup.end()) {
            return rest;
        }
        rest.erase(0, rest.find(*next) + next->size());
    }
}

} // namespace lh
