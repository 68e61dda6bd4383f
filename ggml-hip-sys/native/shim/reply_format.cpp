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

bool is_trigger(const peg_graph & graph, id node) {
    const auto * rule = graph.as<common_peg_rule_parser>(node);
    return rule && rule->trigger;
}

// Whether the node stands for all of a reply's calls.
bool is_calls(const peg_graph & graph, id node) {
    const auto parts = graph.children(node);
    if (const auto * rule = graph.as<common_peg_rule_parser>(node)) {
        return rule->trigger || rule->name == "tool-calls";
    }
    // A call may begin in several ways.
    if (graph.as<common_peg_choice_parser>(node)) {
        return !parts.empty() && std::all_of(parts.begin(), parts.end(), [&](id part) { return is_trigger(graph, part); });
    }
    // Inkling writes a header and the tool's name before the trigger.
    return node != graph.root && parts.size() == 3 && graph.as<common_peg_until_parser>(parts[1]) && is_trigger(graph, parts[2]);
}

id find_calls(const peg_graph & graph) {
    id calls = NONE;
    graph.walk(graph.root, [&](id node) {
        if (calls == NONE && is_calls(graph, node)) {
            calls = node;
        }
        return calls == NONE;
    });
    return calls;
}

// The text with which calls usually begin. Of several ways, that is the last.
std::string find_opener(const peg_graph & graph, id calls) {
    const auto usual = graph.as<common_peg_choice_parser>(calls) ? graph.children(calls).back() : calls;
    if (graph.starts().empty() || !is_trigger(graph, usual)) {
        return graph.first_literal(usual);
    }
    std::string opener;
    for (const auto part : graph.children(graph.children(usual).front())) {
        const auto * literal = graph.as<common_peg_literal_parser>(part);
        if (!literal) {
            break;
        }
        opener += literal->literal;
    }
    return opener;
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
        return !is_trigger(graph, node);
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
                           const llama_vocab * vocab) :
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
        opener = find_opener(graph, calls);
        has_header = graph.as<common_peg_sequence_parser>(calls);
        mend_call_syntax(graph, calls, opening, vocab);
    }
    find_triggers(graph, session, inputs.tool_choice);
    if (!graph.tagged(graph.root, tags::TOOL_ARG).empty()) {
        // Only this format's mapper turns Python's values into JSON.
        if (params.format == COMMON_CHAT_FORMAT_PEG_NATIVE) {
            allow_python_values(graph, arguments);
        }
        allow_tight_tags(graph);
        allow_any_order(graph, inputs.tools, arguments);
    }
    keep_calls_from_ending_reasoning(graph);
    if (!session.grammar().empty() && !has_bare_json_calls()) {
        const bool allows_text = is_lazy() || inputs.tool_choice != COMMON_CHAT_TOOL_CHOICE_REQUIRED ||
                                 inputs.continue_final_message != COMMON_CHAT_CONTINUATION_NONE;
        gbnf = write_grammar(allows_text ? graph : without_text(graph), arguments, is_lazy());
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

void reply_format::find_triggers(const peg_graph & graph, const common_chat_session & session,
                                 common_chat_tool_choice tool_choice) {
    common_params_sampling sampling;
    session.apply_sampling(sampling);
    lazy = sampling.grammar_lazy;
    call_triggers = std::move(sampling.grammar_triggers);
    if (tool_choice != COMMON_CHAT_TOOL_CHOICE_AUTO) {
        return;
    }
    for (const auto & start : graph.starts()) {
        lazy = true;
        call_triggers.push_back({ COMMON_GRAMMAR_TRIGGER_TYPE_WORD, start });
        begins_in_opening |= !opening.empty() && string_starts_with(start, opening);
    }
}

// Upstream's trigger for those would make a call of any answer in JSON that begins with a name.
bool reply_format::has_bare_json_calls() const {
    return lazy && call_triggers.size() == 1 && call_triggers[0].type == COMMON_GRAMMAR_TRIGGER_TYPE_PATTERN &&
           string_starts_with(call_triggers[0].value, R"(\{)");
}

bool reply_format::grammar_has_whole_calls() const {
    // A pattern may need text before the call.
    const auto is_pattern = [](const common_grammar_trigger & trigger) {
        return trigger.type != COMMON_GRAMMAR_TRIGGER_TYPE_WORD && trigger.type != COMMON_GRAMMAR_TRIGGER_TYPE_TOKEN;
    };
    return !grammar_has_opening() && !has_header && std::none_of(call_triggers.begin(), call_triggers.end(), is_pattern);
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
        const auto until = graph.children(reasoning).front();
        auto ends = graph.delimiters(until);
        if (std::count(ends.begin(), ends.end(), bare_opener) == 0) {
            continue;
        }
        const auto openers = std::stable_partition(ends.begin(), ends.end(), [&](auto & it) { return contains(it, closer); });
        std::transform(openers, ends.end(), std::back_inserter(openers_in_reasoning), string_strip);
        ends.erase(openers, ends.end());
        graph[until] = graph[graph.until(ends)];
    }
}

void reply_format::keep_all_text(peg_graph & graph, id calls) const {
    // A model may close reasoning that it has not opened.
    const auto stray_closer = graph.optional(graph.literal(closer));

    // Text that the parser would skip.
    peg_graph::ids skipped;
    graph.walk(graph.root, [&](id node) {
        if (const auto * until = graph.as<common_peg_until_parser>(node); until && !until->include) {
            skipped.push_back(node);
        }
        return node != calls && !graph.as<common_peg_tag_parser>(node) && !graph.as<common_peg_atomic_parser>(node);
    });
    for (const auto node : skipped) {
        const auto kept = graph.add(graph[node]);
        graph[node] = graph.delimiters(kept) == std::vector{ closer } ?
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
