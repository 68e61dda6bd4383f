# Makes tokenizing take linear time and little stack, and gives WordPiece the ids that transformers does.
cmake_path(SET wrap NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../wrap/tokenizer")

# Compiles the other arguments, one of which includes `upstream`, as one unit in its place.
function(wrap_tokenizer_source upstream)
    list(TRANSFORM ARGN PREPEND "${wrap}/" OUTPUT_VARIABLE files)
    target_sources(llama PRIVATE ${files})
    set_source_files_properties("${LLAMA_CPP_SRC}/src/${upstream}" TARGET_DIRECTORY llama
        PROPERTIES HEADER_FILE_ONLY ON)
    cmake_path(GET upstream STEM group)
    set_source_files_properties(${files} TARGET_DIRECTORY llama PROPERTIES UNITY_GROUP ${group})
    # Without our groups, upstream would batch these with its models.
    if (NOT LLAMA_HIP_PINNED OR NOT LLAMA_HIP_JOIN)
        set_source_files_properties(${files} TARGET_DIRECTORY llama PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
endfunction()

# This one only adds overloads, which a tree with other private names leaves unused.
wrap_tokenizer_source(unicode.cpp pattern.cpp splitter.cpp pretokenize.cpp)
if (LLAMA_HIP_PINNED)
    wrap_tokenizer_source(llama-vocab.cpp special_tokens.cpp wordpiece.cpp tokenize.cpp)
endif()
