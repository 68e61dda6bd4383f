#pragma once

#include "shim.h"

#include <exception>
#include <new>
#include <stdexcept>
#include <string>

namespace lh {

// Forgets the errors logged on this thread. The libraries in extras/ use these two as well.
LH_API void begin_call() noexcept;
LH_API void fail(const char * reason, bool is_out_of_memory = false) noexcept;
// Until the next call begins, this thread's warnings and errors are logged only as details.
void log_quietly() noexcept;

// Runs `body`. If it throws, records why and returns NULL or false.
template <typename Body> auto guard(Body && body) noexcept -> decltype(body()) {
    begin_call();
    try {
        return body();
    } catch (const std::bad_alloc & error) {
        fail(error.what(), true);
    } catch (const std::exception & error) {
        fail(error.what());
    } catch (...) {
        fail("unknown C++ exception");
    }
    return {};
}

// For the calls that report failure by value: throws if `value` is NULL, zero or false.
template <typename T> T require(T value, const char * reason) {
    if (!value) {
        throw std::runtime_error(reason);
    }
    return value;
}

inline lh_text borrow(const std::string & text) {
    return { text.data(), text.size() };
}

inline std::string copy(lh_text text) {
    return { text.data, text.size };
}

} // namespace lh
