// Formats that write each argument by itself, as in `<parameter=path>…</parameter>` or `path="…"`.
#pragma once

#include "argument_grammar.h"
#include "peg_graph.h"

#include "chat.h"

namespace lh {

// Lets the arguments of each call come in any order, and requires those that its tool requires.
void allow_any_order(peg_graph & graph, const std::vector<common_chat_tool> & tools, argument_grammar & grammar);

// Lets a value be written as Python does, as in `['a', True]`. Many templates show earlier calls so.
void allow_python_values(peg_graph & graph, argument_grammar & grammar);

// Lets a model leave out the white space around an argument's tags.
void allow_tight_tags(peg_graph & graph);

} // namespace lh
