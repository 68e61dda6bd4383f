// Upstream's grammar matcher, with a cancellation point wherever it takes an item from a list of work.
#include "cancellation.h"

// All that it includes comes first, so that the macro reaches its own statements alone.
#include "llama-grammar.h"
#include "llama-impl.h"
#include "llama-sampler.h"
#include "llama-vocab.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <set>

#define pop_back() pop_back(), lh::cancellation_point()
#include "llama-grammar.cpp"
