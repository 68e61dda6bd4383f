#include "tagged_arguments.h"

#include "chat-peg-parser.h"

#include <algorithm>
#include <optional>
#include <set>
#include <unordered_map>

namespace lh {

namespace {

using id = peg_graph::id;
using tags = common_chat_peg_builder;

// What a node matches, if that is nothing but arguments and what stands between them.
struct argument_list {
    std::set<id> arguments;
    std::set<id> required;
    bool has_space = false;
    bool has_comma = false;

    void append(const argument_list & other) {
        arguments.insert(other.arguments.begin(), other.arguments.end());
        required.insert(other.required.begin(), other.required.end());
        has_space |= other.has_space;
        has_comma |= other.has_comma;
    }
};

class reorderer {
  public:
    reorderer(peg_graph & graph, const std::vector<common_chat_tool> & tools, argument_grammar & grammar) :
        graph(graph), grammar(grammar) {
        for (const auto & tool : tools) {
            schemas[tool.name] = common_chat_schema_from_json(common_json::parse(tool.parameters));
        }
    }

    // Some formats nest lists, for the fields of an argument.
    void rewrite(id from, bool is_nested) {
        graph.walk(from, [&](id node) {
            if (graph.has_tag(node, tags::TOOL_NAME)) {
                tool = graph.first_literal(node);
            }
            if (auto * sequence = graph.as<common_peg_sequence_parser>(node)) {
                rewrite_run(sequence->children, is_nested);
            } else if (auto * tag = graph.as<common_peg_tag_parser>(node)) {
                peg_graph::ids only{ tag->child };
                rewrite_run(only, is_nested);
                tag->child = only.front();
            }
            return !finished.count(node);
        });
    }

  private:
    void rewrite_run(peg_graph::ids & nodes, bool is_nested) {
        const auto has_arguments = [&](id node) { return list_of(node) && !list_of(node)->arguments.empty(); };
        const auto first = std::find_if(nodes.begin(), nodes.end(), has_arguments);
        if (first == nodes.end()) {
            return;
        }
        for (auto before = nodes.begin(); before != first && !is_nested; ++before) {
            note_tool(*before);
        }
        auto end = std::find_if_not(first, nodes.end(), [&](id node) { return list_of(node).has_value(); });
        while (!has_arguments(end[-1])) {
            --end;
        }
        argument_list list;
        std::for_each(first, end, [&](id node) { list.append(*list_of(node)); });
        *first = unordered(list, is_nested);
        nodes.erase(first + 1, end);
    }

    id unordered(const argument_list & list, bool is_nested) {
        peg_graph::ids rules;
        std::vector<argument_grammar::member> members;
        for (const auto argument : list.arguments) {
            const auto * property = is_nested ? nullptr : property_of(argument);
            const auto name = "argument-" + std::to_string(argument);
            rules.push_back(graph.add(common_peg_rule_parser{ name, argument, false }));
            members.push_back({ name, property ? property->required : list.required.count(argument) > 0 });
            if (property && !property->schema->may_be_string()) {
                read_as_json(argument);
            }
        }
        for (const auto argument : list.arguments) {
            rewrite(argument, true);
        }
        const auto any = graph.choice(rules);
        const auto more = graph.sequence({ graph.literal(list.has_comma ? "," : ""), graph.space(), any });
        const auto parser = list.has_comma ? graph.optional(graph.sequence({ any, graph.repeated(more) })) : graph.repeated(more);
        const auto separator = list.has_comma ? R"("," space)" : list.has_space ? "space" : "";
        const auto node = graph.add(common_peg_gbnf_parser{ parser, grammar.any_order(members, separator, !list.has_comma) });
        finished.insert(node);
        return node;
    }

    // Kimi K3's parser takes every argument whose schema has no `type` of its own for a string.
    void read_as_json(id argument) {
        const auto & parts = graph.children(graph.as<common_peg_tag_parser>(argument)->child);
        for (const auto part : parts) {
            if (graph.has_tag(part, tags::TOOL_ARG_STRING_VALUE)) {
                graph.as<common_peg_tag_parser>(part)->tag = tags::TOOL_ARG_VALUE;
            }
        }
    }

    void note_tool(id node) {
        for (const auto name : graph.tagged(node, tags::TOOL_NAME)) {
            tool = graph.first_literal(name);
        }
    }

    const common_chat_schema_property * property_of(id argument) const {
        const auto schema = schemas.find(tool);
        const auto * object =
            schema == schemas.end() ? nullptr : dynamic_cast<const common_chat_schema_object *>(schema->second.root.get());
        const auto names = graph.tagged(argument, tags::TOOL_ARG_NAME);
        if (!object || names.empty()) {
            return nullptr;
        }
        const auto name = graph.first_literal(names.front());
        const auto & properties = object->properties;
        const auto found = std::find_if(properties.begin(), properties.end(), [&](auto & it) { return it.name == name; });
        return found == properties.end() ? nullptr : &*found;
    }

    const std::optional<argument_list> & list_of(id node) {
        // An entry starts as no list, which ends the recursion through a rule such as a JSON value's.
        const auto [entry, is_new] = lists.try_emplace(node);
        auto & list = entry->second;
        if (is_new) {
            list = examine(node);
        }
        return list;
    }

