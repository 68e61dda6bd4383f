// Lets a caller stop rendering or matching that goes on for too long. llama.cpp has no such hook.
#pragma once

#include "ggml.h"

#include <stdexcept>

extern "C" {

// Until it is cleared, this thread's checkpoints ask `should_stop`.
GGML_API void lh_checkpoint_watch(bool (*should_stop)(void *), void * data);
GGML_API bool lh_checkpoint_stops(void);
}

namespace lh {

inline void checkpoint() {
    if (lh_checkpoint_stops()) {
        throw std::runtime_error("it was stopped");
    }
}

} // namespace lh
