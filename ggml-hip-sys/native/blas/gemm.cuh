// C = alpha op(A) op(B) + beta C, for a batch of column-major matrices. Sums are always in float.
#pragma once

#include "matrix_product.cuh"
#include "vector_product.cuh"

namespace blas {

// A pointer that may also be to shared memory gets loads that every read of a tile then waits for.
template <typename T> __device__ T * in_global_memory(T * pointer) {
#ifdef __HIP_DEVICE_COMPILE__
    return (T *) (__attribute__((address_space(1))) T *) reinterpret_cast<uintptr_t>(pointer);
#else
    return pointer;
#endif
}

// Where each matrix of a batch lies: in an array of pointers, or at a fixed distance from the last.
struct Batch {
    const void * start;
    int          leading;
    bool         is_array;
    long long    stride;

    template <typename T> __device__ T * matrix(int index) const {
        return in_global_memory(is_array ? static_cast<T * const *>(start)[index] :
                                           static_cast<T *>(const_cast<void *>(start)) + index * stride);
    }
};

struct Gemm {
    Batch a, b, c;
    bool  transposes_a, transposes_b;
    int   m, n, k;
    float alpha, beta;
    // Otherwise C has the operands' type.
    bool  c_is_float;
};

#ifdef BLAS_MATRIX_CORES
template <typename T, int SIDE>
using Product = std::conditional_t<std::is_same_v<T, float>, VectorProduct<T, SIDE>, MatrixProduct<T, SIDE>>;
#else
template <typename T, int SIDE> using Product = VectorProduct<T, SIDE>;
#endif

__host__ __device__ constexpr int pieces(int length, int piece) { return length / piece + (length % piece != 0); }

template <typename C, typename Sums>
__device__ __forceinline__ void store(const Gemm & gemm, int batch, int first_row, int first_column, const Sums & sums) {
    C * const corner = gemm.c.matrix<C>(batch) + int64_t(first_column) * gemm.c.leading + first_row;
    sums.for_each([&](int row, int column, float sum) {
        if (row < gemm.m - first_row && column < gemm.n - first_column) {
            C & element = corner[int64_t(column) * gemm.c.leading + row];
            // With a beta of zero, C may hold anything, NaN included.
            narrow(gemm.beta == 0 ? gemm.alpha * sum : gemm.alpha * sum + gemm.beta * widen(element), element);
        }
    });
}

// Each block computes SIDE by SIDE elements of one C. The bound of one block lets it have all the registers.
template <typename T, int SIDE> __global__ void __launch_bounds__(THREADS, 1) multiply(const Gemm gemm, int first_batch) {
    __shared__ Tile<SIDE> a_tile, b_tile;

    // Neighbouring blocks share rows of A. Those are the weights, and are then read from memory once.
    const int across       = pieces(gemm.n, SIDE);
    const int first_row    = blockIdx.x / across * SIDE;
    const int first_column = blockIdx.x % across * SIDE;
    const int batch        = first_batch + blockIdx.y;

    Product<T, SIDE> sums;
    if (gemm.k > 0) {
        TileLoader<T, SIDE> a({ gemm.a.matrix<T>(batch), gemm.m, gemm.k, gemm.a.leading, gemm.transposes_a }, first_row);
        TileLoader<T, SIDE> b({ gemm.b.matrix<T>(batch), gemm.n, gemm.k, gemm.b.leading, !gemm.transposes_b }, first_column);
        constexpr int STEP = DEPTH * PER_CHUNK<T>;
        int64_t k = 0;
        if (a.is_whole(0) && b.is_whole(0)) {
            // A loop with no branch in it: the last turn fetches its own tile again.
            const int last = (gemm.k / STEP - 1) * STEP;
            a.prefetch(0);
            b.prefetch(0);
            for (int first = 0; first <= last; first += STEP) {
                a.store_prefetched(a_tile);
                b.store_prefetched(b_tile);
                __syncthreads();
                a.prefetch(min(first + STEP, last));
                b.prefetch(min(first + STEP, last));
                sums.add(a_tile, b_tile);
                __syncthreads();
            }
            k = last + STEP;
        }
        for (; k < gemm.k; k += STEP) {
            a.fill(a_tile, k);
            b.fill(b_tile, k);
            __syncthreads();
            sums.add(a_tile, b_tile);
            __syncthreads();
        }
    }

    if (gemm.c_is_float) {
        store<float>(gemm, batch, first_row, first_column, sums);
    } else {
        store<T>(gemm, batch, first_row, first_column, sums);
    }
}

}  // namespace blas
