// Generating on a CPU reads every weight once for each token, and waits on memory: the processor's
// own prefetcher stops at each page. This asks for the weights a page ahead, and changes no result.

#include "vec.h"

enum {
    CACHE_LINE = 64,
    BYTES_AHEAD = 4096,
    // Shorter rows are attention heads, which do not lie end to end. Longer ones gain nothing.
    SHORTEST_ROW = 512,
    LONGEST_ROW = 4096,
};

void lh_prefetching_dot_f16(int length, float *sum, size_t sum_stride, ggml_fp16_t *weights, size_t weights_stride,
                            ggml_fp16_t *input, size_t input_stride, int rows) {
    if (length >= SHORTEST_ROW && length <= LONGEST_ROW) {
        // An integer, as it may pass the end of the tensor. A prefetch never faults.
        const uintptr_t ahead = (uintptr_t)weights + BYTES_AHEAD;
        for (size_t offset = 0; offset < length * sizeof *weights; offset += CACHE_LINE) {
            __builtin_prefetch((const void *)(ahead + offset));
        }
    }
    ggml_vec_dot_f16(length, sum, sum_stride, weights, weights_stride, input, input_stride, rows);
}
