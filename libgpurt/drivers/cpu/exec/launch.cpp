// SPDX-License-Identifier: MIT
//
// Hands a grid's blocks to the workers that call step(). A block that is unfinished when its worker
// must go is parked, and resumed before any new one starts. Only when the parked blocks all poll
// are more started beside them, since they may be waiting for those.

#include <cfenv>
#include <deque>
#include <optional>
#include <utility>

#include "drivers/cpu/exec/block.h"

namespace gpurt::exec {
namespace {

// Long enough to hide the driver's work between steps, and short enough to share a worker.
constexpr auto kStepTime = std::chrono::microseconds(500);

// Workers inherit their rounding and flushing modes from a program that may have changed them.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    fegetmode(&saved_);
    fesetmode(FE_DFL_MODE);
  }
  ~DefaultFloatEnvironment() { fesetmode(&saved_); }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
  femode_t saved_ = {};
};

}  // namespace

struct Launch::Impl {
  Impl(const Kernel& kernel, const LaunchConfig& config, const AddressMap& memory)
      : grid(kernel, config, memory), total(u64{config.grid.x} * config.grid.y * config.grid.z) {}

  bool can_start() const { return started < total && running + parked.size() < kMaxResidentBlocks; }

  std::unique_ptr<Block> take_block() {
    std::unique_ptr<Block> block;
    if (can_start() && (parked.empty() || polls >= parked.size() || grid.config().cooperative)) {
      if (spare.empty()) spare.push_back(std::make_unique<Block>(grid));
      block = std::move(spare.back());
      spare.pop_back();
      block->start(started++);
    } else if (!parked.empty()) {
      block = std::move(parked.front());
      parked.pop_front();
    }
    return block;
  }

  void put_back(std::unique_ptr<Block> block, Block::Status status) {
    if (status == Block::Status::kFinished) {
      polls = 0;
      spare.push_back(std::move(block));
    } else {
      polls += status == Block::Status::kPolling;
      parked.push_back(std::move(block));
    }
  }

  // Runs one block outside the lock. Returns nothing if there was none to run.
  std::optional<Progress> run_block(std::unique_lock<std::mutex>& lock, RangeCache& ranges,
                                    Block::Clock::time_point deadline) {
    std::unique_ptr<Block> block = take_block();
    if (!block) return std::nullopt;
    Block::Status status = Block::Status::kFinished;
    Fault failure;
    ++running;
    lock.unlock();
    try {
      status = block->run(ranges, deadline);
    } catch (Fault& thrown) {
      failure = std::move(thrown);
    } catch (const std::bad_alloc&) {
      failure.kind = Fault::Kind::kOutOfMemory;
    }
    lock.lock();
    --running;
    const bool idle = status == Block::Status::kPolling && !block->progressed();
    if (failure) fail(std::move(failure));
    put_back(std::move(block), status);
    return idle ? Progress::kPolling : Progress::kRan;
  }

  void fail(Fault failure) {
    if (fault || finished) return;
    fault = std::move(failure);
    if (fault.kind == Fault::Kind::kOutOfMemory)
      fault.message = "the host has no memory for a block of kernel " + grid.function().name;
  }

  Progress drain() {
    if (running > 0 || std::exchange(finished, true)) return Progress::kDrained;
    parked.clear();
    spare.clear();
    return Progress::kFinished;
  }

  Grid grid;
  const u64 total;

  std::mutex mutex;  // covers the rest
  u64 started = 0;
  u32 running = 0;
  u64 polls = 0;  // times that a block was parked to poll, since one finished
  std::deque<std::unique_ptr<Block>> parked;
  std::vector<std::unique_ptr<Block>> spare;
  Fault fault;
  bool finished = false;
};

Launch::Launch(const Kernel& kernel, const LaunchConfig& config, const AddressMap& memory)
    : impl_(std::make_unique<Impl>(kernel, config, memory)) {}

Launch::~Launch() = default;

Launch::Progress Launch::step() {
  const DefaultFloatEnvironment environment;
  const auto deadline = Block::Clock::now() + kStepTime;
  Impl& launch = *impl_;
  RangeCache ranges(launch.grid);
  std::unique_lock lock(launch.mutex);
  try {
    for (size_t idle = 0; !launch.fault;) {
      const auto progress = launch.run_block(lock, ranges, deadline);
      if (!progress) break;
      if (launch.fault || (launch.started == launch.total && launch.parked.empty())) break;
      idle = *progress == Progress::kPolling ? idle + 1 : 0;
      if (idle > 0 && idle >= launch.parked.size() && !launch.can_start())
        return Progress::kPolling;
      if (Block::Clock::now() >= deadline) return *progress;
    }
  } catch (const std::bad_alloc&) {
    launch.fail({Fault::Kind::kOutOfMemory, {}});
  }
  return launch.drain();
}

const Fault& Launch::fault() const {
  return impl_->fault;
}

std::string Launch::take_output() {
  return impl_->grid.take_output();
}

}  // namespace gpurt::exec
