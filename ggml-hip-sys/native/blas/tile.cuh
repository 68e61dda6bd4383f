// Brings a slice of an operand into shared memory, in one layout whatever its transpose and alignment.
#pragma once

#include "elements.cuh"

namespace blas {

constexpr int THREADS = 256;
// How far along k one tile reaches, in chunks: a whole cache line. Two buffers of half this depth
// take the same room, and were a third slower.
constexpr int DEPTH = 8;

// The spare chunk puts neighbouring rows in different banks.
template <int ROWS> using Tile = Chunk[ROWS][DEPTH + 1];

// op(A), or the transpose of op(B): `rows` by k.
template <typename T> struct Operand {
    const T * data;
    int       rows;
    int       k;
    int       leading;
    bool      k_is_contiguous;
};

// Whole, aligned chunks can be fetched into registers while the block works on the tile before.
// Anything else is gathered element by element.
template <typename T, int ROWS> class TileLoader {
  public:
    __device__ TileLoader(const Operand<T> & operand, int first_row) :
        operand(operand),
        first_row(first_row),
        is_aligned(operand.k_is_contiguous && operand.leading % PER_CHUNK<T> == 0 &&
                   reinterpret_cast<uintptr_t>(operand.data) % sizeof(Chunk) == 0) {}

    // Whether the tile from `first_k` on can be prefetched.
    __device__ bool is_whole(int64_t first_k) const { return is_aligned && first_k + DEPTH * PER_CHUNK<T> <= operand.k; }

    __device__ __forceinline__ void prefetch(int first_k) {
#pragma unroll
        for (int i = 0; i < SHARE; i++) {
            const unsigned index = threadIdx.x + i * THREADS;
            const T *      row   = operand.data + row_of(index / DEPTH) * operand.leading;
            held[i]              = reinterpret_cast<const Chunk *>(row + first_k)[index % DEPTH];
        }
    }

    __device__ __forceinline__ void store_prefetched(Tile<ROWS> & tile) const {
#pragma unroll
        for (int i = 0; i < SHARE; i++) {
            const unsigned index = threadIdx.x + i * THREADS;
            tile[index / DEPTH][index % DEPTH] = held[i];
        }
    }

    __device__ __forceinline__ void fill(Tile<ROWS> & tile, int64_t first_k) {
        if (is_whole(first_k)) {
            prefetch(first_k);
            store_prefetched(tile);
            return;
        }
#pragma unroll 1
        for (unsigned index = threadIdx.x; index < ROWS * DEPTH; index += THREADS) {
            // Neighbouring threads read neighbouring memory.
            const int row   = operand.k_is_contiguous ? index / DEPTH : index % ROWS;
            const int depth = operand.k_is_contiguous ? index % DEPTH : index / ROWS;
            tile[row][depth] = gather(row_of(row), first_k + depth * PER_CHUNK<T>);
        }
    }

  private:
    static constexpr int SHARE = ROWS * DEPTH / THREADS;

    // Rows past the edge repeat the last one. Their results are never stored.
    __device__ int64_t row_of(int tile_row) const { return first_row + min(tile_row, operand.rows - 1 - first_row); }

    __device__ __forceinline__ Chunk gather(int64_t row, int64_t k) const {
        constexpr int PER_WORD = PER_CHUNK<T> / CHUNK_WORDS;
        const int64_t step     = operand.k_is_contiguous ? 1 : operand.leading;
        const T *     first    = operand.data + k * step + (operand.k_is_contiguous ? row * operand.leading : row);
        Chunk         chunk    = {};
#pragma unroll
        for (int i = 0; i < PER_CHUNK<T>; i++) {
            if (k + i < operand.k) {
                chunk[i / PER_WORD] |= bits_of(first[i * step]) << (i % PER_WORD * 16);
            }
        }
        return chunk;
    }

    const Operand<T> operand;
    const int        first_row;
    const bool       is_aligned;
    Chunk            held[SHARE];
};

}  // namespace blas
