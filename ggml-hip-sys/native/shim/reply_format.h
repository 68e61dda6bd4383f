// The grammar and the parser for one reply: upstream's, amended for what models really write.
#pragma once

#include "peg_graph.h"

#include "chat.h"

#include <string>
#include <vector>

namespace lh {

class reply_format {
  public:
    reply_format(const common_chat_session & session, const common_chat_templates_inputs & inputs, const llama_vocab * vocab);

    // Empty if nothing holds this format's calls.
    const std::string & grammar() const { return gbnf; }
    // Whether the grammar is only that of the calls, and waits for one of the triggers.
    bool is_lazy() const { return lazy; }
    const std::vector<common_grammar_trigger> & triggers() const { return call_triggers; }
    // Whether the grammar starts with the end of the prompt, such as "<|im_start|>assistant\n".
    bool grammar_has_opening() const { return !lazy || begins_in_opening; }
    // Whether the grammar is lazy, and a reply may start right where the grammar does.
    bool grammar_has_whole_calls() const;
    // The text with which a call begins.
    const std::string & call_opener() const { return opener; }
    // The tag that ends reasoning, without white space. Empty if the format has none.
    const std::string & reasoning_end() const { return closer; }

    // Parses the reply so far. What does not fit the format is its text, so none of it is lost.
    common_chat_msg parse(const common_chat_input & reply, bool is_whole);
    // Parses the start of a reply, which gives nothing unless it fits the format.
    common_chat_msg parse_strictly(const common_chat_input & reply) const;

  private:
    void find_triggers(const peg_graph & graph, const common_chat_session & session, common_chat_tool_choice tool_choice);
    bool has_bare_json_calls() const;
    void match_opening(peg_graph & graph, const std::string & reasoning_start) const;
    void keep_calls_from_ending_reasoning(peg_graph & graph);
    void keep_all_text(peg_graph & graph, peg_graph::id calls) const;

    common_chat_msg parse_unclosed_reasoning(const common_chat_input & reply, bool is_whole, common_chat_msg message);
    std::string unfinished_end(const common_chat_input & reply, bool has_calls) const;

    std::string opening;
    std::string opener;
    std::string closer;
    // Each may be where a model, without closing its reasoning, goes on to a call.
    std::vector<std::string> openers_in_reasoning;
    // The literals outside of calls.
    std::vector<std::string> markup;
    std::string gbnf;
    bool lazy = false;
    bool begins_in_opening = false;
    // A call has text of its own before the trigger.
    bool has_header = false;
    std::vector<common_grammar_trigger> call_triggers;
    common_chat_parser_params params;
    common_peg_arena strict;
    common_peg_arena tolerant;
    // No opener before this place in the reply begins a call.
    size_t searched = 0;
};

} // namespace lh
