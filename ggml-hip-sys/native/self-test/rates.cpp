#include "rates.h"

#include "report.h"
#include "system.h"
#include "threads.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <numeric>

namespace {

constexpr int64_t width = 4096, inner = 8192;
constexpr int64_t experts = 128, chosen = 8, expert_width = 2048, expert_inner = 768;
// More than any card's cache holds.
constexpr size_t cycled_bytes = 200 << 20;
// Back ends change kernels between some of these, and Vulkan's between 8 and 9.
constexpr int64_t few_tokens[] = { 1, 2, 4, 8, 9, 16, 32 }, batches[] = { 128, 512, 1024, 2048, 4096 };
// A slow GPU is spared the larger batches, which would not make it faster.
constexpr double slowest_batch = 0.06;

double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Sorted, of at least two runs after a first that compiles the kernels.
template <typename Work> std::vector<double> sample(double seconds, Work && work) {
    work();
    std::vector<double> times;
    for (const double end = now() + seconds; times.size() < 2 || now() < end;) {
        const double began = now();
        work();
        times.push_back(now() - began);
    }
    std::sort(times.begin(), times.end());
    return times;
}

// The least time, or 0 if the back end leaves the graph to the CPU.
double time_of(graph & g, ggml_backend_t backend, ggml_tensor * result, double seconds = 0.02) {
    if (!g.load(backend, result)) {
        return 0;
    }
    return sample(seconds, [&] {
        g.start();
        ggml_backend_synchronize(backend);
    }).front();
}

void found(const std::string & name, double value) {
    char text[32];
    std::snprintf(text, sizeof text, " %.4g", value);
    report("found", name + text);
}

// Another program's work delays even the smallest of ours.
double time_trip_unless_busy(ggml_backend_t gpu) {
    report("trying", "timing a round trip");
    graph g;
    if (!g.load(gpu, ggml_scale(g, g.random(GGML_TYPE_F32, 256), 2))) {
        finish("unable", "it cannot scale");
    }
    const auto times = sample(0.03, [&] {
        g.redraw();
        g.compute();
    });
    const double mean = std::accumulate(times.begin(), times.end(), 0.0) / times.size();
    if (mean > std::min(1e-3, std::max(2e-4, 4 * times.front()))) {
        finish("unable", "the GPU is busy");
    }
    return times[times.size() / 2];
}

// Weights that stay on the back end while graphs come and go.
class products {
public:
    products(ggml_backend_t backend, ggml_type type, bool are_experts, size_t least_bytes = cycled_bytes) :
        backend(backend), are_experts(are_experts) {
        for (size_t bytes = 0; bytes < least_bytes && matrices.size() < 16; bytes += ggml_nbytes(matrices.back())) {
            matrices.push_back(are_experts ? owner.tiled(type, expert_width, expert_inner, experts) : owner.tiled(type, width, inner));
        }
        owner.load(backend, matrices.front());
    }

    // Reports it, and gives the time of one run.
    double time(int64_t tokens, double seconds = 0.01) {
        report("trying", "timing " + std::to_string(tokens) + " tokens");
        const size_t count = tokens > 32 ? 1 : are_experts ? 16 : matrices.size();
        graph g;
        const double spent = time_of(g, backend, multiply(g, tokens, count), seconds);
        if (spent > 0) {
            const double weights = double(count) * (are_experts ? chosen * expert_width * expert_inner : width * inner);
            found(std::to_string(tokens), spent / weights * 1e9);
        }
        return spent;
    }

