# OpenMP's threads spin where wrap/barrier.c sleeps, and its library would be one more to ship.
set(GGML_OPENMP OFF CACHE BOOL "")
add_subdirectory("${LLAMA_CPP_SRC}" llama.cpp EXCLUDE_FROM_ALL)

# A portable build asks for every CPU variant, and the newest need a newer compiler than many
# systems have (ARM's SME needs GCC 14). Those become empty libraries outside bin/.
if (GGML_CPU_ALL_VARIANTS AND NOT MSVC)
    include(CheckCXXCompilerFlag)
    file(CONFIGURE OUTPUT empty.c CONTENT "typedef int empty;\n")
    foreach(variant IN LISTS GGML_AVAILABLE_BACKENDS)
        get_target_property(flags ${variant} COMPILE_OPTIONS)
        list(FILTER flags INCLUDE REGEX "^-m")
        if (variant MATCHES "^ggml-cpu-" AND flags)
            list(JOIN flags " " flags)
            string(MAKE_C_IDENTIFIER "can_build_${variant}" can_build)
            check_cxx_compiler_flag("${flags}" ${can_build})
            if (NOT ${can_build})
                message(STATUS "Leaving out ${variant}: the compiler does not know ${flags}")
                set_target_properties(${variant} PROPERTIES
                    SOURCES "${CMAKE_BINARY_DIR}/empty.c" COMPILE_OPTIONS "" LINK_LIBRARIES ""
                    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/left-out")
            endif()
        endif()
    endforeach()
endif()

# Upstream's `common` target also holds its argument parser, HTTP client and console. The shim
# needs chat templates, so only those and what they refer to are compiled.
set(common "${LLAMA_CPP_SRC}/common")
file(GLOB parsers "${common}/parsers/*.cpp")
file(GLOB chat "${common}/chat*.cpp" "${common}/jinja/*.cpp" "${common}/json*.cpp" "${common}/ngram-*.cpp")
set(support common fit llguidance peg-parser reasoning-budget sampling speculative trie unicode)
list(TRANSFORM support REPLACE "(.+)" "${common}/\\1.cpp")
set(BUILD_COMPILER unknown)
set(BUILD_TARGET unknown)
configure_file("${common}/build-info.cpp.in" build-info.cpp)

add_library(llama-hip-common STATIC ${parsers} ${chat} ${support} "${CMAKE_BINARY_DIR}/build-info.cpp")
target_include_directories(llama-hip-common PUBLIC "${common}")
target_link_libraries(llama-hip-common PUBLIC llama vendor::nlohmann)
target_compile_features(llama-hip-common PUBLIC cxx_std_17)

# Compiles a file of wrap/, which includes upstream's `file`, in its place.
function(compile_through target file wrapper)
    set_source_files_properties("${LLAMA_CPP_SRC}/${file}" TARGET_DIRECTORY ${target} PROPERTIES HEADER_FILE_ONLY ON)
    set(wrapper "${CMAKE_CURRENT_LIST_DIR}/../wrap/${wrapper}")
    target_sources(${target} PRIVATE "${wrapper}")
    set_source_files_properties("${wrapper}" TARGET_DIRECTORY ${target} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

file(GLOB additions CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/core-*.cmake")
foreach(addition IN LISTS additions)
    include("${addition}")
endforeach()

file(GLOB shim CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/../shim/*.cpp")
add_library(llama-hip-shim SHARED ${shim})
find_package(Threads REQUIRED)
target_link_libraries(llama-hip-shim PRIVATE llama-hip-common Threads::Threads)
set_target_properties(llama-hip-common llama-hip-shim PROPERTIES
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

if (MINGW)
    target_compile_options(llama-hip-common PUBLIC -Wa,-mbig-obj)
    # Older MinGW headers declare power throttling for processes only. A thread's has the same form.
    include(CheckSymbolExists)
    check_symbol_exists(THREAD_POWER_THROTTLING_CURRENT_VERSION windows.h has_thread_throttling)
    if (NOT has_thread_throttling)
        foreach(name STATE CURRENT_VERSION EXECUTION_SPEED)
            set_property(SOURCE "${LLAMA_CPP_SRC}/ggml/src/ggml-cpu/ggml-cpu.c" "${barrier}" TARGET_DIRECTORY ggml-base
                APPEND PROPERTY COMPILE_DEFINITIONS THREAD_POWER_THROTTLING_${name}=PROCESS_POWER_THROTTLING_${name})
        endforeach()
    endif()
    # Windows does not come with MinGW's C++ runtime.
    foreach(dll libstdc++-6.dll libgcc_s_seh-1.dll libwinpthread-1.dll)
        execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=${dll}
            OUTPUT_VARIABLE printed OUTPUT_STRIP_TRAILING_WHITESPACE)
        cmake_path(GET printed PARENT_PATH printed)
        cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH beside_compiler)
        find_file(${dll}_path ${dll} PATHS "${printed}" "${beside_compiler}" NO_DEFAULT_PATH)
        if (${dll}_path)
            configure_file("${${dll}_path}" bin/${dll} COPYONLY)
        endif()
    endforeach()
elseif (NOT WIN32)
    target_link_options(llama-hip-shim PRIVATE LINKER:--no-undefined)
endif()

file(GLOB self_test CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/../self-test/*.cpp")
set(host_copies "${CMAKE_CURRENT_LIST_DIR}/../shim/host_copies.cpp")
set_source_files_properties("${host_copies}" PROPERTIES INCLUDE_DIRECTORIES "${LLAMA_CPP_SRC}/ggml/src")
add_executable(llama-hip-qualify ${self_test} "${host_copies}")
target_link_libraries(llama-hip-qualify PRIVATE ggml Threads::Threads ${CMAKE_DL_LIBS})
target_compile_features(llama-hip-qualify PRIVATE cxx_std_17)
# Its arguments are paths, so on Windows it starts in wmain.
target_link_options(llama-hip-qualify PRIVATE $<$<BOOL:${MINGW}>:-municode>)

add_custom_target(llama-hip-part DEPENDS llama-hip-shim llama-hip-qualify)

# Gives a library a function that returns the hash of the headers, for the loader to compare. The symbol
# is named for the library, since a lookup also searches those that it depends on.
set(LLAMA_HIP_HEADERS "" CACHE STRING "The hash of the headers that the bindings describe")
function(carry_headers_hash export header)
    foreach(library IN LISTS ARGN)
        string(MAKE_C_IDENTIFIER "lh_headers_of_${library}" symbol)
        set(source "${CMAKE_BINARY_DIR}/${symbol}.cpp")
        configure_file("${CMAKE_CURRENT_LIST_DIR}/core-headers.cpp.in" "${source}" @ONLY)
        target_sources(${library} PRIVATE "${source}")
        set_source_files_properties("${source}" TARGET_DIRECTORY ${library} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endforeach()
endfunction()

cmake_path(SET shim_header NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../shim/shim.h")
carry_headers_hash(GGML_API ggml.h ggml-base ggml)
carry_headers_hash(LLAMA_API llama.h llama)
carry_headers_hash(LH_API "${shim_header}" llama-hip-shim llama-hip-pictures llama-hip-rpc)
