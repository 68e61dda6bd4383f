# Adds calls on a context; see wrap/context.h.
cmake_path(SET source NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../wrap/context.cpp")
target_sources(llama PRIVATE "${source}")
set_source_files_properties("${source}" TARGET_DIRECTORY llama PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
