// Upstream's `test-llama-archs`, which here saves each model twice: as it is in saved/, and in a
// form whose logits depend on a long context. Where llama.cpp can run a draft head, a model with one follows,
// and a copy of that whose head lacks a tensor.
#include "ggml-cpp.h"
#include "llama.h"

#include <algorithm>
#include <filesystem>
#include <random>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>

namespace {

// Room to outgrow a context's first size.
constexpr uint32_t CONTEXT_LENGTH = 8192;
// With fewer, its drafts would not pay.
constexpr uint32_t LAYERS_WITH_A_HEAD = 8;

const std::set<std::string> WITH_HEADS = {
    "bailingmoe3", "cohere2moe", "deepseek2", "deepseek32", "deepseek4", "glm-dsa", "glm4moe", "glm5-next", "hy_v3",
    "mellum", "mimo2", "nemotron_h_moe", "qwen35", "qwen35moe", "qwen3next", "qwen4exp", "xing4_0",
};

bool ends_with(const std::string & text, const std::string & end) {
    return text.size() >= end.size() && text.compare(text.size() - end.size(), end.size(), end) == 0;
}

std::pair<gguf_context_ptr, ggml_context_ptr> read_gguf(const std::filesystem::path & path) {
    ggml_context * tensors = nullptr;
    gguf_context_ptr file(gguf_init_from_file(path.c_str(), { false, &tensors }));
    if (!file) {
        throw std::runtime_error("cannot read " + path.string());
    }
    return { std::move(file), ggml_context_ptr(tensors) };
}

void write_gguf(const gguf_context * file, const std::filesystem::path & path) {
    if (!gguf_write_to_file(file, path.c_str(), false)) {
        throw std::runtime_error("cannot write " + path.string());
    }
}

// DeepSeek 4 looks for these in its file before it makes a head, and so a random model has none. The result holds their data.
ggml_context * add_head_inputs(gguf_context * file, ggml_context * tensors) {
    const int64_t width = ggml_get_tensor(tensors, "token_embd.weight")->ne[0];
    const auto added = ggml_init({ size_t(3 * width * width) * sizeof(float), nullptr, false });
    std::mt19937 random(1);
    for (const std::string name : { "eh_proj", "enorm", "hnorm" }) {
        const auto tensor = name == "eh_proj" ? ggml_new_tensor_2d(added, GGML_TYPE_F32, 2 * width, width) : ggml_new_tensor_1d(added, GGML_TYPE_F32, width);
        std::generate_n(ggml_get_data_f32(tensor), ggml_nelements(tensor), [&] { return std::normal_distribution(0.0f, 0.3f)(random); });
        gguf_add_tensor(file, ggml_format_name(tensor, "blk.%u.nextn.%s.weight", LAYERS_WITH_A_HEAD - 1, name.c_str()));
    }
    return added;
}

// `corrections` replace the metadata that upstream saves.
void save_twice(const llama_model * model, const std::filesystem::path & path, const gguf_context * corrections = nullptr) {
    const auto saved = path.parent_path() / "saved" / path.filename();
    std::filesystem::create_directories(saved.parent_path());
    llama_model_save_to_file(model, saved.c_str());

    const auto [original, tensors] = read_gguf(saved);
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
            gguf_add_tensor(copy.get(), ggml_get_tensor(tensors.get(), name.c_str()));
        }
    }
    const ggml_context_ptr inputs(corrections && architecture == "deepseek4" ? add_head_inputs(copy.get(), tensors.get()) : nullptr);
    write_gguf(copy.get(), path);
}

void copy_with_damaged_head(const std::filesystem::path & from, const std::filesystem::path & to) {
    const auto [original, tensors] = read_gguf(from);
    const gguf_context_ptr copy(gguf_init_empty());
    gguf_set_kv(copy.get(), original.get());
    const auto left_out = "blk." + std::to_string(LAYERS_WITH_A_HEAD - 1) + ".ffn_down";
    for (int64_t index = 0; index < gguf_get_n_tensors(original.get()); ++index) {
        if (const std::string name = gguf_get_tensor_name(original.get(), index); name.rfind(left_out, 0) != 0) {
            gguf_add_tensor(copy.get(), ggml_get_tensor(tensors.get(), name.c_str()));
        }
    }
    write_gguf(copy.get(), to);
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
        // The last layer becomes the head, and has attention in each hybrid.
        const auto metadata = get_gguf_ctx(llama_arch_from_string(architecture), ends_with(name, "-moe") || ends_with(architecture, "_moe"), LAYERS_WITH_A_HEAD);
        if (architecture == "deepseek4") {
            const uint32_t ratios[LAYERS_WITH_A_HEAD] = { 0, 0, 4, 128, 4, 128, 4, 0 };
            gguf_set_arr_data(metadata.get(), "deepseek4.attention.compress_ratios", GGUF_TYPE_UINT32, ratios, std::size(ratios));
        }
        gguf_set_val_u32(metadata.get(), (architecture + ".nextn_predict_layers").c_str(), 1);
        const auto with_head = get_model(metadata.get(), nullptr, /* seed */ 1, /* deviation */ 0.3f, {});
        // Upstream saves no values for the head's layer in its lists, and so cannot load its own file.
        save_twice(with_head.get(), path.replace_extension("head.gguf"), metadata.get());
        std::filesystem::copy_file(path, path.parent_path() / "saved" / path.filename(), std::filesystem::copy_options::overwrite_existing);
        copy_with_damaged_head(path, std::filesystem::path(path).replace_extension("damaged.gguf"));
    }
}

} // namespace
