// ggml's RPC back end. Failures are reported as in shim.h, but a lost connection aborts the process.
#pragma once

#include "../shim/shim.h"

#ifdef __cplusplus
extern "C" {
#endif

// Writes the protocol's major, minor and patch version.
LH_API void lh_rpc_version(uint8_t * version);

// Keeps the connection to a server open. Its devices are never freed.
typedef struct lh_peer lh_peer;

LH_API lh_peer * lh_peer_new(const char * endpoint);
LH_API void lh_peer_free(lh_peer * peer);
// NULL past the last.
LH_API ggml_backend_dev_t lh_peer_device(const lh_peer * peer, size_t index);
LH_API bool lh_peer_memory(const lh_peer * peer, size_t index, size_t * free, size_t * total);

typedef struct lh_rpc_server {
    const char * endpoint;
    size_t threads;
    const ggml_backend_dev_t * devices;
    size_t device_count;
    const char * cache; // a folder, or NULL
    // These run on the calling thread, with `data`.
    void * data;
    void (*listening)(void * data);
    // May lower what the device of that index says that it has free.
    void (*offer)(void * data, size_t index, size_t * free);
    // Writes a file of that name into the cache, whole or not at all.
    void (*store)(void * data, lh_text name, lh_text bytes);
    void (*used)(void * data, lh_text name);
} lh_rpc_server;

// Serves one client after another, and returns only when it fails. A process has one server.
LH_API bool lh_rpc_serve(const lh_rpc_server * server);

#ifdef __cplusplus
}
#endif
