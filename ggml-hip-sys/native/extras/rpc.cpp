#include "rpc.h"

#include "../shim/guard.h"
#include "ggml-cpp.h"
#include "ggml-rpc.h"
#include "rpc-hooks.h"

#include <algorithm>
#include <utility>

using namespace lh;

struct lh_peer {
    ggml_backend_ptr connection;
    ggml_backend_reg_t server;
};

namespace {

// Upstream's functions have no argument that could carry these.
thread_local const lh_rpc_server * serving;
thread_local bool has_listener;
thread_local std::optional<lh_stream> new_stream;

} // namespace

std::optional<lh_stream> lh::rpc_take_stream() {
    return std::exchange(new_stream, std::nullopt);
}

bool lh::rpc_take_listener() {
    return std::exchange(has_listener, false);
}

std::optional<lh_stream> lh::rpc_accept() {
    lh_stream stream;
    return serving->accept(serving->data, &stream) ? std::optional(stream) : std::nullopt;
}

void lh::rpc_device_memory(ggml_backend_dev_t device, size_t * free, size_t * total) {
    const size_t index = std::find(serving->devices, serving->devices + serving->device_count, device) - serving->devices;
    ggml_backend_dev_memory(device, free, total);
    serving->offer(serving->data, index, free);
}

void lh::rpc_store(const std::string & name, lh_text bytes) {
    serving->store(serving->data, borrow(name), bytes);
}

bool lh::rpc_is_intact(const std::string & name, lh_text bytes) {
    return serving->is_intact(serving->data, borrow(name), bytes);
}

void lh_rpc_version(uint8_t * version) {
    version[0] = RPC_PROTO_MAJOR_VERSION;
    version[1] = RPC_PROTO_MINOR_VERSION;
    version[2] = RPC_PROTO_PATCH_VERSION;
}

lh_peer * lh_peer_new(const char * endpoint, lh_stream stream) {
    new_stream = stream;
    const auto peer = guard([&] {
        ggml_backend_ptr connection(ggml_backend_rpc_init(endpoint, 0));
        const auto server = require(ggml_backend_rpc_add_server(endpoint), "it offers no device");
        return new lh_peer{ std::move(connection), server };
    });
    if (const auto unused = rpc_take_stream()) {
        unused->close(unused->data);
    }
    return peer;
}

void lh_peer_free(lh_peer * peer) {
    delete peer;
}

ggml_backend_dev_t lh_peer_device(const lh_peer * peer, size_t index) {
    return index < ggml_backend_reg_dev_count(peer->server) ? ggml_backend_reg_dev_get(peer->server, index) : nullptr;
}

bool lh_peer_memory(const lh_peer * peer, size_t index, size_t * free, size_t * total) {
    return guard([&] {
        ggml_backend_dev_memory(require(lh_peer_device(peer, index), "no such device"), free, total);
        return true;
    });
}

bool lh_rpc_serve(const lh_rpc_server * server) {
    const auto outer = std::exchange(serving, server);
    has_listener = true;
    guard([&] {
        // The address only has to parse.
        ggml_backend_rpc_start_server("host:0", server->cache, server->threads, server->device_count,
                                      const_cast<ggml_backend_dev_t *>(server->devices));
        return require(false, "the server stopped");
    });
    has_listener = false;
    serving = outer;
    return false;
}
