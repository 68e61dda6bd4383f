// The part of hipBLAS's interface that ggml uses, as the built-in BLAS provides it.
#pragma once

#include <hip/hip_runtime_api.h>
#include <hip/library_types.h>

typedef struct hipblasContext * hipblasHandle_t;

typedef enum {
    HIPBLAS_STATUS_SUCCESS,
    HIPBLAS_STATUS_NOT_INITIALIZED,
    HIPBLAS_STATUS_ALLOC_FAILED,
    HIPBLAS_STATUS_INVALID_VALUE,
    HIPBLAS_STATUS_MAPPING_ERROR,
    HIPBLAS_STATUS_EXECUTION_FAILED,
    HIPBLAS_STATUS_INTERNAL_ERROR,
    HIPBLAS_STATUS_NOT_SUPPORTED,
    HIPBLAS_STATUS_ARCH_MISMATCH,
} hipblasStatus_t;

typedef enum { HIPBLAS_OP_N, HIPBLAS_OP_T } hipblasOperation_t;
typedef enum { HIPBLAS_SIDE_LEFT, HIPBLAS_SIDE_RIGHT } hipblasSideMode_t;
typedef enum { HIPBLAS_FILL_MODE_LOWER, HIPBLAS_FILL_MODE_UPPER } hipblasFillMode_t;
typedef enum { HIPBLAS_DIAG_NON_UNIT, HIPBLAS_DIAG_UNIT } hipblasDiagType_t;
typedef enum { HIPBLAS_GEMM_DEFAULT } hipblasGemmAlgo_t;

// ggml names these differently before and after HIP 6.5. One type serves for all of the names.
typedef hipDataType hipblasDatatype_t;
typedef hipDataType hipblasComputeType_t;
#define HIPBLAS_R_16F       HIP_R_16F
#define HIPBLAS_R_16B       HIP_R_16BF
#define HIPBLAS_R_32F       HIP_R_32F
#define HIPBLAS_COMPUTE_16F HIP_R_16F
#define HIPBLAS_COMPUTE_32F HIP_R_32F

// Hidden, so that a real hipBLAS in the same process neither replaces these nor is replaced.
#pragma GCC visibility push(hidden)
extern "C" {

hipblasStatus_t hipblasCreate(hipblasHandle_t * handle);
hipblasStatus_t hipblasDestroy(hipblasHandle_t handle);
hipblasStatus_t hipblasSetStream(hipblasHandle_t handle, hipStream_t stream);
hipblasStatus_t hipblasSetWorkspace(hipblasHandle_t handle, void * workspace, size_t size);

hipblasStatus_t hipblasSgemm(
    hipblasHandle_t handle, hipblasOperation_t op_a, hipblasOperation_t op_b, int m, int n, int k,
    const float * alpha, const float * a, int lda, const float * b, int ldb,
    const float * beta, float * c, int ldc);

hipblasStatus_t hipblasSgemmBatched(
    hipblasHandle_t handle, hipblasOperation_t op_a, hipblasOperation_t op_b, int m, int n, int k,
    const float * alpha, const float * const a[], int lda, const float * const b[], int ldb,
    const float * beta, float * const c[], int ldc, int batches);

hipblasStatus_t hipblasSgemmStridedBatched(
    hipblasHandle_t handle, hipblasOperation_t op_a, hipblasOperation_t op_b, int m, int n, int k,
    const float * alpha, const float * a, int lda, long long stride_a, const float * b, int ldb, long long stride_b,
    const float * beta, float * c, int ldc, long long stride_c, int batches);

hipblasStatus_t hipblasGemmEx(
    hipblasHandle_t handle, hipblasOperation_t op_a, hipblasOperation_t op_b, int m, int n, int k,
    const void * alpha, const void * a, hipDataType type_a, int lda, const void * b, hipDataType type_b, int ldb,
    const void * beta, void * c, hipDataType type_c, int ldc,
    hipblasComputeType_t compute, hipblasGemmAlgo_t algorithm);

hipblasStatus_t hipblasGemmBatchedEx(
    hipblasHandle_t handle, hipblasOperation_t op_a, hipblasOperation_t op_b, int m, int n, int k,
    const void * alpha, const void * const a[], hipDataType type_a, int lda,
    const void * const b[], hipDataType type_b, int ldb,
    const void * beta, void * const c[], hipDataType type_c, int ldc,
    int batches, hipblasComputeType_t compute, hipblasGemmAlgo_t algorithm);

hipblasStatus_t hipblasGemmStridedBatchedEx(
    hipblasHandle_t handle, hipblasOperation_t op_a, hipblasOperation_t op_b, int m, int n, int k,
    const void * alpha, const void * a, hipDataType type_a, int lda, long long stride_a,
    const void * b, hipDataType type_b, int ldb, long long stride_b,
    const void * beta, void * c, hipDataType type_c, int ldc, long long stride_c,
    int batches, hipblasComputeType_t compute, hipblasGemmAlgo_t algorithm);

hipblasStatus_t hipblasStrsmBatched(
    hipblasHandle_t handle, hipblasSideMode_t side, hipblasFillMode_t fill, hipblasOperation_t op_a,
    hipblasDiagType_t diagonal, int m, int n,
    const float * alpha, const float * const a[], int lda, float * const b[], int ldb, int batches);
}
#pragma GCC visibility pop
