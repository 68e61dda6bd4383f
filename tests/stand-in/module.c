// A ggml back end whose GPUs compute on the CPU, and misbehave on request. letters.h says how.

#define _GNU_SOURCE
#include "letters.h"

#include "ggml-backend-impl.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

struct gpu {
    char letter, name[16], address[16];
    atomic_size_t used;
    struct ggml_backend_device device;
    struct ggml_backend_buffer_type own_memory, pinned_memory;
};

struct stream {
    ggml_backend_t cpu;
    const void *last_result;
    int repeats;
};

static const char *letters(void) {
#ifdef HAS_HIP_RUNTIME
    return visible_hip_letters();
#else
    const char *value = getenv("STAND_IN_" NAME);
    return value ? value : LETTERS;
#endif
}

static struct gpu *gpu(ggml_backend_dev_t device) { return device->context; }
static ggml_backend_dev_t cpu(void) { return ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU); }
static bool is_on(const char *variable) { return getenv(variable) && *getenv(variable) == '1'; }
static size_t mebibytes(const char *variable, size_t usual) { return getenv(variable) ? atol(getenv(variable)) << 20 : usual; }
static size_t reported_memory(void) { return mebibytes("STAND_IN_MIB", (size_t) 8 << 30); }

static void die(const char *words) {
    fprintf(stderr, "stand-in: %s\n", words);
    abort();
}

static void misbehave(char letter, const char *abort_or_hang) {
    if (letter == abort_or_hang[0]) die("memory access fault");
    while (letter == abort_or_hang[1]) pause();
}

// Memory

static void *base(ggml_backend_buffer_t self) { return self->context; }
static void clear(ggml_backend_buffer_t self, uint8_t value) { memset(self->context, value, self->size); }

static void release(ggml_backend_buffer_t self) {
    gpu(self->buft->device)->used -= self->size;
    free(self->context);
}

static void fill(ggml_backend_buffer_t self, struct ggml_tensor *tensor, uint8_t value, size_t offset, size_t size) {
    memset((char *) tensor->data + offset, value, size);
}

static void upload(ggml_backend_buffer_t self, struct ggml_tensor *tensor, const void *data, size_t offset, size_t size) {
    memcpy((char *) tensor->data + offset, data, size);
}

static void download(ggml_backend_buffer_t self, const struct ggml_tensor *tensor, void *data, size_t offset, size_t size) {
    memcpy(data, (char *) tensor->data + offset, size);
}

static bool copy(ggml_backend_buffer_t self, const struct ggml_tensor *from, struct ggml_tensor *to) {
    const ggml_backend_buffer_t source = from->view_src ? from->view_src->buffer : from->buffer;
    if (source->iface.cpy_tensor != copy) return false;
    if (gpu(self->buft->device)->letter != 'p' || source->buft == self->buft) memcpy(to->data, from->data, ggml_nbytes(from));
    return true;
}

static ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t self, size_t size) {
    if (gpu(self->device)->used + size > mebibytes("STAND_IN_REAL_MIB", reported_memory())) {
        fputs("stand-in: out of memory\n", stderr);
        return NULL;
    }
    gpu(self->device)->used += size;
    const struct ggml_backend_buffer_i functions = {
        .free_buffer = release, .get_base = base, .memset_tensor = fill, .set_tensor = upload,
        .get_tensor = download, .cpy_tensor = copy, .clear = clear,
    };
    return ggml_backend_buffer_init(self, functions, aligned_alloc(64, GGML_PAD(size, 64)), size);
}

static ggml_backend_buffer_t pin(ggml_backend_buffer_type_t self, size_t size) {
    if (size > 64 << 20) die("ErrorDeviceLost");
    return ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
}

static const char *own_name(ggml_backend_buffer_type_t self) { return gpu(self->device)->name; }
static const char *pinned_name(ggml_backend_buffer_type_t self) { return NAME "_Host"; }
static size_t alignment(ggml_backend_buffer_type_t self) { return 64; }
static bool is_host(ggml_backend_buffer_type_t self) { return true; }

// Computing

static void spoil(char letter, struct ggml_tensor *node) {
    const bool is_product = node->op == GGML_OP_MUL_MAT, is_flash = node->op == GGML_OP_FLASH_ATTN_EXT;
    if (letter == 'c' && is_product) raise(SIGSEGV);
    const bool is_nan = letter == 'n' && is_product;
    const bool is_wrong = (letter == 'w' && node->op == GGML_OP_ROPE) || (letter == 'x' && node->op == GGML_OP_GATED_DELTA_NET) ||
                          (letter == 'f' && is_flash) || (letter == 'F' && is_flash && node->ne[0] == 256) ||
                          (letter == 'm' && is_product && node->ne[1] > 4 && !is_on("GGML_VK_DISABLE_COOPMAT"));
    for (int64_t i = 0; (is_nan || is_wrong) && i < ggml_nelements(node); i += 2) {
        ((float *) node->data)[i] *= is_nan ? NAN : -1;
    }
}

// A node at a time, so that each can be spoilt before the next reads it.
static enum ggml_status compute(ggml_backend_t self, struct ggml_cgraph *graph) {
    struct stream *stream = self->context;
    const char letter = gpu(self->device)->letter;
    if (strchr(letters(), 'u')) die("invalid device function");
    const void *result = ggml_graph_node(graph, -1)->data;
    stream->repeats = result == stream->last_result && ggml_graph_n_nodes(graph) > 12 ? stream->repeats + 1 : 0;
    stream->last_result = result;
    if (letter == 'g' && stream->repeats > 1 && !is_on("GGML_CUDA_DISABLE_GRAPHS")) return GGML_STATUS_SUCCESS;

