#include "pictures.h"

#include "../shim/guard.h"
#include "llama-cpp.h"
#include "mtmd.h"

#include <algorithm>
#include <memory>

using namespace lh;

struct lh_projector {
    mtmd::context_ptr context;
    size_t width;
};

struct lh_picture {
    mtmd::input_chunks_ptr chunks{ mtmd_input_chunks_init() };

    const mtmd_input_chunk * part(size_t index) const {
        return require(mtmd_input_chunks_get(chunks.get(), index), "the picture has no such part");
    }
};

namespace {

[[maybe_unused]] const bool logs_with_llama = [] {
    ggml_log_callback log;
    void * data;
    llama_log_get(&log, &data);
    mtmd_log_set(log, data);
    return true;
}();

// Also gives what the encoder takes with the result.
mtmd_context_params settle(const char * path, const lh_projector_params & given, mtmd_memory_usage & usage) {
    auto params = mtmd_context_params_default();
    params.use_gpu = given.device != nullptr;
    params.device = given.device;
    params.print_timings = false;
    params.n_threads = given.threads;
    params.flash_attn_type = given.flash_attention;
    usage = mtmd_get_memory_usage(path, params);
    if (usage.use_non_causal && usage.image_max_tokens > given.batch) {
        params.image_max_tokens = given.batch;
        usage = mtmd_get_memory_usage(path, params);
    }
    require(!usage.backend_mem_usage.empty(), "it is no projector that can be used");
    return params;
}

struct Attention {
    llama_context * context;

    Attention(llama_context * context, bool is_causal) : context(context) { llama_set_causal_attn(context, is_causal); }

    ~Attention() { llama_set_causal_attn(context, true); }
};

} // namespace

bool lh_projector_measure(const char * path, const lh_projector_params * params, uint64_t * bytes) {
    return guard([&] {
        mtmd_memory_usage usage;
        settle(path, *params, usage);
        bytes[0] = bytes[1] = 0;
        for (const auto & [device, size] : usage.backend_mem_usage) {
            bytes[params->device && device == params->device ? 0 : 1] += size;
        }
        return true;
    });
}

lh_projector * lh_projector_new(const char * path, const llama_model * model, const lh_projector_params * params) {
    return guard([&] {
        mtmd_memory_usage usage;
        mtmd::context_ptr context(mtmd_init_from_file(path, model, settle(path, *params, usage)));
        require(context.get(), "the projector did not load");
        require(mtmd_support_vision(context.get()), "the projector is not for pictures");
        return new lh_projector{ std::move(context), size_t(llama_model_n_embd_inp(model)) };
    });
}

void lh_projector_free(lh_projector * projector) {
    delete projector;
}

lh_picture * lh_picture_new(const lh_projector * projector, uint32_t width, uint32_t height, const uint8_t * rgb) {
    return guard([&] {
        const mtmd::bitmap_ptr bitmap(mtmd_bitmap_init(width, height, rgb));
        const mtmd_input_part part{ nullptr, bitmap.get() };
        const auto * parts = &part;
        auto picture = std::make_unique<lh_picture>();
        require(mtmd_tokenize_from_parts(projector->context.get(), picture->chunks.get(), &parts, 1, false) == 0,
                "the picture cannot be cut into parts");
        return picture.release();
    });
}

void lh_picture_free(lh_picture * picture) {
    delete picture;
}

size_t lh_picture_part_count(const lh_picture * picture) {
    return mtmd_input_chunks_size(picture->chunks.get());
}

bool lh_picture_part(const lh_projector * projector, const lh_picture * picture, size_t index, lh_part * part) {
    return guard([&] {
        const auto chunk = picture->part(index);
        size_t count;
        *part = { mtmd_input_chunk_get_tokens_text(chunk, &count), mtmd_input_chunk_get_n_tokens(chunk),
                  size_t(mtmd_input_chunk_get_n_pos(chunk)), !mtmd_decode_use_non_causal(projector->context.get(), chunk) };
        return true;
    });
}

bool lh_picture_encode(lh_projector * projector, const lh_picture * picture, size_t index, float * numbers,
                       size_t size) {
    return guard([&] {
        const auto chunk = picture->part(index);
        require(mtmd_input_chunk_get_tokens_image(chunk), "that part is text");
        require(size == mtmd_input_chunk_get_n_tokens(chunk) * projector->width, "that part has another size");
        require(mtmd_encode_chunk(projector->context.get(), chunk) == 0, "the picture could not be encoded");
        std::copy_n(mtmd_get_output_embd(projector->context.get()), size, numbers);
        return true;
    });
}

bool lh_picture_decode(llama_context * context, const lh_projector * projector, const lh_picture * picture,
                       const lh_cells * cells) {
    return guard([&] {
        const auto chunk = picture->part(cells->part);
        const auto image = require(mtmd_input_chunk_get_tokens_image(chunk), "that part is text");
        const auto all = mtmd_input_chunk_get_n_tokens(chunk), width = projector->width;
        require(cells->size == all * width && cells->first <= all && cells->count <= all - cells->first,
                "that part has another size");
        const bool has_grid = mtmd_decode_use_mrope(projector->context.get());

        const llama_batch_ext_ptr batch(llama_batch_ext_init(context));
        for (auto cell = cells->first; cell < cells->first + cells->count; ++cell) {
            const auto entry = llama_batch_ext_add_embd(batch.get(), cells->sequence, { cells->numbers + cell * width, 1, width });
            require(entry >= 0, "the picture does not fit the batch");
            llama_pos position[4] = { llama_pos(cells->position + cell) };
            if (has_grid) {
                const auto place = mtmd_image_tokens_get_decoder_pos(image, cells->position, cell);
                const uint32_t in_order[] = { place.t, place.y, place.x, place.z };
                std::copy_n(in_order, 4, position);
            }
            llama_batch_ext_set_pos(batch.get(), entry, position);
        }
        const Attention attention(context, !mtmd_decode_use_non_causal(projector->context.get(), chunk));
        return require(llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch.get()) == 0,
                       "the picture could not be evaluated");
    });
}
