// Upstream's `test-llama-archs`, which here saves each model twice: as it is in saved/, and in a
// form whose logits depend on a long context.
#include "ggml-cpp.h"
#include "llama.h"

#include <filesystem>
#include <stdexcept>
#include <string>

namespace {

// Room to outgrow a context's first size.
constexpr uint32_t CONTEXT_LENGTH = 8192;

bool ends_with(const std::string & text, const std::string & end) {
    return text.size() >= end.size() && text.compare(text.size() - end.size(), end.size(), end) == 0;
}

void save_twice(const llama_model * model, const std::filesystem::path & path) {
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
    // A table of positions has one row for each.
    if (gguf_find_tensor(original.get(), "position_embd.weight") < 0) {
        const std::string architecture = gguf_get_val_str(copy.get(), gguf_find_key(copy.get(), "general.architecture"));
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

} // namespace

#define llama_model_save_to_file save_twice
#include "tests/test-llama-archs.cpp"
