// Solves X A = alpha B in place, for a batch of upper triangular A.
#pragma once

#include <cstdint>

#include "platform.cuh"

namespace blas {

constexpr int SOLVER_THREADS = 64;

struct Trsm {
    const float * const * a;
    float * const *       b;
    int                   lda, ldb;
    int                   m, n;
    float                 alpha;
};

// The rows of X do not depend on each other, so a thread takes one, a tile of columns at a time.
static __global__ void __launch_bounds__(SOLVER_THREADS) solve(const Trsm trsm, int first_batch) {
    constexpr int TILE = 16;

    const int64_t row = int64_t(blockIdx.x) * SOLVER_THREADS + threadIdx.x;
    if (row >= trsm.m) {
        return;
    }
    const int     batch  = first_batch + blockIdx.y;
    float * const b      = trsm.b[batch] + row;
    const auto    x      = [&](int64_t column) -> float & { return b[column * trsm.ldb]; };
    if (trsm.alpha == 0) {
        for (int column = 0; column < trsm.n; column++) {
            x(column) = 0;
        }
        return;
    }

    const float * const matrix = trsm.a[batch];
    const auto          a      = [&](int i, int64_t column) { return matrix[column * trsm.lda + i]; };
    for (int first = 0; first < trsm.n; first += TILE) {
        // Columns past the edge repeat the last one, and are never stored.
        const auto column = [&](int j) { return min(first + j, trsm.n - 1); };
        float      rest[TILE];
#pragma unroll
        for (int j = 0; j < TILE; j++) {
            rest[j] = trsm.alpha * x(column(j));
        }
        for (int i = 0; i < first; i++) {
            const float solved = x(i);
#pragma unroll
            for (int j = 0; j < TILE; j++) {
                rest[j] -= solved * a(i, column(j));
            }
        }
#pragma unroll
        for (int i = 0; i < TILE; i++) {
            if (first + i < trsm.n) {
                const float solved = rest[i] / a(first + i, first + i);
                x(first + i)       = solved;
#pragma unroll
                for (int j = i + 1; j < TILE; j++) {
                    rest[j] -= solved * a(first + i, column(j));
                }
            }
        }
    }
}

}  // namespace blas
