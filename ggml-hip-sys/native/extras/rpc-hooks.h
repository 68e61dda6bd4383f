// What the code around upstream's asks of rpc.cpp. Each concerns the calling thread's server or new peer.
#pragma once

#include "rpc.h"

#include <optional>
#include <string>

namespace lh {

// The stream that lh_peer_new was given, once.
std::optional<lh_stream> rpc_take_stream();
// True once, for the port that the server's owner listens on.
bool rpc_take_listener();
std::optional<lh_stream> rpc_accept();

void rpc_device_memory(ggml_backend_dev_t device, size_t * free, size_t * total);
void rpc_store(const std::string & name, lh_text bytes);
bool rpc_is_intact(const std::string & name, lh_text bytes);

} // namespace lh