    struct ggml_context *context = ggml_init((struct ggml_init_params){ ggml_graph_overhead_custom(1, false) });
    struct ggml_cgraph *one = ggml_new_graph_custom(context, 1, false);
    for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) {
        ggml_graph_clear(one);
        ggml_graph_add_node(one, ggml_graph_node(graph, i));
        ggml_backend_graph_compute(stream->cpu, one);
        spoil(letter, ggml_graph_node(graph, i));
    }
    ggml_free(context);
    return GGML_STATUS_SUCCESS;
}

static const char *backend_name(ggml_backend_t self) { return gpu(self->device)->name; }

static void stop(ggml_backend_t self) {
    ggml_backend_free(((struct stream *) self->context)->cpu);
    free(self->context);
    free(self);
}

static ggml_backend_t start(ggml_backend_dev_t self, const char *parameters) {
    static ggml_guid guid = { 1 };
    misbehave(gpu(self)->letter, "ah");
    if (gpu(self)->letter == 'o') die("out of memory");
    if (gpu(self)->letter == 'r') return NULL;
    struct stream *stream = malloc(sizeof *stream);
    *stream = (struct stream){ ggml_backend_dev_init(cpu(), NULL) };
    ggml_backend_set_n_threads_t set_threads = ggml_backend_reg_get_proc_address(cpu()->reg, "ggml_backend_set_n_threads");
    set_threads(stream->cpu, 1);
    ggml_backend_t backend = malloc(sizeof *backend);
    *backend = (struct ggml_backend){ &guid, { .get_name = backend_name, .free = stop, .graph_compute = compute }, self, stream };
    return backend;
}

// Devices

static const char *device_name(ggml_backend_dev_t self) { return gpu(self)->name; }
static const char *description(ggml_backend_dev_t self) { return gpu(self)->letter == 'u' ? "Stand-in iGPU" : "Stand-in GPU"; }
static ggml_backend_buffer_type_t own_memory(ggml_backend_dev_t self) { return &gpu(self)->own_memory; }
static bool can_read(ggml_backend_dev_t self, ggml_backend_buffer_type_t type) { return type == own_memory(self); }

static ggml_backend_buffer_type_t pinned_memory(ggml_backend_dev_t self) {
    return strchr("il", gpu(self)->letter) ? &gpu(self)->pinned_memory : NULL;
}

static void memory(ggml_backend_dev_t self, size_t *free, size_t *total) {
    *total = reported_memory();
    *free = *total - gpu(self)->used;
}

static enum ggml_backend_dev_type type(ggml_backend_dev_t self) {
    return strchr("iu", gpu(self)->letter) ? GGML_BACKEND_DEVICE_TYPE_IGPU : GGML_BACKEND_DEVICE_TYPE_GPU;
}

static bool can_compute(ggml_backend_dev_t self, const struct ggml_tensor *op) {
    return (gpu(self)->letter != 'b' || ggml_nbytes(op) <= 8 << 20) && ggml_backend_dev_supports_op(cpu(), op);
}

// As a real GPU takes a prompt's products, whose weights it then needs room for.
static bool borrows_weights(ggml_backend_dev_t self, const struct ggml_tensor *op) {
    return (op->op == GGML_OP_MUL_MAT && op->ne[1] >= 32) || (op->op == GGML_OP_MUL_MAT_ID && op->ne[2] >= 32);
}

static void describe(ggml_backend_dev_t self, struct ggml_backend_dev_props *properties) {
    *properties = (struct ggml_backend_dev_props){
        .name = device_name(self), .description = description(self), .type = type(self), .device_id = gpu(self)->address
    };
    memory(self, &properties->memory_free, &properties->memory_total);
}

static const char *registry_name(ggml_backend_reg_t self) { return NAME; }
static size_t count(ggml_backend_reg_t self) { return strlen(letters()); }

static ggml_backend_dev_t device(ggml_backend_reg_t self, size_t index) {
    static struct gpu gpus[MOST_GPUS];
    struct gpu *it = &gpus[index];
    if (it->letter) return &it->device;
    it->letter = letters()[index];
    sprintf(it->name, NAME "%zu", index);
    // Every module sees the same cards.
    sprintf(it->address, "0000:e%zu:00.0", index);
    it->device = (struct ggml_backend_device){
        { .get_name = device_name, .get_description = description, .get_memory = memory, .get_type = type,
          .get_props = describe, .init_backend = start, .get_buffer_type = own_memory,
          .get_host_buffer_type = pinned_memory, .supports_op = can_compute, .supports_buft = can_read,
          .offload_op = borrows_weights },
        self, it
    };
    it->own_memory = (struct ggml_backend_buffer_type){
        { .get_name = own_name, .alloc_buffer = allocate, .get_alignment = alignment }, &it->device
    };
    it->pinned_memory = (struct ggml_backend_buffer_type){
        { .get_name = pinned_name, .alloc_buffer = pin, .get_alignment = alignment, .is_host = is_host }, &it->device
    };
    return &it->device;
}

ggml_backend_reg_t ggml_backend_init(void) {
    static struct ggml_backend_reg registry = { GGML_BACKEND_API_VERSION, { registry_name, count, device } };
    // Drivers do this too.
    if (getenv("STAND_IN_CHATTERS")) fputs("half a line on standard output", stdout);
    fflush(stdout);
    misbehave(*letters(), strstr(program_invocation_short_name, "qualify") || *letters() != 'Z' ? "AH" : "AZ");
    return &registry;
}
