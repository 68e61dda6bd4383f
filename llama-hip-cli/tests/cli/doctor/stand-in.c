// A ggml back end whose GPUs misbehave on request. STAND_IN has a letter for each GPU:
// `s` is sound and computes on the CPU, `a` aborts, `h` hangs and `r` refuses to open.
// `A` and `H` do the same as `a` and `h` while the module loads.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The layouts of ggml's back-end interface in this version, which ggml checks.
enum { API_VERSION = 3, CPU = 0, GPU = 1 };
struct device { void *interface[15], *registry; const char *behaviour; };
struct registry { int version; void *name, *count, *device, *functions, *context; };
struct properties { const char *name, *description; size_t free, total; int type; };

void *ggml_backend_init_by_type(int type, const char *parameters);

static void misbehave(char letter, const char *abort_or_hang) {
    if (letter == abort_or_hang[0]) {
        fputs("stand-in: memory access fault\n", stderr);
        abort();
    }
    while (letter == abort_or_hang[1]) pause();
}

static const char *name(void *self) { return "stand-in"; }
static size_t count(void *self) { return strlen(getenv("STAND_IN")); }
static void memory(void *self, size_t *free, size_t *total) { *free = *total = 1 << 30; }
static int type(void *self) { return GPU; }

static void describe(void *self, struct properties *properties) {
    *properties = (struct properties){ "stand-in", "Stand-in GPU", 1 << 30, 1 << 30, GPU };
}

static void *start(struct device *self, const char *parameters) {
    misbehave(*self->behaviour, "ah");
    return *self->behaviour == 's' ? ggml_backend_init_by_type(CPU, NULL) : NULL;
}

static struct device *device(void *registry, size_t index) {
    static struct device devices[8];
    devices[index] = (struct device){
        { name, name, memory, type, describe, start }, registry, getenv("STAND_IN") + index
    };
    return &devices[index];
}

struct registry *ggml_backend_init(void) {
    static struct registry registry = { API_VERSION, name, count, device };
    // Drivers do this too.
    if (count(NULL)) fputs("half a line on standard output", stdout);
    fflush(stdout);
    misbehave(*getenv("STAND_IN"), "AH");
    return &registry;
}
