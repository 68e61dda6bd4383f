#include "peg_graph.h"

#include "common.h"
#include "unicode.h"

#include <algorithm>
#include <type_traits>
#include <unordered_set>
#include <utility>

namespace lh {

namespace {

template <typename Node, typename = void> constexpr bool has_child = false;
template <typename Node> constexpr bool has_child<Node, std::void_t<decltype(Node::child)>> = true;
template <typename Node, typename = void> constexpr bool has_children = false;
template <typename Node> constexpr bool has_children<Node, std::void_t<decltype(Node::children)>> = true;

void list_words(const common_trie & trie, size_t at, const std::string & prefix, std::vector<std::string> & words) {
    if (trie.nodes[at].pattern >= 0) {
        words.push_back(prefix);
    }
    for (const auto & [symbol, next] : trie.nodes[at].children) {
        list_words(trie, next, prefix + common_unicode_cpt_to_utf8(symbol.value), words);
    }
}

} // namespace

// Most of an arena's nodes are left over from building it, and are not copied.
peg_graph::peg_graph(const common_peg_arena & arena) : root(arena.root()), nodes(arena.size()) {
    walk(root, [&](id node) {
        nodes[node] = arena.get(node);
        return true;
    });
    // A grammar that scans for a rule's start would also find it in the reasoning, so it becomes a trigger.
    walk(root, [&](id node) {
        if (auto * rule = as<common_peg_rule_parser>(node); rule && rule->start != COMMON_PEG_INVALID_PARSER_ID) {
            nodes[rule->start] = arena.get(rule->start);
            const auto texts = spell(rule->start);
            scanned_starts.insert(scanned_starts.end(), texts.begin(), texts.end());
            rule->start = rule->rest = COMMON_PEG_INVALID_PARSER_ID;
        }
        return true;
    });
}

// Every text that is matched by literals, and by sequences and choices of them.
std::vector<std::string> peg_graph::spell(id node) const {
    if (const auto * literal = as<common_peg_literal_parser>(node)) {
        return { literal->literal };
    }
    const bool is_choice = as<common_peg_choice_parser>(node);
    std::vector<std::string> texts(is_choice ? 0 : 1);
    for (const auto child : children(node)) {
        const auto heads = is_choice ? std::vector<std::string>(1) : std::exchange(texts, {});
        for (const auto & tail : spell(child)) {
            for (const auto & head : heads) {
                texts.push_back(head + tail);
            }
        }
    }
    return texts;
}

// An arena takes new nodes only from a builder, which gives out ids in order. So it is filled with
// blanks, which are then overwritten.
common_peg_arena peg_graph::build() const {
    common_peg_parser_builder builder;
    for (size_t count = 0; count < nodes.size(); ++count) {
        builder.eps();
    }
    ids used;
    walk(root, [&](id node) {
        used.push_back(node);
        if (const auto * rule = as<common_peg_rule_parser>(node)) {
            builder.rule(rule->name, common_peg_parser(rule->child, builder), rule->trigger);
        }
        return true;
    });
    builder.set_root(common_peg_parser(root, builder));
    auto arena = builder.build();
    for (const auto node : used) {
        arena.get(node) = nodes[node];
    }
    return arena;
}

bool peg_graph::has_tag(id node, const std::string & tag) const {
    const auto * found = as<common_peg_tag_parser>(node);
    return found && found->tag == tag;
}

peg_graph::ids peg_graph::children(id node) const {
    const auto list = [](const auto & kind) -> ids {
        using Kind = std::decay_t<decltype(kind)>;
        if constexpr (has_children<Kind>) {
            return kind.children;
        } else if constexpr (has_child<Kind>) {
            return { kind.child };
        } else if constexpr (std::is_same_v<Kind, common_peg_until_parser>) {
            ids parts;
            for (const auto & branch : kind.branches) {
                parts.insert(parts.end(), { kind.content, branch.delimiter, branch.rest });
            }
            parts.erase(std::remove(parts.begin(), parts.end(), COMMON_PEG_INVALID_PARSER_ID), parts.end());
            return kind.include ? parts : ids{};
        } else {
            return {};
        }
    };
    return std::visit(list, nodes[node]);
}

void peg_graph::walk(id from, const std::function<bool(id)> & visit) const {
    std::unordered_set<id> seen;
    for (ids pending{ from }; !pending.empty();) {
        const auto node = pending.back();
        pending.pop_back();
        if (seen.insert(node).second && visit(node)) {
            const auto below = children(node);
            pending.insert(pending.end(), below.rbegin(), below.rend());
        }
    }
}

peg_graph::ids peg_graph::tagged(id from, const std::string & tag) const {
    ids found;
    walk(from, [&](id node) {
        if (has_tag(node, tag)) {
            found.push_back(node);
        }
        return true;
    });
    return found;
}

std::string peg_graph::first_literal(id from) const {
    std::string first;
    walk(from, [&](id node) {
        const auto * literal = as<common_peg_literal_parser>(node);
        if (first.empty() && literal && !string_strip(literal->literal).empty()) {
            first = literal->literal;
        }
        return first.empty();
    });
    return first;
}

std::vector<std::string> peg_graph::delimiters(id node) const {
    std::vector<std::string> words;
    if (const auto * until = as<common_peg_until_parser>(node)) {
        list_words(until->matcher, 0, "", words);
    }
    return words;
}

peg_graph::id peg_graph::until(const std::vector<std::string> & delimiters) {
    common_peg_until_parser parser;
    for (const auto & delimiter : delimiters) {
        parser.branches.push_back({ literal(delimiter) });
    }
    parser.matcher = common_trie(delimiters);
    return add(std::move(parser));
}

peg_graph::id peg_graph::add(common_peg_parser_variant node) {
    nodes.push_back(std::move(node));
    return nodes.size() - 1;
}

} // namespace lh
