// The built-in BLAS: the functions that ggml calls. Each checks its arguments and starts a kernel.
// None allocates on the GPU or waits for it, so all may be captured in a graph.

#include <algorithm>
#include <new>

#include "gemm.cuh"
#include "trsm.cuh"

struct hipblasContext {
    hipStream_t stream;
    int         multiprocessors;
};

namespace blas {
namespace {

template <typename Work>
hipblasStatus_t launch(hipblasHandle_t handle, void (*kernel)(Work, int), Work work, int64_t blocks, int threads, int batches) {
    // The limits of a grid's two dimensions.
    constexpr int64_t MOST_THREADS = UINT32_MAX;
    constexpr int     MOST_BATCHES = 65535;
    if (blocks * threads > MOST_THREADS) {
        return HIPBLAS_STATUS_NOT_SUPPORTED;
    }
    for (int first = 0; blocks > 0 && first < batches;) {
        const dim3 grid(blocks, std::min(batches - first, MOST_BATCHES));
        void *     arguments[] = { &work, &first };
        if (hipLaunchKernel(reinterpret_cast<const void *>(kernel), grid, dim3(threads), arguments, 0, handle->stream) != hipSuccess) {
            return HIPBLAS_STATUS_EXECUTION_FAILED;
        }
        first += grid.y;
    }
    return HIPBLAS_STATUS_SUCCESS;
}

template <typename T> hipblasStatus_t launch_gemm(hipblasHandle_t handle, const Gemm & gemm, int batches) {
    constexpr int LARGE = 128, SMALL = 64;
    const auto    blocks = [&](int side) { return int64_t(pieces(gemm.m, side)) * pieces(gemm.n, side); };
    // Large blocks read half as much memory, but are of no use half empty, or too few to fill the GPU.
    if (std::min(gemm.m, gemm.n) > SMALL && 2.0 * blocks(LARGE) * batches > handle->multiprocessors) {
        return launch(handle, multiply<T, LARGE>, gemm, blocks(LARGE), THREADS, batches);
    }
    return launch(handle, multiply<T, SMALL>, gemm, blocks(SMALL), THREADS, batches);
}

struct Matrices {
    Batch       batch;
    hipDataType type;
};

Matrices strided(const void * first, hipDataType type, int leading, long long stride) {
    return { { first, leading, false, stride }, type };
}

Matrices listed(const void * pointers, hipDataType type, int leading) {
    return { { pointers, leading, true, 0 }, type };
}

hipblasStatus_t gemm(
    hipblasHandle_t handle, hipblasOperation_t op_a, hipblasOperation_t op_b, int m, int n, int k,
    const void * alpha, Matrices a, Matrices b, const void * beta, Matrices c, int batches, hipblasComputeType_t compute) {
    if (!handle) {
        return HIPBLAS_STATUS_NOT_INITIALIZED;
    }
    const bool transposes_a = op_a != HIPBLAS_OP_N, transposes_b = op_b != HIPBLAS_OP_N;
    if (std::min({ m, n, k, batches }) < 0 || !alpha || !beta || a.batch.leading < (transposes_a ? k : m) ||
        b.batch.leading < (transposes_b ? n : k) || c.batch.leading < m) {
        return HIPBLAS_STATUS_INVALID_VALUE;
    }
    const bool c_is_float  = c.type == HIPBLAS_R_32F;
    const bool scales_half = compute == HIPBLAS_COMPUTE_16F && c.type == HIPBLAS_R_16F;
    if (a.type != b.type || !(c_is_float || c.type == a.type) || !(scales_half || compute == HIPBLAS_COMPUTE_32F)) {
        return HIPBLAS_STATUS_NOT_SUPPORTED;
    }

    const auto scale = [&](const void * value) {
        return scales_half ? __half2float(*static_cast<const __half *>(value)) : *static_cast<const float *>(value);
    };
    // With an alpha of zero, A and B must not be read.
    const int  depth = scale(alpha) == 0 ? 0 : k;
    const Gemm work  = { a.batch, b.batch, c.batch, transposes_a, transposes_b, m, n, depth, scale(alpha), scale(beta), c_is_float };
    switch (a.type) {
        case HIPBLAS_R_32F: return launch_gemm<float>(handle, work, batches);
        case HIPBLAS_R_16F: return launch_gemm<F16>(handle, work, batches);
        case HIPBLAS_R_16B: return launch_gemm<BF16>(handle, work, batches);
        default:            return HIPBLAS_STATUS_NOT_SUPPORTED;
    }
}

}  // namespace
}  // namespace blas

