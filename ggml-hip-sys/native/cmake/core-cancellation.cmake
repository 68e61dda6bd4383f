# Makes rendering and matching stoppable; see wrap/cancellation.h.
target_sources(ggml-base PRIVATE "${CMAKE_CURRENT_LIST_DIR}/../wrap/cancellation.cpp")

# The wrappers count on what the pinned files include.
if (NOT LLAMA_HIP_PINNED)
    return()
endif()

function(compile_through target file wrapper)
    set_source_files_properties("${LLAMA_CPP_SRC}/${file}" TARGET_DIRECTORY ${target} PROPERTIES HEADER_FILE_ONLY ON)
    set(wrapper "${CMAKE_CURRENT_LIST_DIR}/../wrap/${wrapper}")
    target_sources(${target} PRIVATE "${wrapper}")
    set_source_files_properties("${wrapper}" TARGET_DIRECTORY ${target} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

compile_through(llama-hip-common common/jinja/runtime.cpp stoppable-jinja.cpp)
compile_through(llama src/llama-grammar.cpp stoppable-grammar.cpp)
