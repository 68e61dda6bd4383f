set(GGML_HIP ON CACHE BOOL "")
set(GGML_CPU OFF CACHE BOOL "")
set(GGML_OPENMP OFF CACHE BOOL "")
set(LLAMA_HIP_BLAS rocblas CACHE STRING "The BLAS of the HIP module: rocblas or builtin")
option(GGML_HIP_COMPRESS "Compress device code, where the compiler and the runtime can" ON)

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

# AMD's own libraries are compressed from ROCm 6.3 on, so those runtimes can unpack ours.
get_directory_property(hip_version DIRECTORY "${LLAMA_CPP_SRC}/ggml/src/ggml-hip" DEFINITION hip_VERSION)
if (GGML_HIP_COMPRESS AND hip_version VERSION_GREATER_EQUAL 6.3)
    # Only a real attempt shows whether clang was built with a compressor.
    list(GET GPU_TARGETS 0 target)
    file(CONFIGURE OUTPUT empty.hip CONTENT "\n")
    execute_process(
        COMMAND "${CMAKE_${device_language}_COMPILER}" -x hip -c empty.hip -o empty.o -Werror
            --cuda-device-only -nogpuinc -nogpulib --offload-arch=${target} --offload-compress
        WORKING_DIRECTORY "${CMAKE_BINARY_DIR}" RESULT_VARIABLE failed ERROR_VARIABLE why)
    if (failed)
        message(STATUS "Device code stays uncompressed: ${why}")
    else()
        target_compile_options(ggml-hip PRIVATE --offload-compress)
    endif()
endif()

add_custom_target(llama-hip-part DEPENDS ggml-hip)
