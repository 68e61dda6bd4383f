// Upstream's graph never picks the tokens whose logits are wanted, and so gives those of the batch's first ones.
#include "models/models.h"

#define build_cvec(rows, layer) \
    ((layer) < n_layer - 1 ? build_cvec(rows, layer) : ggml_get_rows(ctx0, build_cvec(rows, layer), build_inp_out_ids()))
#include "models/cogvlm.cpp"
