# Builds `check`, which compares the built-in BLAS with float64. `cargo xtask blas` runs this.
# As CUDA, the library takes cuBLAS's file name, and so its place beside a stock ggml-cuda module.
cmake_minimum_required(VERSION 3.21)
set(GPU_LANGUAGE HIP CACHE STRING "HIP or CUDA")
project(blas-check CXX ${GPU_LANGUAGE})

set(CMAKE_${GPU_LANGUAGE}_STANDARD 17)
set(blas "${CMAKE_CURRENT_LIST_DIR}/../../ggml-hip-sys/native/blas")
set_source_files_properties(check.cu "${blas}/blas.cu" PROPERTIES LANGUAGE ${GPU_LANGUAGE})

if (GPU_LANGUAGE STREQUAL "CUDA")
    set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
    string(REGEX MATCH "^[0-9]+" major "${CMAKE_CUDA_COMPILER_VERSION}")
    add_library(blas SHARED "${blas}/blas.cu")
    set_target_properties(blas PROPERTIES OUTPUT_NAME cublas SUFFIX .so.${major})
    target_link_options(blas PRIVATE LINKER:--default-symver)
else()
    add_compile_options(-Wall -Wextra -Werror)
    add_library(blas STATIC "${blas}/blas.cu")
endif()

add_executable(check check.cu)
target_include_directories(check PRIVATE "${blas}")
target_link_libraries(check PRIVATE blas)