    std::optional<argument_list> examine(id node) {
        argument_list list;
        if (graph.has_tag(node, tags::TOOL_ARG)) {
            list.arguments = list.required = { node };
            return list;
        }
        const auto * literal = graph.as<common_peg_literal_parser>(node);
        const auto * repetition = graph.as<common_peg_repetition_parser>(node);
        const bool is_choice = graph.as<common_peg_choice_parser>(node);
        list.has_comma = literal && literal->literal == ",";
        list.has_space = graph.as<common_peg_space_parser>(node);
        if (!list.has_comma && !list.has_space && !repetition && !is_choice && !graph.as<common_peg_sequence_parser>(node) &&
            !graph.as<common_peg_rule_parser>(node) && !graph.as<common_peg_epsilon_parser>(node)) {
            return std::nullopt;
        }
        const auto children = graph.children(node);
        for (const auto child : children) {
            if (!list_of(child)) {
                return std::nullopt;
            }
            list.append(*list_of(child));
        }
        // Only a choice between the orders of the same arguments requires any.
        const auto requires_less = [&](id child) { return list_of(child)->required.size() < list.required.size(); };
        if ((repetition && repetition->min_count == 0) ||
            (is_choice && std::any_of(children.begin(), children.end(), requires_less))) {
            list.required.clear();
        }
        return list;
    }

    peg_graph & graph;
    argument_grammar & grammar;
    std::map<std::string, common_chat_schema_document> schemas;
    // The one whose name was met last.
    std::string tool;
    std::unordered_map<id, std::optional<argument_list>> lists;
    std::set<id> finished;
};

// A tag with and without the white space at each of its ends, the longest first.
std::vector<std::string> spellings(const std::string & tag) {
    const auto bare = string_strip(tag);
    const auto start = tag.find(bare);
    std::vector<std::string> all;
    for (const auto & it : { tag, tag.substr(0, start + bare.size()), tag.substr(start), bare }) {
        if (std::find(all.begin(), all.end(), it) == all.end()) {
            all.push_back(it);
        }
    }
    return all;
}

} // namespace

void allow_any_order(peg_graph & graph, const std::vector<common_chat_tool> & tools, argument_grammar & grammar) {
    reorderer(graph, tools, grammar).rewrite(graph.root, false);
}

void allow_python_values(peg_graph & graph, argument_grammar & grammar) {
    std::vector<common_peg_schema_parser *> values;
    graph.walk(graph.root, [&](id node) {
        if (auto * schema = graph.as<common_peg_schema_parser>(node)) {
            values.push_back(schema);
        }
        return true;
    });
    if (values.empty()) {
        return;
    }
    grammar.allows_python = true;
    const auto value = graph.add(common_peg_rule_parser{ "python-style-value", {}, false });
    const auto separator = graph.choice({ graph.literal(","), graph.literal(":") });
    const auto items = graph.repeated(graph.sequence({ graph.space(), value, graph.space(), graph.optional(separator) }));
    const auto between = [&](const char * open, id inner, const char * close) {
        return graph.sequence({ graph.literal(open), inner, graph.literal(close) });
    };
    graph.as<common_peg_rule_parser>(value)->child = graph.choice({
        values.front()->child, // any JSON
        graph.literal("True"),
        graph.literal("False"),
        graph.literal("None"),
        between("'", graph.add(common_peg_string_parser{ '\'' }), "'"),
        between("[", items, "]"),
        between("{", items, "}"),
    });
    for (auto * schema : values) {
        schema->child = value;
    }
}

// A string may well hold the bare closing tag, as in an XML file. So that ends it only before more of the call.
void allow_tight_tags(peg_graph & graph) {
    std::set<std::string> followers;
    for (const auto * tag : { tags::TOOL_ARG, tags::TOOL_CLOSE }) {
        for (const auto node : graph.tagged(graph.root, tag)) {
            followers.insert(string_strip(graph.first_literal(node)));
        }
    }
    followers.erase("");
    peg_graph::ids literals;
    for (const auto & follower : followers) {
        literals.push_back(graph.literal(follower));
    }
    const auto goes_on = graph.add(common_peg_and_parser{ graph.sequence({ graph.space(), graph.choice(literals) }) });

    std::set<std::string> closers;
    for (const auto * tag : { tags::TOOL_ARG_OPEN, tags::TOOL_ARG_CLOSE }) {
        for (const auto node : graph.tagged(graph.root, tag)) {
            const auto child = graph.children(node).front();
            const auto last = graph.as<common_peg_sequence_parser>(child) ? graph.children(child).back() : child;
            const auto * literal = graph.as<common_peg_literal_parser>(last);
            if (!literal || string_strip(literal->literal).empty() || spellings(literal->literal).size() == 1) {
                continue;
            }
            const bool closes = graph.has_tag(node, tags::TOOL_ARG_CLOSE);
            peg_graph::ids alternatives;
            for (const auto & spelling : spellings(literal->literal)) {
                const auto text = graph.literal(spelling);
                alternatives.push_back(closes && spelling != literal->literal ? graph.sequence({ text, goes_on }) : text);
            }
            if (closes) {
                closers.insert(literal->literal);
            }
            graph[last] = common_peg_choice_parser{ alternatives };
        }
    }

    graph.walk(graph.root, [&](id node) {
        auto ends = graph.delimiters(node);
        if (ends.size() != 1 || !closers.count(ends.front())) {
            return true;
        }
        if (graph.as<common_peg_until_parser>(node)->include) {
            graph[node] = common_peg_sequence_parser{ graph.children(node) };
            return true;
        }
        const auto all = spellings(ends.front());
        for (auto spelling = all.begin() + 1; spelling != all.end(); ++spelling) {
            for (const auto & follower : followers) {
                ends.push_back(*spelling + follower);
            }
        }
        graph[node] = graph[graph.until(ends)];
        return true;
    });
}

} // namespace lh
