#include "system.h"

#include <vector>

using std::filesystem::path;

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#define NOMINMAX
#include <windows.h>

static std::vector<HMODULE> libraries;

void die_quietly() {
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
}

void wait_for_end_of_input() {
    // A waiting read would block each library that asks about the handle while it loads.
    while (PeekNamedPipe(GetStdHandle(STD_INPUT_HANDLE), nullptr, 0, nullptr, nullptr, nullptr)) {
        Sleep(200);
    }
}

double cpu_seconds() {
    FILETIME created, ended, kernel{}, user{};
    GetProcessTimes(GetCurrentProcess(), &created, &ended, &kernel, &user);
    const auto seconds = [](FILETIME time) { return (time.dwHighDateTime * 4294967296.0 + time.dwLowDateTime) / 1e7; };
    return seconds(kernel) + seconds(user);
}

static HMODULE open_one(const path & library) {
    const DWORD beside = LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
    return LoadLibraryExW(library.c_str(), nullptr, library.has_parent_path() ? beside : LOAD_LIBRARY_SEARCH_SYSTEM32);
}

static void * find_in(HMODULE library, const char * name) {
    return reinterpret_cast<void *>(GetProcAddress(library, name));
}

// ggml reads a path in the ANSI code page, but Windows knows a loaded DLL by its bare name.
std::string name_for_ggml(const path & module) {
    return module.filename().string();
}

#else

#include <cerrno>
#include <ctime>
#include <dlfcn.h>
#include <sys/resource.h>
#include <unistd.h>

static std::vector<void *> libraries;

void die_quietly() {
    const rlimit none{};
    setrlimit(RLIMIT_CORE, &none);
}

void wait_for_end_of_input() {
    char unused;
    while (read(STDIN_FILENO, &unused, 1) < 0 && errno == EINTR) {
    }
}

double cpu_seconds() {
    return double(std::clock()) / CLOCKS_PER_SEC;
}

static void * open_one(const path & library) {
    return dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL);
}

static void * find_in(void * library, const char * name) {
    return dlsym(library, name);
}

std::string name_for_ggml(const path & module) {
    return module;
}

#endif

void open_library(const path & library) {
    if (const auto opened = open_one(library)) {
        libraries.push_back(opened);
    }
}

void * find_function(const char * name) {
    for (const auto library : libraries) {
        if (const auto function = find_in(library, name)) {
            return function;
        }
    }
    return nullptr;
}
