// Finds the matches that a backtracking engine would, in linear time and with no recursion.
//
// A pass from the end of the text notes, for each place, which steps of the pattern lead from there
// to a match. That settles every look-ahead too. The pass from the start then takes the preferred
// branch wherever it leads to a match, and never has to turn back.

#pragma once

#include "pattern.h"

#include <string>
#include <unordered_map>

namespace lh {

class Splitter {
  public:
    explicit Splitter(std::u32string_view source);

    // Appends the lengths of the matches in `text`, and of what lies between them.
    void split(std::u32string_view text, std::vector<size_t> & lengths);

  private:
    // For each step, whether it leads to a match. Texts meet few distinct outlooks, so each gets a
    // number and is worked out once.
    using Outlook = std::string;

    uint32_t outlook_before(char32_t character, uint32_t after);
    uint32_t work_out(char32_t character, const Outlook & after);
    size_t   end_of_match(size_t place) const;

    bool leads_to_match(uint32_t step, size_t place) const { return outlooks[places[place]][step]; }

    Pattern pattern;
    // Sorted. The pattern cannot tell apart the characters between two of these: they form a class.
    std::vector<char32_t>                 class_edges;
    std::vector<Outlook>                  outlooks;
    std::unordered_map<Outlook, uint32_t> numbers;
    // A row for each outlook, with the outlook before a character of each class.
    std::vector<uint32_t> transitions;
    // The outlook at each place of the text.
    std::vector<uint32_t> places;
};

}  // namespace lh
