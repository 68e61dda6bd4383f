// A pre-tokenizer's regular expression, as a graph of steps.

#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace lh {

struct CharacterRange {
    char32_t first;
    char32_t last;
};

using CharacterSet = std::vector<CharacterRange>;

struct Step {
    enum Kind {
        ACCEPT,
        CHARACTER,     // takes one character of the set `operand`
        EITHER,        // goes to `operand` only if `next` leads to no match
        IF_AHEAD,      // goes on if the step `operand` leads to a match
        UNLESS_AHEAD,  // goes on if it leads to none
    };

    Kind     kind;
    uint32_t next;
    uint32_t operand;
};

struct Pattern {
    // Reads ECMAScript's classes, groups, alternatives, greedy repeats, look-aheads and `$`.
    // Throws on any other syntax.
    explicit Pattern(std::u32string_view source);

    std::vector<CharacterSet> sets;
    std::vector<Step>         steps;
    uint32_t                  start;
    // Every step, after those that it can reach without taking a character.
    std::vector<uint32_t> order;
};

}  // namespace lh
