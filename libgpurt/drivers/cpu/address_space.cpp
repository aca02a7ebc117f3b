// SPDX-License-Identifier: MIT
#include "drivers/cpu/address_space.h"

#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <mutex>

#include "drivers/cpu/object.h"

namespace gpurt::cpu {
namespace {

// A GPU maps memory in 2 MiB pages, and real programs get away with reading a row before or after
// an allocation. So kernels may stray this far, into pages that belong to nothing else.
constexpr size_t kSlackBytes = 64 << 10;

struct Space {
  std::mutex mutex;
  std::map<CUdeviceptr, RegionPtr> by_end;
};

Space& space() {
  static auto* instance = new Space;
  return *instance;
}

}  // namespace

Pages::Pages(size_t bytes, int protection, CUdeviceptr hint) : bytes_(bytes) {
  void* pages =
      mmap(pointer_to(hint), bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(pages != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  address_ = address_of(pages);
}

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(address_, other.address_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Pages::~Pages() {
  if (address_) munmap(pointer_to(address_), bytes_);
}

void Pages::discard() const {
  madvise(pointer_to(address_), bytes_, MADV_DONTNEED);
}

Region::Region(Kind kind, Device& device, CUdeviceptr base, size_t size)
    : kind(kind),
      device(device),
      base(base),
      id(unique_id()),
      reach_begin(base),
      reach_end(base + size),
      size(size) {
  allow(on_host() || kind == Kind::kManaged ? kAllDevices : device.bit());
}

RegionPtr make_region(Region::Kind kind, Device& device, size_t size) {
  require(size <= SIZE_MAX / 2, CUDA_ERROR_OUT_OF_MEMORY);
  const size_t reach = round_up(size, kAlignmentBytes) + 2 * kSlackBytes;
  Pages pages(reach, PROT_READ | PROT_WRITE);
  auto region = std::make_shared<Region>(kind, device, pages.address() + kSlackBytes, size);
  region->reach_begin = pages.address();
  region->reach_end = pages.address() + reach;
  region->pages = std::move(pages);
  return region;
}

namespace address_space {

bool insert(const RegionPtr& region) {
  const std::lock_guard lock(space().mutex);
  const auto next = space().by_end.upper_bound(region->reach_begin);
  if (next != space().by_end.end() && next->second->reach_begin < region->reach_end) return false;
  space().by_end.emplace_hint(next, region->reach_end, region);
  return true;
}

void remove(const Region& region) {
  const std::lock_guard lock(space().mutex);
  const CUdeviceptr end = region.reach_end;
  space().by_end.erase(end);
}

void remove_and_drain(RegionPtr region) {  // NOLINT(performance-unnecessary-value-param)
  remove(*region);
  // A step lasts about a millisecond, and drops its pins before it takes the driver's lock.
  while (region.use_count() > 1) usleep(50);
}

void remove_all(const Context& owner) {
  const std::lock_guard lock(space().mutex);
  std::erase_if(space().by_end, [&](const auto& entry) { return entry.second->owner == &owner; });
}

RegionPtr reach(CUdeviceptr address) {
  const std::lock_guard lock(space().mutex);
  const auto next = space().by_end.upper_bound(address);
  if (next == space().by_end.end() || address < next->second->reach_begin) return nullptr;
  return next->second;
}

RegionPtr find(CUdeviceptr address) {
  RegionPtr region = reach(address);
  return region && region->contains(address) ? region : nullptr;
}

std::vector<RegionPtr> cover(CUdeviceptr address, size_t bytes) {
  std::vector<RegionPtr> regions;
  while (const RegionPtr region = find(address)) {
    regions.push_back(region);
    const size_t here = region->base + region->size - address;
    if (bytes <= here) return regions;
    address += here;
    bytes -= here;
  }
  return {};
}

}  // namespace address_space
}  // namespace gpurt::cpu
