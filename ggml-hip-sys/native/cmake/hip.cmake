set(GGML_HIP ON CACHE BOOL "")
set(GGML_CPU OFF CACHE BOOL "")
set(GGML_OPENMP OFF CACHE BOOL "")
set(LLAMA_HIP_BLAS rocblas CACHE STRING "The BLAS of the HIP module: rocblas or builtin")

# Upstream compiles device code as C++ on Windows, where CMake has no HIP language.
if (WIN32)
    set(device_language CXX)
else()
    set(device_language HIP)
endif()

if (LLAMA_HIP_BLAS STREQUAL "builtin")
    cmake_path(SET hipblas_DIR NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../blas/packages")
    set(rocblas_DIR "${hipblas_DIR}")
    # RDNA3 and CDNA would send some quantised products to BLAS, counting on rocBLAS's speed.
    set(GGML_CUDA_FORCE_MMQ ON CACHE BOOL "")
endif()

add_subdirectory("${LLAMA_CPP_SRC}" llama.cpp EXCLUDE_FROM_ALL)
enable_language(${device_language})
include("${CMAKE_CURRENT_LIST_DIR}/hip-units.cmake")

# Nobody acts on the thousands of warnings in upstream's kernels, and finding them takes time.
target_compile_options(ggml-hip PRIVATE -w)

include("${CMAKE_CURRENT_LIST_DIR}/hip-compress.cmake")

# This copy is only linked against: at run time, the module uses the core's.
target_compile_options(ggml-base PRIVATE -O0)

add_custom_target(llama-hip-part DEPENDS ggml-hip)
