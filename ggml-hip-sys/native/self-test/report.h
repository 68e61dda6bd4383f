// Each line of the report is `llama-hip-qualify WORD TEXT`. Drivers may print between them.
//
//     suite          the next of the suites begins, so those before it have passed
//     trying TEXT    what comes next; from here on, a death counts against the module
//     found TEXT     something that the suite is to learn
//     failed TEXT    what went wrong with the last thing tried
//     unable TEXT    why nothing can be said of the module
//     passed
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

inline void report(const char * word, const std::string & text = "") {
    std::printf("\nllama-hip-qualify %s %s\n", word, text.c_str());
    std::fflush(stdout);
}

// A driver may crash or hang while it shuts down, which is no concern of the verdict.
[[noreturn]] inline void finish(const char * word, const std::string & text = "") {
    report(word, text);
    std::_Exit(0);
}
