// SPDX-License-Identifier: MIT
#include "swap/kiosk.h"

#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <system_error>

#include "common/parcel.h"
#include "common/thread.h"

namespace gpurt::swap::kiosk {
namespace {

// The process that offers may be stopped, or dead with a child holding its socket.
constexpr timeval kAnswerTimeout{10, 0};

struct Question {
  Ticket ticket;
  uint64_t index;
};

// It comes with a descriptor unless there is none of that index.
struct Answer {
  uint64_t count;
  uint64_t bytes;
};

void require_call(bool success) {
  if (!success) throw std::system_error(errno, std::generic_category(), "passing an IPC handle");
}

uint64_t random_word() {
  uint64_t word = 0;
  require_call(TEMP_FAILURE_RETRY(getrandom(&word, sizeof word, 0)) == sizeof word);
  return word;
}

// `how` is bind() or connect().
bool name_socket(int (*how)(int, const sockaddr*, socklen_t), int socket, uint64_t name) {
  sockaddr_un address{AF_UNIX, {}};
  const size_t length =
      ("gpurt-ipc-" + std::to_string(name)).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return how(socket, reinterpret_cast<sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + 1 + length) == 0;
}

UniqueFd open_socket(uint64_t name) {
  UniqueFd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  require_call(socket && name_socket(bind, socket.get(), name));
  return socket;
}

class Kiosk {
 public:
  static Kiosk& get() {
    static auto* const instance = new Kiosk;
    return *instance;
  }

  static inline std::atomic<uint64_t> name = 0;
  std::mutex mutex;
  std::map<Ticket, Goods> offers;

 private:
  Kiosk() : socket_(open_socket(name = random_word())) {
    start_background_thread("gpurt-ipc", [this] {
      for (;;) serve();
    });
  }

  void serve() {
    Question question{};
    sockaddr_un client{};
    socklen_t length = sizeof client;
    if (recvfrom(socket_.get(), &question, sizeof question, 0, reinterpret_cast<sockaddr*>(&client),
                 &length) != sizeof question) {
      return;
    }
    Answer answer{};
    Parcel parcel(&answer, sizeof answer);
    parcel.msg_name = &client;
    parcel.msg_namelen = length;
    parcel.attach(-1);
    const std::lock_guard lock(mutex);
    const auto found = offers.find(question.ticket);
    if (found != offers.end() && question.index < found->second.size()) {
      const auto& [descriptor, bytes] = found->second[question.index];
      answer = {found->second.size(), bytes};
      parcel.attach(descriptor.get());
    }
    sendmsg(socket_.get(), &parcel, MSG_DONTWAIT | MSG_NOSIGNAL);
  }

  UniqueFd socket_;
};

}  // namespace

Ticket offer(Goods goods) {
  Kiosk& kiosk = Kiosk::get();
  const Ticket ticket{Kiosk::name, {random_word(), random_word()}};
  const std::lock_guard lock(kiosk.mutex);
  kiosk.offers.emplace(ticket, std::move(goods));
  return ticket;
}

void withdraw(const Ticket& ticket) {
  const std::lock_guard lock(Kiosk::get().mutex);
  Kiosk::get().offers.erase(ticket);
}

bool is_own(const Ticket& ticket) {
  return ticket.socket == Kiosk::name;
}

Goods collect(const Ticket& ticket) {
  const UniqueFd socket = open_socket(random_word());
  if (!name_socket(connect, socket.get(), ticket.socket)) return {};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    setsockopt(socket.get(), SOL_SOCKET, option, &kAnswerTimeout, sizeof kAnswerTimeout);

  Goods goods;
  for (Answer answer{1, 0}; goods.size() < answer.count;) {
    const Question question{ticket, goods.size()};
    Parcel parcel(&answer, sizeof answer);
    if (TEMP_FAILURE_RETRY(send(socket.get(), &question, sizeof question, MSG_NOSIGNAL)) < 0 ||
        TEMP_FAILURE_RETRY(recvmsg(socket.get(), &parcel, MSG_CMSG_CLOEXEC)) != sizeof answer) {
      return {};
    }
    UniqueFd descriptor = parcel.detach();
    if (!descriptor) return {};
    goods.emplace_back(std::move(descriptor), answer.bytes);
  }
  return goods;
}

}  // namespace gpurt::swap::kiosk
