set(GGML_HIP ON CACHE BOOL "")
set(GGML_CPU OFF CACHE BOOL "")
set(GGML_OPENMP OFF CACHE BOOL "")
add_subdirectory("${LLAMA_CPP_SRC}" llama.cpp EXCLUDE_FROM_ALL)

# Each of upstream's instance files is one #include and a few instantiations, and parsing that
# header costs seconds. CMake's unity build cannot join them, as some of the headers have no guard.
function(join_instances target family group_size)
    get_target_property(sources ${target} SOURCES)
    set(instances ${sources})
    list(FILTER instances INCLUDE REGEX "/template-instances/${family}-instance-[^/]*\\.cu$")
    if (NOT instances)
        return()
    endif()
    list(REMOVE_ITEM sources ${instances})
    list(LENGTH instances count)
    math(EXPR groups "(${count} + ${group_size} - 1) / ${group_size}")

    set(index 0)
    foreach(instance IN LISTS instances)
        math(EXPR group "${index} % ${groups}")
        math(EXPR index "${index} + 1")
        file(READ "${instance}" text)
        string(REGEX REPLACE "#include \"\\.\\./${family}\\.cuh\"" "" text "${text}")
        string(APPEND joined_${group} "${text}")
    endforeach()

    math(EXPR last "${groups} - 1")
    foreach(group RANGE ${last})
        set(file "${CMAKE_BINARY_DIR}/instances/${family}-${group}.cu")
        file(CONFIGURE OUTPUT "${file}" CONTENT "#include \"ggml-cuda/${family}.cuh\"\n${joined_${group}}" @ONLY)
        # Upstream compiles device code as C++ on Windows, where CMake has no HIP language.
        set_source_files_properties("${file}" TARGET_DIRECTORY ${target}
            PROPERTIES LANGUAGE ${device_language})
        list(PREPEND sources "${file}")
    endforeach()
    set_target_properties(${target} PROPERTIES SOURCES "${sources}")
endfunction()

if (WIN32)
    set(device_language CXX)
else()
    set(device_language HIP)
    enable_language(HIP)
endif()

foreach(family mmf fattn-vec fattn-tile mmq fattn-mma-f16)
    join_instances(ggml-hip ${family} 4)
endforeach()

add_custom_target(llama-hip-part DEPENDS ggml-hip)