using blas::gemm, blas::listed, blas::strided;

hipblasStatus_t hipblasCreate(hipblasHandle_t * handle) {
    int device, multiprocessors;
    if (!handle) {
        return HIPBLAS_STATUS_INVALID_VALUE;
    }
    if (hipGetDevice(&device) != hipSuccess ||
        hipDeviceGetAttribute(&multiprocessors, hipDeviceAttributeMultiprocessorCount, device) != hipSuccess) {
        return HIPBLAS_STATUS_NOT_INITIALIZED;
    }
    *handle = new (std::nothrow) hipblasContext{ nullptr, multiprocessors };
    return *handle ? HIPBLAS_STATUS_SUCCESS : HIPBLAS_STATUS_ALLOC_FAILED;
}

hipblasStatus_t hipblasDestroy(hipblasHandle_t handle) {
    delete handle;
    return HIPBLAS_STATUS_SUCCESS;
}

hipblasStatus_t hipblasSetStream(hipblasHandle_t handle, hipStream_t stream) {
    if (!handle) {
        return HIPBLAS_STATUS_NOT_INITIALIZED;
    }
    handle->stream = stream;
    return HIPBLAS_STATUS_SUCCESS;
}

// These kernels need none.
hipblasStatus_t hipblasSetWorkspace(hipblasHandle_t handle, void *, size_t) {
    return handle ? HIPBLAS_STATUS_SUCCESS : HIPBLAS_STATUS_NOT_INITIALIZED;
}

hipblasStatus_t hipblasSgemm(
    hipblasHandle_t handle, hipblasOperation_t op_a, hipblasOperation_t op_b, int m, int n, int k,
    const float * alpha, const float * a, int lda, const float * b, int ldb,
    const float * beta, float * c, int ldc) {
    return hipblasSgemmStridedBatched(handle, op_a, op_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);
}

hipblasStatus_t hipblasSgemmBatched(
    hipblasHandle_t handle, hipblasOperation_t op_a, hipblasOperation_t op_b, int m, int n, int k,
    const float * alpha, const float * const a[], int lda, const float * const b[], int ldb,
    const float * beta, float * const c[], int ldc, int batches) {
    return gemm(handle, op_a, op_b, m, n, k, alpha, listed(a, HIPBLAS_R_32F, lda), listed(b, HIPBLAS_R_32F, ldb),
                beta, listed(c, HIPBLAS_R_32F, ldc), batches, HIPBLAS_COMPUTE_32F);
}

hipblasStatus_t hipblasSgemmStridedBatched(
    hipblasHandle_t handle, hipblasOperation_t op_a, hipblasOperation_t op_b, int m, int n, int k,
    const float * alpha, const float * a, int lda, long long stride_a, const float * b, int ldb, long long stride_b,
    const float * beta, float * c, int ldc, long long stride_c, int batches) {
    return gemm(handle, op_a, op_b, m, n, k,
                alpha, strided(a, HIPBLAS_R_32F, lda, stride_a), strided(b, HIPBLAS_R_32F, ldb, stride_b),
                beta, strided(c, HIPBLAS_R_32F, ldc, stride_c), batches, HIPBLAS_COMPUTE_32F);
}

