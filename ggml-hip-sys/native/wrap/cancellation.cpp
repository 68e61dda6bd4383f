#include "cancellation.h"

namespace {

// Asking reads a clock, and cancellation points can be nanoseconds apart.
constexpr unsigned points_between_questions = 32;

thread_local struct {
    bool (*should_stop)(void *);
    void * data;
    unsigned passed;
} watch;

} // namespace

void lh_cancellation_watch(bool (*should_stop)(void *), void * data) {
    watch = { should_stop, data, 0 };
}

bool lh_is_cancelled(void) {
    return watch.should_stop && ++watch.passed % points_between_questions == 0 && watch.should_stop(watch.data);
}
