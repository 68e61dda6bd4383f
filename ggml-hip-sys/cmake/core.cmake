add_subdirectory("${LLAMA_CPP_SRC}" llama.cpp EXCLUDE_FROM_ALL)

# Upstream's `common` target also holds its argument parser, HTTP client and console. The shim
# needs chat templates and fitting, so only those and what they refer to are compiled.
set(common "${LLAMA_CPP_SRC}/common")
file(GLOB parsers "${common}/parsers/*.cpp")
file(GLOB chat "${common}/chat*.cpp" "${common}/jinja/*.cpp" "${common}/json*.cpp" "${common}/ngram-*.cpp")
set(support common fit llguidance log peg-parser reasoning-budget sampling speculative trie unicode)
list(TRANSFORM support REPLACE "(.+)" "${common}/\\1.cpp")
set(BUILD_COMPILER unknown)
set(BUILD_TARGET unknown)
configure_file("${common}/build-info.cpp.in" build-info.cpp)

add_library(llama-hip-common STATIC ${parsers} ${chat} ${support} "${CMAKE_BINARY_DIR}/build-info.cpp")
target_include_directories(llama-hip-common PUBLIC "${common}")
target_link_libraries(llama-hip-common PUBLIC llama vendor::nlohmann)
target_compile_features(llama-hip-common PUBLIC cxx_std_17)
set_source_files_properties(${parsers} PROPERTIES UNITY_GROUP parsers)
set_target_properties(llama-hip-common PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

file(GLOB shim CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/../shim/*.cpp")
add_library(llama-hip-shim SHARED ${shim})
find_package(Threads REQUIRED)
target_link_libraries(llama-hip-shim PRIVATE llama-hip-common Threads::Threads)
set_target_properties(llama-hip-common llama-hip-shim PROPERTIES
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

if (MSVC)
    target_compile_options(llama-hip-common PUBLIC /utf-8 /bigobj)
elseif (MINGW)
    target_compile_options(llama-hip-common PUBLIC -Wa,-mbig-obj)
else()
    target_link_options(llama-hip-shim PRIVATE LINKER:--no-undefined)
endif()

add_custom_target(llama-hip-part DEPENDS llama-hip-shim)
