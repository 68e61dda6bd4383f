#pragma once

#include "ggml-backend.h"

namespace lh {

// From now on, tensors reach `device` from another GPU by way of the host's memory. Upstream has this
// only as a build option. It must not overlap any other use of the device.
void copy_through_host(ggml_backend_dev_t device);

} // namespace lh
