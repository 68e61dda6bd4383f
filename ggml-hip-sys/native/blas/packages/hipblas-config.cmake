# Stands in for hipBLAS. Whatever links it compiles the built-in BLAS into itself.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH blas)
add_library(roc::hipblas INTERFACE IMPORTED)
# As a system folder, ours could come after one that holds the real header.
set_target_properties(roc::hipblas PROPERTIES
    INTERFACE_SOURCES "${blas}/blas.cu" INTERFACE_COMPILE_OPTIONS "-I${blas}/include")
if (WIN32)
    set_source_files_properties("${blas}/blas.cu" PROPERTIES LANGUAGE CXX)
else()
    set_source_files_properties("${blas}/blas.cu" PROPERTIES LANGUAGE HIP)
endif()
