// Takes the place of upstream's transport.cpp. ggml opens no socket, so it only ever talks over a
// connection that its caller has authenticated.
#include "rpc-hooks.h"
#include "transport.h"

#include <cstring>

struct socket_t::impl {
    // A listener has none.
    std::optional<lh_stream> stream;

    explicit impl(std::optional<lh_stream> stream) : stream(stream) {}
    impl(const impl &) = delete;

    ~impl() {
        if (stream) {
            stream->close(stream->data);
        }
    }

    static socket_ptr wrap(std::optional<lh_stream> stream) {
        return socket_ptr(new socket_t(std::make_unique<impl>(stream)));
    }
};

socket_t::socket_t(std::unique_ptr<impl> p) : pimpl(std::move(p)) {}

socket_t::~socket_t() = default;

// A client can ask two servers to connect to each other, on a further port. These two refuse that.
socket_ptr socket_t::create_server(const char *, int) {
    return lh::rpc_take_listener() ? impl::wrap(std::nullopt) : nullptr;
}

socket_ptr socket_t::connect(const char *, int) {
    const auto stream = lh::rpc_take_stream();
    return stream ? impl::wrap(stream) : nullptr;
}

socket_ptr socket_t::accept() {
    const auto stream = lh::rpc_accept();
    return stream ? impl::wrap(stream) : nullptr;
}

bool socket_t::send_data(const void * data, size_t size) {
    return size == 0 || pimpl->stream->send(pimpl->stream->data, data, size);
}

bool socket_t::recv_data(void * data, size_t size) {
    return size == 0 || pimpl->stream->receive(pimpl->stream->data, data, size);
}

bool socket_t::flush() {
    return true;
}

// Zeros offer no other transport than TCP.
void socket_t::get_caps(uint8_t * local_caps) {
    std::memset(local_caps, 0, RPC_CONN_CAPS_SIZE);
}

void socket_t::update_caps(const uint8_t *) {}

const char * socket_t::transport_name() const {
    return "TCP";
}

bool rpc_transport_init() {
    return true;
}

void rpc_transport_shutdown() {}
