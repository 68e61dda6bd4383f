# Stands in for rocBLAS, which ggml links but never calls.
add_library(roc::rocblas INTERFACE IMPORTED)
