// SPDX-License-Identifier: MIT
// drm-client NODE pushbuf|exec|copy|none: a program of nouveau's that does what each line of its
// input says, and answers with a number, which is a negative errno for a failure.
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xf86drm.h>

#include <array>
#include <cstdio>
#include <optional>
#include <string_view>
#include <system_error>
#include <thread>
#include <vector>

#include "drm/card.h"
#include "drm/nouveau_abi.h"

extern "C" {
#include "kselftest/vgem.h"
}

namespace gpurt::drm {
namespace {

using Numbers = std::array<long, 3>;

long or_errno(long result) {
  return result < 0 ? -errno : result;
}

long new_buffer(int fd, uint64_t bytes, uint32_t domain) {
  drm_nouveau_gem_new request{};
  request.info.size = bytes;
  request.info.domain = domain;
  errno = EXDEV;
  const int result = drmCommandWriteRead(fd, DRM_NOUVEAU_GEM_NEW, &request, sizeof request);
  if (result != 0) return result;
  return errno == EXDEV ? request.info.handle : -long{EPROTO};
}

class Client {
 public:
  Client(const char* node, std::string_view way)
      : node_(node), fd_(open(node, O_RDWR)), exec_(way == "exec") {
    if (way != "none")
      card_.emplace(fd_, exec_ ? Card::Way::kExec : Card::Way::kPushbuf, way == "copy");
  }

  long obey(std::string_view verb, Numbers numbers) {
    const auto [a, b, c] = numbers;
    if (verb == "open") return or_errno(open(node_, O_RDWR));
    if (verb == "dup") return or_errno(fcntl(a, F_DUPFD, 0));
    if (verb == "dup2") return or_errno(dup2(a, b));
    if (verb == "close") return or_errno(close(a));
    if (verb == "vram") return new_buffer(a, b, NOUVEAU_GEM_DOMAIN_VRAM);
    if (verb == "gart") return new_buffer(a, b, NOUVEAU_GEM_DOMAIN_GART);
    if (verb == "free") return or_errno(drmCloseBufferHandle(a, b));
    if (verb == "fork") return hand_over_to_child();
    if (verb == "submit") return submit(a, b);
    if (verb == "finish") return card_.value().finish(), 0;
    if (verb == "export") return share();
    if (verb == "import") return depend(borrow(a, b), c);
    if (verb == "promise") return vgem_start(&promise_.emplace(vgem_new_job(vgem_open())));
    if (verb == "keep") return vgem_signal(&promise_.value()), 0;
    if (verb == "after") return depend_on_fence(borrow(a, b));
    if (verb == "stray") return submit_with_bad_handle();
    if (verb == "crowd") return crowd(a, b);
    return -ENOSYS;
  }

 private:
  // Another process's descriptor.
  static int borrow(long pid, long fd) {
    return syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, pid, 0), fd, 0);
  }

  // The child answers with its pid, and goes on with the input.
  static long hand_over_to_child() {
    if (fork() == 0) return getpid();
    wait(nullptr);
    return 0;
  }

  long submit(long count, uint64_t bytes) {
    for (long i = 0; i < count; ++i)
      card_.value().submit(bytes, shared_.get(), after_.handle ? &after_ : nullptr);
    return count;
  }

  // A descriptor for what the next jobs signal or write.
  long share() {
    int fd = -1;
    if (exec_) {
      drmSyncobjHandleToFD(fd_, card_.value().done().handle, &fd);
    } else {
      shared_ = card_.value().allocate(4096);
      nouveau_bo_set_prime(shared_.get(), &fd);
    }
    return or_errno(fd);
  }

  // The next jobs wait for it. A point of zero makes that a binary wait.
  long depend(int fd, uint64_t point) {
    if (exec_) {
      after_ = {point ? nouveau::kSyncTimelineSyncobj : nouveau::kSyncSyncobj, 0, point};
      return drmSyncobjFDToHandle(fd_, fd, &after_.handle);
    }
    nouveau_bo* buffer = nullptr;
    const int result = nouveau_bo_prime_handle_ref(card_.value().device(), fd, &buffer);
    shared_.reset(buffer);
    return result;
  }

  // The same for a sync_file.
  long depend_on_fence(int fd) {
    if (exec_) {
      drmSyncobjCreate(fd_, 0, &after_.handle);
      return or_errno(drmSyncobjImportSyncFile(fd_, after_.handle, fd));
    }
    dma_buf_import_sync_file request{.flags = DMA_BUF_SYNC_WRITE, .fd = fd};
    return or_errno(drmIoctl(share(), DMA_BUF_IOCTL_IMPORT_SYNC_FILE, &request));
  }

  long submit_with_bad_handle() {
    const nouveau::Sync stray{nouveau::kSyncSyncobj, 9999, 0};
    card_.value().submit(4, nullptr, &stray);
    return 0;
  }

  // Threads that each have a file and a channel.
  long crowd(long count, long jobs) const {
    std::vector<std::jthread> threads(count);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        const int fd = open(node_, O_RDWR);
        {
          Card card(fd, exec_ ? Card::Way::kExec : Card::Way::kPushbuf);
          const auto buffer = card.allocate(4096);
          for (long i = 0; i < jobs; ++i) card.submit(4096);
          card.finish();
        }
        close(fd);
      });
    }
    threads.clear();
    return count;
  }

  const char* node_;
  const int fd_;
  const bool exec_;
  std::optional<Card> card_;
  Owned<nouveau_bo> shared_;
  nouveau::Sync after_{};
  std::optional<vgem_job> promise_;  // a fence that signals when this program says so
};

}  // namespace
}  // namespace gpurt::drm

int main(int argc, char** argv) try {
  if (argc != 3) return EXIT_FAILURE;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  gpurt::drm::Client client(argv[1], argv[2]);
  for (char line[128]; std::fgets(line, sizeof line, stdin);) {
    const std::string_view verb(line, std::string_view(line).find_first_of(" \n"));
    gpurt::drm::Numbers numbers{};
    char* rest = line + verb.size();
    for (long& number : numbers) number = std::strtol(rest, &rest, 10);
    try {
      std::printf("%ld\n", client.obey(verb, numbers));
    } catch (const std::system_error& error) {
      std::printf("%d\n", -error.code().value());
    }
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "drm-client: %s\n", error.what());
  return EXIT_FAILURE;
}
