// Each of these ends the process with a report if the GPU fails it.
#pragma once

#include "checks.h"

void compare_with_cpu(const check & check, ggml_backend_t gpu, ggml_backend_t cpu);
// Hands results from one GPU to the other, as a model that is split between them does.
void try_copies(ggml_backend_t from, ggml_backend_t to);
