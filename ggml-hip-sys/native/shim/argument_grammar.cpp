#include "argument_grammar.h"

#include "common.h"

#include <algorithm>

namespace lh {

namespace {

// To know which members have come takes two rules for each subset of them. These limit the members
// of one list that are followed so, and the subsets in a whole grammar.
constexpr size_t MAX_FOLLOWED = 8;
constexpr size_t MAX_FOLLOWED_REQUIRED = 10;
constexpr size_t MAX_SUBSETS = 8192;
// So few take hardly more rules than a fixed order does.
constexpr size_t ALWAYS_FOLLOWED = 3;

constexpr const char * COMMA = R"("," space)";
// Upstream's exponent may have 16 digits, and then the number is no double.
constexpr const char * NUMBER = R"("-"? ("0" | [1-9] [0-9]{0,15}) ("." [0-9]{1,16})? )"
                                R"(([eE] ("-" [0-9]{1,3} | "+"? ([01]? [0-9]{1,2} | "2" [0-8] [0-9])))?)";
constexpr const char * ESCAPE = R"("\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))";
constexpr const char * UNESCAPED = R"("\\\x00-\x1F)";

bool is_object(const common_chat_schema & schema) {
    const auto * reference = dynamic_cast<const common_chat_schema_ref *>(&schema);
    return (reference ? reference->target : &schema)->kind() == common_chat_schema::KIND_OBJECT;
}

std::string either(const std::vector<std::string> & alternatives) {
    return string_join(alternatives, " | ");
}

} // namespace

// The rules form an automaton. Its state is the subset of the followed members that have come. If
// the required ones are too many for that, they keep their order and the state is their count.
// A member that is not followed may come anywhere, and so also twice.
std::string argument_grammar::any_order(const std::vector<member> & members, const std::string & separator,
                                        bool separates_first) {
    const auto count = [&](auto has) { return size_t(std::count_if(members.begin(), members.end(), has)); };
    const size_t required = count([](const member & it) { return it.is_required; });
    const bool follows_all = afford_subsets_of(count([](const member & it) { return !it.repeats; }), MAX_FOLLOWED);
    const bool has_subsets = follows_all || afford_subsets_of(required, MAX_FOLLOWED_REQUIRED);

    std::vector<std::string> followed, others;
    for (const auto & it : members) {
        if (it.is_required) {
            followed.push_back(it.rule);
        }
    }
    for (const auto & it : members) {
        if (!it.is_required) {
            (follows_all && !it.repeats ? followed : others).push_back(it.rule);
        }
    }
    const auto other = others.empty() ? "" : define(either(others));
    const auto name = new_name();
    const auto next = [&](size_t state) { return name + "-next-" + std::to_string(state); };
    const auto rest = [&](size_t state) { return name + "-rest-" + std::to_string(state); };

    const size_t states = has_subsets ? size_t(1) << followed.size() : required + 1;
    const size_t complete = has_subsets ? (size_t(1) << required) - 1 : required;
    for (size_t state = 0; state < states; ++state) {
        std::vector<std::string> steps;
        for (size_t index = 0; has_subsets && index < followed.size(); ++index) {
            if (const size_t after = state | size_t(1) << index; after != state) {
                steps.push_back(followed[index] + " " + rest(after));
            }
        }
        if (!has_subsets && state < required) {
            steps.push_back(followed[state] + " " + rest(state + 1));
        }
        if (!other.empty()) {
            steps.push_back(other + " " + rest(state));
        }
        if (steps.empty()) {
            define(rest(state), R"("")");
            continue;
        }
        const bool may_end = (state & complete) == complete;
        define(next(state), either(steps));
        define(rest(state), "(" + separator + " " + next(state) + (may_end ? ")?" : ")"));
    }
    return separates_first || members.empty() ? rest(0) : define(next(0) + (required == 0 ? "?" : ""));
}

