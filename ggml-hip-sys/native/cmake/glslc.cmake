# The shader compiler, for a machine that has no suitable one. It runs here, and is never shipped.
set(SHADERC_SRC "" CACHE PATH "Holds shaderc and the three projects that it needs")

set(BUILD_SHARED_LIBS OFF)
foreach(option SHADERC_SKIP_TESTS SHADERC_SKIP_EXAMPLES SHADERC_SKIP_INSTALL SHADERC_SKIP_COPYRIGHT_CHECK
        SHADERC_ENABLE_SHARED_CRT SPIRV_SKIP_TESTS SPIRV_SKIP_EXECUTABLES SKIP_SPIRV_TOOLS_INSTALL)
    set(${option} ON CACHE BOOL "")
endforeach()
foreach(option SHADERC_ENABLE_WERROR_COMPILE SPIRV_WERROR ENABLE_GLSLANG_BINARIES ENABLE_SPVREMAPPER
        GLSLANG_ENABLE_INSTALL GLSLANG_TESTS)
    set(${option} OFF CACHE BOOL "")
endforeach()

if (NOT MSVC)
    # It is used once, so more optimising would cost more time than it saves.
    set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG -w")
endif()
if (MINGW)
    add_link_options(-static)
endif()

# One letter each, as objects' paths must stay short on Windows.
add_subdirectory("${SHADERC_SRC}/spirv-headers" h EXCLUDE_FROM_ALL)
add_subdirectory("${SHADERC_SRC}/spirv-tools" t EXCLUDE_FROM_ALL)
add_subdirectory("${SHADERC_SRC}/glslang" g EXCLUDE_FROM_ALL)
add_subdirectory("${SHADERC_SRC}/shaderc" s EXCLUDE_FROM_ALL)

# Most of the time would go into reading the same headers for each of two hundred files.
target_precompile_headers(SPIRV-Tools-opt PRIVATE "${SHADERC_SRC}/spirv-tools/source/opt/pch_source_opt.h")
target_precompile_headers(SPIRV-Tools-static PRIVATE "${SHADERC_SRC}/spirv-tools/source/pch_source.h")

include("${CMAKE_CURRENT_LIST_DIR}/utf-8.cmake")
take_utf_8_paths(glslc_exe)

add_custom_target(llama-hip-part DEPENDS glslc_exe)
