// SPDX-License-Identifier: MIT
#include "wire/socket_pipe.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <charconv>
#include <memory>

#include "arbiter/error.h"
#include "common/function_ref.h"

namespace gpurt::wire {
namespace {

// A machine that vanishes is given up after the idle time and all the probes: 25 s.
constexpr int kKeepIdleSeconds = 10;
constexpr int kKeepIntervalSeconds = 5;
constexpr int kKeepProbes = 3;

constexpr int kFullWaitMs = 2;

void set_option(int socket, int level, int option, int value) {
  setsockopt(socket, level, option, &value, sizeof value);
}

bool is_port(std::string_view text) {
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), port);
  return error == std::errc() && end == text.end();
}

UniqueFd open_tcp(const std::string& address, const char* action,
                  FunctionRef<bool(int, const addrinfo&)> use) {
  const size_t colon = address.rfind(':');
  if (colon == 0 || colon == address.npos || !is_port(&address[colon + 1]))
    throw std::runtime_error("'" + address + "' is not HOST:PORT");
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);

  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), &address[colon + 1], &wanted, &found))
    throw std::runtime_error("cannot look up " + host + ": " + gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);

  int error = 0;
  for (const addrinfo* each = found; each; each = each->ai_next) {
    UniqueFd opened(socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (opened && use(opened.get(), *each)) return opened;
    error = errno;
  }
  throw arbiter::Error(error, std::string("cannot ") + action + ' ' + address);
}

}  // namespace

UniqueFd connect_tcp(const std::string& address) {
  return open_tcp(address, "connect to", [](int socket, const addrinfo& to) {
    return connect(socket, to.ai_addr, to.ai_addrlen) == 0;
  });
}

UniqueFd listen_tcp(const std::string& address) {
  return open_tcp(address, "listen on", [](int socket, const addrinfo& at) {
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    return bind(socket, at.ai_addr, at.ai_addrlen) == 0 && listen(socket, SOMAXCONN) == 0;
  });
}

std::string local_address(int socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  char host[NI_MAXHOST] = "";
  char port[NI_MAXSERV] = "";
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  getnameinfo(reinterpret_cast<sockaddr*>(&address), size, host, sizeof host, port, sizeof port,
              NI_NUMERICHOST | NI_NUMERICSERV);
  return (address.ss_family == AF_INET6 ? '[' + std::string(host) + ']' : host) + ':' + port;
}

SocketPipe::SocketPipe(UniqueFd socket) : socket_(std::move(socket)) {
  set_option(socket_.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket_.get(), SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket_.get(), IPPROTO_TCP, TCP_KEEPIDLE, kKeepIdleSeconds);
  set_option(socket_.get(), IPPROTO_TCP, TCP_KEEPINTVL, kKeepIntervalSeconds);
  set_option(socket_.get(), IPPROTO_TCP, TCP_KEEPCNT, kKeepProbes);
}

size_t SocketPipe::read_some(std::span<char> buffer) {
  const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (count > 0) return count;
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  throw Gone();
}

void SocketPipe::write(Bytes head, Bytes rest) {
  while (!head.empty() || !rest.empty()) {
    std::array parts{iovec{const_cast<char*>(head.data()), head.size()},
                     iovec{const_cast<char*>(rest.data()), rest.size()}};
    msghdr message{};
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    const ssize_t count = sendmsg(socket_.get(), &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0) {
      if (errno != EAGAIN) throw Gone();
      while_full();
      pollfd watched{socket_.get(), POLLOUT, 0};
      poll(&watched, 1, kFullWaitMs);
      continue;
    }
    const size_t of_head = std::min<size_t>(count, head.size());
    head.remove_prefix(of_head);
    rest.remove_prefix(count - of_head);
  }
}

void SocketPipe::await(Duration limit) {
  pollfd watched{socket_.get(), POLLIN, 0};
  const timespec timeout = to_timespec(limit);
  ppoll(&watched, 1, &timeout, nullptr);
}

bool SocketPipe::peer_has_gone() const {
  pollfd watched{socket_.get(), POLLRDHUP, 0};
  return poll(&watched, 1, 0) > 0;
}

}  // namespace gpurt::wire
