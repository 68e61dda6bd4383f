#pragma once

#include "llama-cpp.h"

#include <string>

namespace lh {

// Follows the reasoning with which a reply may begin. In there, a tool call's opening is only text.
class reasoning_tracker {
  public:
    // For a reply that cannot reason.
    reasoning_tracker() = default;
    // `opening` is the end of the prompt that belongs to the reply.
    reasoning_tracker(const llama_vocab * vocab, const std::string & opening, std::string start, std::string end);

    bool is_inside() const { return phase == inside; }
    void accept(llama_token token);

  private:
    enum { before, inside, after } phase = after;
    const llama_vocab * vocab = nullptr;
    std::string start;
    std::string end;
    // The last text, as far as it can be part of the next tag.
    std::string text;
};

} // namespace lh

struct lh_grammar {
    llama_sampler_ptr rules;
    lh::reasoning_tracker reasoning = {};
    // Set while the reply may not end, although the rules allow it: it is still only white space.
    const llama_vocab * awaits_text = nullptr;
};
