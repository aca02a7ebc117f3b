// SPDX-License-Identifier: MIT
//
// Turns a function of one lane's values into a Handler. simd<F>() computes all 32 lanes in a loop
// that the compiler vectorises, once for any host and once for AVX2; F must be harmless on any
// input. scalar<F>() visits only the active lanes, for what is slow or rare.
#pragma once

#include <type_traits>
#include <utility>

#include "drivers/cpu/exec/code.h"

#if defined(__x86_64__)
#define GPURT_WIDE_TARGET gnu::target("avx2,fma,bmi,bmi2,popcnt")
#else
#define GPURT_WIDE_TARGET
#endif

namespace gpurt::exec {

bool host_has_wide_simd();

template <Handler Body>
[[GPURT_WIDE_TARGET, gnu::flatten]] void run_wide(void* out, const Op& op, Registers registers,
                                                  Mask lanes, Warp& warp) {
  Body(out, op, registers, lanes, warp);
}

// The best build of a handler for this host.
template <Handler Body>
Handler widest() {
  return host_has_wide_simd() ? run_wide<Body> : Body;
}

// A table, since SSE2 cannot shift each element by its own count.
alignas(64) inline constexpr auto kLaneBit = [] {
  std::array<Mask, kWarpSize> bits{};
  for (u32 lane = 0; lane < kWarpSize; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

template <class T>
inline constexpr Width kWidthOf = std::is_same_v<T, bool> ? Width::kPredicate
                                  : sizeof(T) == 8        ? Width::k64
                                                          : Width::k32;

template <class T>
struct Input {
  static_assert(sizeof(T) >= 4);
  Input(Registers registers, Slot slot) : values(registers.at<T>(slot)) {}
  T operator[](u32 lane) const { return values[lane]; }
  const T* values;
};

template <>
struct Input<bool> {
  Input(Registers registers, Slot slot) : bits(*registers.at<Mask>(slot)) {}
  bool operator[](u32 lane) const { return bits & kLaneBit[lane]; }
  Mask bits;
};

template <class Result, class Compute>
[[gnu::always_inline]] inline void fill_lanes(void* out, Compute compute) {
  if constexpr (std::is_same_v<Result, bool>) {
    Mask bits = 0;
#pragma GCC unroll 4
    for (u32 lane = 0; lane < kWarpSize; ++lane) bits |= kLaneBit[lane] & -Mask{compute(lane)};
    *static_cast<Mask*>(out) = bits;
  } else {
#pragma GCC ivdep
#pragma GCC unroll 4
    for (u32 lane = 0; lane < kWarpSize; ++lane) static_cast<Result*>(out)[lane] = compute(lane);
  }
}

template <class Result, class Compute>
[[gnu::always_inline]] inline void fill_lanes(void* out, Mask lanes, Compute compute) {
  Mask bits = 0;
  for (; lanes; lanes &= lanes - 1) {
    const u32 lane = first_lane(lanes);
    if constexpr (std::is_same_v<Result, bool>) {
      bits |= Mask{compute(lane)} << lane;
    } else {
      static_cast<Result*>(out)[lane] = compute(lane);
    }
  }
  if constexpr (std::is_same_v<Result, bool>) *static_cast<Mask*>(out) = bits;
}

// A handler, with the widths that the builder checks its operands against.
struct Operation {
  Handler handler = nullptr;
  Width out = Width::kNone;
  std::array<Width, 4> in = {};
};

template <auto F, class Result, class Indices, class... Arguments>
struct Lanewise;

template <auto F, class Result, size_t... I, class... Arguments>
struct Lanewise<F, Result, std::index_sequence<I...>, Arguments...> {
  static Operation with(Handler handler) {
    return {handler, kWidthOf<Result>, {kWidthOf<Arguments>...}};
  }

  static void all(void* out, const Op& op, Registers registers, Mask, Warp&) {
    fill_lanes<Result>(
        out, [... in = Input<Arguments>(registers, op.in[I])](u32 lane) { return F(in[lane]...); });
  }

  static void active(void* out, const Op& op, Registers registers, Mask lanes, Warp&) {
    fill_lanes<Result>(out, lanes, [... in = Input<Arguments>(registers, op.in[I])](u32 lane) {
      return F(in[lane]...);
    });
  }
};

template <auto F, class Result, class... Arguments>
Lanewise<F, Result, std::index_sequence_for<Arguments...>, Arguments...> lanewise(
    Result (*)(Arguments...));

template <auto F>
Operation simd() {
  using Loops = decltype(lanewise<F>(F));
  return Loops::with(widest<Loops::all>());
}

template <auto F>
Operation scalar() {
  using Loops = decltype(lanewise<F>(F));
  return Loops::with(Loops::active);
}

// Copies `lanes` of a register.
void merge_lanes(void* to, const void* from, Width width, Mask lanes);

}  // namespace gpurt::exec
