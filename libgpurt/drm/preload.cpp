// SPDX-License-Identifier: MIT
// libgpurt-drm.so, which `gpurt run --drm` preloads. It stands between a program and the kernel's
// DRM drivers by taking the place of ioctl() and close().
//
// A job first waits here for the fences that it depends on, then for its turn, and only then goes
// to the driver; its own fence tells the arbiter when it is done. A fence exists only for a job
// that has had its turn, so no fence ever waits for a turn, and tenants cannot deadlock. Nor does
// the kernel see a fence whose timing depends on gpurt, which its rules forbid.
#include <drm.h>
#include <pthread.h>
#include <sys/sysmacros.h>

#include <cstdarg>

#include "common/library.h"
#include "drm/libc.h"
#include "drm/process.h"

namespace gpurt::drm {
namespace {

constexpr unsigned kDrmMajor = 226;

// Our own calls come back to the two functions below, and must go straight through.
[[gnu::tls_model("initial-exec")]] thread_local bool inside = false;

// A scope that the program cannot tell from one system call.
class Inside {
 public:
  Inside() {
    inside = true;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  }
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;
  ~Inside() {
    pthread_setcancelstate(cancel_state_, nullptr);
    inside = false;
    errno = errno_;
  }

 private:
  const int errno_ = errno;
  int cancel_state_ = 0;
};

bool is_drm_node(int fd, struct stat& status) {
  return fstat(fd, &status) == 0 && S_ISCHR(status.st_mode) && major(status.st_rdev) == kDrmMajor;
}

// Once the kernel has closed it, another thread may be given the same handle.
int close_buffer(File& file, const Call& call) {
  file.release(call.argument<drm_gem_close>().handle);
  return call.forward();
}

template <class Argument>
int share_buffer(File& file, const Call& call) {
  file.share(call.argument<Argument>().handle);
  return call.forward();
}

// For the commands that all drivers have.
Driver::Handler common_handler(unsigned number) {
  switch (number) {
    case _IOC_NR(DRM_IOCTL_GEM_CLOSE):
      return close_buffer;
    case _IOC_NR(DRM_IOCTL_GEM_FLINK):
      return share_buffer<drm_gem_flink>;
    case _IOC_NR(DRM_IOCTL_PRIME_HANDLE_TO_FD):
      return share_buffer<drm_prime_handle>;
    default:
      return nullptr;
  }
}

bool is_drivers_own(unsigned number) {
  return number >= DRM_COMMAND_BASE && number < DRM_COMMAND_END;
}

// Returns 0 or an errno, or nothing for a call that does not concern us.
std::optional<int> intercept(const Call& call) {
  const Inside scope;
  struct stat status {};
  if (!is_drm_node(call.fd, status)) return std::nullopt;
  try {
    Process& process = Process::current();
    const bool own = is_drivers_own(call.number());
    Device* device = process.device(call.fd, status, /*in_use=*/own);
    if (!device) return std::nullopt;
    const Driver::Handler handler = own ? device->driver().handler(call.number() - DRM_COMMAND_BASE)
                                        : common_handler(call.number());
    if (!handler) return std::nullopt;

    const std::shared_ptr<File> file = process.file(*device, call.fd, status);
    const int error = handler(*file, call);
    // Files that dup2() or close_range() has closed may be what fills the quota.
    return error == ENOMEM && process.sweep() ? handler(*file, call) : error;
  } catch (const std::system_error& error) {
    say(error.what());
    // libdrm would repeat the call for ever.
    return error.code().value() == EAGAIN ? ENOMEM : error.code().value();
  } catch (const std::runtime_error& error) {
    say(error.what());
    return EACCES;
  } catch (const std::exception&) {
    return ENOMEM;
  }
}

bool closes_drm_node(int fd) {
  const Inside scope;
  struct stat status {};
  return is_drm_node(fd, status);
}

void sweep(Process& process) {
  const Inside scope;
  try {
    if (process.is_ours()) process.sweep();
  } catch (const std::exception& error) {
    say(error.what());
  }
}

}  // namespace

}  // namespace gpurt::drm

extern "C" [[gnu::visibility("default")]] int ioctl(int fd, unsigned long request, ...) noexcept {
  using namespace gpurt::drm;
  va_list rest;
  va_start(rest, request);
  const Call call{fd, request, va_arg(rest, void*)};
  va_end(rest);

  const bool may_concern_us = _IOC_TYPE(request) == DRM_IOCTL_BASE && !inside &&
                              (is_drivers_own(call.number()) || common_handler(call.number()));
  const std::optional<int> error = may_concern_us ? intercept(call) : std::nullopt;
  if (!error) return next_ioctl(fd, request, call.data);
  if (*error) errno = *error;
  return *error ? -1 : 0;
}

extern "C" [[gnu::visibility("default")]] int close(int fd) {
  using namespace gpurt::drm;
  Process* process = Process::existing();
  if (!process || inside || !closes_drm_node(fd)) return next_close(fd);
  const int result = next_close(fd);
  sweep(*process);
  return result;
}
