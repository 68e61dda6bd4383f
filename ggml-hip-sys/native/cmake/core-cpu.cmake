# Compiles ggml-cpu.c through wrap/barrier.c, in each CPU back end.
cmake_path(SET barrier NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../wrap/barrier.c")
if (NOT LLAMA_HIP_PINNED OR GGML_OPENMP OR NOT CMAKE_SYSTEM_NAME MATCHES "^(Linux|Windows)$")
    return()
endif()

set(wrapped "${LLAMA_CPP_SRC}/ggml/src/ggml-cpu/ggml-cpu.c")
set_property(SOURCE "${wrapped}" TARGET_DIRECTORY ggml-base PROPERTY HEADER_FILE_ONLY ON)
set(sources "${barrier}")

# ggml-cpu.c names this function only in its table of dot products, which thus gets our wrapper.
# x86-64 is where the gain is measured.
if (NOT MSVC AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    set_property(SOURCE "${barrier}" TARGET_DIRECTORY ggml-base
        APPEND PROPERTY COMPILE_DEFINITIONS ggml_vec_dot_f16=lh_prefetching_dot_f16)
    list(APPEND sources "${CMAKE_CURRENT_LIST_DIR}/prefetch.c")
endif()

foreach(backend IN LISTS GGML_AVAILABLE_BACKENDS)
    get_target_property(own ${backend} SOURCES)
    if (own MATCHES "ggml-cpu[.]c(;|$)")
        target_sources(${backend} PRIVATE ${sources})
        target_link_libraries(${backend} PRIVATE $<$<BOOL:${WIN32}>:synchronization>)
    endif()
endforeach()
