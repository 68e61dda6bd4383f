# Upstream's Vulkan back end, with pinned headers and a stub of the loader in place of an SDK.
set(VULKAN_HEADERS_SRC "" CACHE PATH "Holds vulkan/vulkan.hpp")
set(SHADERC_SRC "" CACHE PATH "Holds spirv-headers")

set(GGML_VULKAN ON CACHE BOOL "")
set(GGML_CPU OFF CACHE BOOL "")
set(GGML_OPENMP OFF CACHE BOOL "")

# The real loader comes with the driver. Linking needs only its name and those of its functions.
file(STRINGS "${VULKAN_HEADERS_SRC}/vulkan/vulkan_core.h" functions REGEX "^VKAPI_ATTR .* vk[A-Za-z0-9]+\\($")
list(TRANSFORM functions REPLACE ".* (vk[A-Za-z0-9]+)\\($" "void \\1(void) {}")
list(JOIN functions "\n" functions)
file(CONFIGURE OUTPUT loader.c CONTENT "${functions}\n")
add_library(vulkan-loader SHARED "${CMAKE_BINARY_DIR}/loader.c")
set_target_properties(vulkan-loader PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY stub LIBRARY_OUTPUT_DIRECTORY stub WINDOWS_EXPORT_ALL_SYMBOLS ON)
if (WIN32)
    set_target_properties(vulkan-loader PROPERTIES OUTPUT_NAME vulkan-1)
else()
    set_target_properties(vulkan-loader PROPERTIES OUTPUT_NAME vulkan SUFFIX .so.1)
endif()
target_include_directories(vulkan-loader INTERFACE "${VULKAN_HEADERS_SRC}")
add_library(Vulkan::Vulkan ALIAS vulkan-loader)
add_library(SPIRV-Headers::SPIRV-Headers INTERFACE IMPORTED)
target_include_directories(SPIRV-Headers::SPIRV-Headers INTERFACE "${SHADERC_SRC}/spirv-headers/include")

# Upstream's two searches then end here, whatever SDK the machine has.
file(CONFIGURE OUTPUT packages/FindVulkan.cmake CONTENT "set(Vulkan_FOUND TRUE)\n")
file(CONFIGURE OUTPUT packages/SPIRV-HeadersConfig.cmake CONTENT "\n")
list(PREPEND CMAKE_MODULE_PATH "${CMAKE_BINARY_DIR}/packages")
set(SPIRV-Headers_DIR "${CMAKE_BINARY_DIR}/packages")

# Upstream calls this for its shader generator, once it has tested the compiler's extensions.
include(ExternalProject)
include("${CMAKE_CURRENT_LIST_DIR}/utf-8.cmake")
function(ExternalProject_Add generator)
    # No AMD driver uses NVIDIA's second kind of cooperative matrix. Its shaders take long, and some
    # compilers that pass the test then fail on them.
    set(unused COOPMAT2)
    get_directory_property(definitions COMPILE_DEFINITIONS)
    list(FILTER definitions EXCLUDE REGEX ${unused})
    set_directory_properties(PROPERTIES COMPILE_DEFINITIONS "${definitions}")
    list(FILTER ARGN EXCLUDE REGEX ${unused})

    if (CMAKE_CROSSCOMPILING)
        _ExternalProject_Add(${generator} ${ARGN} CMAKE_CACHE_ARGS "-DCMAKE_MAKE_PROGRAM:FILEPATH=${CMAKE_MAKE_PROGRAM}")
        return()
    endif()
    # A project within a project would choose compilers anew, and pass Windows' limit on paths.
    find_package(Threads REQUIRED)
    add_executable(${generator} vulkan-shaders/vulkan-shaders-gen.cpp)
    target_link_libraries(${generator} PRIVATE Threads::Threads)
    target_compile_features(${generator} PRIVATE cxx_std_17)
    target_link_options(${generator} PRIVATE $<$<BOOL:${MINGW}>:-static>)
    take_utf_8_paths(${generator})
    set_target_properties(${generator} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/$<CONFIG>")
endfunction()

add_subdirectory("${LLAMA_CPP_SRC}" llama.cpp EXCLUDE_FROM_ALL)

if (NOT MSVC)
    target_compile_options(ggml-vulkan PRIVATE -w $<$<BOOL:${MINGW}>:-Wa,-mbig-obj>)
    # This copy is only linked against: at run time, the module uses the core's.
    target_compile_options(ggml-base PRIVATE -O0)
endif()

add_custom_target(llama-hip-part DEPENDS ggml-vulkan)
