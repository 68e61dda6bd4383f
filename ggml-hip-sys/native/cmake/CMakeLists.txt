# Wraps an unpatched llama.cpp tree. One configuration builds one part:
# the core, a back-end module or a tool, as the file of that name here describes it.
# Build the target `llama-hip-part`; its products land in bin/.
cmake_minimum_required(VERSION 3.21)
project(llama-hip C CXX)

set(LLAMA_CPP_SRC "" CACHE PATH "The llama.cpp tree")
set(LLAMA_HIP_PART core CACHE STRING "What to build")
option(LLAMA_HIP_PINNED "The tree is the pinned one, whose private names are known" OFF)
option(LLAMA_HIP_JOIN "Compile several files as one, which is quicker" ON)

set(BUILD_SHARED_LIBS ON CACHE BOOL "")
set(GGML_BACKEND_DL ON CACHE BOOL "")
set(GGML_NATIVE OFF CACHE BOOL "")
# The build script chooses the compiler cache, through CMAKE_<LANG>_COMPILER_LAUNCHER.
set(GGML_CCACHE OFF CACHE BOOL "")
set(LLAMA_ALL_WARNINGS OFF CACHE BOOL "")

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin")
# A build-tree rpath ends in an empty entry, which the loader reads as the working directory.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
# One real file per library: links survive neither archives nor Windows.
set(CMAKE_PLATFORM_NO_VERSIONED_SONAME ON)
# ggml drops MinGW's `lib` prefix from its own DLLs only.
if (WIN32)
    set(CMAKE_SHARED_LIBRARY_PREFIX "")
    set(CMAKE_SHARED_LIBRARY_PREFIX_CXX "")
endif()

if (MSVC)
    # Sources are UTF-8 whatever the system's code page, and templates pass the usual limit on sections.
    add_compile_options(/utf-8 /bigobj)
    # With CMake's /EHsc, a `catch` around a call of llama.cpp's C functions may be optimised away.
    string(REPLACE "/EHsc" "" CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS}")
    string(APPEND CMAKE_CXX_FLAGS " /EHs /EHc-")
endif()

# Upstream asks git for its commit, and would get that of whichever repository holds the tree.
set(GIT_EXE "" CACHE FILEPATH "")
set(LLAMA_BUILD_NUMBER 0)
set(LLAMA_BUILD_COMMIT unknown)

include("${CMAKE_CURRENT_LIST_DIR}/${LLAMA_HIP_PART}.cmake")