hipblasStatus_t hipblasGemmEx(
    hipblasHandle_t handle, hipblasOperation_t op_a, hipblasOperation_t op_b, int m, int n, int k,
    const void * alpha, const void * a, hipDataType type_a, int lda, const void * b, hipDataType type_b, int ldb,
    const void * beta, void * c, hipDataType type_c, int ldc,
    hipblasComputeType_t compute, hipblasGemmAlgo_t) {
    return gemm(handle, op_a, op_b, m, n, k, alpha, strided(a, type_a, lda, 0), strided(b, type_b, ldb, 0),
                beta, strided(c, type_c, ldc, 0), 1, compute);
}

hipblasStatus_t hipblasGemmBatchedEx(
    hipblasHandle_t handle, hipblasOperation_t op_a, hipblasOperation_t op_b, int m, int n, int k,
    const void * alpha, const void * const a[], hipDataType type_a, int lda,
    const void * const b[], hipDataType type_b, int ldb,
    const void * beta, void * const c[], hipDataType type_c, int ldc,
    int batches, hipblasComputeType_t compute, hipblasGemmAlgo_t) {
    return gemm(handle, op_a, op_b, m, n, k, alpha, listed(a, type_a, lda), listed(b, type_b, ldb),
                beta, listed(c, type_c, ldc), batches, compute);
}

hipblasStatus_t hipblasGemmStridedBatchedEx(
    hipblasHandle_t handle, hipblasOperation_t op_a, hipblasOperation_t op_b, int m, int n, int k,
    const void * alpha, const void * a, hipDataType type_a, int lda, long long stride_a,
    const void * b, hipDataType type_b, int ldb, long long stride_b,
    const void * beta, void * c, hipDataType type_c, int ldc, long long stride_c,
    int batches, hipblasComputeType_t compute, hipblasGemmAlgo_t) {
    return gemm(handle, op_a, op_b, m, n, k, alpha, strided(a, type_a, lda, stride_a), strided(b, type_b, ldb, stride_b),
                beta, strided(c, type_c, ldc, stride_c), batches, compute);
}

hipblasStatus_t hipblasStrsmBatched(
    hipblasHandle_t handle, hipblasSideMode_t side, hipblasFillMode_t fill, hipblasOperation_t op_a,
    hipblasDiagType_t diagonal, int m, int n,
    const float * alpha, const float * const a[], int lda, float * const b[], int ldb, int batches) {
    if (!handle) {
        return HIPBLAS_STATUS_NOT_INITIALIZED;
    }
    if (side != HIPBLAS_SIDE_RIGHT || fill != HIPBLAS_FILL_MODE_UPPER || op_a != HIPBLAS_OP_N ||
        diagonal != HIPBLAS_DIAG_NON_UNIT) {
        return HIPBLAS_STATUS_NOT_SUPPORTED;
    }
    if (std::min({ m, n, batches }) < 0 || !alpha || lda < n || ldb < m) {
        return HIPBLAS_STATUS_INVALID_VALUE;
    }
    return blas::launch(handle, blas::solve, blas::Trsm{ a, b, lda, ldb, m, n, *alpha },
                        blas::pieces(m, blas::SOLVER_THREADS), blas::SOLVER_THREADS, batches);
}

#ifndef __HIP__

// There is one precision, and no use for a workspace.
cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasSetWorkspace(cublasHandle_t, void *, size_t) { return CUBLAS_STATUS_SUCCESS; }

const char * cublasGetStatusString(cublasStatus_t status) {
    switch (status) {
        case CUBLAS_STATUS_SUCCESS:         return "success";
        case CUBLAS_STATUS_NOT_INITIALIZED: return "the built-in BLAS has no handle or no GPU";
        case CUBLAS_STATUS_ALLOC_FAILED:    return "the built-in BLAS ran out of memory";
        case CUBLAS_STATUS_INVALID_VALUE:   return "the built-in BLAS was given an invalid value";
        case CUBLAS_STATUS_NOT_SUPPORTED:   return "not supported by the built-in BLAS";
        default:                            return "a kernel of the built-in BLAS did not start";
    }
}

#endif
