// The shapes are small, but each is chosen to reach a kernel of its own.
#include "checks.h"

#include <cmath>
#include <sstream>

namespace {

constexpr int64_t width = 512, rows = 128;
// Back ends have one kernel for a token, one for a few, and others for a prompt.
constexpr int64_t few = 4, prompt = 160;
constexpr int64_t heads = 4, cached_heads = 2, cached = 256, queries = 64;
constexpr int64_t experts = 8, chosen_experts = 2;

std::string with_tokens(const std::string & what, int64_t tokens) {
    return what + " with " + std::to_string(tokens) + (tokens == 1 ? " token" : " tokens");
}

ggml_tensor * random_negatives(graph & g, int64_t columns, int64_t count, int64_t planes = 1) {
    return ggml_neg(g, ggml_softplus(g, g.random(GGML_TYPE_F32, columns, count, planes)));
}

check product(ggml_type type, int64_t tokens) {
    return { with_tokens(std::string("a product of ") + ggml_type_name(type) + " weights", tokens), [=](graph & g) {
        auto * weights = g.random(type, width, rows);
        return ggml_mul_mat(g, weights, g.random(GGML_TYPE_F32, width, tokens));
    } };
}

// For one token, back ends fuse all this into one kernel.
check gated_product(ggml_type type) {
    return { std::string("a gated product of ") + ggml_type_name(type) + " weights", [=](graph & g) {
        auto * x = g.random(GGML_TYPE_F32, width);
        auto * gate = ggml_mul_mat(g, g.random(type, width, rows), x);
        return ggml_swiglu_split(g, gate, ggml_mul_mat(g, g.random(type, width, rows), x));
    } };
}

ggml_tensor * norms(graph & g) {
    auto * x = g.random(GGML_TYPE_F32, width, few);
    auto * scaled = ggml_mul(g, ggml_rms_norm(g, x, 1e-5f), g.random(GGML_TYPE_F32, width));
    auto * gated = ggml_swiglu_split(g, scaled, g.random(GGML_TYPE_F32, width, few));
    return ggml_add(g, ggml_norm(g, gated, 1e-5f), scaled);
}

ggml_tensor * activations(graph & g) {
    auto * x = g.random(GGML_TYPE_F32, width, few);
    auto * y = g.random(GGML_TYPE_F32, width, few);
    auto * all = ggml_concat(g, ggml_geglu_split(g, x, y), ggml_swiglu_oai(g, x, y, 1.702f, 7), 1);
    for (const auto activation : { ggml_gelu, ggml_silu, ggml_sigmoid, ggml_tanh }) {
        all = ggml_concat(g, all, activation(g, x), 1);
    }
    return all;
}

check rope(const char * name, int mode) {
    return { name, [=](graph & g) {
        auto * x = g.random(GGML_TYPE_F32, 64, heads, few);
        return ggml_rope(g, x, g.indices(GGML_TYPE_I32, few, cached), 64, mode);
    } };
}

check sectioned_rope(const char * name, int mode) {
    return { name, [=](graph & g) {
        int sections[GGML_MROPE_SECTIONS] = { 11, 11, 10, 0 };
        auto * x = g.random(GGML_TYPE_F32, 128, heads, few);
        auto * positions = g.indices(GGML_TYPE_I32, GGML_MROPE_SECTIONS * few, cached);
        return ggml_rope_multi(g, x, positions, nullptr, 64, sections, mode, 0, 10000, 1, 0, 1, 0, 0);
    } };
}

check cache_writes(ggml_type type) {
    return { std::string("writing a KV cache of ") + ggml_type_name(type), [=](graph & g) {
        auto * cache = g.random(type, width, 16);
        // Whole steps of a four-bit block, which no back end can round another way.
        std::vector<float> steps(width * few);
        for (int64_t i = 0; i < width * few; ++i) {
            steps[i] = float((5 * i + i / width) % 16 - 8) / 8;
        }
        auto * added = g.floats(GGML_TYPE_F32, width, few, steps);
        auto * written = ggml_set_rows(g, cache, added, g.indices(GGML_TYPE_I64, few, 16));
        return ggml_get_rows(g, written, g.indices(GGML_TYPE_I32, 16, 16));
    } };
}

check routing(ggml_type type, int64_t tokens) {
    return { with_tokens(std::string("routing to experts of ") + ggml_type_name(type), tokens), [=](graph & g) {
        // Far apart, so that rounding cannot change the choice.
        std::vector<float> scores(experts * tokens);
        for (int64_t i = 0; i < experts * tokens; ++i) {
            scores[i] = float((3 * i + i / experts) % experts) / 2;
        }
        auto * shares = ggml_soft_max(g, g.floats(GGML_TYPE_F32, experts, tokens, scores));
        auto * chosen = ggml_argsort_top_k(g, shares, chosen_experts);
        auto * share = ggml_get_rows(g, ggml_reshape_3d(g, shares, 1, experts, tokens), chosen);
        auto * weights = g.random(type, width / 2, rows / 2, experts);
        auto * outputs = ggml_mul_mat_id(g, weights, g.random(GGML_TYPE_F32, width / 2, 1, tokens), chosen);
        return ggml_mul(g, ggml_add_id(g, outputs, g.random(GGML_TYPE_F32, rows / 2, experts), chosen), share);
    } };
}

ggml_tensor * causal_mask(graph & g, ggml_type type, int64_t tokens) {
    std::vector<float> causal(cached * tokens);
    for (int64_t i = 0; i < cached * tokens; ++i) {
        causal[i] = i % cached <= cached / 2 + i / cached ? 0.0f : -INFINITY;
    }
    return g.floats(type, cached, tokens, causal);
}

// Sharper than a model's, or every query would give nearly the mean of the values.
float attention_scale(int64_t head) {
    return 4 / std::sqrt(float(head));
}

check attention(int64_t head, int64_t tokens) {
    return { with_tokens("attention on heads of " + std::to_string(head), tokens), [=](graph & g) {
        auto * mask = causal_mask(g, GGML_TYPE_F32, tokens);
        auto * k = g.random(GGML_TYPE_F16, head, cached, cached_heads);
        auto * scores = ggml_mul_mat(g, k, g.random(GGML_TYPE_F32, head, tokens, heads));
        ggml_prec_set_acc(scores, GGML_PREC_F32);
        auto * v = g.random(GGML_TYPE_F16, cached, head, cached_heads);
        return ggml_mul_mat(g, v, ggml_soft_max_ext(g, scores, mask, attention_scale(head), 0));
    } };
}

check flash_attention(const suite & shape, int64_t tokens) {
    const auto key = shape.numbers.at(0), value = shape.numbers.at(1), group = shape.numbers.at(2);
    const auto type = ggml_type(shape.numbers.at(3));
    const bool has_sinks = shape.numbers.at(4), is_capped = shape.numbers.at(5);
    const auto name = "flash attention on heads of " + std::to_string(key) + " in " + ggml_type_name(type);
    return { with_tokens(name, tokens), [=](graph & g) {
        const int64_t kv_heads = group < 16 ? cached_heads : 1;
        auto * mask = causal_mask(g, GGML_TYPE_F16, tokens);
        auto * q = g.random(GGML_TYPE_F32, key, tokens, group * kv_heads);
        auto * k = g.random(type, key, cached, kv_heads);
        // Latent attention's values are the start of its keys, and its kernels count on that.
        auto * v = value < key ? ggml_view_3d(g, k, value, cached, kv_heads, k->nb[1], k->nb[2], 0)
                               : g.random(type, value, cached, kv_heads);
        auto * result = ggml_flash_attn_ext(g, q, k, v, mask, attention_scale(key), 0, is_capped ? 3 : 0);
        ggml_prec_set_acc(result, GGML_PREC_F32);
        if (has_sinks) {
            ggml_flash_attn_ext_add_sinks(result, ggml_scale(g, g.random(GGML_TYPE_F32, group * kv_heads), 8));
        }
        return result;
    } };
}

check convolution(int64_t kernel, int64_t tokens) {
    return { with_tokens("a short convolution", tokens), [=](graph & g) {
        auto * x = g.random(GGML_TYPE_F32, kernel - 1 + tokens, width);
        return ggml_silu(g, ggml_ssm_conv(g, x, g.random(GGML_TYPE_F32, kernel, width)));
    } };
}

check delta_net(int64_t head, bool has_gate_for_each_channel, int64_t tokens) {
    return { with_tokens("a gated delta net on heads of " + std::to_string(head), tokens), [=](graph & g) {
        auto * q = ggml_l2_norm(g, g.random(GGML_TYPE_F32, head, heads, tokens), 1e-6f);
        auto * k = ggml_l2_norm(g, g.random(GGML_TYPE_F32, head, heads, tokens), 1e-6f);
        auto * v = g.random(GGML_TYPE_F32, head, heads, tokens);
        auto * decay = ggml_scale(g, random_negatives(g, has_gate_for_each_channel ? head : 1, heads, tokens), 0.1f);
        auto * beta = ggml_sigmoid(g, g.random(GGML_TYPE_F32, 1, heads, tokens));
        auto * state = g.random(GGML_TYPE_F32, head, head, heads);
        // Its outputs are far smaller than the state that follows them.
        return ggml_rms_norm(g, ggml_gated_delta_net(g, q, k, v, decay, beta, state, 1), 1e-9f);
    } };
}

// The first Mamba has heads of 1, and a decay for each number of the state.
check state_space(int64_t state, int64_t head, int64_t tokens) {
    return { with_tokens("a state-space scan", tokens), [=](graph & g) {
        const int64_t count = head == 1 ? rows : 16;
        auto * states = g.random(GGML_TYPE_F32, state, head, count);
        auto * x = g.random(GGML_TYPE_F32, head, count, tokens);
        auto * steps = g.random(GGML_TYPE_F32, count, tokens);
        auto * decay = random_negatives(g, head == 1 ? state : 1, count);
        auto * b = g.random(GGML_TYPE_F32, state, 1, tokens);
        auto * c = g.random(GGML_TYPE_F32, state, 1, tokens);
        return ggml_ssm_scan(g, states, x, steps, decay, b, c, g.indices(GGML_TYPE_I32, 1, 1), 1);
    } };
}

// A few layers for one token, as generation sends them.
ggml_tensor * small_model(graph & g) {
    auto * x = g.random(GGML_TYPE_F32, width);
    auto * weights = g.random(GGML_TYPE_F16, width, width);
    for (int layer = 0; layer < 4; ++layer) {
        x = ggml_add(g, x, ggml_rms_norm(g, ggml_mul_mat(g, weights, x), 1e-5f));
    }
    return ggml_scale(g, x, 2);
}

} // namespace

