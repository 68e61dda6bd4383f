// Upstream's graph mixes conversations that share a batch, in two ways.
#include "llama-memory-recurrent.h"
#include "models/models.h"

// It swaps the axes of tokens and sequences, and then reads them as if it had not.
#define ggml_permute(context, tensor, ...) (tensor)
// It multiplies the place of the first state by the number of sequences.
#define ggml_view_1d(context, tensor, count, offset) \
    ggml_view_1d(context, tensor, count, (offset) / ((tensor) == ssm_states_all ? n_seqs : 1))
#include "models/plamo2.cpp"
