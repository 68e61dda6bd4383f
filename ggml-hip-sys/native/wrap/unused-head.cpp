// Upstream's loading, which here does not see a draft head that it is not asked for. Upstream checks such a head's
// tensors all the same, so that a damaged one stops the model, and it loads some of them.
#include "llama-model-loader.h"
#include "llama-model.h"

#include <iterator>
#include <string>

namespace {

// Others have a head that llama.cpp requires and never runs, or count another layer as one.
bool loads_without_head(llm_arch architecture) {
    switch (architecture) {
        case LLM_ARCH_BAILINGMOE3:
        case LLM_ARCH_COHERE2MOE:
        case LLM_ARCH_DEEPSEEK2:
        case LLM_ARCH_DEEPSEEK32:
        case LLM_ARCH_DEEPSEEK4:
        case LLM_ARCH_GLM4_MOE:
        case LLM_ARCH_GLM5_NEXT:
        case LLM_ARCH_GLM_DSA:
        case LLM_ARCH_HY_V3:
        case LLM_ARCH_MELLUM:
        case LLM_ARCH_MIMO2:
        case LLM_ARCH_NEMOTRON_H_MOE:
        case LLM_ARCH_QWEN35:
        case LLM_ARCH_QWEN35MOE:
        case LLM_ARCH_QWEN3NEXT:
        case LLM_ARCH_QWEN4EXP:
        case LLM_ARCH_STEP35:
        case LLM_ARCH_XING4_0:
            return true;
        default:
            return false;
    }
}

llama_model_loader & without_unused_head(llama_model_loader & loader, const llama_model & model) {
    if (loader.load_mtp || !loads_without_head(model.arch)) {
        return loader;
    }
    auto & weights = loader.weights_map;
    for (uint32_t layer = model.hparams.n_layer(); layer < model.hparams.n_layer_all; ++layer) {
        const auto prefix = "blk." + std::to_string(layer) + ".";
        for (auto weight = weights.begin(); weight != weights.end();) {
            weight = weight->first.rfind(prefix, 0) == 0 ? weights.erase(weight) : std::next(weight);
        }
    }
    loader.n_tensors = int(weights.size());
    return loader;
}

} // namespace

#define load_tensors(loader) load_tensors(without_unused_head(loader, *model))
#include "llama.cpp"
