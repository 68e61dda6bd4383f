# Joins files that would each compile the same JSON and container templates again.
# Their private names may clash in a tree that we have not tried. Files that include windows.h stay
# alone, as its macros would reach the others.
if (NOT LLAMA_HIP_PINNED OR NOT LLAMA_HIP_JOIN)
    return()
endif()

function(join target name)
    list(TRANSFORM ARGN PREPEND "${LLAMA_CPP_SRC}/" OUTPUT_VARIABLE patterns)
    file(GLOB files ${patterns})
    set_source_files_properties(${files} TARGET_DIRECTORY ${target}
        PROPERTIES UNITY_GROUP ${name} SKIP_UNITY_BUILD_INCLUSION OFF)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

join(llama-hip-common parsers common/parsers/*.cpp)
# chat-tts-norm.cpp has another `string_replace_all`.
join(llama-hip-common chat common/chat.cpp common/chat-[a-p]*.cpp)
join(llama-hip-common schema common/json-schema*.cpp common/peg-parser.cpp common/jinja/caps.cpp)
join(llama-hip-common jinja common/jinja/[l-v]*.cpp)
join(llama-hip-common sampling
    common/sampling.cpp common/speculative.cpp common/ngram-*.cpp common/reasoning-budget.cpp common/llguidance.cpp)

join(llama memory src/llama-memory*.cpp src/llama-kv-cache-*.cpp)
join(llama context src/llama-context.cpp src/llama-batch.cpp src/llama-adapter.cpp)
join(llama models-1 src/models/[a-f]*.cpp)
join(llama models-2 src/models/[g-l]*.cpp)
join(llama models-3 src/models/[m-o]*.cpp)
join(llama models-4 src/models/[p-z]*.cpp)
