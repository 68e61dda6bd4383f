// Multiplies tiles with ordinary arithmetic. No thread looks at another's registers, so this runs on
// every GPU and with either wave size.
#pragma once

#include "tile.cuh"

namespace blas {

// The threads form a square, and each sums every sixteenth row and column of a SIDE by SIDE block of C.
template <typename T, int SIDE> class VectorProduct {
  public:
    __device__ __forceinline__ void add(const Tile<SIDE> & a, const Tile<SIDE> & b) {
#pragma unroll 1
        for (int depth = 0; depth < DEPTH; depth++) {
            Chunk rows[SHARE];
#pragma unroll
            for (int i = 0; i < SHARE; i++) {
                rows[i] = a[row_of(i)][depth];
            }
#pragma unroll
            for (int j = 0; j < SHARE; j++) {
                const Chunk column = b[column_of(j)][depth];
#pragma unroll
                for (int word = 0; word < CHUNK_WORDS; word++) {
#pragma unroll
                    for (int i = 0; i < SHARE; i++) {
                        sums[j][i] = dot<T>(rows[i][word], column[word], sums[j][i]);
                    }
                }
            }
        }
    }

    template <typename Visit> __device__ __forceinline__ void for_each(Visit visit) const {
#pragma unroll
        for (int j = 0; j < SHARE; j++) {
#pragma unroll
            for (int i = 0; i < SHARE; i++) {
                visit(row_of(i), column_of(j), sums[j][i]);
            }
        }
    }

  private:
    static constexpr int ACROSS = 16;
    static constexpr int SHARE  = SIDE / ACROSS;
    static_assert(ACROSS * ACROSS == THREADS);

    __device__ static int row_of(int i) { return threadIdx.x % ACROSS + i * ACROSS; }

    __device__ static int column_of(int j) { return threadIdx.x / ACROSS + j * ACROSS; }

    float sums[SHARE][SHARE] = {};
};

}  // namespace blas
