// ggml copies through the host whenever a back end declines a copy. So each back end and buffer that
// the device makes gets functions that decline what comes from another device.
#include "host_copies.h"

#include "ggml-backend-impl.h"

#include <map>
#include <mutex>

namespace {

struct Originals {
    decltype(ggml_backend_device_i::init_backend) init_backend;
    decltype(ggml_backend_buffer_type_i::alloc_buffer) alloc_buffer;
    decltype(ggml_backend_i::cpy_tensor_async) copy_async;
    decltype(ggml_backend_buffer_i::cpy_tensor) copy;
};

std::mutex mutex;
std::map<ggml_backend_dev_t, Originals> all;

// Runs `use` on the device's own functions, under a lock.
template <typename Use> auto with_originals(ggml_backend_dev_t device, Use && use) {
    const std::lock_guard lock(mutex);
    return use(all[device]);
}

Originals originals(ggml_backend_dev_t device) {
    return with_originals(device, [](const Originals & own) { return own; });
}

bool is_elsewhere(const ggml_tensor * tensor, ggml_backend_dev_t device) {
    const auto buffer = tensor->view_src ? tensor->view_src->buffer : tensor->buffer;
    return !ggml_backend_buffer_is_host(buffer) && buffer->buft->device != device;
}

bool copy_async(ggml_backend_t from, ggml_backend_t to, const ggml_tensor * source, ggml_tensor * target) {
    return !is_elsewhere(source, to->device) && originals(to->device).copy_async(from, to, source, target);
}

bool copy(ggml_backend_buffer_t buffer, const ggml_tensor * source, ggml_tensor * target) {
    const auto device = buffer->buft->device;
    return !is_elsewhere(source, device) && originals(device).copy(buffer, source, target);
}

ggml_backend_t init_backend(ggml_backend_dev_t device, const char * parameters) {
    const auto backend = originals(device).init_backend(device, parameters);
    if (backend && backend->iface.cpy_tensor_async) {
        with_originals(device, [&](Originals & own) { own.copy_async = backend->iface.cpy_tensor_async; });
        backend->iface.cpy_tensor_async = copy_async;
    }
    return backend;
}

ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t size) {
    const auto buffer = originals(type->device).alloc_buffer(type, size);
    if (buffer && buffer->iface.cpy_tensor) {
        with_originals(type->device, [&](Originals & own) { own.copy = buffer->iface.cpy_tensor; });
        buffer->iface.cpy_tensor = copy;
        buffer->iface.cpy_tensor_n = nullptr;
    }
    return buffer;
}

} // namespace

void lh::copy_through_host(ggml_backend_dev_t device) {
    if (device->iface.init_backend == init_backend) {
        return;
    }
    const auto type = ggml_backend_dev_buffer_type(device);
    with_originals(device, [&](Originals & own) { own = { device->iface.init_backend, type->iface.alloc_buffer }; });
    device->iface.init_backend = init_backend;
    type->iface.alloc_buffer = alloc_buffer;
}
