#include "checkpoint.h"

namespace {

// Asking reads a clock, and checkpoints can be nanoseconds apart.
constexpr unsigned checkpoints_between_questions = 32;

thread_local struct {
    bool (*should_stop)(void *);
    void * data;
    unsigned passed;
} watch;

} // namespace

void lh_checkpoint_watch(bool (*should_stop)(void *), void * data) {
    watch = { should_stop, data, 0 };
}

bool lh_checkpoint_stops(void) {
    return watch.should_stop && ++watch.passed % checkpoints_between_questions == 0 && watch.should_stop(watch.data);
}
