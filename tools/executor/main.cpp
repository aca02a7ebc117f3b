// SPDX-License-Identifier: MIT
// gpurt-executor VGPU FILE...: runs the jobs that kernel modules submit on a vGPU. `gpurt executor`
// starts it under libgpurt.
//
// A kernel that faults leaves CUDA unusable for the rest of the process. The program then executes
// itself afresh and keeps its node open, so the jobs in the queue wait and do not fail.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "arbiter/error.h"
#include "arbiter/query.h"
#include "arbiter/socket.h"
#include "runner.h"

namespace gpurt::executor {
namespace {

using arbiter::Error;

// The descriptor of the node, across a restart.
constexpr char kNodeVariable[] = "GPURT_EXECUTOR_FD";

// A binding, or another libcuda.so.1, may have put the work elsewhere.
void check_charged_to(const std::string& vgpu) {
  const auto control =
      arbiter::open_control({arbiter::Address::Kind::kModule, arbiter::kModuleDirectory});
  const auto is_mine = [](const gpurt_context_get& context) {
    return static_cast<pid_t>(context.pid) == getpid();
  };
  if (std::ranges::none_of(arbiter::contexts(*control, vgpu), is_mine)) {
    throw std::runtime_error("its work would not run on vGPU " + vgpu +
                             "; use `gpurt executor`, from a cgroup that is not bound to another");
  }
}

// The node stays open until the process ends.
int become_executor(const std::string& vgpu) {
  const std::string path = std::string(arbiter::kModuleDirectory) + '/' + vgpu;
  const int node = open(path.c_str(), O_RDWR);
  const gpurt_executor_start start{};
  if (node >= 0 && ioctl(node, GPURT_IOC_EXECUTOR_START, &start) == 0) return node;

  const int error = errno;
  throw Error(error, "cannot serve vGPU " + vgpu,
              error == EPERM    ? "an executor needs CAP_SYS_ADMIN"
              : error == EBUSY  ? "it has an executor already"
              : error == ENOTTY ? "load a newer gpurt.ko"
                                : "");
}

std::byte* map_window(int node) {
  void* window = mmap(nullptr, GPURT_WINDOW_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, node, 0);
  if (window == MAP_FAILED) throw Error(errno, "cannot map the jobs' memory");
  if (cuMemHostRegister(window, GPURT_WINDOW_SIZE, 0) != CUDA_SUCCESS) {
    std::fputs(
        "gpurt-executor: the driver cannot pin the jobs' memory, so copies of their data may stay "
        "in its buffers\n",
        stderr);
  }
  return static_cast<std::byte*>(window);
}

void serve_until_fault(int node, Runner& runner, std::byte* window) {
  for (;;) {
    gpurt_executor_take job{};
    if (TEMP_FAILURE_RETRY(ioctl(node, GPURT_IOC_EXECUTOR_TAKE, &job)))
      throw Error(errno, "cannot take a job");
    const gpurt_executor_finish finish{
        .id = job.id, .error = static_cast<__u32>(runner.run(job, window)), .flags = 0};
    if (ioctl(node, GPURT_IOC_EXECUTOR_FINISH, &finish)) throw Error(errno, "cannot finish a job");
    if (finish.error == EFAULT) {
      std::fprintf(stderr, "gpurt-executor: kernel %s faulted; starting afresh\n", job.kernel);
      return;
    }
  }
}

[[noreturn]] void serve(char** argv, const std::string& vgpu,
                        const std::vector<std::string>& files) {
  prctl(PR_SET_DUMPABLE, 0);  // jobs may hold keys
  Runner runner(files);
  check_charged_to(vgpu);
  const char* inherited = std::getenv(kNodeVariable);
  const int node = inherited ? std::stoi(inherited) : become_executor(vgpu);
  std::byte* window = map_window(node);
  std::fprintf(stderr, "gpurt-executor: serving vGPU %s\n", vgpu.c_str());
  serve_until_fault(node, runner, window);

  if (setenv(kNodeVariable, std::to_string(node).c_str(), 1) == 0) execvp(argv[0], argv);
  throw Error(errno, "cannot start afresh");
}

}  // namespace
}  // namespace gpurt::executor

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fputs("usage: gpurt executor --vgpu NAME FILE...\n", stderr);
    return 2;
  }
  try {
    gpurt::executor::serve(argv, argv[1], {argv + 2, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpurt-executor: %s\n", error.what());
    return 1;
  }
}
