// Upstream's llama-vocab.h, with a friend of ours in its one class that has a `pimpl`.
#pragma once

#include "llama.h"

#include <memory>
#include <string>
#include <vector>

namespace lh {
struct PrivateFacts;
}

#define pimpl pimpl; friend struct lh::PrivateFacts
#include "llama-vocab.h"
#undef pimpl
