// The built-in BLAS is written for HIP. These names let it stand in for cuBLAS too, so that it can
// be checked on NVIDIA hardware.
#pragma once

#ifdef __HIP__

#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

#include "include/hipblas/hipblas.h"

#else

#include <cublas_v2.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#define hipDataType                           cudaDataType
#define hipDeviceAttributeMultiprocessorCount cudaDevAttrMultiProcessorCount
#define hipDeviceGetAttribute                 cudaDeviceGetAttribute
#define hipGetDevice                          cudaGetDevice
#define hipLaunchKernel                       cudaLaunchKernel
#define hipStream_t                           cudaStream_t
#define hipSuccess                            cudaSuccess

#define hipblasComputeType_t cublasComputeType_t
#define hipblasContext       cublasContext
#define hipblasDiagType_t    cublasDiagType_t
#define hipblasFillMode_t    cublasFillMode_t
#define hipblasGemmAlgo_t    cublasGemmAlgo_t
#define hipblasHandle_t      cublasHandle_t
#define hipblasOperation_t   cublasOperation_t
#define hipblasSideMode_t    cublasSideMode_t
#define hipblasStatus_t      cublasStatus_t

#define hipblasCreate               cublasCreate
#define hipblasDestroy              cublasDestroy
#define hipblasGemmBatchedEx        cublasGemmBatchedEx
#define hipblasGemmEx               cublasGemmEx
#define hipblasGemmStridedBatchedEx cublasGemmStridedBatchedEx
#define hipblasSetStream            cublasSetStream
#define hipblasSgemm                cublasSgemm
#define hipblasSgemmBatched         cublasSgemmBatched
#define hipblasSgemmStridedBatched  cublasSgemmStridedBatched
#define hipblasStrsmBatched         cublasStrsmBatched

#define HIPBLAS_COMPUTE_16F             CUBLAS_COMPUTE_16F
#define HIPBLAS_COMPUTE_32F             CUBLAS_COMPUTE_32F
#define HIPBLAS_DIAG_NON_UNIT           CUBLAS_DIAG_NON_UNIT
#define HIPBLAS_DIAG_UNIT               CUBLAS_DIAG_UNIT
#define HIPBLAS_FILL_MODE_LOWER         CUBLAS_FILL_MODE_LOWER
#define HIPBLAS_FILL_MODE_UPPER         CUBLAS_FILL_MODE_UPPER
#define HIPBLAS_GEMM_DEFAULT            CUBLAS_GEMM_DEFAULT
#define HIPBLAS_OP_N                    CUBLAS_OP_N
#define HIPBLAS_OP_T                    CUBLAS_OP_T
#define HIPBLAS_R_16B                   CUDA_R_16BF
#define HIPBLAS_R_16F                   CUDA_R_16F
#define HIPBLAS_R_32F                   CUDA_R_32F
#define HIPBLAS_SIDE_LEFT               CUBLAS_SIDE_LEFT
#define HIPBLAS_SIDE_RIGHT              CUBLAS_SIDE_RIGHT
#define HIPBLAS_STATUS_ALLOC_FAILED     CUBLAS_STATUS_ALLOC_FAILED
#define HIPBLAS_STATUS_EXECUTION_FAILED CUBLAS_STATUS_EXECUTION_FAILED
#define HIPBLAS_STATUS_INVALID_VALUE    CUBLAS_STATUS_INVALID_VALUE
#define HIPBLAS_STATUS_NOT_INITIALIZED  CUBLAS_STATUS_NOT_INITIALIZED
#define HIPBLAS_STATUS_NOT_SUPPORTED    CUBLAS_STATUS_NOT_SUPPORTED
#define HIPBLAS_STATUS_SUCCESS          CUBLAS_STATUS_SUCCESS

#endif
