// Upstream's scheduler, with a quicker way to a GPU for a batch's inputs. Upstream waits for the GPU before and after
// each of about ten. Here they are queued, and its wait before the last serves them all.
#include "ggml-backend.h"

#define ggml_backend_sched_graph_compute_async upstream_compute_async
static ggml_status upstream_compute_async(ggml_backend_sched_t sched, ggml_cgraph * graph);
#include "ggml-backend.cpp"
#undef ggml_backend_sched_graph_compute_async

#include <algorithm>
#include <cstring>
#include <functional>

namespace {

// Only this one's inputs have their places from the start. A later split's may hold other tensors until its turn.
ggml_backend_sched_split * first_gpu_split(ggml_backend_sched_t sched) {
    const auto end = sched->splits + sched->n_splits;
    const auto split = std::find_if(sched->splits, end, [&](const ggml_backend_sched_split & split) {
        return ggml_backend_dev_type(sched->backends[split.backend_id]->device) != GGML_BACKEND_DEVICE_TYPE_CPU;
    });
    return split == end ? nullptr : split;
}

// Vulkan writes straight to mapped memory, which is quicker than any queue.
bool gains_from_queueing(ggml_backend_t backend) {
    const auto registry = ggml_backend_dev_backend_reg(backend->device);
    return backend->iface.set_tensor_async && registry && std::strcmp(ggml_backend_reg_name(registry), "Vulkan") != 0;
}

// Moves those that it has queued to the end of the split's inputs, and counts them.
int queue_inputs(ggml_backend_sched_t sched, ggml_backend_sched_split & split) {
    const auto is_copied = [&](ggml_tensor * input) { return sched->hv_tensor_requires_copy[hash_id(input)]; };
    const auto is_ready = [&](ggml_tensor * input) {
        return is_copied(input) && (input->flags & GGML_TENSOR_FLAG_INPUT) && ggml_backend_buffer_is_host(input->buffer);
    };
    const auto end = split.inputs + split.n_inputs;
    auto queued = std::stable_partition(split.inputs, end, std::not_fn(is_ready));
    // The next batch overwrites them, so upstream must have one left to wait before.
    if (queued != end && std::none_of(split.inputs, queued, is_copied)) {
        ++queued;
    }
    std::for_each(queued, end, [&](ggml_tensor * input) {
        const auto copy = tensor_copy(input, split.backend_id, 0);
        ggml_backend_tensor_set_async(sched->backends[split.backend_id], copy, input->data, 0, ggml_nbytes(input));
    });
    return int(end - queued);
}

} // namespace

ggml_status ggml_backend_sched_graph_compute_async(ggml_backend_sched_t sched, ggml_cgraph * graph) {
    // With several copies of each input, upstream waits for an event, and so not for what is queued here.
    const auto split = sched->is_alloc && sched->n_copies == 1 ? first_gpu_split(sched) : nullptr;
    if (!split || !gains_from_queueing(sched->backends[split->backend_id])) {
        return upstream_compute_async(sched, graph);
    }
    struct hidden_inputs {
        ~hidden_inputs() { split.n_inputs = all; }
        ggml_backend_sched_split & split;
        int all;
    } until_return{ *split, split->n_inputs };
    split->n_inputs -= queue_inputs(sched, *split);
    const auto status = upstream_compute_async(sched, graph);
    if (status != GGML_STATUS_SUCCESS) {
        // It may have ended before that wait.
        ggml_backend_synchronize(sched->backends[split->backend_id]);
    }
    return status;
}
