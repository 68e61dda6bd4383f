#include "head.h"

#include "llama-context.h"
#include "llama-model.h"

#include <stdexcept>

namespace {

void expect(bool holds, const char * otherwise) {
    if (!holds) {
        throw std::runtime_error(otherwise);
    }
}

// Each of its layers attends to the cache of one of the model's last two.
void check_assistant(const llama_model & model, const llama_model & head) {
    const auto &ours = model.hparams, &its = head.hparams;
    expect(model.arch == LLM_ARCH_GEMMA4, "it is for Gemma 4");
    expect(its.n_layer_nextn == its.n_layer_all && its.is_swa_any(), "its layers are not an assistant's");
    for (uint32_t layer = 0; layer < its.n_layer_all; ++layer) {
        const uint32_t shared = ours.n_layer() - (its.is_swa(layer) ? 2 : 1);
        expect(its.is_swa(layer) == ours.is_swa(shared) && its.n_head_kv(layer) == ours.n_head_kv(shared) &&
                   its.n_embd_head_k(layer) == ours.n_embd_head_k(shared) && its.n_head(layer) > 0 &&
                   its.n_head(layer) % its.n_head_kv(layer) == 0,
               "its attention does not fit the model's KV cache");
    }
}

// Some architectures load each of these only if it is there, and then use it unchecked.
bool has_feed_forward(const llama_layer & layer) {
    if (!layer.ffn_gate_inp) {
        return layer.ffn_up && layer.ffn_down;
    }
    return (layer.ffn_up_exps || layer.ffn_gate_up_exps) && layer.ffn_down_exps && !layer.ffn_up_shexp == !layer.ffn_down_shexp;
}

// These architectures allow blocks that their head's graph aborts on.
bool has_graph(const llama_model & head) {
    const auto & its = head.hparams;
    const auto & layer = head.layers[its.n_layer()];
    switch (head.arch) {
        case LLM_ARCH_MIMO2:
            return layer.wqkv && layer.ffn_gate;
        case LLM_ARCH_DEEPSEEK2:
        case LLM_ARCH_DEEPSEEK32:
        case LLM_ARCH_GLM_DSA:
        case LLM_ARCH_XING4_0:
            return its.is_mla() && its.n_lora_q > 0 && its.f_attn_temp_scale == 0 && layer.ffn_gate_inp;
        default:
            return true;
    }
}

void check_block(const llama_model & model, const llama_model & head) {
    const auto & its = head.hparams;
    expect(head.arch == model.arch, "it is for another architecture");
    // An architecture that has no graph for its head never loads it.
    expect(its.n_layer_nextn > 0 && head.layers[its.n_layer()].nextn.eh_proj,
           "it lacks its eh_proj tensor, or llama.cpp cannot run this architecture's head");
    expect(has_feed_forward(head.layers[its.n_layer()]), "it lacks a tensor of its feed-forward network");
    expect(has_graph(head), "llama.cpp cannot run a head of this form");
    const bool may_have_several = head.arch == LLM_ARCH_STEP35 || head.arch == LLM_ARCH_MIMO2 || head.arch == LLM_ARCH_HY_V3 ||
                                  head.arch == LLM_ARCH_DEEPSEEK41;
    expect(its.n_layer_nextn == 1 || may_have_several, "it has several blocks, and llama.cpp takes one for this architecture");
}

} // namespace

bool lh::is_recurrent(const char * architecture) {
    const auto kind = llm_arch_from_string(architecture);
    return llm_arch_is_recurrent(kind) || llm_arch_is_hybrid(kind);
}

bool lh::has_rollback(const char * architecture) {
    return llm_arch_supports_rs_rollback(llm_arch_from_string(architecture));
}

void lh::check_head(const llama_model * model, const llama_model * head) {
    expect(head->hparams.n_embd_out() == model->hparams.n_embd_out(), "it is for a model of another width");
    expect(head->vocab.n_tokens() == model->vocab.n_tokens(), "it has another number of tokens than the model");
    (head->arch == LLM_ARCH_GEMMA4_ASSISTANT ? check_assistant : check_block)(*model, *head);
}

void lh::reserve(llama_context * context) {
    context->sched_reserve();
}
