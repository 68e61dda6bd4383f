// Whatever recurses here follows the pattern, which is one of llama.cpp's, and never the text.

#include "pattern.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace lh {
namespace {

constexpr char32_t LAST_CHARACTER = 0x10FFFF;
constexpr uint32_t UNBOUNDED      = UINT32_MAX;

void require_supported(bool supported) {
    if (!supported) {
        throw std::runtime_error("the pattern of this model's pre-tokenizer has syntax that llama-hip does not read");
    }
}

CharacterSet complement(CharacterSet set) {
    std::sort(set.begin(), set.end(), [](CharacterRange a, CharacterRange b) { return a.first < b.first; });
    CharacterSet gaps;
    char32_t     first = 0;
    for (const CharacterRange range : set) {
        if (first < range.first) {
            gaps.push_back({ first, char32_t(range.first - 1) });
        }
        first = std::max(first, char32_t(range.last + 1));
    }
    if (first <= LAST_CHARACTER) {
        gaps.push_back({ first, LAST_CHARACTER });
    }
    return gaps;
}

struct Syntax {
    enum Kind { SET, SEQUENCE, CHOICE, REPEAT, AHEAD, NOT_AHEAD };

    Kind                kind;
    std::vector<Syntax> parts = {};
    uint32_t            set   = 0;
    uint32_t            least = 0;
    uint32_t            most  = 0;
};

class Parser {
  public:
    Parser(std::u32string_view source, std::vector<CharacterSet> & sets) : rest(source), sets(sets) {}

    Syntax whole() {
        Syntax syntax = choice();
        require_supported(rest.empty());
        return syntax;
    }

  private:
    std::u32string_view         rest;
    std::vector<CharacterSet> & sets;

    bool sees(std::u32string_view start) const { return rest.substr(0, start.size()) == start; }

    bool skip(std::u32string_view start) {
        const bool seen = sees(start);
        rest.remove_prefix(seen ? start.size() : 0);
        return seen;
    }

    char32_t take() {
        require_supported(!rest.empty());
        const char32_t character = rest.front();
        rest.remove_prefix(1);
        return character;
    }

    Syntax choice() {
        Syntax options{ Syntax::CHOICE };
        do {
            Syntax sequence{ Syntax::SEQUENCE };
            while (!rest.empty() && !sees(U"|") && !sees(U")")) {
                sequence.parts.push_back(repeated(atom()));
            }
            options.parts.push_back(std::move(sequence));
        } while (skip(U"|"));
        return options;
    }

    Syntax repeated(Syntax part) {
        Syntax repeat{ Syntax::REPEAT };
        if (skip(U"?")) {
            repeat.most = 1;
        } else if (skip(U"*")) {
            repeat.most = UNBOUNDED;
        } else if (skip(U"+")) {
            repeat.least = 1;
            repeat.most  = UNBOUNDED;
        } else if (skip(U"{")) {
            repeat.least = number();
            repeat.most  = !skip(U",") ? repeat.least : sees(U"}") ? UNBOUNDED : number();
            require_supported(skip(U"}") && repeat.least <= repeat.most);
        } else {
            return part;
        }
        repeat.parts.push_back(std::move(part));
        return repeat;
    }

    uint32_t number() {
        uint32_t value = 0;
        do {
            const uint32_t digit = take() - U'0';
            require_supported(digit < 10);
            value = 10 * value + digit;
        } while (!sees(U",") && !sees(U"}"));
        return value;
    }

    Syntax atom() {
        if (skip(U"(?=")) {
            return group(Syntax::AHEAD);
        }
        if (skip(U"(?!")) {
            return group(Syntax::NOT_AHEAD);
        }
        if (skip(U"(?:") || skip(U"(")) {
            return group(Syntax::SEQUENCE);
        }
        if (skip(U"$")) {
            return { Syntax::NOT_AHEAD, { one_of(complement({})) } };
        }
        if (skip(U"[^")) {
            return one_of(complement(bracketed()));
        }
        if (skip(U"[")) {
            return one_of(bracketed());
        }
        require_supported(std::u32string_view(U"^.?*+{").find(rest.front()) == rest.npos);
        return one_of(character());
    }

    Syntax group(Syntax::Kind kind) {
        Syntax syntax{ kind };
        syntax.parts.push_back(choice());
        require_supported(skip(U")"));
        return syntax;
    }

