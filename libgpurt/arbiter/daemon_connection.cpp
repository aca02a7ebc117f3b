// SPDX-License-Identifier: MIT
// Calls on gpurtd's socket. There is no thread to read replies: one of the callers that wait reads
// for all of them, and hands the job on when its own reply has come.
#include "arbiter/daemon_connection.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <chrono>
#include <condition_variable>
#include <cstring>
#include <mutex>

#include "arbiter/error.h"
#include "arbiter/socket.h"
#include "common/parcel.h"
#include "uapi/gpurt_shm.h"

namespace gpurt::arbiter {
namespace {

// A daemon answers within milliseconds even on a loaded machine, unless it is stopped.
constexpr std::chrono::seconds kGreetingTimeout{10};

// How long await() looks away after another call's reply, so that it does not wake for every one.
constexpr int kQuietMs = 2;

struct Reply {
  gpurt_message header;
  char argument[GPURT_MAX_ARG_SIZE];
};

ssize_t receive_reply(int socket, Reply& reply, UniqueFd& descriptor) {
  Parcel parcel(&reply, sizeof reply);
  const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &parcel, MSG_CMSG_CLOEXEC));
  if (size >= 0) descriptor = parcel.detach();
  return size;
}

// ioctl() is no cancellation point, and a cancelled reader would strand the other callers.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  Uncancellable(const Uncancellable&) = delete;
  Uncancellable& operator=(const Uncancellable&) = delete;
  ~Uncancellable() { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = 0;
};

// What travels beside a request: SCM_RIGHTS or SCM_CREDENTIALS.
struct Enclosure {
  int type = 0;
  const void* data = nullptr;
  size_t size = 0;
};

int send_request(int socket, unsigned command, uint32_t tag, void* argument, Enclosure enclosure) {
  if (_IOC_SIZE(command) > GPURT_MAX_ARG_SIZE) return E2BIG;
  gpurt_message header{command, tag, 0, 0};
  iovec parts[] = {{&header, sizeof header}, {argument, _IOC_SIZE(command)}};
  msghdr message{};
  message.msg_iov = parts;
  message.msg_iovlen = std::size(parts);

  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(ucred))] = {};
  if (enclosure.data) {
    message.msg_control = control;
    message.msg_controllen = CMSG_SPACE(enclosure.size);
    cmsghdr* item = CMSG_FIRSTHDR(&message);
    item->cmsg_level = SOL_SOCKET;
    item->cmsg_type = enclosure.type;
    item->cmsg_len = CMSG_LEN(enclosure.size);
    std::memcpy(CMSG_DATA(item), enclosure.data, enclosure.size);
  }
  if (TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0) return 0;
  return errno == EPIPE || errno == ENOTCONN ? ECONNRESET : errno;
}

Enclosure descriptor_of(unsigned command, const void* argument) {
  if (command == GPURT_IOC_FENCE && argument)
    return {SCM_RIGHTS, &static_cast<const gpurt_fence*>(argument)->fd, sizeof(int)};
  if (command == GPURT_IOC_SHM_FILL && argument)
    return {SCM_RIGHTS, &static_cast<const gpurt_shm_fill*>(argument)->fd, sizeof(int)};
  if (_IOC_NR(command) != _IOC_NR(GPURT_IOC_ATTACH) || _IOC_SIZE(command) < sizeof(gpurt_attach))
    return {};
  const auto* attach = static_cast<const gpurt_attach*>(argument);
  if (!attach || !(attach->flags & GPURT_ATTACH_GATE)) return {};
  return {SCM_RIGHTS, &attach->control_fd, sizeof attach->control_fd};
}

class DaemonConnection final : public Connection {
 public:
  explicit DaemonConnection(UniqueFd socket) : socket_(std::move(socket)) {}

  int call(unsigned command, void* argument) override {
    return exchange(command, argument, descriptor_of(command, argument));
  }

  int await(unsigned command, void* argument) override {
    return exchange(command, argument, {}, /*patient=*/true);
  }

  int load_policy(int file) override {
    gpurt_policy_load request{};
    return exchange(GPURT_IOC_POLICY_LOAD, &request, {SCM_RIGHTS, &file, sizeof file});
  }

  void post(unsigned command, void* argument) override {
    const Uncancellable uncancellable;
    send_request(fd(), command, 0, argument, descriptor_of(command, argument));
  }

  int fd() const override { return socket_.get(); }

 private:
  // It lives on its caller's stack, so that a call allocates nothing. Only the caller touches the
  // argument, for a reply may be read before sendmsg() has returned.
  struct Call {
    uint32_t tag = 0;
    bool patient = false;
    bool answered = false;
    ssize_t size = 0;
    Call* next = nullptr;
    Reply reply;
    UniqueFd descriptor;  // that came with it
  };

  int exchange(unsigned command, void* argument, Enclosure enclosure, bool patient = false) {
    const Uncancellable uncancellable;
    Call call;
    call.patient = patient;
    std::unique_lock lock(mutex_);
    if (++last_tag_ == 0) ++last_tag_;
    call.tag = last_tag_;
    call.next = std::exchange(calls_, &call);

    lock.unlock();
    const int error = send_request(fd(), command, call.tag, argument, enclosure);
    lock.lock();

    while (!error && !call.answered) {
      if (patient)
        read_if_alone(call, lock);
      else if (reading_)
        changed_.wait(lock);
      else
        read_one_reply(lock, call.reply);
    }
    Call** link = &calls_;
    while (*link != &call) link = &(*link)->next;
    *link = call.next;
    return error ? error : deliver(call, command, argument);
  }

