// Collects the logs of ggml, llama and `common` into lines, and keeps each call's errors.
#include "guard.h"

#include "../wrap/allocation.h"
#include "log.h"

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>

namespace {

// Fixed buffers: a thread_local with a destructor is unsafe to use while its thread exits,
// and that is when a Rust thread_local frees its model.
template <size_t Capacity> struct Buffer {
    char data[Capacity + 1];
    size_t size;

    void push(char c) {
        if (size < Capacity) {
            data[size++] = c;
            data[size] = '\0';
        }
    }

    void append(const char * text) {
        for (; *text; ++text) {
            push(*text);
        }
    }

    void clear() { data[size = 0] = '\0'; }
};

std::atomic<lh_log_callback> sink{ nullptr };

thread_local Buffer<1024> line;
thread_local ggml_log_level line_level;
thread_local Buffer<2048> logged_errors;
thread_local Buffer<4096> last_error;
thread_local bool is_quiet;
thread_local bool system_refused;
thread_local bool last_lacked_memory;

void end_line() {
    if (line.size == 0) {
        return;
    }
    if (line_level == GGML_LOG_LEVEL_ERROR) {
        logged_errors.append(logged_errors.size ? "; " : "");
        logged_errors.append(line.data);
    }
    if (const auto callback = sink.load()) {
        callback(is_quiet ? GGML_LOG_LEVEL_DEBUG : line_level, { line.data, line.size });
    }
    line.clear();
}

void collect(ggml_log_level level, const char * text, void *) {
    // llama.cpp catches a failed `new` or `mmap` itself, and logs it straight away.
    system_refused |= level == GGML_LOG_LEVEL_ERROR && errno == ENOMEM;
    if (level != GGML_LOG_LEVEL_CONT) {
        end_line();
        line_level = level;
    }
    for (; *text; ++text) {
        if (*text == '\n') {
            end_line();
        } else {
            line.push(*text);
        }
    }
}

[[maybe_unused]] const bool installed = (llama_log_set(collect, nullptr), true);

} // namespace

void lh::begin_call() noexcept {
    logged_errors.clear();
    lh_take_refusal();
    system_refused = is_quiet = false;
    errno = 0;
}

void lh::log_quietly() noexcept {
    is_quiet = true;
}

void lh::fail(const char * reason, bool is_out_of_memory) noexcept {
    last_lacked_memory = is_out_of_memory || system_refused || lh_take_refusal();
    end_line();
    last_error.clear();
    last_error.append(reason);
    if (logged_errors.size) {
        last_error.append(": ");
        last_error.append(logged_errors.data);
    }
}

const char * lh_last_error(void) {
    return last_error.data;
}

bool lh_last_error_is_out_of_memory(void) {
    return last_lacked_memory;
}

void lh_log_set(lh_log_callback callback) {
    sink = callback;
}

// These stand in for common/log.cpp, which starts a thread and writes to the terminal.

common_log * common_log_main() { return nullptr; }
int common_log_get_verbosity_thold() { return LOG_LEVEL_INFO; }
bool common_log_get_jsonl() { return false; }
void common_log_add_json(common_log *, const char *, const common_json &) {}
void common_log_set_prefix(common_log *, bool) {}
void common_log_set_timestamps(common_log *, bool) {}

void common_log_default_callback(ggml_log_level level, const char * text, void *) {
    collect(level, text, nullptr);
}

void common_log_add(common_log *, ggml_log_level level, const char * format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    collect(level, text, nullptr);
}
