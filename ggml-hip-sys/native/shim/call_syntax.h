// Mends what upstream infers wrongly about a format's calls, so that they parse as the template writes them.
#pragma once

#include "peg_graph.h"

#include <string>

namespace lh {

// `calls` is the rule for all of a reply's calls, and `opening` the end of the prompt.
void mend_call_syntax(peg_graph & graph, peg_graph::id calls, const std::string & opening, const llama_vocab * vocab);

} // namespace lh
