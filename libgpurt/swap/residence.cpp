// SPDX-License-Identifier: MIT
#include "swap/residence.h"

#include <algorithm>
#include <system_error>
#include <thread>

#include "memory/size.h"
#include "memory/traits.h"
#include "swap/checkpoint.h"
#include "swap/door.h"
#include "swap/drain.h"
#include "swap/host_memory.h"
#include "swap/journey.h"

namespace gpurt::swap {
namespace {

// Beyond what a process had, since a restore that runs out of room loses it.
constexpr uint64_t kSpareBlocks = 32;
// For an allocation that has been charged to show in the card's figure.
constexpr auto kAllocationTime = std::chrono::milliseconds(10);

void report_swapped(memory::Account& account, uint64_t bytes) {
  account.tenancy().post_report([&](gpurt_report& report) { report.swapped_bytes = bytes; });
}

// Other tenants allocate nothing meanwhile.
class Exclusive {
 public:
  explicit Exclusive(memory::Account& account) : tenancy_(account.tenancy()) {
    tenancy_.report([](gpurt_report& report) { report.flags |= GPURT_REPORT_EXCLUSIVE; });
    std::this_thread::sleep_for(kAllocationTime);
  }
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;
  ~Exclusive() {
    tenancy_.post_report([](gpurt_report& report) { report.flags &= ~GPURT_REPORT_EXCLUSIVE; });
  }

 private:
  Tenancy& tenancy_;
};

}  // namespace

bool Residence::is_away() const {
  const Heap* heap = Heap::existing();
  return checkpoint_ || (heap && heap->swapped_bytes() > 0 && !heap->has_lost_memory());
}

uint64_t Residence::away_bytes(memory::Account& account) const {
  const bool has_part = checkpoint_ && checkpoint_->parts.contains(&account);
  return swapped_from(account) + (has_part ? checkpoint_->parts.at(&account).room_bytes : 0);
}

void Residence::hold(std::chrono::milliseconds patience) {
  if (held_) return;
  if (!drain(patience))
    throw std::system_error(EBUSY, std::generic_category(), "its queued work does not end");
  held_ = true;
}

void Residence::let_go(bool suspended) {
  if (checkpoint_) return;
  held_ = false;
  if (suspended || is_away()) return Door::set_ajar();
  Door::open();
}

void Residence::evict(uint64_t keep_bytes, Progress moved) {
  if (Heap* heap = Heap::existing()) heap->evict(keep_bytes, moved);
}

void Residence::check_out(Accounts accounts, std::chrono::milliseconds patience, Progress moved) {
  if (checkpoint_) return;
  Checkpoint taken;
  uint64_t all_bytes = 0;
  for (memory::Account* account : accounts) {
    const gpurt_device_add device = account->tenancy().place().device;
    if (!free_bytes(device))
      throw std::system_error(EOPNOTSUPP, std::generic_category(), "checkpoints need NVML");
    account->measure();
    const uint64_t bytes = memory::excess(account->total_bytes(), swapped_from(*account));
    taken.parts[account] = {device, bytes, 0};
    all_bytes += bytes;
  }
  if (!host_has_room(all_bytes)) throw std::bad_alloc();

  checkpoint::take(patience);
  for (auto& [account, part] : checkpoint_.emplace(std::move(taken)).parts) {
    // A process that filled the card must be able to return to it.
    const uint64_t ample = part.bytes + kSpareBlocks * memory::traits().block_bytes;
    part.room_bytes = std::clamp(free_bytes(part.device).value_or(0), part.bytes, ample);
    if (part.bytes == 0) part.room_bytes = 0;
    report_swapped(*account, swapped_from(*account) + part.bytes);
    moved(part.bytes);
  }
}

bool Residence::restore_checkpoint(memory::Account& home, Progress moved) {
  const auto& parts = checkpoint_->parts;
  const auto pairs = pair_devices(parts.at(&home).device, home.tenancy().place().device);
  const auto has_room = [&] {
    return std::ranges::all_of(parts, [](const auto& each) {
      return free_bytes(each.first->tenancy().place().device).value_or(0) >= each.second.room_bytes;
    });
  };
  if (!has_room()) return false;
  {
    const Exclusive others_wait(home);
    if (!has_room()) return false;
    checkpoint::restore(pairs);
  }
  for (const auto& [account, part] : parts) {
    account->find_card_again();
    report_swapped(*account, swapped_from(*account));
    moved(part.bytes);
  }
  checkpoint_.reset();
  return true;
}

void Residence::come_back(memory::Account& home, Progress moved) {
  if (checkpoint_ && !restore_checkpoint(home, moved)) return;
  try {
    if (Heap* heap = Heap::existing()) heap->restore(moved);
  } catch (const CudaError& error) {
    throw std::system_error(EIO, std::generic_category(),
                            "bringing memory back gave CUDA error " + std::to_string(error.result));
  }
}

}  // namespace gpurt::swap
