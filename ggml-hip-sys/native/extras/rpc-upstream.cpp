// Compiles upstream's client and server. The server writes its cache without a bound, and loads any
// file there as weights. Its two streams are named only there, so we step in by those names.
#include "ggml-backend-impl.h"
#include "log.h"
#include "rpc-hooks.h"

#include <filesystem>
#include <fstream>
#include <vector>

namespace {

struct CacheEntry {
    std::filesystem::path file;

    void write(const char * bytes, size_t size) const { lh::rpc_store(file.filename().string(), { bytes, size }); }

    // After a false, the client sends the tensor again.
    bool read(std::vector<uint8_t> & data) const {
        std::error_code error;
        const auto size = std::filesystem::file_size(file, error);
        if (error) {
            return false;
        }
        data.resize(size);
        const auto bytes = reinterpret_cast<char *>(data.data());
        return size > 0 && std::ifstream(file, std::ios::binary).read(bytes, size) &&
               lh::rpc_is_intact(file.filename().string(), { bytes, data.size() });
    }
};

} // namespace

#define ofs(file, mode) unused; const CacheEntry ofs{ file }
#define ifs(file, mode) ifs; return CacheEntry{ file }.read(data)
// Only the server calls this, to say what it offers.
#define ggml_backend_dev_memory lh::rpc_device_memory
// On Windows, the folder's name would be read and logged in the system's code page.
#define path(text) u8path(text)
#undef LOG_INFO
#define LOG_INFO(...)

#include "ggml-rpc.cpp"
