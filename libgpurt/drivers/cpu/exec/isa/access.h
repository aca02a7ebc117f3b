// SPDX-License-Identifier: MIT
//
// The handlers of loads and stores. The lanes of an access nearly always fall in one window, so it
// is found once and all their addresses are checked against it in SIMD. Only when that fails is
// each lane translated alone, which is also where faults come from.
#pragma once

#include "drivers/cpu/exec/block.h"
#include "drivers/cpu/exec/lanes.h"

namespace gpurt::exec {

// How a register holds a T.
template <class T>
using Held = std::conditional_t<sizeof(T) == 8, u64, u32>;

// The addresses in[0] + immediate, where A is u32 in the shared and local spaces and else u64.
template <class A, bool Write>
class Access {
 public:
  Access(const Op& op, Registers registers, Mask lanes, Warp& warp)
      : op_(op), warp_(warp), lanes_(lanes), bases_(registers.at<A>(op.in[0])) {
    const A first = bases_[first_lane(lanes)] + A(op.immediate);
    window_ = warp.window(op.space, first, Write);
  }

  // The host address of lane 0, if the 32 lanes lie `Stride` apart in the window; else null.
  template <u32 Stride>
  std::byte* run() const {
    const A base = bases_[0];
    if (bases_[kWarpSize - 1] != A(base + (kWarpSize - 1) * Stride)) return nullptr;
    A stray = 0;
#pragma GCC unroll 4
    for (u32 lane = 0; lane < kWarpSize; ++lane) stray |= bases_[lane] ^ (base + A(lane) * Stride);
    const A address = base + A(op_.immediate);
    const u64 offset = address - window_.begin;
    if (stray || address & (op_.bytes - 1) || window_.lane_stride || offset >= window_.size ||
        window_.size - offset < (kWarpSize - 1) * Stride + op_.bytes)
      return nullptr;
    return host_pointer<std::byte>(window_.host + offset);
  }

  // Whether every active lane is inside the window. If so, at() works for all 32, since an inactive
  // lane is given the window's first bytes.
  bool locate() {
    constexpr A kSign = A{1} << (sizeof(A) * 8 - 1);
    const A shift = A(op_.immediate) - A(window_.begin);
    const A last = A(window_.size) - op_.bytes;
    A offsets = 0;
    A room = 0;
#pragma GCC unroll 4
    for (u32 lane = 0; lane < kWarpSize; ++lane) {
      const A offset = (bases_[lane] + shift) & -A{(lanes_ & kLaneBit[lane]) != 0};
      offsets_[lane] = offset;
      offsets |= offset;
      room |= last - offset;
    }
    return !((offsets | room) & kSign) && !((offsets | window_.begin) & (op_.bytes - 1));
  }

  u64 at(u32 lane) const {
    return window_.host + offsets_[lane] + lane * window_.lane_stride;
  }
  bool per_lane() const {
    return window_.lane_stride;
  }
  // As at(), where not per_lane().
  u64 common(u32 lane) const {
    return window_.host + offsets_[lane];
  }

  // Throws Trap.
  u64 translate(u32 lane) const {
    const A address = bases_[lane] + A(op_.immediate);
    return u64(warp_.translate(op_.space, address, op_.bytes, Write, lane));
  }

 private:
  const Op& op_;
  Warp& warp_;
  Mask lanes_;
  const A* bases_;
  Window window_;
  alignas(32) A offsets_[kWarpSize];
};

template <class A, bool Write>
void resolve(void* out, const Op& op, Registers registers, Mask lanes, Warp& warp) {
  Access<A, Write> access(op, registers, lanes, warp);
  if (access.locate()) return fill_lanes<u64>(out, [&](u32 lane) { return access.at(lane); });
  fill_lanes<u64>(out, lanes, [&](u32 lane) { return access.translate(lane); });
}

template <class A, class T>
void load(void* out, const Op& op, Registers registers, Mask lanes, Warp& warp) {
  Access<A, false> access(op, registers, lanes, warp);
  const auto read = [](u64 host) { return Held<T>(*host_pointer<T>(host)); };
  if (const auto* run = reinterpret_cast<const T*>(access.template run<sizeof(T)>())) {
    fill_lanes<Held<T>>(out, [run](u32 lane) { return Held<T>(run[lane]); });
  } else if (const auto* one = reinterpret_cast<const T*>(access.template run<0>())) {
    fill_lanes<Held<T>>(out, [value = Held<T>(*one)](u32) { return value; });
  } else if (!access.locate()) {
    fill_lanes<Held<T>>(out, lanes, [&](u32 lane) { return read(access.translate(lane)); });
  } else if (access.per_lane()) {
    fill_lanes<Held<T>>(out, lanes, [&](u32 lane) { return read(access.at(lane)); });
  } else {
    fill_lanes<Held<T>>(out, [&](u32 lane) { return read(access.common(lane)); });
  }
}

// Of in[1].
template <class A, class T>
void store(void*, const Op& op, Registers registers, Mask lanes, Warp& warp) {
  Access<A, true> access(op, registers, lanes, warp);
  const Input<Held<T>> values(registers, op.in[1]);
  if (std::byte* run = lanes == kAllLanes ? access.template run<sizeof(T)>() : nullptr) {
    fill_lanes<T>(run, [values](u32 lane) { return T(values[lane]); });
  } else if (!access.locate()) {
    for_each_lane(lanes,
                  [&](u32 lane) { *host_pointer<T>(access.translate(lane)) = values[lane]; });
  } else if (lanes != kAllLanes || access.per_lane()) {
    for_each_lane(lanes, [&](u32 lane) { *host_pointer<T>(access.at(lane)) = values[lane]; });
  } else {
#pragma GCC unroll 8
    for (u32 lane = 0; lane < kWarpSize; ++lane)
      *host_pointer<T>(access.common(lane)) = values[lane];
  }
}

// The rest take host addresses from resolve(), and add the immediate.
template <class T>
void gather(void* out, const Op& op, Registers registers, Mask lanes, Warp&) {
  const Input<u64> hosts(registers, op.in[0]);
  fill_lanes<Held<T>>(out, lanes, [hosts, offset = op.immediate](u32 lane) {
    return Held<T>(__atomic_load_n(host_pointer<T>(hosts[lane] + offset), __ATOMIC_ACQUIRE));
  });
}

template <class T>
void scatter(void*, const Op& op, Registers registers, Mask lanes, Warp&) {
  const Input<u64> hosts(registers, op.in[0]);
  const Input<Held<T>> values(registers, op.in[1]);
  for_each_lane(lanes, [=, offset = op.immediate](u32 lane) {
    __atomic_store_n(host_pointer<T>(hosts[lane] + offset), T(values[lane]), __ATOMIC_RELEASE);
  });
}

}  // namespace gpurt::exec
