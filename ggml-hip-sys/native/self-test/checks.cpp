// The shapes are small, but each is chosen to reach a kernel of its own.
#include "checks.h"

#include <cmath>

namespace {

constexpr int64_t width = 512, rows = 128;
// Back ends have one kernel for a token, one for a few, and others for a prompt.
constexpr int64_t few = 4, prompt = 160;
constexpr int64_t heads = 4, cached_heads = 2, cached = 256, queries = 64;
constexpr int64_t experts = 8, chosen_experts = 2;

std::string with_tokens(const std::string & what, int64_t tokens) {
    return what + " with " + std::to_string(tokens) + (tokens == 1 ? " token" : " tokens");
}

check product(ggml_type type, int64_t tokens) {
    return { with_tokens(std::string("a product of ") + ggml_type_name(type) + " weights", tokens), [=](graph & g) {
        auto * weights = g.random(type, width, rows);
        return ggml_mul_mat(g, weights, g.random(GGML_TYPE_F32, width, tokens));
    } };
}

ggml_tensor * norms(graph & g) {
    auto * x = g.random(GGML_TYPE_F32, width, few);
    auto * scaled = ggml_mul(g, ggml_rms_norm(g, x, 1e-5f), g.random(GGML_TYPE_F32, width));
    auto * gated = ggml_swiglu_split(g, scaled, g.random(GGML_TYPE_F32, width, few));
    return ggml_add(g, ggml_norm(g, gated, 1e-5f), scaled);
}

check rope(const char * name, int mode) {
    return { name, [=](graph & g) {
        auto * x = g.random(GGML_TYPE_F32, 64, heads, few);
        return ggml_rope(g, x, g.indices(GGML_TYPE_I32, few, cached), 64, mode);
    } };
}

ggml_tensor * cache_writes(graph & g) {
    auto * cache = g.random(GGML_TYPE_F16, width, 16);
    auto * added = g.random(GGML_TYPE_F32, width, few);
    auto * written = ggml_set_rows(g, cache, added, g.indices(GGML_TYPE_I64, few, 16));
    return ggml_get_rows(g, written, g.indices(GGML_TYPE_I32, 16, 16));
}

check routing(int64_t tokens) {
    return { with_tokens("expert routing", tokens), [=](graph & g) {
        // Far apart, so that rounding cannot change the choice.
        std::vector<float> scores(experts * tokens);
        for (int64_t i = 0; i < experts * tokens; ++i) {
            scores[i] = float((3 * i + i / experts) % experts) / 2;
        }
        auto * shares = ggml_soft_max(g, g.floats(GGML_TYPE_F32, experts, tokens, scores));
        auto * chosen = ggml_argsort_top_k(g, shares, chosen_experts);
        auto * share = ggml_get_rows(g, ggml_reshape_3d(g, shares, 1, experts, tokens), chosen);
        auto * weights = g.random(GGML_TYPE_Q4_K, width / 2, rows / 2, experts);
        auto * x = g.random(GGML_TYPE_F32, width / 2, 1, tokens);
        return ggml_mul(g, ggml_mul_mat_id(g, weights, x, chosen), share);
    } };
}

check attention(bool is_flash, int64_t head, int64_t tokens) {
    const auto name = std::string(is_flash ? "flash " : "") + "attention on heads of " + std::to_string(head);
    return { with_tokens(name, tokens), [=](graph & g) {
        std::vector<float> causal(cached * tokens);
        for (int64_t i = 0; i < cached * tokens; ++i) {
            causal[i] = i % cached <= cached / 2 + i / cached ? 0.0f : -INFINITY;
        }
        auto * mask = g.floats(is_flash ? GGML_TYPE_F16 : GGML_TYPE_F32, cached, tokens, causal);
        auto * q = g.random(GGML_TYPE_F32, head, tokens, heads);
        auto * k = g.random(GGML_TYPE_F16, head, cached, cached_heads);
        // Sharper than a model's, or every query would give nearly the mean of the values.
        const float scale = 4 / std::sqrt(float(head));
        if (is_flash) {
            auto * v = g.random(GGML_TYPE_F16, head, cached, cached_heads);
            auto * result = ggml_flash_attn_ext(g, q, k, v, mask, scale, 0, 0);
            ggml_prec_set_acc(result, GGML_PREC_F32);
            return result;
        }
        auto * scores = ggml_mul_mat(g, k, q);
        ggml_prec_set_acc(scores, GGML_PREC_F32);
        auto * v = g.random(GGML_TYPE_F16, cached, head, cached_heads);
        return ggml_mul_mat(g, v, ggml_soft_max_ext(g, scores, mask, scale, 0));
    } };
}

} // namespace

std::vector<check> essential_checks() {
    std::vector<check> checks;
    for (const auto type : { GGML_TYPE_F16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_K, GGML_TYPE_Q6_K }) {
        checks.push_back(product(type, 1));
        checks.push_back(product(type, prompt));
    }
    checks.insert(checks.end(), {
        product(GGML_TYPE_Q4_K, few),
        { "norms and gates", norms },
        rope("rope", GGML_ROPE_TYPE_NORMAL),
        rope("NeoX rope", GGML_ROPE_TYPE_NEOX),
        { "writing the cache", cache_writes },
        routing(1),
        routing(queries),
        attention(false, 64, 1),
        attention(false, 64, queries),
    });
    return checks;
}

std::vector<check> flash_attention_checks() {
    return { attention(true, 64, 1), attention(true, 64, queries), attention(true, 128, 1),
             attention(true, 128, queries) };
}

std::vector<std::pair<check, double>> timed_checks() {
    constexpr int64_t side = 4096, tall = 12288, long_prompt = 512;
    // Too many for any card's cache.
    constexpr int64_t matrices = 12;
    const auto products = [=](int64_t count, int64_t tokens) {
        return check{ with_tokens("large products", tokens), [=](graph & g) {
            auto * x = g.random(GGML_TYPE_F32, side, tokens);
            ggml_tensor * sum = nullptr;
            for (int64_t i = 0; i < count; ++i) {
                auto * product = ggml_mul_mat(g, g.tiled(GGML_TYPE_Q4_K, side, tall), x);
                sum = sum ? ggml_add(g, sum, product) : product;
            }
            return sum;
        } };
    };
    return { { products(matrices, 1), double(matrices * tall * ggml_row_size(GGML_TYPE_Q4_K, side)) },
             { products(1, long_prompt), 2.0 * side * tall * long_prompt } };
}