suite::suite(const std::string & name) {
    std::istringstream parts(name);
    std::getline(parts, kind, '-');
    for (std::string number; std::getline(parts, number, '-');) {
        numbers.push_back(std::stoll(number));
    }
}

std::vector<check> checks_of(const suite & suite) {
    const auto & kind = suite.kind;
    const auto number = [&](size_t place) { return suite.numbers.at(place); };
    const auto type = [&] { return ggml_type(number(0)); };
    if (kind == "basics") {
        return { { "norms and gates", norms }, { "activations", activations },
                 rope("rope", GGML_ROPE_TYPE_NORMAL), rope("NeoX rope", GGML_ROPE_TYPE_NEOX) };
    } else if (kind == "product") {
        return { product(type(), 1), product(type(), few), product(type(), prompt), gated_product(type()) };
    } else if (kind == "experts") {
        return { routing(type(), 1), routing(type(), queries) };
    } else if (kind == "cache") {
        return { cache_writes(type()) };
    } else if (kind == "sections") {
        return { sectioned_rope("rope in sections", GGML_ROPE_TYPE_MROPE),
                 sectioned_rope("rope in interleaved sections", GGML_ROPE_TYPE_IMROPE) };
    } else if (kind == "attention") {
        return { attention(number(0), 1), attention(number(0), queries) };
    } else if (kind == "convolution") {
        return { convolution(number(0), 1), convolution(number(0), prompt) };
    } else if (kind == "delta") {
        return { delta_net(number(0), number(1), 1), delta_net(number(0), number(1), prompt) };
    } else if (kind == "scan") {
        return { state_space(number(0), number(1), 1), state_space(number(0), number(1), prompt) };
    } else if (kind == "replay") {
        return { { "a replayed graph", small_model, true } };
    } else if (kind == "flash") {
        return { flash_attention(suite, 1), flash_attention(suite, queries) };
    }
    return {};
}
