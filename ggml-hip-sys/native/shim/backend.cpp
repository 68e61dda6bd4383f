#include "guard.h"

#include "../wrap/cancellation.h"
#include "ggml-cpu.h"
#include "host_copies.h"

// From common.h, which takes seconds to parse.
int32_t common_cpu_get_num_physical_cores();

using namespace lh;

namespace {

// The CPU back end is a module too, so its functions are found by name.
template <typename Function> Function * cpu_function(const char * name) {
    const auto device = require(ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU), "no CPU back end is loaded");
    const auto address = ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), name);
    return reinterpret_cast<Function *>(require(address, "the CPU back end has no thread pool"));
}

} // namespace

const void * lh_ggml_anchor(void) {
    return reinterpret_cast<const void *>(&ggml_init);
}

void lh_watch(bool (*should_stop)(void *), void * data) {
    lh_cancellation_watch(should_stop, data);
}

int32_t lh_physical_cores(void) {
    return guard(common_cpu_get_num_physical_cores);
}

bool lh_backend_load(const char * path) {
    return guard([&] {
        require(ggml_backend_load(path), "ggml refused the module");
        // Only now: with no back end registered, this searches the working directory for one.
        llama_backend_init();
        return true;
    });
}

size_t lh_device_count(void) {
    return guard(ggml_backend_dev_count);
}

bool lh_device_get(size_t index, lh_device * device) {
    return guard([&] {
        require(index < ggml_backend_dev_count(), "no such device");
        const auto handle = ggml_backend_dev_get(index);
        const auto backend = ggml_backend_dev_backend_reg(handle);
        size_t position = 0;
        while (position < ggml_backend_reg_dev_count(backend) && ggml_backend_reg_dev_get(backend, position) != handle) {
            ++position;
        }
        ggml_backend_dev_props props;
        ggml_backend_dev_get_props(handle, &props);
        *device = { handle,   ggml_backend_reg_name(backend), props.name,         props.description, props.device_id,
                    position, props.memory_free,              props.memory_total, props.type };
        return true;
    });
}

bool lh_device_copy_through_host(ggml_backend_dev_t device) {
    return guard([&] {
        copy_through_host(device);
        return true;
    });
}

ggml_threadpool_t lh_threadpool_new(int32_t threads) {
    return guard([&] {
        require(threads > 0 && threads <= GGML_MAX_N_THREADS, "the thread count is out of range");
        auto params = ggml_threadpool_params_default(threads);
        const auto create = cpu_function<decltype(ggml_threadpool_new)>("ggml_threadpool_new");
        return require(create(&params), "cannot start the threads");
    });
}

void lh_threadpool_free(ggml_threadpool_t pool) {
    guard([&] {
        cpu_function<decltype(ggml_threadpool_free)>("ggml_threadpool_free")(pool);
        return true;
    });
}
