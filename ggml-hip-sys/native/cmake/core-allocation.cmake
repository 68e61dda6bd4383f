# Lets the shim tell a lack of memory from other failures; see wrap/allocation.h.
set_property(SOURCE "${LLAMA_CPP_SRC}/ggml/src/ggml-alloc.c" TARGET_DIRECTORY ggml-base APPEND PROPERTY
    COMPILE_DEFINITIONS ggml_backend_buft_alloc_buffer=lh_alloc_buffer ggml_backend_buft_alloc_buffer_n=lh_alloc_buffer_n)
target_sources(ggml-base PRIVATE "${CMAKE_CURRENT_LIST_DIR}/../wrap/allocation.cpp")
