// Upstream's models. A draft head's batch without outputs only fills its KV cache, and yet they compute its whole
// block, and upload any experts that lie on the host. Here such a graph computes only what its cache is given.
#include "../ggml/src/ggml-impl.h"
#include "llama-graph.h"

#include <algorithm>
#include <vector>

static bool writes_in_place(const ggml_tensor * node) {
    return node->view_src && !ggml_op_is_empty(node->op) && (node->flags & GGML_TENSOR_FLAG_COMPUTE);
}

// The other nodes stay, so the work space keeps its layout. ggml skips them as it does a branch that is not selected.
static void compute_only_memory(ggml_cgraph * graph) {
    std::vector<ggml_tensor *> writes;
    size_t needed = 0;
    std::for_each_n(graph->nodes, graph->n_nodes, [&](ggml_tensor * node) {
        if (writes_in_place(node)) {
            writes.push_back(node);
            // The work space is not allocated yet. A write to that is kept too, since no later node need name it.
            needed = node->view_src->buffer ? writes.size() : needed;
        }
        node->flags &= ~GGML_TENSOR_FLAG_COMPUTE;
    });
    std::for_each_n(writes.begin(), needed, [&](ggml_tensor * node) { ggml_build_forward_expand(graph, node); });
}

#define set_outputs(params)                                                    \
    set_outputs(params);                                                       \
    if (params.gtype == LLM_GRAPH_TYPE_DECODER_MTP && params.n_outputs == 0) { \
        compute_only_memory(llm->res->get_gf());                               \
    }
#include "llama-model.cpp"