    // Has the kernel for that many tokens compiled, through another of the device's back ends.
    void rehearse(ggml_backend_t other, int64_t tokens) const {
        graph g;
        if (g.load(other, multiply(g, tokens, 1))) {
            g.start();
            ggml_backend_synchronize(other);
        }
    }

private:
    // Gives the last of `count` products.
    ggml_tensor * multiply(graph & g, int64_t tokens, size_t count) const {
        auto * x = are_experts ? g.tiled(GGML_TYPE_F32, expert_width, 1, tokens) : g.tiled(GGML_TYPE_F32, width, tokens);
        ggml_tensor * last = nullptr;
        for (size_t i = 0; i < count; ++i) {
            auto * matrix = matrices[i % matrices.size()];
            last = g.also(are_experts ? ggml_mul_mat_id(g, matrix, x, g.choices(chosen, tokens, experts)) : ggml_mul_mat(g, matrix, x));
        }
        return last;
    }

    ggml_backend_t backend;
    bool are_experts;
    graph owner;
    std::vector<ggml_tensor *> matrices;
};

} // namespace

void compile_products(ggml_backend_t gpu, const std::vector<product_kind> & kinds) {
    report("trying", "compiling the kernels to time");
    std::deque<products> all;
    for (const auto & [type, are_experts] : kinds) {
        all.emplace_back(gpu, type, are_experts, 1);
    }
    // The slowest to compile come first. Larger batches have the same kernels.
    std::vector<int64_t> sizes{ batches[1], batches[0] };
    sizes.insert(sizes.end(), std::rbegin(few_tokens), std::rend(few_tokens));
    share_among_threads(sizes.size() * all.size(), [&] {
        return [&, own = ggml_backend_ptr(ggml_backend_dev_init(ggml_backend_get_device(gpu), nullptr))](size_t index) {
            if (own) {
                all[index % all.size()].rehearse(own.get(), sizes[index / all.size()]);
            }
        };
    });
}

void time_products(ggml_backend_t gpu, ggml_type type, bool are_experts) {
    time_trip_unless_busy(gpu);
    products timed(gpu, type, are_experts);
    for (const auto tokens : batches) {
        // An idle GPU needs a moment to raise its clock.
        if (timed.time(tokens, tokens == batches[0] ? 0.1 : 0.01) > slowest_batch) {
            break;
        }
    }
    for (const auto tokens : few_tokens) {
        timed.time(tokens);
    }
}

void time_link(ggml_backend_t gpu) {
    found("trip", time_trip_unless_busy(gpu));

    report("trying", "timing small operations");
    const auto chain = [&](int length) {
        graph g;
        auto * x = g.random(GGML_TYPE_F32, width);
        for (int i = 0; i < length; ++i) {
            x = i % 2 ? ggml_gelu(g, x) : ggml_norm(g, x, 1e-5f);
        }
        return time_of(g, gpu, x);
    };
    found("node", std::max(0.0, chain(56) - chain(8)) / 48);

    report("trying", "timing uploads");
    graph g;
    auto * target = ggml_new_tensor_1d(g, GGML_TYPE_F32, 16 << 20);
    const size_t bytes = ggml_nbytes(target);
    g.load(gpu, target);
    const auto upload = [&](const char * name, ggml_backend_buffer_type_t type) {
        const ggml_backend_buffer_ptr source(type ? ggml_backend_buft_alloc_buffer(type, bytes) : nullptr);
        if (source) {
            ggml_backend_buffer_clear(source.get(), 1);
            found(name, bytes / sample(0.02, [&] {
                ggml_backend_tensor_set_async(gpu, target, ggml_backend_buffer_get_base(source.get()), 0, bytes);
                ggml_backend_synchronize(gpu);
            }).front());
        }
    };
    upload("mapped", ggml_backend_cpu_buffer_type());
    upload("pinned", ggml_backend_dev_host_buffer_type(ggml_backend_get_device(gpu)));
}

void time_host(ggml_backend_t cpu, ggml_type type, int threads) {
    products timed(cpu, type, true);
    const double began = now(), used = cpu_seconds();
    timed.time(1, 0.15);
    if (cpu_seconds() - used < 0.6 * threads * (now() - began)) {
        finish("unable", "the CPU is busy");
    }
    timed.time(8);
}
