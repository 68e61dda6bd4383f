#include "special_tokens.h"

#include <algorithm>
#include <bitset>
#include <unordered_map>

namespace lh {
namespace {

// Tokens whose spellings have one length, which one pass over the text finds together.
struct Group {
    std::vector<llama_token>      ids;
    std::vector<std::string_view> spellings;
    std::bitset<256>              first_bytes;
    std::bitset<256>              last_bytes;

    size_t length() const { return spellings.front().size(); }
};

std::vector<Group> group_by_length(const llama_vocab & vocab, const std::vector<llama_token> & ranked,
                                   bool parse_special) {
    std::vector<Group> groups;
    for (const llama_token id : ranked) {
        const llama_vocab::token_data & token = vocab.get_token_data(id);
        if (!parse_special && token.attr & (LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN)) {
            continue;
        }
        if (groups.empty() || groups.back().length() != token.text.size()) {
            groups.emplace_back();
        }
        Group & group = groups.back();
        group.ids.push_back(id);
        group.spellings.push_back(token.text);
        group.first_bytes.set(uint8_t(token.text.front()));
        group.last_bytes.set(uint8_t(token.text.back()));
    }
    return groups;
}

// The index in the group and the place of each spelling that is not yet taken, in that order.
std::vector<std::pair<uint32_t, uint32_t>> occurrences(const Group & group, std::string_view text,
                                                       const std::vector<bool> & taken) {
    std::vector<std::pair<uint32_t, uint32_t>>     found;
    std::unordered_map<std::string_view, uint32_t> indices;
    for (size_t first = 0, last = group.length() - 1; last < text.size(); first++, last++) {
        if (!group.first_bytes[uint8_t(text[first])] || !group.last_bytes[uint8_t(text[last])] || taken[first]) {
            continue;
        }
        // Most texts never get here, and a group can hold thousands.
        if (indices.empty()) {
            for (uint32_t index = 0; index < group.spellings.size(); index++) {
                indices.emplace(group.spellings[index], index);
            }
        }
        if (const auto entry = indices.find(text.substr(first, group.length())); entry != indices.end()) {
            found.emplace_back(entry->second, uint32_t(first));
        }
    }
    std::sort(found.begin(), found.end());
    return found;
}

}  // namespace

std::vector<SpecialToken> find_special_tokens(const llama_vocab & vocab, const std::vector<llama_token> & ranked,
                                              std::string_view text, bool parse_special) {
    std::vector<SpecialToken> tokens;
    std::vector<bool>         taken(text.size());

    const auto is_free_space = [&](size_t place) {
        return !taken[place] && (text[place] == ' ' || ('\t' <= text[place] && text[place] <= '\r'));
    };
    for (const Group & group : group_by_length(vocab, ranked, parse_special)) {
        for (const auto & [index, place] : occurrences(group, text, taken)) {
            SpecialToken token{ group.ids[index], place, place + group.length() };
            // What is taken is no shorter than this token, so it cannot lie between its ends.
            if (taken[token.start] || taken[token.end - 1]) {
                continue;
            }
            const llama_token_attr attributes = vocab.token_get_attr(token.id);
            while (attributes & LLAMA_TOKEN_ATTR_LSTRIP && token.start > 0 && is_free_space(token.start - 1)) {
                token.start--;
            }
            while (attributes & LLAMA_TOKEN_ATTR_RSTRIP && token.end < text.size() && is_free_space(token.end)) {
                token.end++;
            }
            std::fill(taken.begin() + token.start, taken.begin() + token.end, true);
            tokens.push_back(token);
        }
    }
    std::sort(tokens.begin(), tokens.end(), [](const auto & a, const auto & b) { return a.start < b.start; });
    return tokens;
}

}  // namespace lh
