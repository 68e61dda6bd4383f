// An editable copy of one of upstream's PEG parsers, made through its public interface. It matches only text:
// upstream makes nodes for tokens only if it is given the model along with the template.
#pragma once

#include "peg-parser.h"

#include <deque>
#include <functional>
#include <string>
#include <variant>
#include <vector>

namespace lh {

class peg_graph {
  public:
    using id = common_peg_parser_id;
    using ids = std::vector<id>;

    explicit peg_graph(const common_peg_arena & arena);
    common_peg_arena build() const;

    id root;

    // References to nodes stay valid while others are added.
    common_peg_parser_variant & operator[](id node) { return nodes[node]; }
    template <typename Kind> Kind * as(id node) { return std::get_if<Kind>(&nodes[node]); }
    template <typename Kind> const Kind * as(id node) const { return std::get_if<Kind>(&nodes[node]); }
    bool has_tag(id node, const std::string & tag) const;
    ids children(id node) const;

    // Meets each node once, a parent before its children, and descends where `visit` returns true.
    void walk(id from, const std::function<bool(id)> & visit) const;
    // The nodes of this tag, in the order of the text.
    ids tagged(id from, const std::string & tag) const;
    // The first literal that is more than white space, or an empty string.
    std::string first_literal(id from) const;
    // The texts at which an `until` node stops. Empty for any other node.
    std::vector<std::string> delimiters(id node) const;
    // The texts that begin a call, in the formats whose own grammar scans for those.
    const std::vector<std::string> & starts() const { return scanned_starts; }

    id add(common_peg_parser_variant node);
    id literal(std::string text) { return add(common_peg_literal_parser{ std::move(text) }); }
    id sequence(ids children) { return add(common_peg_sequence_parser{ std::move(children) }); }
    id choice(ids children) { return add(common_peg_choice_parser{ std::move(children) }); }
    id optional(id child) { return add(common_peg_repetition_parser{ child, 0, 1 }); }
    id repeated(id child) { return add(common_peg_repetition_parser{ child, 0, -1 }); }
    id space() { return add(common_peg_space_parser{}); }
    id until(const std::vector<std::string> & delimiters);
    id tag(std::string name, id child) { return add(common_peg_tag_parser{ child, std::move(name) }); }

  private:
    std::vector<std::string> spell(id node) const;

    std::deque<common_peg_parser_variant> nodes;
    std::vector<std::string> scanned_starts;
};

} // namespace lh
