// Compiles llama.cpp's unicode.cpp with our splitter in the place of std::regex, which recurses for
// each character of a match and takes quadratic time over some runs.

#include "splitter.h"

#include <regex>

// Upstream's function of this name is a template, so its callers prefer these two.
static std::vector<size_t> unicode_regex_split_stl(const std::u32string & text, const std::u32string & pattern,
                                                   const std::vector<size_t> & lengths) {
    lh::Splitter        splitter(pattern);
    std::vector<size_t> finer;
    size_t              start = 0;
    for (const size_t length : lengths) {
        splitter.split(std::u32string_view(text).substr(start, length), finer);
        start += length;
    }
    return finer;
}

// Here each byte stands for a character or for its category.
static std::vector<size_t> unicode_regex_split_stl(const std::string & text, const std::string & pattern,
                                                   const std::vector<size_t> & lengths) {
    const auto widened = [](const std::string & bytes) {
        const auto * first = reinterpret_cast<const unsigned char *>(bytes.data());
        return std::u32string(first, first + bytes.size());
    };
    return unicode_regex_split_stl(widened(text), widened(pattern), lengths);
}

// Upstream keeps code points in a wstring, which on Windows cuts them to 16 bits.
#define wstring u32string
#include "unicode.cpp"
