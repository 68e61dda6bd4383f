# Adds calls that reach into a context or a model; see the headers beside these.
foreach(name context head pacing state)
    cmake_path(SET source NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../wrap/${name}.cpp")
    target_sources(llama PRIVATE "${source}")
    set_source_files_properties("${source}" TARGET_DIRECTORY llama PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endforeach()
compile_through(llama src/llama-model.cpp head-batch.cpp)

if (LLAMA_HIP_PINNED)
    compile_through(llama src/llama-kv-cache.cpp attention-mask.cpp)
    compile_through(llama src/llama-graph.cpp shared-constants.cpp)
    compile_through(llama src/llama.cpp unused-head.cpp)
    compile_through(ggml-base ggml/src/ggml-backend.cpp queued-inputs.cpp)
endif()