    Syntax one_of(CharacterSet set) {
        sets.push_back(std::move(set));
        return { Syntax::SET, {}, uint32_t(sets.size() - 1) };
    }

    CharacterSet bracketed() {
        CharacterSet set;
        while (!skip(U"]")) {
            const CharacterSet item = character();
            set.insert(set.end(), item.begin(), item.end());
            if (!sees(U"-]") && skip(U"-")) {
                set.back().last = character().front().first;
            }
        }
        return set;
    }

    // llama.cpp has already put ASCII in the place of other white space, and spelled out `\p{..}`.
    CharacterSet character() {
        const bool escaped = skip(U"\\");
        char32_t   only    = take();
        if (escaped) {
            switch (only) {
                case U's': return { { U'\t', U'\r' }, { U' ', U' ' } };
                case U'S': return complement({ { U'\t', U'\r' }, { U' ', U' ' } });
                case U'd': return { { U'0', U'9' } };
                case U'D': return complement({ { U'0', U'9' } });
                case U't': only = U'\t'; break;
                case U'n': only = U'\n'; break;
                case U'v': only = U'\v'; break;
                case U'f': only = U'\f'; break;
                case U'r': only = U'\r'; break;
                default:
                    require_supported(!(U'0' <= only && only <= U'9') && !(U'A' <= only && only <= U'Z') &&
                                      !(U'a' <= only && only <= U'z'));
            }
        }
        return { { only, only } };
    }
};

constexpr uint32_t ACCEPTING_STEP = 0;

uint32_t add(std::vector<Step> & steps, Step step) {
    steps.push_back(step);
    return uint32_t(steps.size() - 1);
}

// Adds the steps that match `syntax` and then go to `next`. Returns the first of them.
uint32_t compile(std::vector<Step> & steps, const Syntax & syntax, uint32_t next) {
    const std::vector<Syntax> & parts = syntax.parts;

    uint32_t first = next;
    switch (syntax.kind) {
        case Syntax::SET:
            return add(steps, { Step::CHARACTER, next, syntax.set });
        case Syntax::AHEAD:
            return add(steps, { Step::IF_AHEAD, next, compile(steps, parts[0], ACCEPTING_STEP) });
        case Syntax::NOT_AHEAD:
            return add(steps, { Step::UNLESS_AHEAD, next, compile(steps, parts[0], ACCEPTING_STEP) });
        case Syntax::SEQUENCE:
            for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
                first = compile(steps, *part, first);
            }
            break;
        case Syntax::CHOICE:
            first = compile(steps, parts.back(), next);
            for (auto part = parts.rbegin() + 1; part != parts.rend(); ++part) {
                first = add(steps, { Step::EITHER, compile(steps, *part, next), first });
            }
            break;
        case Syntax::REPEAT:
            if (syntax.most == UNBOUNDED) {
                first               = add(steps, { Step::EITHER, next, next });
                const uint32_t body = compile(steps, parts[0], first);
                steps[first].next   = body;
            } else {
                for (uint32_t count = syntax.least; count < syntax.most; count++) {
                    first = add(steps, { Step::EITHER, compile(steps, parts[0], first), next });
                }
            }
            for (uint32_t count = 0; count < syntax.least; count++) {
                first = compile(steps, parts[0], first);
            }
            break;
    }
    return first;
}

enum class Visit { NOT_YET, UNDER_WAY, DONE };

void put_in_order(Pattern & pattern, std::vector<Visit> & visits, uint32_t index) {
    // Such a circle is a repeat of something that may be empty.
    require_supported(visits[index] != Visit::UNDER_WAY);
    if (visits[index] == Visit::DONE) {
        return;
    }
    visits[index]   = Visit::UNDER_WAY;
    const Step step = pattern.steps[index];
    if (step.kind != Step::ACCEPT && step.kind != Step::CHARACTER) {
        put_in_order(pattern, visits, step.next);
        put_in_order(pattern, visits, step.operand);
    }
    visits[index] = Visit::DONE;
    pattern.order.push_back(index);
}

}  // namespace

Pattern::Pattern(std::u32string_view source) {
    add(steps, { Step::ACCEPT, ACCEPTING_STEP, 0 });
    start = compile(steps, Parser(source, sets).whole(), ACCEPTING_STEP);
    std::vector<Visit> visits(steps.size(), Visit::NOT_YET);
    for (uint32_t index = 0; index < steps.size(); index++) {
        put_in_order(*this, visits, index);
    }
}

}  // namespace lh