bool argument_grammar::afford_subsets_of(size_t members, size_t most_members) {
    if (members <= ALWAYS_FOLLOWED) {
        return true;
    }
    const bool can = members <= most_members && subsets + (size_t(1) << members) <= MAX_SUBSETS;
    subsets += can ? size_t(1) << members : 0;
    return can;
}

std::string argument_grammar::json(const common_chat_schema & schema, const common_grammar_builder & upstream) {
    return value(schema, false, upstream);
}

std::string argument_grammar::value(const common_chat_schema & schema, bool is_variant,
                                    const common_grammar_builder & upstream) {
    if (const auto * reference = dynamic_cast<const common_chat_schema_ref *>(&schema)) {
        const auto [entry, is_new] = references.try_emplace({ reference->target, is_variant }, new_name());
        return is_new ? define(entry->second, value(*reference->target, is_variant, upstream)) : entry->second;
    }
    if (const auto * any_of = dynamic_cast<const common_chat_schema_any_of *>(&schema)) {
        const auto & children = any_of->children;
        const auto objects = std::count_if(children.begin(), children.end(), [](auto & it) { return is_object(*it); });
        std::vector<std::string> alternatives;
        for (const auto & child : children) {
            alternatives.push_back(value(*child, objects > 1 && is_object(*child), upstream));
        }
        return define(either(alternatives));
    }
    if (const auto * tuple = dynamic_cast<const common_chat_schema_tuple *>(&schema)) {
        std::vector<std::string> items;
        for (const auto & item : tuple->items) {
            items.push_back(value(*item, false, upstream));
        }
        return define(R"("[" space )" + string_join(items, std::string(" ") + COMMA + " ") + R"( space "]")");
    }
    if (const auto * array = dynamic_cast<const common_chat_schema_array *>(&schema); array && array->max_items != 0) {
        const auto item = value(*array->items, false, upstream);
        const auto least = std::to_string(std::max(array->min_items - 1, 0));
        const auto most = array->max_items < 0 ? "" : std::to_string(array->max_items - 1);
        const auto more = array->max_items == 1 ? "" : std::string(" (") + COMMA + " " + item + "){" + least + "," + most + "}";
        return define(R"("[" space ()" + item + more + (array->min_items == 0 ? ")?" : ")") + R"( space "]")");
    }
    if (const auto * found = dynamic_cast<const common_chat_schema_object *>(&schema)) {
        return object(*found, is_variant, upstream);
    }
    if (schema.kind() == common_chat_schema::KIND_NUMBER) {
        return number.empty() ? number = define(NUMBER) : number;
    }
    if (schema.kind() == common_chat_schema::KIND_ANY) {
        return any_value(upstream);
    }
    const auto scalar = upstream.add_schema(new_name(), schema);
    const auto python = python_scalar(schema);
    return python.empty() ? scalar : define(scalar + python);
}

std::string argument_grammar::any_value(const common_grammar_builder & upstream) {
    if (!any.empty()) {
        return any;
    }
    any = new_name();
    const auto list = [](const std::string & item) { return " space (" + item + " (" + COMMA + " " + item + ")*)? space "; };
    const auto text = json(common_chat_schema_string(), upstream);
    return define(any, either({
        R"("{")" + list(text + R"( space ":" space )" + any) + R"("}")",
        R"("[")" + list(any) + R"("]")",
        text,
        json(common_chat_schema_number(), upstream),
        json(common_chat_schema_boolean(), upstream),
        json(common_chat_schema_null(), upstream),
    }));
}

// These two give further alternatives, each after a `|`.
std::string argument_grammar::python_scalar(const common_chat_schema & schema) const {
    std::vector<common_json> constants;
    if (const auto * text = dynamic_cast<const common_chat_schema_string *>(&schema)) {
        const bool is_any = text->pattern.empty() && text->min_length == 0 && text->max_length < 0;
        return allows_python && is_any ? R"( | "'" ([^'\\\x00-\x1F] | "\\" ['\\nrt])* "'")" : "";
    } else if (const auto * listed = dynamic_cast<const common_chat_schema_enum *>(&schema)) {
        constants = listed->values;
    } else if (schema.kind() == common_chat_schema::KIND_BOOLEAN) {
        constants.emplace_back(true);
        constants.emplace_back(false);
    } else if (schema.kind() == common_chat_schema::KIND_NULL) {
        constants.emplace_back(nullptr);
    }
    std::string alternatives;
    for (const auto & constant : constants) {
        alternatives += python_constant(constant);
    }
    return alternatives;
}

