# Our code that replaces or reaches into upstream's could still compile against a new pin, and be wrong.
# So the files that it was written for are listed with their hashes.
if (NOT LLAMA_HIP_PINNED)
    return()
endif()

file(STRINGS "${CMAKE_CURRENT_LIST_DIR}/core-reviewed.txt" lines)
foreach(line IN LISTS lines)
    string(REGEX MATCH "^([0-9a-f]+) ([^ ]+) (.+)$" line "${line}")
    set(hash "")
    if (EXISTS "${LLAMA_CPP_SRC}/${CMAKE_MATCH_2}")
        file(SHA256 "${LLAMA_CPP_SRC}/${CMAKE_MATCH_2}" hash)
    endif()
    string(FIND "${hash}" "${CMAKE_MATCH_1}" place)
    if (NOT place EQUAL 0)
        message(SEND_ERROR "llama.cpp's ${CMAKE_MATCH_2} has changed, and ${CMAKE_MATCH_3} depends on it. "
            "Adapt ours to the change, and then run `cargo xtask pin --reviewed`.")
    endif()
endforeach()
