// Tries a GPU module in a process of its own, so that a fault costs no more than this program.
//
//     llama-hip-qualify TASK CPU_MODULE [LIBRARY...] GPU_MODULE
//
// TASK is `list`, to only list the module's devices, or `check=N` or `time=N` for one of them.
// `hurry=N` checks on several threads, so only a pass of it is a verdict. The libraries are opened in
// order, and one without a folder is the system's.
//
// Each line of the report is `llama-hip-qualify WORD TEXT`. Drivers may print between them.
//
//     trying TEXT    what comes next; from here on, a death counts against the module
//     optional       all that follows is flash attention
//     measured RATE  of the last thing tried, in a second
//     failed TEXT    what went wrong with the last thing tried
//     unable TEXT    why nothing can be said of the module
//     passed
//
// It ends when its standard input closes, and so never outlives the program that started it.
#include "checks.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <thread>

#ifdef _WIN32
#define NOMINMAX
#include <windows.h>
#else
#include <cerrno>
#include <dlfcn.h>
#include <sys/resource.h>
#include <unistd.h>
#endif

using std::filesystem::path;

namespace {

// Of the largest right value. Rounding to 8 and 16 bits stays under a third of this.
constexpr float tolerance = 0.05f;
constexpr unsigned most_threads = 8;

void report(const char * word, const std::string & text = "") {
    std::printf("\nllama-hip-qualify %s %s\n", word, text.c_str());
    std::fflush(stdout);
}

// A driver may crash or hang while it shuts down, which is no concern of the verdict.
[[noreturn]] void finish(const char * word, const std::string & text = "") {
    report(word, text);
    std::_Exit(0);
}

#ifdef _WIN32

void die_quietly() {
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
}

void wait_for_end_of_input() {
    // A waiting read would block each library that asks about the handle while it loads.
    while (PeekNamedPipe(GetStdHandle(STD_INPUT_HANDLE), nullptr, 0, nullptr, nullptr, nullptr)) {
        Sleep(200);
    }
}

void open(const path & library) {
    const DWORD beside = LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
    LoadLibraryExW(library.c_str(), nullptr, library.has_parent_path() ? beside : LOAD_LIBRARY_SEARCH_SYSTEM32);
}

// ggml reads a path in the ANSI code page, but Windows knows a loaded DLL by its bare name.
std::string name_for_ggml(const path & module) {
    return module.filename().string();
}

#else

void die_quietly() {
    const rlimit none{};
    setrlimit(RLIMIT_CORE, &none);
}

void wait_for_end_of_input() {
    char unused;
    while (read(STDIN_FILENO, &unused, 1) < 0 && errno == EINTR) {
    }
}

void open(const path & library) {
    dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL);
}

std::string name_for_ggml(const path & module) {
    return module;
}

#endif

// A library that is missing shows here, when its importer does not load.
ggml_backend_reg_t load(const path & module) {
    open(module);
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

void run(const check & check, ggml_backend_t gpu, ggml_backend_t cpu) {
    report("trying", check.name);
    graph on_gpu, on_cpu;
    const auto found = on_gpu.compute(gpu, check.build(on_gpu));
    const auto right = on_cpu.compute(cpu, check.build(on_cpu));
    if (!found || !right) {
        return;
    }
    float worst = 0, largest = 0;
    for (size_t i = 0; i < right->size(); ++i) {
        if (!std::isfinite((*found)[i])) {
            finish("failed", std::isnan((*found)[i]) ? "it gave NaN" : "it gave an infinity");
        }
        worst = std::max(worst, std::abs((*found)[i] - (*right)[i]));
        largest = std::max(largest, std::abs((*right)[i]));
    }
    if (worst > tolerance * largest) {
        finish("failed", "it gave wrong values, off by " + std::to_string(std::lround(100 * worst / largest)) + "%");
    }
}

ggml_backend_t open_device(ggml_backend_reg_t module, size_t index) {
    if (index >= ggml_backend_reg_dev_count(module)) {
        finish("unable", "a second process does not see it");
    }
    report("trying", "opening the device");
    const auto gpu = ggml_backend_dev_init(ggml_backend_reg_dev_get(module, index), nullptr);
    if (!gpu) {
        finish("failed", "it was refused");
    }
    return gpu;
}

void measure(ggml_backend_t gpu) {
    for (const auto & [check, work] : timed_checks()) {
        report("trying", check.name);
        graph timed;
        if (timed.compute(gpu, check.build(timed))) {
            report("trying", check.name + ", repeated");
            report("measured", std::to_string(work / timed.seconds_to_repeat(gpu)));
        }
    }
}

ggml_backend_t open_cpu(ggml_backend_reg_t cpu_module) {
    const auto cpu = ggml_backend_dev_init(ggml_backend_reg_dev_get(cpu_module, 0), nullptr);
    // Threads that spin would be slow beside a busy program.
    if (const auto set = ggml_backend_reg_get_proc_address(cpu_module, "ggml_backend_set_n_threads")) {
        reinterpret_cast<ggml_backend_set_n_threads_t>(set)(cpu, 1);
    }
    return cpu;
}

void run_checks(ggml_backend_t gpu, ggml_backend_t cpu) {
    for (const auto & check : essential_checks()) {
        run(check, gpu, cpu);
    }
    report("optional");
    for (const auto & check : flash_attention_checks()) {
        run(check, gpu, cpu);
    }
}

// A Vulkan driver compiles each kernel at its first use, on the thread that asks.
void run_checks_at_once(ggml_backend_reg_t module, size_t index, ggml_backend_reg_t cpu_module) {
    auto checks = flash_attention_checks();
    for (const auto & check : essential_checks()) {
        checks.push_back(check);
    }
    std::atomic<size_t> next = 0;
    std::vector<std::future<void>> threads(std::clamp(std::thread::hardware_concurrency(), 1u, most_threads));
    for (auto & thread : threads) {
        thread = std::async(std::launch::async, [&, gpu = open_device(module, index), cpu = open_cpu(cpu_module)] {
            for (size_t i; (i = next++) < checks.size();) {
                run(checks[i], gpu, cpu);
            }
        });
    }
    for (auto & thread : threads) {
        thread.get();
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
        const auto cpu_module = load(arguments[1]);
        report("trying", "loading");
        std::for_each(arguments.begin() + 2, arguments.end() - 1, [](const path & library) { open(library); });
        const auto module = load(arguments.back());
        report("trying", "listing the devices");
        for (size_t i = 0; i < ggml_backend_reg_dev_count(module); ++i) {
            ggml_backend_dev_props properties;
            ggml_backend_dev_get_props(ggml_backend_reg_dev_get(module, i), &properties);
        }
        const auto task = arguments[0].string();
        if (const auto equals = task.find('='); equals != std::string::npos) {
            const auto index = std::stoul(task.substr(equals + 1));
            switch (task[0]) {
                case 't': measure(open_device(module, index)); break;
                case 'h': run_checks_at_once(module, index, cpu_module); break;
                default:  run_checks(open_device(module, index), open_cpu(cpu_module));
            }
        }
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
