// Upstream's models, with a quicker way through a draft head's batch. Upstream copies each hidden state four times.
// And where the batch only fills the KV cache, it computes the head's whole block, and uploads any experts for that.
#include "head.h"

#include "../ggml/src/ggml-impl.h"
#include "llama-graph.h"

#include <algorithm>
#include <typeinfo>
#include <utility>
#include <vector>

namespace {

// Null outside `decode_head`.
thread_local const float * const * hidden_states;

struct input_with_hidden_states : llm_graph_input_embd_h {
    explicit input_with_hidden_states(const llm_graph_input_embd_h & usual) : llm_graph_input_embd_h(usual) {}

    void set_input(const llama_ubatch * batch) override {
        ggml_backend_tensor_set(tokens, batch->token, 0, ggml_nbytes(tokens));
        for (uint32_t row = 0; row < batch->n_tokens; ++row) {
            ggml_backend_tensor_set(h, hidden_states[batch->data->batch_idxs[row]], row * h->nb[1], h->nb[1]);
        }
    }
};

struct input_without_mask : llm_graph_input_attn_kv {
    explicit input_without_mask(const llm_graph_input_attn_kv & usual) : llm_graph_input_attn_kv(usual) {}

    void set_input(const llama_ubatch * batch) override {
        const auto mask = std::exchange(self_attn_mask.raw, nullptr);
        llm_graph_input_attn_kv::set_input(batch);
        self_attn_mask.raw = mask;
    }
};

bool is_computed(const ggml_tensor * node) {
    return node->flags & GGML_TENSOR_FLAG_COMPUTE;
}

bool is_read(const ggml_cgraph * graph, const ggml_tensor * tensor) {
    return std::any_of(graph->nodes, graph->nodes + graph->n_nodes, [&](const ggml_tensor * node) {
        return is_computed(node) && std::count(node->src, node->src + GGML_MAX_SRC, tensor) > 0;
    });
}

// The other nodes stay, so the work space keeps its layout. ggml skips them as it does a branch that is not selected.
void compute_only_memory(ggml_cgraph * graph) {
    std::vector<ggml_tensor *> writes;
    size_t needed = 0;
    std::for_each_n(graph->nodes, graph->n_nodes, [&](ggml_tensor * node) {
        if (is_computed(node) && node->view_src && !ggml_op_is_empty(node->op)) {
            writes.push_back(node);
            // Only the memory has a buffer yet. Earlier writes in place are kept too, since no node need name them.
            needed = node->view_src->buffer ? writes.size() : needed;
        }
        node->flags &= ~GGML_TENSOR_FLAG_COMPUTE;
    });
    std::for_each_n(writes.begin(), needed, [&](ggml_tensor * node) { ggml_build_forward_expand(graph, node); });
}

template <typename Input> const Input * exactly(const llm_graph_input_i & input) {
    return typeid(input) == typeid(Input) ? static_cast<const Input *>(&input) : nullptr;
}

// Most architectures give every token's hidden state, of which upstream would take the first few for the outputs'.
void pick_hidden_states(llm_graph_result & built, int64_t width, ggml_tensor * outputs) {
    const auto context = built.get_ctx();
    const int64_t rows = built.t_h_nextn ? ggml_nelements(built.t_h_nextn) / width : 0;
    if (!ggml_is_empty(outputs) && rows > ggml_nelements(outputs)) {
        built.t_h_nextn = ggml_get_rows(context, ggml_reshape_2d(context, built.t_h_nextn, width, rows), outputs);
        ggml_set_output(built.t_h_nextn);
        ggml_build_forward_expand(built.get_gf(), built.t_h_nextn);
    }
}

void adapt_head_graph(llm_graph_result & built, const llm_graph_params & params) {
    if (!hidden_states) {
        return;
    }
    if (params.n_outputs == 0) {
        compute_only_memory(built.get_gf());
    }
    for (auto & input : built.inputs) {
        const auto attention = exactly<llm_graph_input_attn_kv>(*input);
        if (const auto tokens = exactly<llm_graph_input_embd_h>(*input)) {
            input = std::make_unique<input_with_hidden_states>(*tokens);
        } else if (const auto outputs = exactly<llm_graph_input_out_ids>(*input)) {
            pick_hidden_states(built, outputs->hparams.n_embd_out(), outputs->out_ids);
        } else if (attention && !is_read(built.get_gf(), attention->self_attn_mask.raw)) {
            input = std::make_unique<input_without_mask>(*attention);
        }
    }
}

} // namespace

int32_t lh::decode_head(llama_context * head, llama_batch batch, const float * const * states) {
    struct loan {
        ~loan() { hidden_states = nullptr; }
    } until_return;
    hidden_states = states;
    return llama_decode(head, batch);
}

#define set_outputs(params) \
    set_outputs(params);    \
    adapt_head_graph(*llm->res, params)
#include "llama-model.cpp"
