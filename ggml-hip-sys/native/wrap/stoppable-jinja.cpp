// Upstream's Jinja interpreter, with a cancellation point wherever it would trace a step.
#include "cancellation.h"

#include "jinja/runtime.h"

#undef JJ_DEBUG
#define JJ_DEBUG(...) lh::cancellation_point()
#include "jinja/runtime.cpp"
