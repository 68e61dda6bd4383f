# Mends the graphs in which `cargo xtask architectures` finds wrong results.
if (LLAMA_HIP_PINNED)
    foreach(model cogvlm plamo2)
        compile_through(llama src/models/${model}.cpp mend-${model}.cpp)
    endforeach()
endif()
