// Pictures, through upstream's mtmd. Failures are reported as in shim.h.
#pragma once

#include "../shim/shim.h"

#ifdef __cplusplus
extern "C" {
#endif

// A model's picture encoder. The model must outlive it.
typedef struct lh_projector lh_projector;
// A picture, cut into parts. It does not refer to its projector.
typedef struct lh_picture lh_picture;

typedef struct lh_projector_params {
    ggml_backend_dev_t device; // NULL for the CPU
    int32_t threads;
    enum llama_flash_attn_type flash_attention;
    // The most cells in a part that must be evaluated at once.
    int32_t batch;
} lh_projector_params;

// Writes the bytes that it would take on its GPU, and then on the host. It must not overlap itself
// or lh_projector_new.
LH_API bool lh_projector_measure(const char * path, const lh_projector_params * params, uint64_t * bytes);
LH_API lh_projector * lh_projector_new(const char * path, const struct llama_model * model,
                                       const lh_projector_params * params);
LH_API void lh_projector_free(lh_projector * projector);

// With NULL `rgb` the parts are the same, and cannot be encoded. Any thread may call this at any time.
LH_API lh_picture * lh_picture_new(const lh_projector * projector, uint32_t width, uint32_t height,
                                   const uint8_t * rgb);
LH_API void lh_picture_free(lh_picture * picture);
LH_API size_t lh_picture_part_count(const lh_picture * picture);

typedef struct lh_part {
    const llama_token * tokens; // NULL if the cells are to be encoded
    size_t cells;
    size_t positions;
    bool is_causal;
} lh_part;

LH_API bool lh_picture_part(const lh_projector * projector, const lh_picture * picture, size_t index, lh_part * part);
// Writes the `size` numbers of a part's cells. One thread at a time may call this.
LH_API bool lh_picture_encode(lh_projector * projector, const lh_picture * picture, size_t index, float * numbers,
                              size_t size);

typedef struct lh_cells {
    size_t part;
    // Of the whole part, which starts at `position`.
    const float * numbers;
    size_t size;
    llama_pos position;
    llama_seq_id sequence;
    // The cells to evaluate.
    size_t first;
    size_t count;
} lh_cells;

LH_API bool lh_picture_decode(struct llama_context * context, const lh_projector * projector,
                              const lh_picture * picture, const lh_cells * cells);

#ifdef __cplusplus
}
#endif
