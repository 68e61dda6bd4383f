// Multiplies tiles of 16-bit elements on matrix cores, for the GPUs where that has been checked:
// RDNA3 and RDNA3.5 in wave32, and NVIDIA from Ampere on. Defines BLAS_MATRIX_CORES for those.
#pragma once

#include <type_traits>

#include "tile.cuh"

namespace blas {

constexpr int WAVE = 32;
// One instruction multiplies two squares of this side, and leaves each lane this many sums.
constexpr int FRAGMENT  = 16;
constexpr int LANE_SUMS = FRAGMENT * FRAGMENT / WAVE;

#if defined(__gfx1100__) || defined(__gfx1101__) || defined(__gfx1102__) || defined(__gfx1103__) || \
    defined(__gfx1150__) || defined(__gfx1151__) || defined(__gfx1152__) || defined(__gfx1153__)
#if __has_builtin(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32)
#define BLAS_MATRIX_CORES

// A lane holds one whole row.
struct Fragment {
    Chunk halves[2];

    __device__ __forceinline__ void load(const Chunk (*rows)[DEPTH + 1], int depth) {
        halves[0] = rows[threadIdx.x % FRAGMENT][depth];
        halves[1] = rows[threadIdx.x % FRAGMENT][depth + 1];
    }
};

struct FragmentSums {
    float __attribute__((ext_vector_type(LANE_SUMS))) values = {};

    template <typename T> __device__ __forceinline__ void add(const Fragment & a, const Fragment & b) {
        using Halves = _Float16 __attribute__((ext_vector_type(FRAGMENT)));
        using Shorts = short __attribute__((ext_vector_type(FRAGMENT)));
        if constexpr (std::is_same_v<T, F16>) {
            values = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(
                __builtin_bit_cast(Halves, b), __builtin_bit_cast(Halves, a), values);
        } else {
            values = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(
                __builtin_bit_cast(Shorts, b), __builtin_bit_cast(Shorts, a), values);
        }
    }

    __device__ static int row_of(int) { return threadIdx.x % FRAGMENT; }

    __device__ static int column_of(int index) { return 2 * index + threadIdx.x % WAVE / FRAGMENT; }
};

#endif
#elif !defined(__HIP__) && __CUDA_ARCH__ >= 800
#define BLAS_MATRIX_CORES

// A lane holds one word of each 8 by 8 quarter.
struct Fragment {
    uint32_t words[4];

    __device__ __forceinline__ void load(const Chunk (*rows)[DEPTH + 1], int depth) {
        const int      lane    = threadIdx.x % WAVE;
        const uint32_t address = __cvta_generic_to_shared(&rows[lane % FRAGMENT][depth + lane / FRAGMENT]);
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(address));
    }
};

#define BLAS_MMA(type, sums, x, y0, y1)                                                                    \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32"                                      \
        " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                                           \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                       \
        : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y0), "r"(y1))

struct FragmentSums {
    float values[LANE_SUMS] = {};

    template <typename T> __device__ __forceinline__ void add(const Fragment & a, const Fragment & b) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float * sums = values + 4 * half;
            if constexpr (std::is_same_v<T, F16>) {
                BLAS_MMA("f16", sums, b.words, a.words[half], a.words[half + 2]);
            } else {
                BLAS_MMA("bf16", sums, b.words, a.words[half], a.words[half + 2]);
            }
        }
    }

    __device__ static int row_of(int index) { return index / 4 * 8 + threadIdx.x % 4 * 2 + index % 2; }

    __device__ static int column_of(int index) { return index / 2 % 2 * 8 + threadIdx.x % WAVE / 4; }
};

#endif

#ifdef BLAS_MATRIX_CORES

// The waves stand two by four on a SIDE by SIDE block of C.
template <typename T, int SIDE> class MatrixProduct {
  public:
    __device__ __forceinline__ void add(const Tile<SIDE> & a, const Tile<SIDE> & b) {
#pragma unroll
        for (int depth = 0; depth < DEPTH; depth += FRAGMENT / PER_CHUNK<T>) {
            Fragment columns[COLUMNS];
#pragma unroll
            for (int j = 0; j < COLUMNS; j++) {
                columns[j].load(b + column_of(j), depth);
            }
#pragma unroll
            for (int i = 0; i < ROWS; i++) {
                Fragment row;
                row.load(a + row_of(i), depth);
#pragma unroll
                for (int j = 0; j < COLUMNS; j++) {
                    sums[j][i].template add<T>(row, columns[j]);
                }
            }
        }
    }

    template <typename Visit> __device__ __forceinline__ void for_each(Visit visit) const {
#pragma unroll
        for (int j = 0; j < COLUMNS; j++) {
#pragma unroll
            for (int i = 0; i < ROWS; i++) {
#pragma unroll
                for (int index = 0; index < LANE_SUMS; index++) {
                    visit(row_of(i) + FragmentSums::row_of(index), column_of(j) + FragmentSums::column_of(index),
                          sums[j][i].values[index]);
                }
            }
        }
    }

  private:
    static constexpr int WAVES_DOWN = 2;
    static constexpr int ROWS       = SIDE / FRAGMENT / WAVES_DOWN;
    static constexpr int COLUMNS    = SIDE / FRAGMENT / (THREADS / WAVE / WAVES_DOWN);

    __device__ static int row_of(int i) { return (threadIdx.x / WAVE % WAVES_DOWN * ROWS + i) * FRAGMENT; }

    __device__ static int column_of(int j) { return (threadIdx.x / WAVE / WAVES_DOWN * COLUMNS + j) * FRAGMENT; }

    FragmentSums sums[COLUMNS][ROWS];
};

#endif

}  // namespace blas
