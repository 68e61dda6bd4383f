// Tries a GPU module in a process of its own, so that a fault costs no more than this program.
//
//     llama-hip-qualify TASK CPU_MODULE [LIBRARY...] GPU_MODULE
//
// TASK is `list`, to only list the module's devices, or `check N SUITE...` for one of them, in one
// argument. `hurry` in place of `check` uses several threads, so only a pass of it is a verdict. The
// libraries are opened in order. report.h has the form of the output.
//
// It ends when its standard input closes, and so never outlives the program that started it.
#include "../shim/host_copies.h"
#include "rates.h"
#include "report.h"
#include "system.h"
#include "threads.h"
#include "trials.h"

#include "ggml-cpu.h"

#include <algorithm>
#include <sstream>
#include <thread>

using std::filesystem::path;

namespace {

// A library that is missing shows here, when its importer does not load.
ggml_backend_reg_t load(const path & module) {
    open_library(module);
    const auto backend = ggml_backend_load(name_for_ggml(module).c_str());
    if (!backend) {
        finish("unable", module.filename().string() + " did not load");
    }
    return backend;
}

void log_errors(ggml_log_level level, const char * text, void *) {
    if (level == GGML_LOG_LEVEL_ERROR || level == GGML_LOG_LEVEL_WARN) {
        std::fputs(text, stderr);
    }
}

// Empty if the HIP runtime is not loaded, or does not say.
std::string hip_target(size_t index) {
    // hipDeviceProp_tR0600, whose layout the function's suffix fixes.
    struct alignas(8) {
        char before[1160], target[256], after[56];
    } properties{};
    const auto get = reinterpret_cast<int (*)(void *, int)>(find_function("hipGetDevicePropertiesR0600"));
    return get && get(&properties, int(index)) == 0 ? properties.target : "";
}

// Gives each as its target, a space and its name.
std::vector<std::string> list_devices(ggml_backend_reg_t module) {
    std::vector<std::string> devices;
    for (size_t i = 0; i < ggml_backend_reg_dev_count(module); ++i) {
        ggml_backend_dev_props properties;
        ggml_backend_dev_get_props(ggml_backend_reg_dev_get(module, i), &properties);
        devices.push_back(hip_target(i) + " " + properties.description);
    }
    return devices;
}

ggml_backend_dev_t device_at(ggml_backend_reg_t module, size_t index) {
    if (index >= ggml_backend_reg_dev_count(module)) {
        finish("unable", "a second process does not see it");
    }
    return ggml_backend_reg_dev_get(module, index);
}

ggml_backend_t open_device(ggml_backend_dev_t device) {
    report("trying", "opening the device");
    const auto gpu = ggml_backend_dev_init(device, nullptr);
    if (!gpu) {
        finish("failed", "it was refused");
    }
    return gpu;
}

ggml_backend_t open_cpu(ggml_backend_reg_t cpu_module, int threads = 1) {
    const auto cpu = ggml_backend_dev_init(ggml_backend_reg_dev_get(cpu_module, 0), nullptr);
    const auto function = [&](const char * name) { return ggml_backend_reg_get_proc_address(cpu_module, name); };
    reinterpret_cast<ggml_backend_set_n_threads_t>(function("ggml_backend_set_n_threads"))(cpu, threads);
    // Otherwise each graph starts threads of its own.
    auto params = ggml_threadpool_params_default(threads);
    const auto pool = reinterpret_cast<decltype(&ggml_threadpool_new)>(function("ggml_threadpool_new"))(&params);
    reinterpret_cast<decltype(&ggml_backend_cpu_set_threadpool)>(function("ggml_backend_cpu_set_threadpool"))(cpu, pool);
    return cpu;
}

void run_copies(ggml_backend_dev_t device, const suite & copies) {
    const auto other = device_at(ggml_backend_dev_backend_reg(device), copies.numbers.at(0));
    if (copies.numbers.at(1)) {
        lh::copy_through_host(device);
        lh::copy_through_host(other);
    }
    const auto first = open_device(device), second = open_device(other);
    try_copies(first, second);
    try_copies(second, first);
}

// A Vulkan driver compiles each kernel at its first use, on the thread that asks.
void compile_ahead(ggml_backend_t gpu, const std::vector<suite> & suites) {
    std::vector<product_kind> kinds;
    for (const auto & suite : suites) {
        if (suite.kind == "products" || suite.kind == "routing") {
            kinds.push_back({ ggml_type(suite.numbers.at(0)), suite.kind == "routing" });
        }
    }
    const auto module = ggml_backend_dev_backend_reg(ggml_backend_get_device(gpu));
    if (!kinds.empty() && ggml_backend_reg_name(module) == std::string("Vulkan")) {
        compile_products(gpu, kinds);
    }
}

void run_in_order(ggml_backend_dev_t device, ggml_backend_reg_t cpu_module, const std::vector<suite> & suites) {
    const auto cpu = open_cpu(cpu_module);
    ggml_backend_t gpu = nullptr;
    for (const auto & suite : suites) {
        report("suite");
        if (!gpu) {
            gpu = open_device(device);
            compile_ahead(gpu, suites);
        }
        if (suite.kind == "copies") {
            run_copies(device, suite);
        } else if (suite.kind == "products" || suite.kind == "routing") {
            time_products(gpu, ggml_type(suite.numbers.at(0)), suite.kind == "routing");
        } else if (suite.kind == "link") {
            time_link(gpu);
        } else if (suite.kind == "host") {
            const auto threads = int(suite.numbers.at(1));
            time_host(open_cpu(cpu_module, threads), ggml_type(suite.numbers.at(0)), threads);
        }
        for (const auto & check : checks_of(suite)) {
            compare_with_cpu(check, gpu, cpu);
        }
    }
}

// So threads share that wait here too.
void run_at_once(ggml_backend_dev_t device, ggml_backend_reg_t cpu_module, const std::vector<suite> & suites) {
    std::vector<check> checks;
    for (const auto & suite : suites) {
        // Flash attention comes last, and takes longest.
        const auto more = checks_of(suite);
        checks.insert(checks.begin(), more.begin(), more.end());
    }
    share_among_threads(checks.size(), [&] {
        return [&, gpu = open_device(device), cpu = open_cpu(cpu_module)](size_t index) { compare_with_cpu(checks[index], gpu, cpu); };
    });
}

void run(const std::vector<path> & arguments) {
    const auto cpu_module = load(arguments[1]);
    report("trying", "loading");
    std::for_each(arguments.begin() + 2, arguments.end() - 1, open_library);
    const auto module = load(arguments.back());
    report("trying", "listing the devices");
    const auto devices = list_devices(module);

    std::istringstream task(arguments[0].string());
    std::string verb;
    size_t index = 0;
    task >> verb >> index;
    std::vector<suite> suites;
    for (std::string name; task >> name;) {
        suites.emplace_back(name);
    }
    if (verb == "list") {
        for (const auto & device : devices) {
            report("found", device);
        }
    } else {
        (verb == "hurry" ? run_at_once : run_in_order)(device_at(module, index), cpu_module, suites);
    }
}

int start(const std::vector<path> & arguments) {
    if (arguments.size() < 3) {
        std::fputs("llama-hip runs this program by itself, to check a GPU. `llama-hip doctor` shows the result.\n", stderr);
        return 2;
    }
    die_quietly();
    ggml_log_set(log_errors, nullptr);
    std::thread([] {
        wait_for_end_of_input();
        std::_Exit(1);
    }).detach();

    try {
        run(arguments);
        finish("passed");
    } catch (const no_room & error) {
        finish("unable", error.what());
    } catch (const std::bad_alloc &) {
        finish("unable", "the system's memory is full");
    } catch (const std::exception & error) {
        finish("failed", error.what());
    }
}

} // namespace

#ifdef _WIN32
int wmain(int count, wchar_t ** arguments) {
#else
int main(int count, char ** arguments) {
#endif
    return start({ arguments + 1, arguments + count });
}
