// Upstream's server writes its cache in place and without a bound, and would load a file that a
// crash cut short as weights. Its two streams are named only there, so we step in by those names.
#include "log.h"
#include "rpc-hooks.h"

#include <filesystem>
#include <fstream>

namespace {

struct CacheEntry {
    std::filesystem::path file;

    void write(const char * bytes, size_t size) const { lh::rpc_store(file.filename().string(), bytes, size); }
};

const std::filesystem::path & in_use(const std::filesystem::path & file) {
    lh::rpc_used(file.filename().string());
    return file;
}

} // namespace

#define ofs(file, mode) unused; const CacheEntry ofs{ file }
#define ifs(file, mode) ifs(in_use(file), mode)
// On Windows, the folder's name would be read and logged in the system's code page.
#define path(text) u8path(text)
#undef LOG_INFO
#define LOG_INFO(...)

#include "ggml-rpc.cpp"