  // As the reader, a call that sleeps would stand between every other and its reply. So it reads
  // only what nobody else is waiting for. Whoever else reads its reply rings the bell.
  void read_if_alone(Call& call, std::unique_lock<std::mutex>& lock) {
    if (!bell_) bell_.reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    const auto alone = [&] { return calls_ == &call && !call.next; };
    const auto sleep = [&](int socket, int timeout_ms) {
      pollfd readable[] = {{socket, POLLIN, 0}, {bell_.get(), POLLIN, 0}};
      lock.unlock();
      poll(readable, std::size(readable), timeout_ms);
      lock.lock();
      eventfd_t rings = 0;
      if (readable[1].revents) eventfd_read(bell_.get(), &rings);
    };
    sleep(fd(), bell_ ? -1 : kQuietMs);
    if (call.answered) return;
    // Unlike POLLHUP, this shows a closed peer under gVisor too.
    char byte = 0;
    if (alone() && recv(fd(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) >= 0)
      return read_one_reply(lock, call.reply);
    sleep(-1, kQuietMs);
  }

  void read_one_reply(std::unique_lock<std::mutex>& lock, Reply& reply) {
    reading_ = true;
    lock.unlock();
    UniqueFd descriptor;
    const ssize_t size = receive_reply(fd(), reply, descriptor);
    lock.lock();
    reading_ = false;

    for (Call* call = calls_; call; call = call->next) {
      if (call->answered || (!is_reset(size) && call->tag != reply.header.tag)) continue;
      if (size > 0 && &call->reply != &reply) std::memcpy(&call->reply, &reply, size);
      call->size = size;
      call->descriptor.reset(descriptor.release());
      call->answered = true;
      if (call->patient && &call->reply != &reply) eventfd_write(bell_.get(), 1);
    }
    changed_.notify_all();
  }

  static bool is_reset(ssize_t size) { return size < static_cast<ssize_t>(sizeof(gpurt_message)); }

  static int deliver(Call& call, unsigned command, void* argument) {
    const Reply& reply = call.reply;
    if (is_reset(call.size)) return ECONNRESET;
    if (reply.header.result > 0) return EPROTO;
    if (reply.header.result < 0) return -reply.header.result;
    if (!(_IOC_DIR(command) & _IOC_READ)) return 0;
    if (call.size - sizeof reply.header != _IOC_SIZE(command)) return EPROTO;
    std::memcpy(argument, reply.argument, _IOC_SIZE(command));
    // It is -1 if this process may open no more files.
    if (command == GPURT_IOC_SHM_ATTACH)
      static_cast<gpurt_shm_attach*>(argument)->fd = call.descriptor.release();
    return 0;
  }

  const UniqueFd socket_;
  std::mutex mutex_;  // covers what follows, and each Call in the list
  std::condition_variable changed_;
  UniqueFd bell_;  // from the first await() on
  Call* calls_ = nullptr;
  uint32_t last_tag_ = 0;
  bool reading_ = false;
};

// connect() waits while the daemon's backlog is full.
int connect_within_timeout(int socket, const sockaddr_un& address) {
  const timeval limit{kGreetingTimeout.count(), 0};
  const timeval none{};
  setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  if (TEMP_FAILURE_RETRY(connect(socket, generic, sizeof address)) != 0)
    return errno == EAGAIN ? ETIMEDOUT : errno;
  setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &none, sizeof none);
  return 0;
}

// connect() succeeds before the daemon has seen us. Only an answer shows that it will not refuse
// us, nor leave for want of clients.
int greet(int socket) {
  // For gVisor, whose SO_PEERCRED may describe whoever asks rather than the peer.
  const ucred self{getpid(), geteuid(), getegid()};
  gpurt_info info{};
  int error = send_request(socket, GPURT_IOC_INFO, 1, &info, {SCM_CREDENTIALS, &self, sizeof self});
  // A user namespace that does not map our ids cannot state them.
  if (error == EINVAL) error = send_request(socket, GPURT_IOC_INFO, 1, &info, {});
  if (error && error != ECONNRESET) return error;

  pollfd readable{socket, POLLIN, 0};
  const int timeout_ms = std::chrono::milliseconds(kGreetingTimeout).count();
  if (TEMP_FAILURE_RETRY(poll(&readable, 1, timeout_ms)) == 0) return ETIMEDOUT;

  gpurt_message reply{};
  ssize_t size = recv(socket, &reply, sizeof reply, MSG_DONTWAIT);
  // A reset is reported ahead of the refusal that was sent before it.
  if (size < 0) size = recv(socket, &reply, sizeof reply, MSG_DONTWAIT);
  return size == sizeof reply ? -reply.result : ECONNRESET;
}

std::string advice_for(int error) {
  switch (error) {
    case ENOENT:
    case ECONNREFUSED:
    case ECONNRESET:
      return "start it, or run `gpurt doctor`";
    case EACCES:
      return "a daemon serves other users only if it was started with --system";
    case EUSERS:
      return "it has too many connections from you: close some";
    case ETIMEDOUT:
      return "see whether it has been stopped";
    default:
      return "run `gpurt doctor`";
  }
}

}  // namespace

std::unique_ptr<Connection> connect_to_daemon(const std::string& path) {
  const Uncancellable uncancellable;
  const sockaddr_un address = socket_address(path);
  UniqueFd socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  int error = socket ? connect_within_timeout(socket.get(), address) : errno;
  if (!error) error = greet(socket.get());
  if (error) throw Error(error, "cannot reach gpurtd at " + path, advice_for(error));
  return std::make_unique<DaemonConnection>(std::move(socket));
}

}  // namespace gpurt::arbiter
