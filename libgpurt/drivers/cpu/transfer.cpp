// SPDX-License-Identifier: MIT
#include "drivers/cpu/transfer.h"

namespace gpurt::cpu {
namespace {

// Under a millisecond even into fresh pages.
constexpr size_t kStepBytes = 1 << 20;
// What a row costs at least, however narrow it is.
constexpr size_t kCacheLineBytes = 64;

}  // namespace

size_t Layout::span(const Extent& extent) const {
  return checked_sum(checked_sum(checked_product(extent.depth - 1, slice_pitch),
                                 checked_product(extent.height - 1, pitch)),
                     extent.width_bytes);
}

std::byte* Layout::row(const Extent& extent, size_t index) const {
  return pointer_to(address + index / extent.height * slice_pitch + index % extent.height * pitch);
}

bool host_sees_writes(CUdeviceptr address) {
  const RegionPtr region = address_space::find(address);
  return region &&
         (region->on_host() || region->kind == Region::Kind::kManaged || region->sync_memops);
}

Transfer::Transfer(Context& context, const Layout& target, const Layout& source,
                   const Extent& extent)
    : context_(context), target_(target), source_(source), extent_(extent) {}

Task::State Transfer::poll() {
  if (workers > 0) return State::kBlocked;
  return row_ == extent_.height * extent_.depth ? State::kDone : State::kRunnable;
}

bool Transfer::pin(const Layout& layout, bool write, std::vector<RegionPtr>& pins) const {
  if (layout.pageable) return true;
  const std::vector<RegionPtr> regions = address_space::cover(layout.address, layout.span(extent_));
  for (const RegionPtr& region : regions) {
    if ((write ? region->writers : region->readers) == 0) return false;
    pins.push_back(region);
  }
  return !regions.empty();
}

void Transfer::step() {
  std::vector<RegionPtr> pins;
  if (!pin(target_, true, pins) || !pin(source_, false, pins)) {
    context_.fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    return;
  }
  const Unlocked unlocked;
  for (size_t spent = 0; spent < kStepBytes && row_ < extent_.height * extent_.depth;) {
    const size_t bytes = std::min(extent_.width_bytes - column_, kStepBytes);
    move(target_.row(extent_, row_) + column_, source_.row(extent_, row_) + column_, bytes);
    spent += std::max(bytes, kCacheLineBytes);
    column_ = (column_ + bytes) % extent_.width_bytes;
    if (column_ == 0) ++row_;
  }
  pins.clear();
}

}  // namespace gpurt::cpu
