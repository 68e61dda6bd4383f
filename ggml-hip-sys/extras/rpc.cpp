#include "rpc.h"

#include "../shim/guard.h"
#include "ggml-backend-impl.h"
#include "ggml-cpp.h"
#include "ggml-rpc.h"
#include "rpc-hooks.h"

#include <algorithm>
#include <vector>

using namespace lh;

struct lh_peer {
    ggml_backend_ptr connection;
    ggml_backend_reg_t server;
};

namespace {

const lh_rpc_server * serving;
std::vector<decltype(ggml_backend_device_i::get_memory)> own_reports;

void report_offer(ggml_backend_dev_t device, size_t * free, size_t * total) {
    const size_t index = std::find(serving->devices, serving->devices + serving->device_count, device) - serving->devices;
    own_reports[index](device, free, total);
    serving->offer(serving->data, index, free);
}

// Upstream's server asks its devices directly, so they answer through us while it runs.
struct Serving {
    explicit Serving(const lh_rpc_server * server) {
        serving = server;
        own_reports.resize(server->device_count);
        std::fill(own_reports.begin(), own_reports.end(), report_offer);
        swap_reports();
    }

    ~Serving() { swap_reports(); }

    static void swap_reports() {
        for (size_t index = 0; index < serving->device_count; ++index) {
            std::swap(own_reports[index], serving->devices[index]->iface.get_memory);
        }
    }
};

} // namespace

void lh::rpc_listening() {
    serving->listening(serving->data);
}

void lh::rpc_store(const std::string & name, const char * bytes, size_t size) {
    serving->store(serving->data, borrow(name), { bytes, size });
}

void lh::rpc_used(const std::string & name) {
    serving->used(serving->data, borrow(name));
}

void lh_rpc_version(uint8_t * version) {
    version[0] = RPC_PROTO_MAJOR_VERSION;
    version[1] = RPC_PROTO_MINOR_VERSION;
    version[2] = RPC_PROTO_PATCH_VERSION;
}

lh_peer * lh_peer_new(const char * endpoint) {
    return guard([&] {
        ggml_backend_ptr connection(ggml_backend_rpc_init(endpoint, 0));
        const auto server = require(ggml_backend_rpc_add_server(endpoint), "it offers no device");
        return new lh_peer{ std::move(connection), server };
    });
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
    return guard([&] {
        const Serving scope(server);
        ggml_backend_rpc_start_server(server->endpoint, server->cache, server->threads, server->device_count,
                                      const_cast<ggml_backend_dev_t *>(server->devices));
        return require(false, "the server stopped");
    });
}
