// Lets a caller stop rendering or matching that goes on for too long. llama.cpp has no such hook.
#pragma once

#include "ggml.h"

#include <stdexcept>

extern "C" {

// Until it is cleared, this thread's cancellation points ask `should_stop`.
GGML_API void lh_cancellation_watch(bool (*should_stop)(void *), void * data);
GGML_API bool lh_is_cancelled(void);
}

namespace lh {

inline void cancellation_point() {
    if (lh_is_cancelled()) {
        throw std::runtime_error("it was stopped");
    }
}

} // namespace lh
