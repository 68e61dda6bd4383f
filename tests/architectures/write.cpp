// Upstream's `test-llama-archs`, which here saves each model twice: as it is in saved/, and in a
// form whose logits depend on a long context. Where llama.cpp can run a draft head, a model with one follows.
#include "ggml-cpp.h"
#include "llama.h"

#include <filesystem>
#include <set>
#include <stdexcept>
#include <string>

namespace {

// Room to outgrow a context's first size.
constexpr uint32_t CONTEXT_LENGTH = 8192;

const std::set<std::string> WITH_HEADS = {
    "bailingmoe3", "cohere2moe", "deepseek2", "deepseek32", "glm-dsa", "glm4moe", "glm5-next", "hy_v3",
    "mellum", "mimo2", "qwen35", "qwen35moe", "qwen3next", "qwen4exp", "xing4_0",
};

bool ends_with(const std::string & text, const std::string & end) {
    return text.size() >= end.size() && text.compare(text.size() - end.size(), end.size(), end) == 0;
}

// `corrections` replace the metadata that upstream saves.
void save_twice(const llama_model * model, const std::filesystem::path & path, const gguf_context * corrections = nullptr) {
    const auto saved = path.parent_path() / "saved" / path.filename();
    std::filesystem::create_directories(saved.parent_path());
    llama_model_save_to_file(model, saved.c_str());

    ggml_context * data = nullptr;
    const gguf_context_ptr original(gguf_init_from_file(saved.c_str(), { false, &data }));
    const ggml_context_ptr tensors(data);
    if (!original) {
        throw std::runtime_error("cannot read " + saved.string());
    }
    const gguf_context_ptr copy(gguf_init_empty());
    gguf_set_kv(copy.get(), original.get());
    const std::string architecture = gguf_get_val_str(copy.get(), gguf_find_key(copy.get(), "general.architecture"));
    if (corrections) {
        gguf_remove_key(copy.get(), (architecture + ".attention.recurrent_layers").c_str());
        gguf_set_kv(copy.get(), corrections);
    }
    // A table of positions has one row for each.
    if (gguf_find_tensor(original.get(), "position_embd.weight") < 0) {
        gguf_set_val_u32(copy.get(), (architecture + ".context_length").c_str(), CONTEXT_LENGTH);
    }
    for (int64_t index = 0; index < gguf_get_n_tensors(original.get()); ++index) {
        const std::string name = gguf_get_tensor_name(original.get(), index);
        // Random scales near zero switch the layers off.
        const auto weight = name.substr(0, name.rfind('.')) + ".weight";
        const bool is_scale = (ends_with(name, ".scale") || ends_with(name, ".input_scale")) &&
                              gguf_find_tensor(original.get(), weight.c_str()) >= 0 && name.find("_gate_inp.") == name.npos;
        if (!is_scale) {
            gguf_add_tensor(copy.get(), ggml_get_tensor(data, name.c_str()));
        }
    }
    if (!gguf_write_to_file(copy.get(), path.c_str(), false)) {
        throw std::runtime_error("cannot write " + path.string());
    }
}

void save_all(const llama_model * model, std::filesystem::path path);

llama_model_params params_with_heads() {
    auto params = llama_model_default_params();
    params.load_mtp = true;
    return params;
}

} // namespace

#define llama_model_default_params params_with_heads
#define llama_model_save_to_file save_all
#include "tests/test-llama-archs.cpp"

namespace {

// Upstream's names are ARCHITECTURE-dense.gguf and ARCHITECTURE-moe.gguf.
void save_all(const llama_model * model, std::filesystem::path path) {
    save_twice(model, path);
    const auto name = path.stem().string(), architecture = name.substr(0, name.rfind('-'));
    if (WITH_HEADS.count(architecture) > 0) {
        // The last layer becomes the head, and has attention in each hybrid. With fewer, its drafts would not pay.
        const auto metadata = get_gguf_ctx(llama_arch_from_string(architecture), ends_with(name, "-moe"), 8);
        gguf_set_val_u32(metadata.get(), (architecture + ".nextn_predict_layers").c_str(), 1);
        const auto with_head = get_model(metadata.get(), nullptr, /* seed */ 1, /* deviation */ 0.3f, {});
        // Upstream saves no values for the head's layer in its lists, and so cannot load its own file.
        save_twice(with_head.get(), path.replace_extension("head.gguf"), metadata.get());
        std::filesystem::copy_file(path, path.parent_path() / "saved" / path.filename(), std::filesystem::copy_options::overwrite_existing);
    }
}

} // namespace
