# Makes rendering and matching stoppable; see wrap/cancellation.h.
target_sources(ggml-base PRIVATE "${CMAKE_CURRENT_LIST_DIR}/../wrap/cancellation.cpp")

# The wrappers count on what the pinned files include.
if (NOT LLAMA_HIP_PINNED)
    return()
endif()

compile_through(llama-hip-common common/jinja/runtime.cpp stoppable-jinja.cpp)
compile_through(llama src/llama-grammar.cpp stoppable-grammar.cpp)