std::string argument_grammar::python_constant(const common_json & constant) const {
    const auto json = constant.dump();
    std::string python = json == "true" ? "True" : json == "false" ? "False" : json == "null" ? "None" : "";
    if (constant.is_string() && json.find_first_of("'\\") == std::string::npos) {
        python = "'" + constant.get<std::string>() + "'";
    }
    return allows_python && !python.empty() ? " | " + gbnf_format_literal(python) : "";
}

std::string argument_grammar::object(const common_chat_schema_object & schema, bool is_variant,
                                     const common_grammar_builder & upstream) {
    const auto pair = [&](const std::string & key, const common_chat_schema & of) {
        return define(key + R"( space ":" space )" + value(of, false, upstream));
    };
    // A union's variant begins with what it requires, its tag first. Otherwise the matcher would have
    // to follow all variants at once, and their number multiplies with each union that is nested.
    std::vector<std::string> leading;
    std::vector<member> members;
    for (const auto & property : schema.properties) {
        const common_json key(property.name);
        const auto rule = pair("(" + gbnf_format_literal(key.dump()) + python_constant(key) + ")", *property.schema);
        if (is_variant && property.required) {
            leading.push_back(rule);
        } else {
            members.push_back({ rule, property.required });
        }
    }
    if (schema.additional_properties) {
        members.push_back({ pair(unlisted_key(schema), *schema.additional_properties), false, true });
    }
    const auto body = string_join(leading, std::string(" ") + COMMA + " ") + " " + any_order(members, COMMA, !leading.empty());
    return define(R"("{" space )" + body + R"( space "}")");
}

// A rule for each node of a trie of the listed names. A name that needs an escape is not kept out.
std::string argument_grammar::unlisted_key(const common_chat_schema_object & schema) {
    struct node {
        std::map<std::string, size_t> children;
        bool is_name = false;
    };
    std::vector<node> trie(1);
    for (const auto & property : schema.properties) {
        const auto & name = property.name;
        if (common_json(name).dump() != '"' + name + '"') {
            continue;
        }
        size_t at = 0;
        for (size_t start = 0, end = 1; start < name.size(); start = end++) {
            while (end < name.size() && (name[end] & 0xC0) == 0x80) {
                ++end;
            }
            at = trie[at].children.try_emplace(name.substr(start, end - start), trie.size()).first->second;
            trie.resize(std::max(trie.size(), at + 1));
        }
        trie[at].is_name = true;
    }

    const auto any_but = [](const std::string & characters) {
        return std::string("([^") + UNESCAPED + characters + "] | " + ESCAPE + ")";
    };
    const auto tail = define(any_but("") + R"(* "\"")");
    const auto name = new_name();
    const auto rule = [&](size_t at) { return name + "-" + std::to_string(at); };
    for (size_t at = 0; at < trie.size(); ++at) {
        std::vector<std::string> alternatives;
        std::string taken;
        for (const auto & [character, child] : trie[at].children) {
            alternatives.push_back(gbnf_format_literal(character) + " " + rule(child));
            taken += character.size() > 1 ? character : string_format("\\x%02X", character[0]);
        }
        alternatives.push_back(any_but(taken) + " " + tail);
        if (!trie[at].is_name) {
            alternatives.push_back(R"("\"")");
        }
        define(rule(at), either(alternatives));
    }
    return R"("\"" )" + rule(0);
}

std::string argument_grammar::new_name() {
    return "arguments-" + std::to_string(names++);
}

std::string argument_grammar::define(const std::string & name, const std::string & body) {
    rules += name + " ::= " + body + "\n";
    return name;
}

} // namespace lh
