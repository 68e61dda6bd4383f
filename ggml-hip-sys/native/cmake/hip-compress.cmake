# Compresses the module's device code, which is four fifths of its size.
option(GGML_HIP_COMPRESS "Compress device code, where the compiler and the runtime can" ON)

# AMD's own libraries are compressed from ROCm 6.3 on, so every runtime that we take can unpack ours.
if (NOT GGML_HIP_COMPRESS)
    return()
endif()

# Only a real attempt shows whether clang was built with a compressor.
list(GET GPU_TARGETS 0 target)
file(CONFIGURE OUTPUT empty.hip CONTENT "\n")
execute_process(
    COMMAND "${CMAKE_${device_language}_COMPILER}" -x hip -c empty.hip -o empty.o -Werror
        --cuda-device-only -nogpuinc -nogpulib --offload-arch=${target} --offload-compress
    WORKING_DIRECTORY "${CMAKE_BINARY_DIR}" RESULT_VARIABLE failed ERROR_VARIABLE why)
if (failed)
    message(STATUS "Device code stays uncompressed: ${why}")
    return()
endif()
target_compile_options(ggml-hip PRIVATE $<$<COMPILE_LANGUAGE:${device_language}>:--offload-compress>)

# A distribution's runtime is not trusted to unpack it; unpack.c says why. There, zstd lies beside HIP.
cmake_path(SET zstd NORMALIZE "${hip_DIR}/../../libzstd.so.1")
if (EXISTS "${zstd}")
    target_sources(ggml-hip PRIVATE "${CMAKE_CURRENT_LIST_DIR}/../unpack/unpack.c")
    target_link_libraries(ggml-hip PRIVATE "${zstd}")
    target_link_options(ggml-hip PRIVATE LINKER:--wrap=__hipRegisterFatBinary)
endif()
