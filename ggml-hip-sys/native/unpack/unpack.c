// Unpacks the module's compressed device code as it is registered with the HIP runtime.
//
// The runtime would do this through comgr. Debian's comgr caches the result under a key that is the
// same for every bundle, and so returns the first that it ever saw, of whichever program.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// What clang passes to the runtime for each file.
struct fat_binary {
    uint32_t              magic;
    uint32_t              version;
    const unsigned char * bundle;
    const void *          reserved;
};

enum { METHOD_ZSTD = 1, PAGE = 4096 };

void ** __real___hipRegisterFatBinary(const struct fat_binary * binary);
// Declared here, so that zstd's development package is not needed.
size_t  ZSTD_decompress(void * to, size_t capacity, const void * from, size_t size);

static size_t little_endian(const unsigned char * bytes, int width) {
    size_t number = 0;
    while (width-- > 0) {
        number = number << 8 | bytes[width];
    }
    return number;
}

// The header is "CCOB", the format and the method, the two sizes, and a hash.
static const struct fat_binary * unpacked(const struct fat_binary * packed) {
    const unsigned char * bundle = packed->bundle;
    const size_t          format = little_endian(bundle + 4, 2);
    if (memcmp(bundle, "CCOB", 4) != 0 || format < 2 || format > 3 || little_endian(bundle + 6, 2) != METHOD_ZSTD) {
        return packed;
    }
    const int    width  = format == 2 ? 4 : 8;
    const size_t header = 16 + 2 * width;
    const size_t total  = little_endian(bundle + 8, width);
    const size_t size   = little_endian(bundle + 8 + width, width);

    // Never freed: the runtime reads it for as long as the process lives. The first page holds the record.
    unsigned char * memory = aligned_alloc(PAGE, (size / PAGE + 2) * PAGE);
    if (!memory || ZSTD_decompress(memory + PAGE, size, bundle + header, total - header) != size) {
        free(memory);
        return packed;
    }
    struct fat_binary * plain = (struct fat_binary *) memory;
    *plain        = *packed;
    plain->bundle = memory + PAGE;
    return plain;
}

__attribute__((visibility("hidden"))) void ** __wrap___hipRegisterFatBinary(const struct fat_binary * binary) {
    return __real___hipRegisterFatBinary(unpacked(binary));
}
