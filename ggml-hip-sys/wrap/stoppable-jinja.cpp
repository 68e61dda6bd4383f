// Upstream's Jinja interpreter, with a checkpoint wherever it would trace a step.
#include "checkpoint.h"

#include "jinja/runtime.h"

#undef JJ_DEBUG
#define JJ_DEBUG(...) lh::checkpoint()
#include "jinja/runtime.cpp"
