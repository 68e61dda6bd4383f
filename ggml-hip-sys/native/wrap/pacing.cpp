// The scheduler's own callback would wait for the last layer too, and the GPU would then idle while the next
// batch is made ready. So, for one batch, each back end gets a function that passes its graphs on in slices.
#include "pacing.h"

#include "../ggml/src/ggml-backend-impl.h"
#include "../ggml/src/ggml-impl.h"
#include "llama-context.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace {

// By upstream's two names for a layer's output. A graph with neither goes as one slice.
bool ends_layer(const ggml_tensor & node) {
    return (std::strncmp(node.name, "l_out", 5) == 0 || std::strncmp(node.name, "l_last", 6) == 0) && !node.view_src;
}

class paced_batch {
public:
    paced_batch(llama_context * context, const lh::pacing & pacing) :
        pacing(pacing),
        context(context),
        hidden_states(pacing.hidden_size > 0 ? context->get_embeddings_nextn() : nullptr),
        layers_left(llama_model_n_layer(llama_get_model(context))),
        layers_in_a_part(std::max(1, int32_t(layers_left * std::clamp(pacing.share, 0.0f, 1.0f)))),
        must_wait(pacing.share > 0) {
        const auto scheduler = context->get_sched();
        for (int index = 0; index < ggml_backend_sched_get_n_backends(scheduler); ++index) {
            const auto backend = ggml_backend_sched_get_backend(scheduler, index);
            originals[backend] = backend->iface.graph_compute;
        }
        for (const auto & [backend, original] : originals) {
            backend->iface.graph_compute = [](ggml_backend_t backend, ggml_cgraph * graph) { return current->compute(backend, graph); };
        }
        current = this;
    }

    ~paced_batch() {
        for (const auto & [backend, original] : originals) {
            backend->iface.graph_compute = original;
        }
    }

    // For a batch that ended before it was under way.
    void finish() {
        if (hidden_states) {
            lh::wait(context);
            copy_hidden_states();
        }
    }

private:
    ggml_status compute(ggml_backend_t backend, ggml_cgraph * graph) {
        const bool is_cpu = ggml_backend_dev_type(backend->device) == GGML_BACKEND_DEVICE_TYPE_CPU;
        // As a rule it only looks up the tokens, and a GPU has yet to get its work.
        const bool is_prelude = std::exchange(is_first_graph, false) && is_cpu && ggml_backend_sched_get_n_splits(context->get_sched()) > 1;
        ggml_cgraph slice = *graph;
        slice.n_nodes = slice.n_leafs = slice.size = 0;
        slice.uid = 0;
        for (const auto end = graph->nodes + graph->n_nodes; (slice.nodes += slice.n_nodes) < end;) {
            const bool waits = !is_cpu && std::exchange(must_wait, false);
            slice.n_nodes = take(slice.nodes, end);
            const bool copies = hidden_states && !is_prelude;
            if (waits || copies) {
                lh::wait(context);
            }
            if (pacing.should_stop(pacing.data)) {
                return GGML_STATUS_ABORTED;
            }
            const auto status = originals[backend](backend, slice.n_nodes == graph->n_nodes ? graph : &slice);
            if (status != GGML_STATUS_SUCCESS) {
                return status;
            }
            if (copies) {
                copy_hidden_states();
            }
        }
        return GGML_STATUS_SUCCESS;
    }

    void copy_hidden_states() { std::copy_n(std::exchange(hidden_states, nullptr), pacing.hidden_size, pacing.hidden_states); }

    // Counts the nodes of the next slice, and saves what they touch.
    int take(ggml_tensor ** first, ggml_tensor ** end) {
        for (auto node = first; node < end; ++node) {
            save(*node);
            std::for_each_n((*node)->src, GGML_MAX_SRC, [&](const ggml_tensor * source) { save(source); });
            if (ends_layer(**node) && --layers_left != 0) {
                // Counted from the end, so that the last part is whole: the host prepares the next batch during that.
                must_wait |= pacing.share > 0 && layers_left % layers_in_a_part == 0;
                if (must_wait || !pacing.saves.empty()) {
                    return int(node + 1 - first);
                }
            }
        }
        return int(end - first);
    }

    void save(const ggml_tensor * tensor) {
        for (const auto save : pacing.saves) {
            lh::read(*save, tensor && tensor->view_src ? tensor->view_src : tensor);
        }
    }

    static inline thread_local paced_batch * current;
    const lh::pacing & pacing;
    llama_context * context;
    const float * hidden_states;
    std::unordered_map<ggml_backend_t, decltype(ggml_backend_i::graph_compute)> originals;
    int32_t layers_left, layers_in_a_part;
    bool must_wait, is_first_graph = true;
};

} // namespace

int32_t lh::decode_paced(llama_context * context, llama_batch batch, const pacing & pacing) {
    paced_batch paced(context, pacing);
    const int32_t status = llama_decode(context, batch);
    paced.finish();
    return status;
}
