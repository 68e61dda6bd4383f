# The libraries that only some programs need. Each is built when its target is named.
cmake_path(SET extras NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../extras")
find_package(Threads REQUIRED)

function(add_extra target)
    add_library(${target} SHARED EXCLUDE_FROM_ALL ${ARGN})
    target_link_libraries(${target} PRIVATE llama-hip-shim llama Threads::Threads)
    target_compile_features(${target} PRIVATE cxx_std_17)
    set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
    if (MINGW)
        target_compile_options(${target} PRIVATE -Wa,-mbig-obj)
    elseif (NOT WIN32)
        target_link_options(${target} PRIVATE LINKER:--no-undefined)
    endif()
endfunction()

# Upstream's own target also holds decoders for files, and runs ffmpeg.
set(mtmd "${LLAMA_CPP_SRC}/tools/mtmd")
file(GLOB encoders "${mtmd}/models/*.cpp")
file(GLOB pictures "${mtmd}/mtmd*.cpp")
list(FILTER pictures EXCLUDE REGEX "/mtmd-(cli|helper)[^/]*$")
add_extra(llama-hip-pictures "${extras}/pictures.cpp" ${pictures} ${encoders})
target_include_directories(llama-hip-pictures PRIVATE "${mtmd}")
target_compile_definitions(llama-hip-pictures PRIVATE LLAMA_BUILD)
if (LLAMA_HIP_PINNED AND LLAMA_HIP_JOIN)
    set_source_files_properties(${encoders} PROPERTIES UNITY_GROUP encoders)
    set_target_properties(llama-hip-pictures PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endif()

# Not upstream's module: every program would build it, and load it as a GPU's.
set(rpc "${LLAMA_CPP_SRC}/ggml/src/ggml-rpc")
file(GLOB rpc_sources "${extras}/rpc*.cpp" "${rpc}/log.cpp")
add_extra(llama-hip-rpc ${rpc_sources})
target_include_directories(llama-hip-rpc PRIVATE "${rpc}" "${rpc}/..")
