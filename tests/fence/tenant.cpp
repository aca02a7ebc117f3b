// SPDX-License-Identifier: MIT
// A client whose jobs are vgem fences: `tenant VGPU JOB_US`. It prints a line once it is attached,
// and waits for one. For each further line of input it prints how many jobs are done, and when.
//
// A thread plays the device, and signals each job after its time. Nothing else keeps two tenants'
// jobs from overlapping, so without an arbiter each would run at full speed.
#include <semaphore.h>

#include <atomic>
#include <chrono>
#include <iostream>
#include <thread>

#include "arbiter/error.h"
#include "arbiter/locate.h"
#include "common/unique_fd.h"

extern "C" {
#include "kselftest/vgem.h"
}

namespace gpurt::test {
namespace {

// More than the arbiter lets through, so that it is the arbiter that bounds them.
constexpr size_t kRing = 8;

class Tenant {
 public:
  Tenant(const char* vgpu, uint32_t job_us)
      : node_(arbiter::open_vgpu(arbiter::find().value().address, vgpu)), job_us_(job_us) {
    sem_init(&free_, 0, kRing);
    sem_init(&queued_, 0, 0);
    call(GPURT_IOC_ATTACH, gpurt_attach{});
    const int device = vgem_open();
    for (vgem_job& job : ring_) job = vgem_new_job(device);
  }

  uint64_t done() const { return done_; }

  [[noreturn]] void submit() {
    for (uint32_t next = 0;; ++next) {
      sem_wait(&free_);
      const uint32_t position = (next + 1) * job_us_;
      call(GPURT_IOC_SUBMIT, gpurt_submit{GPURT_ENGINE_COMPUTE, 0, position, 0, 0, 0, 0});
      const UniqueFd sync_file(vgem_start(&ring_[next % kRing]));
      sem_post(&queued_);
      call(GPURT_IOC_FENCE, gpurt_fence{GPURT_ENGINE_COMPUTE, 0, position, 0, sync_file.get(), 0});
    }
  }

  [[noreturn]] void execute() {
    for (;; ++done_) {
      sem_wait(&queued_);
      std::this_thread::sleep_for(std::chrono::microseconds(job_us_));
      vgem_signal(&ring_[done_ % kRing]);
      sem_post(&free_);
    }
  }

 private:
  void call(unsigned command, auto argument) {
    if (const int error = node_->call(command, &argument))
      throw arbiter::Error(error, "command " + std::to_string(_IOC_NR(command)));
  }

  const std::unique_ptr<arbiter::Connection> node_;
  const uint32_t job_us_;
  vgem_job ring_[kRing];
  sem_t free_;
  sem_t queued_;
  std::atomic<uint64_t> done_ = 0;
};

}  // namespace
}  // namespace gpurt::test

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  gpurt::test::Tenant tenant(argv[1], std::stoul(argv[2]));
  std::string line;
  std::cout << "ready 0" << std::endl;
  std::getline(std::cin, line);
  std::thread([&] { tenant.submit(); }).detach();
  std::thread([&] { tenant.execute(); }).detach();
  while (std::getline(std::cin, line)) {
    std::cout << tenant.done() << ' ' << std::chrono::steady_clock::now().time_since_epoch().count()
              << std::endl;
  }
  _exit(0);
} catch (const std::exception& error) {
  std::cerr << "tenant: " << error.what() << '\n';
  return 1;
}
