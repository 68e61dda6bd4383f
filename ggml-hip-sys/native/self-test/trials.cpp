#include "trials.h"

#include "report.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace {

// Of the largest right value. Rounding to 8 and 16 bits stays under a third of this.
constexpr float tolerance = 0.05f;
// HIP records a graph when it comes for the second time, and replays it from the third.
constexpr int rounds_to_replay = 4;

void compare(const std::vector<float> & found, const std::vector<float> & right) {
    float worst = 0, largest = 0;
    for (size_t i = 0; i < right.size(); ++i) {
        if (!std::isfinite(found[i])) {
            finish("failed", std::isnan(found[i]) ? "it gave NaN" : "it gave an infinity");
        }
        worst = std::max(worst, std::abs(found[i] - right[i]));
        largest = std::max(largest, std::abs(right[i]));
    }
    if (worst > tolerance * largest) {
        finish("failed", "it gave wrong values, off by " + std::to_string(std::lround(100 * worst / largest)) + "%");
    }
}

// The recorded graph must then be updated, as it must whenever a model's context has grown.
void change_scale(graph & replayed) {
    const float scale = -1;
    std::memcpy(replayed.result->op_params, &scale, sizeof scale);
}

} // namespace

void compare_with_cpu(const check & check, ggml_backend_t gpu, ggml_backend_t cpu) {
    report("trying", check.name);
    graph on_gpu, on_cpu;
    if (!on_gpu.load(gpu, check.build(on_gpu)) || !on_cpu.load(cpu, check.build(on_cpu))) {
        return;
    }
    compare(on_gpu.compute(), on_cpu.compute());
    for (int round = 1; check.is_replayed && round < 2 * rounds_to_replay; ++round) {
        for (auto * replayed : { &on_gpu, &on_cpu }) {
            replayed->redraw();
            if (round == rounds_to_replay) {
                change_scale(*replayed);
            }
        }
        compare(on_gpu.compute(), on_cpu.compute());
    }
}

void try_copies(ggml_backend_t from, ggml_backend_t to) {
    // A driver moves small and large buffers with different engines.
    for (const int64_t tokens : { 1, 512 }) {
        report("trying", "a copy of " + std::to_string(16 * tokens) + " KiB between two GPUs");
        graph source, target;
        auto * received = target.random(GGML_TYPE_F32, 4096, tokens);
        if (!source.load(from, ggml_scale(source, source.random(GGML_TYPE_F32, 4096, tokens), 2)) ||
            !target.load(to, ggml_scale(target, received, 1))) {
            return;
        }
        for (int round = 0; round < 4; ++round) {
            source.redraw();
            source.start();
            if (round % 2 == 0) {
                ggml_backend_tensor_copy_async(from, to, source.result, received);
            } else {
                ggml_backend_synchronize(from);
                ggml_backend_tensor_copy(source.result, received);
            }
            const auto found = target.compute();
            if (found != source.compute()) {
                finish("failed", "other values arrived");
            }
        }
    }
}
