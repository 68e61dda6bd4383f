// What differs between Windows and Linux.
#pragma once

#include <filesystem>
#include <string>

// A crash then leaves no core file, and opens no window.
void die_quietly();
void wait_for_end_of_input();
// That all threads of this process have used.
double cpu_seconds();
// A library without a folder is the system's.
void open_library(const std::filesystem::path & library);
// In any library that was opened. Null if none has it.
void * find_function(const char * name);
// What ggml can open a module by, once that is open.
std::string name_for_ggml(const std::filesystem::path & module);
