// ggml's RPC back end. Failures are reported as in shim.h, but a lost connection aborts the process.
#pragma once

#include "../shim/shim.h"

#ifdef __cplusplus
extern "C" {
#endif

// Writes the protocol's major, minor and patch version.
LH_API void lh_rpc_version(uint8_t * version);

// A connection that the caller has opened and authenticated. Its functions may run on any thread.
typedef struct lh_stream {
    void * data;
    // Each moves all of the bytes, of which there is at least one, or fails.
    bool (*send)(void * data, const void * bytes, size_t size);
    bool (*receive)(void * data, void * bytes, size_t size);
    // Called once, and last.
    void (*close)(void * data);
} lh_stream;

// Keeps the connection to a server open. Its devices are never freed.
typedef struct lh_peer lh_peer;

// Takes the stream, also if it fails. `endpoint` is only the server's name, as HOST:PORT.
LH_API lh_peer * lh_peer_new(const char * endpoint, lh_stream stream);
LH_API void lh_peer_free(lh_peer * peer);
// NULL past the last.
LH_API ggml_backend_dev_t lh_peer_device(const lh_peer * peer, size_t index);
LH_API bool lh_peer_memory(const lh_peer * peer, size_t index, size_t * free, size_t * total);

typedef struct lh_rpc_server {
    size_t threads;
    const ggml_backend_dev_t * devices;
    size_t device_count;
    const char * cache; // a folder, or NULL
    // These run on the calling thread, with `data`.
    void * data;
    // Waits for the next client. A false ends the server.
    bool (*accept)(void * data, lh_stream * stream);
    // May lower what the device of that index says that it has free.
    void (*offer)(void * data, size_t index, size_t * free);
    // Writes a file of that name into the cache.
    void (*store)(void * data, lh_text name, lh_text bytes);
    // Whether the bytes that were read from that file are those that were stored.
    bool (*is_intact)(void * data, lh_text name, lh_text bytes);
} lh_rpc_server;

// Serves one client after another, and returns only when it fails.
LH_API bool lh_rpc_serve(const lh_rpc_server * server);

#ifdef __cplusplus
}
#endif
