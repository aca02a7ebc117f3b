// SPDX-License-Identifier: MIT
//
// From an address in a state space to the host's memory.
#include <charconv>

#include "drivers/cpu/exec/block.h"
#include "drivers/cpu/exec/warp.h"

namespace gpurt::exec {
namespace {

std::string describe_access(Space space, u64 address, u32 bytes, bool write) {
  std::array<char, 16> digits;
  char* end = std::to_chars(digits.begin(), digits.end(), address, 16).ptr;
  const char* where = space == Space::kShared ? "shared " : space == Space::kLocal ? "local " : "";
  return std::to_string(bytes) + (write ? "-byte write at " : "-byte read at ") + where +
         "address 0x" + std::string(digits.begin(), end);
}

}  // namespace

Window Warp::window(Space space, u64 address, bool write) {
  u64 begin = 0;
  if (space == Space::kGeneric) {
    begin = address & -kWindowBytes;
    if (begin == kSharedWindow) space = Space::kShared;
    if (begin == kLocalWindow) space = Space::kLocal;
  }
  if (space == Space::kShared) return {begin, block_.shared().size(), u64(block_.shared().data())};
  if (space == Space::kLocal) return {begin, frame_->local_end, u64(stacks_.data()), stack_bytes_};
  const Range& range = block_.ranges().find(address);
  if (write && !range.writable) return {};
  return {range.begin, range.end - range.begin, range.begin};
}

std::byte* Warp::translate(Space space, u64 address, u32 bytes, bool write, u32 lane) {
  const Window found = window(space, address, write);
  const u64 offset = address - found.begin;
  if (offset >= found.size || found.size - offset < bytes) {
    throw Trap{Fault::Kind::kIllegalAddress,
               "illegal " + describe_access(space, address, bytes, write), lane};
  }
  if (address & (bytes - 1)) {
    throw Trap{Fault::Kind::kMisalignedAddress,
               "misaligned " + describe_access(space, address, bytes, write), lane};
  }
  return host_pointer<std::byte>(found.host + offset + lane * found.lane_stride);
}

}  // namespace gpurt::exec
