// Upstream's server has one client at a time, and would wait for ever for one whose cable is gone.
// Its connections inherit these settings, and end half a minute after the other side falls silent.
#include "rpc-hooks.h"

#ifdef _WIN32
#define NOMINMAX
#include <winsock2.h>
#include <ws2tcpip.h>
#else
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#endif

template <typename Socket> static int listen_watchfully(Socket socket) {
    const auto set = [&](int level, int name, int value) {
        setsockopt(socket, level, name, reinterpret_cast<const char *>(&value), sizeof value);
    };
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
#ifdef TCP_KEEPIDLE
    set(IPPROTO_TCP, TCP_KEEPIDLE, 15);
    set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
    set(IPPROTO_TCP, TCP_KEEPCNT, 3);
#endif
#ifdef TCP_USER_TIMEOUT
    set(IPPROTO_TCP, TCP_USER_TIMEOUT, 30000);
#endif
    // With room in the queue, a further client can tell a busy server from an absent one.
    const int status = listen(socket, SOMAXCONN);
    if (status == 0) {
        lh::rpc_listening();
    }
    return status;
}

#define listen(socket, queue) listen_watchfully(socket)

#include "transport.cpp"
