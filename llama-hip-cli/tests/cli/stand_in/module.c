// A ggml back end whose GPUs compute on the CPU, and misbehave on request. The variable
// STAND_IN_<NAME> has a letter for each GPU:
//
//     s  sound
//     a  aborts when opened        A  aborts while the module loads
//     h  hangs when opened         H  hangs while the module loads
//     r  refuses to open           o  aborts when opened, as out of memory
//     c  crashes in a product      n  gives NaN from products
//     w  gets rope wrong           f  gets flash attention wrong
//     b  takes no tensor over 8 MiB

#include "ggml-backend-impl.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_GPUS = 8 };

static const char *letters(void) {
    const char *value = getenv("STAND_IN_" NAME);
    return value ? value : "";
}

static char behaviour(ggml_backend_dev_t device) { return *(const char *) device->context; }

static ggml_backend_dev_t cpu(void) { return ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU); }

static void die(const char *words) {
    fprintf(stderr, "stand-in: %s\n", words);
    abort();
}

static void misbehave(char letter, const char *abort_or_hang) {
    if (letter == abort_or_hang[0]) die("memory access fault");
    while (letter == abort_or_hang[1]) pause();
}

static void spoil(char letter, struct ggml_tensor *node) {
    if (letter == 'c' && node->op == GGML_OP_MUL_MAT) raise(SIGSEGV);
    const bool is_nan = letter == 'n' && node->op == GGML_OP_MUL_MAT;
    const bool is_wrong = (letter == 'w' && node->op == GGML_OP_ROPE) || (letter == 'f' && node->op == GGML_OP_FLASH_ATTN_EXT);
    for (int64_t i = 0; (is_nan || is_wrong) && i < ggml_nelements(node); i += 2) {
        ((float *) node->data)[i] *= is_nan ? NAN : -1;
    }
}

// A node at a time, so that each can be spoilt before the next reads it.
static enum ggml_status compute(ggml_backend_t self, struct ggml_cgraph *graph) {
    struct ggml_context *context = ggml_init((struct ggml_init_params){ ggml_graph_overhead_custom(1, false) });
    struct ggml_cgraph *one = ggml_new_graph_custom(context, 1, false);
    for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) {
        ggml_graph_clear(one);
        ggml_graph_add_node(one, ggml_graph_node(graph, i));
        ggml_backend_graph_compute(self->context, one);
        spoil(behaviour(self->device), ggml_graph_node(graph, i));
    }
    ggml_free(context);
    return GGML_STATUS_SUCCESS;
}

static const char *backend_name(ggml_backend_t self) { return NAME; }

static void stop(ggml_backend_t self) {
    ggml_backend_free(self->context);
    free(self);
}

static ggml_backend_t start(ggml_backend_dev_t self, const char *parameters) {
    static ggml_guid guid = { 1 };
    misbehave(behaviour(self), "ah");
    if (behaviour(self) == 'o') die("out of memory");
    if (behaviour(self) == 'r') return NULL;
    ggml_backend_t backend = malloc(sizeof *backend);
    *backend = (struct ggml_backend){
        &guid, { .get_name = backend_name, .free = stop, .graph_compute = compute }, self, ggml_backend_dev_init(cpu(), NULL)
    };
    ggml_backend_set_n_threads_t set_threads = ggml_backend_reg_get_proc_address(cpu()->reg, "ggml_backend_set_n_threads");
    set_threads(backend->context, 1);
    return backend;
}

static const char *device_name(ggml_backend_dev_t self) { return NAME; }
static const char *description(ggml_backend_dev_t self) { return "Stand-in GPU"; }
static void memory(ggml_backend_dev_t self, size_t *free, size_t *total) { *free = *total = (size_t) 8 << 30; }
static enum ggml_backend_dev_type type(ggml_backend_dev_t self) { return GGML_BACKEND_DEVICE_TYPE_GPU; }
static ggml_backend_buffer_type_t buffers(ggml_backend_dev_t self) { return ggml_backend_cpu_buffer_type(); }
static bool can_read(ggml_backend_dev_t self, ggml_backend_buffer_type_t type) { return type == buffers(self); }

static bool can_compute(ggml_backend_dev_t self, const struct ggml_tensor *op) {
    return (behaviour(self) != 'b' || ggml_nbytes(op) <= 8 << 20) && ggml_backend_dev_supports_op(cpu(), op);
}

static void describe(ggml_backend_dev_t self, struct ggml_backend_dev_props *properties) {
    // Every module sees the same cards.
    static char addresses[MOST_GPUS][16];
    const int index = (const char *) self->context - letters();
    sprintf(addresses[index], "0000:e%d:00.0", index);
    *properties = (struct ggml_backend_dev_props){
        .name = NAME, .description = description(self), .type = type(self), .device_id = addresses[index]
    };
    memory(self, &properties->memory_free, &properties->memory_total);
}

static const char *registry_name(ggml_backend_reg_t self) { return NAME; }
static size_t count(ggml_backend_reg_t self) { return strlen(letters()); }

static ggml_backend_dev_t device(ggml_backend_reg_t self, size_t index) {
    static struct ggml_backend_device devices[MOST_GPUS];
    devices[index] = (struct ggml_backend_device){
        { .get_name = device_name, .get_description = description, .get_memory = memory, .get_type = type,
          .get_props = describe, .init_backend = start, .get_buffer_type = buffers, .supports_op = can_compute,
          .supports_buft = can_read },
        self, (void *) (letters() + index)
    };
    return &devices[index];
}

ggml_backend_reg_t ggml_backend_init(void) {
    static struct ggml_backend_reg registry = { GGML_BACKEND_API_VERSION, { registry_name, count, device } };
    // Drivers do this too.
    if (getenv("STAND_IN_CHATTERS")) fputs("half a line on standard output", stdout);
    fflush(stdout);
    misbehave(*letters(), "AH");
    return &registry;
}
