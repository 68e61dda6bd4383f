// GBNF for a call's arguments in any order. Upstream's rules keep to the schema's order, so a model
// that has written a later argument could no longer write an earlier one.
#pragma once

#include "json-schema-to-grammar.h"

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace lh {

class argument_grammar {
  public:
    struct member {
        std::string rule;
        bool is_required;
        // It may come several times, as the properties that a schema does not list.
        bool repeats = false;
    };

    // Whether values may also have Python's quotes, `True`, `False` and `None`.
    bool allows_python = false;

    // A rule for `members` in any order, with `separator` between them, or also before the first.
    std::string any_order(const std::vector<member> & members, const std::string & separator, bool separates_first);

    // A rule for a JSON value. `upstream` writes those for its strings and integers.
    std::string json(const common_chat_schema & schema, const common_grammar_builder & upstream);

    // The rules that have been named so far.
    const std::string & text() const { return rules; }

  private:
    std::string value(const common_chat_schema & schema, bool is_variant, const common_grammar_builder & upstream);
    std::string object(const common_chat_schema_object & schema, bool is_variant, const common_grammar_builder & upstream);
    std::string any_value(const common_grammar_builder & upstream);
    std::string python_scalar(const common_chat_schema & schema) const;
    std::string python_constant(const common_json & constant) const;
    std::string unlisted_key(const common_chat_schema_object & schema);
    bool afford_subsets_of(size_t members, size_t most_members);

    std::string new_name();
    std::string define(const std::string & name, const std::string & body);
    std::string define(const std::string & body) { return define(new_name(), body); }

    std::string rules;
    // The names of these rules, once they are defined.
    std::string number;
    std::string any;
    size_t names = 0;
    size_t subsets = 0;
    // By their targets, since the references of two tools may have the same name.
    std::map<std::pair<const common_chat_schema *, bool>, std::string> references;
};

} // namespace lh
