#include "splitter.h"

#include <algorithm>

namespace lh {
namespace {

constexpr uint32_t OUTLOOK_AT_THE_END = 0;
constexpr uint32_t NOT_WORKED_OUT     = UINT32_MAX;

bool contains(const CharacterSet & set, char32_t character) {
    return std::any_of(set.begin(), set.end(),
                       [&](CharacterRange range) { return range.first <= character && character <= range.last; });
}

}  // namespace

Splitter::Splitter(std::u32string_view source) : pattern(source) {
    for (const CharacterSet & set : pattern.sets) {
        for (const CharacterRange range : set) {
            class_edges.push_back(range.first);
            class_edges.push_back(range.last + 1);
        }
    }
    std::sort(class_edges.begin(), class_edges.end());
    class_edges.erase(std::unique(class_edges.begin(), class_edges.end()), class_edges.end());
    // At the end no step can take a character, as if nothing after it led to a match.
    work_out(0, Outlook(pattern.steps.size(), false));
}

void Splitter::split(std::u32string_view text, std::vector<size_t> & lengths) {
    places.assign(text.size() + 1, OUTLOOK_AT_THE_END);
    for (size_t place = text.size(); place-- > 0;) {
        places[place] = outlook_before(text[place], places[place + 1]);
    }

    size_t done = 0;
    for (size_t place = 0; place <= text.size();) {
        if (!leads_to_match(pattern.start, place)) {
            place++;
            continue;
        }
        if (done < place) {
            lengths.push_back(place - done);
        }
        done = end_of_match(place);
        lengths.push_back(done - place);
        place = std::max(done, place + 1);
    }
    if (done < text.size()) {
        lengths.push_back(text.size() - done);
    }
}

uint32_t Splitter::outlook_before(char32_t character, uint32_t after) {
    const size_t column = std::upper_bound(class_edges.begin(), class_edges.end(), character) - class_edges.begin();
    const size_t cell   = after * (class_edges.size() + 1) + column;
    if (transitions[cell] == NOT_WORKED_OUT) {
        const uint32_t before = work_out(character, outlooks[after]);
        transitions[cell]     = before;
    }
    return transitions[cell];
}

uint32_t Splitter::work_out(char32_t character, const Outlook & after) {
    Outlook here(pattern.steps.size(), false);
    for (const uint32_t index : pattern.order) {
        const auto [kind, next, operand] = pattern.steps[index];
        switch (kind) {
            case Step::ACCEPT:       here[index] = true; break;
            case Step::CHARACTER:    here[index] = after[next] && contains(pattern.sets[operand], character); break;
            case Step::EITHER:       here[index] = here[next] || here[operand]; break;
            case Step::IF_AHEAD:     here[index] = here[next] && here[operand]; break;
            case Step::UNLESS_AHEAD: here[index] = here[next] && !here[operand]; break;
        }
    }
    const auto [entry, is_new] = numbers.try_emplace(here, uint32_t(outlooks.size()));
    if (is_new) {
        outlooks.push_back(std::move(here));
        transitions.resize(outlooks.size() * (class_edges.size() + 1), NOT_WORKED_OUT);
    }
    return entry->second;
}

size_t Splitter::end_of_match(size_t place) const {
    for (Step step = pattern.steps[pattern.start]; step.kind != Step::ACCEPT;) {
        place += step.kind == Step::CHARACTER;
        const bool falls_back = step.kind == Step::EITHER && !leads_to_match(step.next, place);
        step                  = pattern.steps[falls_back ? step.operand : step.next];
    }
    return place;
}

}  // namespace lh
