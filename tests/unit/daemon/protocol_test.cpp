// SPDX-License-Identifier: MIT
// Clients that break the socket's rules.
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <cstring>
#include <random>

#include "rig.h"

namespace gpurt::test {
namespace {

struct Message {
  gpurt_message header;
  char argument[2 * GPURT_MAX_ARG_SIZE];
};

ssize_t send_raw(const File& file, gpurt_message header, size_t argument_size, int flags = 0) {
  const Message message{header, {}};
  return send(file->fd(), &message, sizeof header + argument_size, flags | MSG_NOSIGNAL);
}

gpurt_message receive_raw(const File& file) {
  gpurt_message header{};
  EXPECT_EQ(recv(file->fd(), &header, sizeof header, 0), sizeof header);
  return header;
}

using Protocol = Daemon;

TEST_F(Protocol, MessageThatBeliesItsHeaderIsRefused) {
  const auto result = [&](gpurt_message header, size_t argument_size) {
    send_raw(control_, header, argument_size);
    return receive_raw(control_).result;
  };
  constexpr size_t kSize = sizeof(gpurt_info);
  EXPECT_EQ(result({GPURT_IOC_INFO, 1, 0, 0}, kSize - 1), -EINVAL);
  EXPECT_EQ(result({GPURT_IOC_INFO, 1, 0, 0}, kSize + 1), -EINVAL);
  EXPECT_EQ(result({GPURT_IOC_INFO, 1, 0, 0}, sizeof(Message::argument)), -E2BIG);
  EXPECT_EQ(result({GPURT_IOC_INFO, 1, 1, 0}, kSize), -EINVAL);
  EXPECT_EQ(result({GPURT_IOC_INFO, 1, 0, 1}, kSize), -EINVAL);
  EXPECT_EQ(result({0, 1, 0, 0}, 0), -ENOTTY);
  EXPECT_EQ(result({GPURT_IOC_INFO, 1, 0, 0}, kSize), 0);
}

TEST_F(Protocol, TagZeroGetsNoReplyEvenOnFailure) {
  send_raw(control_, {0, 0, 0, 0}, 0);
  send_raw(control_, {GPURT_IOC_INFO, 0, 0, 0}, sizeof(gpurt_info));
  send_raw(control_, {GPURT_IOC_INFO, 7, 0, 0}, sizeof(gpurt_info));
  EXPECT_EQ(receive_raw(control_).tag, 7);
}

TEST_F(Protocol, MessageWithoutAHeaderEndsOnlyItsConnection) {
  const File file = attach("default.0");
  ASSERT_EQ(send(file->fd(), "?", 1, 0), 1);
  EXPECT_EQ(call(file, GPURT_IOC_INFO, gpurt_info{}), ECONNRESET);
  EXPECT_EQ(vgpu("default.0").nr_contexts, 0);
}

TEST_F(Protocol, GatedAttachWithoutADescriptorIsRefused) {
  const File file = open("default.0");
  const struct {
    gpurt_message header{GPURT_IOC_ATTACH, 1, 0, 0};
    gpurt_attach argument{GPURT_ATTACH_GATE, 0, 0};
  } message;
  ASSERT_EQ(send(file->fd(), &message, sizeof message, 0), sizeof message);
  EXPECT_EQ(receive_raw(file).result, -EBADF);
}

TEST_F(Protocol, StrayDescriptorsAreClosed) {
  const size_t before = count_descriptors(daemon_->pid());
  const UniqueFd null(::open("/dev/null", O_RDONLY));
  for (const size_t count : {1, 3, 100}) {
    const std::vector<int> strays(count, null.get());
    std::vector<char> control(CMSG_SPACE(count * sizeof(int)));
    Message request{{GPURT_IOC_INFO, 1, 0, 0}, {}};
    iovec part{&request, sizeof request.header + sizeof(gpurt_info)};
    const msghdr message{nullptr, 0, &part, 1, control.data(), control.size(), 0};
    cmsghdr* item = CMSG_FIRSTHDR(&message);
    item->cmsg_len = CMSG_LEN(count * sizeof(int));
    item->cmsg_level = SOL_SOCKET;
    item->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(item), strays.data(), count * sizeof(int));
    ASSERT_GT(sendmsg(control_->fd(), &message, 0), 0);
    EXPECT_EQ(receive_raw(control_).result, 0);
  }
  EXPECT_TRUE(eventually([&] { return count_descriptors(daemon_->pid()) == before; }));
}

TEST_F(Protocol, ClientThatDoesNotReadStallsOnlyItselfAndLosesNothing) {
  const File deaf = open_control(address_);
  __u32 sent = 0;
  pollfd room{deaf->fd(), POLLOUT, 0};
  do {
    while (send_raw(deaf, {GPURT_IOC_INFO, sent + 1, 0, 0}, sizeof(gpurt_info), MSG_DONTWAIT) > 0)
      ASSERT_LT(++sent, 1'000'000) << "the daemon queues replies without limit";
  } while (poll(&room, 1, 100) == 1);

  EXPECT_EQ(create("a"), 0);
  for (__u32 tag = 1; tag <= sent; ++tag) ASSERT_EQ(receive_raw(deaf).tag, tag);
  EXPECT_EQ(call(deaf, GPURT_IOC_INFO, gpurt_info{}), 0);
}

TEST_F(Protocol, SleepersAreLimited) {
  const File holder = hold_engine();
  const File file = attach("default.0");
  struct {
    gpurt_message header{GPURT_IOC_SUBMIT, 1, 0, 0};
    gpurt_submit argument{GPURT_ENGINE_COMPUTE, 0, 100, 0, 0, 0, 0};
  } message;
  constexpr int kLimit = 1024;
  for (int i = 0; i <= kLimit; ++i)
    if (send(file->fd(), &message, sizeof message, MSG_DONTWAIT) < 0 &&
        vgpu("holder").counters.value[GPURT_COUNTER_OVERDUE] == 0)
      --i;
  const int result = receive_raw(file).result;
  EXPECT_TRUE(result == -EAGAIN || vgpu("holder").counters.value[GPURT_COUNTER_OVERDUE]) << result;
}

TEST_F(Protocol, FullDaemonRefusesNewcomersAndServesTheRest) {
  start({"--system"}, [] {
    const rlimit few{64, 64};
    setrlimit(RLIMIT_NOFILE, &few);
  });
  const File early = open("default.0");
  std::vector<File> hoard;
  EXPECT_EQ(error_of([&] {
              for (;;) hoard.push_back(attach("default.0"));
            }),
            EUSERS);
  const UniqueFd memfd = make_memfd(GPURT_CONTROL_SIZE, F_SEAL_SHRINK);
  EXPECT_EQ(call(early, GPURT_IOC_ATTACH, gpurt_attach{GPURT_ATTACH_GATE, memfd.get(), 0}), 0);
  hoard.pop_back();
  EXPECT_TRUE(eventually([&] { return error_of([&] { open("default.0"); }) == 0; }));
}

TEST_F(Protocol, RandomRequestsAreAllAnsweredAndLeaveNothingBehind) {
  constexpr unsigned kCommands[] = {
      GPURT_IOC_POLICY_GET,  GPURT_IOC_DEVICE_GET, GPURT_IOC_VGPU_GET, GPURT_IOC_VGPU_RESOLVE,
      GPURT_IOC_CONTEXT_GET, GPURT_IOC_ATTACH,     GPURT_IOC_KICK,     GPURT_IOC_SUBMIT,
      GPURT_IOC_COMPLETE,    GPURT_IOC_MEMORY,     GPURT_IOC_OPEN};
  const size_t before = count_descriptors(daemon_->pid());
  std::mt19937 random(1);
  for (int round = 0; round < 20; ++round) {
    const File file = round % 2 ? attach("default.0") : open_control(address_);
    for (int i = 0; i < 100; ++i) {
      const unsigned command = kCommands[random() % std::size(kCommands)];
      alignas(__u64) unsigned char argument[GPURT_MAX_ARG_SIZE] = {};
      for (unsigned changes = random() % 4; changes > 0; --changes)
        argument[random() % _IOC_SIZE(command)] = random();
      if (command == GPURT_IOC_SUBMIT) reinterpret_cast<gpurt_submit*>(argument)->deadline_ns = 1;
      ASSERT_NE(file->call(command, argument), ECONNRESET);
    }
  }
  EXPECT_TRUE(eventually([&] { return count_descriptors(daemon_->pid()) == before; }));
  EXPECT_EQ(vgpu("default.0").counters.value[GPURT_COUNTER_MEMORY], 0);
}

}  // namespace
}  // namespace gpurt::test
