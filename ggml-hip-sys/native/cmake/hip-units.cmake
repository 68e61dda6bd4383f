# Joins the HIP module's 150 or so files into about twenty. Each file parses the same headers twice, once
# for the GPU and once for the host, and that is a fifth of upstream's build. The kernels stay the same.
# CMake's unity build cannot do this: some of the headers have no guard.
if (NOT LLAMA_HIP_JOIN)
    return()
endif()

get_target_property(unjoined ggml-hip SOURCES)
set(joined "")

# Deals `files` out to `count` units, so that neighbours in the list go to different ones.
# Files that all include `header` have that line moved to the top of their unit.
function(join name count header files)
    set(index 0)
    foreach(file IN LISTS files)
        math(EXPR unit "${index} % ${count}")
        math(EXPR index "${index} + 1")
        if (header)
            file(READ "${file}" text)
            string(REPLACE "#include \"../${header}\"" "" text "${text}")
        else()
            set(text "#include \"${file}\"\n")
        endif()
        string(APPEND text_${unit} "${text}")
        list(REMOVE_ITEM unjoined "${file}")
    endforeach()

    math(EXPR last "${count} - 1")
    foreach(unit RANGE ${last})
        if (NOT DEFINED text_${unit})
            break()
        elseif (header)
            string(PREPEND text_${unit} "#include \"ggml-cuda/${header}\"\n")
        endif()
        set(path "${CMAKE_BINARY_DIR}/units/${name}-${unit}.cu")
        file(CONFIGURE OUTPUT "${path}" CONTENT "${text_${unit}}" @ONLY)
        set_source_files_properties("${path}" TARGET_DIRECTORY ggml-hip PROPERTIES LANGUAGE ${device_language})
        list(APPEND joined "${path}")
    endforeach()
    set(joined ${joined} PARENT_SCOPE)
    set(unjoined ${unjoined} PARENT_SCOPE)
endfunction()

macro(select result pattern)
    set(${result} ${unjoined})
    list(FILTER ${result} INCLUDE REGEX "${pattern}")
endmacro()

# The counts make units of a few minutes at most, which keeps 16 cores busy. The longest come first.
set(families fattn-tile fattn-mma-f16 mmq mmf fattn-vec)
set(counts 3 5 4 2 1)
foreach(family count IN ZIP_LISTS families counts)
    select(instances "/template-instances/${family}-instance-[^/]*\\.cu$")
    join(${family} ${count} ${family}.cuh "${instances}")
endforeach()

# The other files have private names, which may clash in a tree that we have not tried.
if (LLAMA_HIP_PINNED)
    # Those on one line define the same name, or include the same unguarded header.
    set(apart
        convert cpy getrows
        fattn fattn-tile mmq-few
        conv2d conv2d-dw
        argsort top-k
        mean sumrows)
    select(operations "/ggml-cuda/[^/]*\\.cu$")
    # This one includes every header.
    list(FILTER operations EXCLUDE REGEX "/ggml-cuda\\.cu$")
    list(TRANSFORM apart REPLACE "(.+)" "/ggml-cuda/\\1\\\\.cu$")
    foreach(pattern IN LISTS apart)
        select(file "${pattern}")
        list(APPEND ordered ${file})
    endforeach()
    list(APPEND ordered ${operations})
    list(REMOVE_DUPLICATES ordered)
    join(operations 3 "" "${ordered}")
endif()

set_target_properties(ggml-hip PROPERTIES SOURCES "${joined};${unjoined}")
