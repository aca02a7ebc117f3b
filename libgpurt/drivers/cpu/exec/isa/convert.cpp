// SPDX-License-Identifier: MIT
//
// cvt, between any two numeric types.
#include <algorithm>
#include <cmath>
#include <limits>

#include "drivers/cpu/exec/isa/floats.h"

namespace gpurt::exec {
namespace {

// clang-format off
template <class To, class From> To cast(From a) { return To(a); }
template <class T> T to_nearest(T a) { return std::rint(a); }
template <class T> T to_zero(T a) { return std::trunc(a); }
template <class T> T downward(T a) { return std::floor(a); }
template <class T> T upward(T a) { return std::ceil(a); }
template <class T> T clamp(T a, T low, T high) { return a < low ? low : a > high ? high : a; }
// clang-format on

// Keeps a sticky bit, so that rounding the double again gives what one rounding would.
template <class T>
double to_odd_double(T a) {
  constexpr T kDropped = 0xfff;
  const bool exact = std::fabs(double(a)) < 0x1p53 || !(a & kDropped);
  return double(exact ? a : (a & ~kDropped) | (kDropped + 1) / 2);
}

// Saturates. A NaN gives zero.
template <class To, class From>
To truncate(From a) {
  using Limits = std::numeric_limits<To>;
  constexpr From kLow = Limits::min();
  constexpr From kBeyond = From(To{1} << (Limits::digits - 1)) * 2;
  const From inside = a >= kBeyond ? 0 : a > kLow ? a : a <= kLow ? kLow : 0;
  return a >= kBeyond ? Limits::max() : To(inside);
}

template <class T>
bool is_nan(T a) {
  return a != a;
}

u64 largest(Type type) {
  return ~u64{0} >> (64 - type.bits + type.is_signed());
}

Value saturate(Builder& emit, Value value, Type from, Type to) {
  const u64 high = std::min(largest(from), largest(to));
  const u64 low = from.is_signed() && to.is_signed() ? ~high : 0;
  return emit(GPURT_BY_SIGN(simd, clamp, from), value, emit.constant(from.width(), low),
              emit.constant(from.width(), high));
}

Value integer_to_integer(Lowering& in, Type to, Type from) {
  Value value = in.source(1, from);
  if (in.take("sat")) value = saturate(in.emit, value, from, to);
  return in.emit.extend(in.emit.resize(value, to.width(), from.is_signed()), to.bits,
                        to.is_signed());
}

template <class To>
Operation from_integer(Type from) {
  if (from.bits == 64) return from.is_signed() ? scalar<cast<To, s64>>() : scalar<cast<To, u64>>();
  return from.is_signed() ? simd<cast<To, s32>>() : simd<cast<To, u32>>();
}

template <class From>
Operation to_integer(Type to) {
  if (to.bits == 64)
    return to.is_signed() ? scalar<truncate<s64, From>>() : scalar<truncate<u64, From>>();
  return to.is_signed() ? simd<truncate<s32, From>>() : scalar<truncate<u32, From>>();
}

// The results of these two are host floats of `to`.
Value integer_to_float(Builder& emit, Value value, Type to, Type from, Rounding rounding) {
  if (to.is_small_float() && from.bits == 64)
    return emit(from.is_signed() ? scalar<to_odd_double<s64>>() : scalar<to_odd_double<u64>>(),
                value);
  if (to != kF32 && from.bits < 64) return emit(from_integer<double>(from), value);
  if (rounding != Rounding::kNearest && from.bits < 64) {
    // SIMD code converts an unsigned value in two parts, which is right only to nearest.
    value = emit.resize(value, Width::k64, from.is_signed());
    from = {Type::kSigned, 64};
  }
  value = emit(to == kF32 ? from_integer<float>(from) : from_integer<double>(from), value);
  round_last(emit, rounding);
  return value;
}

Value float_to_float(Builder& emit, Value value, Type to, Type from, Rounding rounding) {
  if ((to == kF32) == (from == kF32)) return value;
  if (from == kF32) return emit(simd<cast<double, float>>(), value);
  value = emit(simd<cast<float, double>>(), value);
  round_last(emit, rounding);
  return value;
}

Value round_to_integral(Builder& emit, Value value, Type type, int rounding) {
  switch (Rounding(rounding)) {
    case Rounding::kNearest:
      return emit(GPURT_BY_PRECISION(simd, to_nearest, type), value);
    case Rounding::kZero:
      return emit(GPURT_BY_PRECISION(simd, to_zero, type), value);
    case Rounding::kDown:
      return emit(GPURT_BY_PRECISION(simd, downward, type), value);
    default:
      return emit(GPURT_BY_PRECISION(simd, upward, type), value);
  }
}

Value float_to_integer(Lowering& in, Type to, Type from) {
  Builder& emit = in.emit;
  in.take("sat");  // it always does
  const int rounding = in.take_required({"rni", "rzi", "rmi", "rpi"});
  Value value = to_host_float(emit, in.source(1, from), from, 0, in.take("ftz") && from == kF32);
  if (Rounding(rounding) != Rounding::kZero) value = round_to_integral(emit, value, from, rounding);
  Value result = emit(from == kF32 ? to_integer<float>(to) : to_integer<double>(to), value);
  if (to.bits < 32) result = saturate(emit, result, {to.kind, 32}, to);
  if (from != kF64 && to.bits != 64) return result;

  // With 64 bits on either side, a NaN gives the top bit alone.
  const u64 top = to.is_signed() ? ~largest(to) : largest(to) / 2 + 1;
  return choose(emit, emit(GPURT_BY_PRECISION(simd, is_nan, from), value),
                emit.constant(to.width(), top), result);
}

// Two elements come from a packed source, or from two sources of which the first is the upper.
Value to_float(Lowering& in, Type to, Type from) {
  Builder& emit = in.emit;
  const int integral = in.take_any({"rni", "rzi", "rmi", "rpi"});
  const Rounding rounding =
      to.kind == Type::kTf32 && in.take("rna") ? Rounding::kNearestAway : take_rounding(in);
  const bool flush = in.take("ftz");
  const bool finite = to.is_small_float() && in.take("satfinite");
  const auto limit = take_clamp(in, to);
  if (from.count > to.count) throw Unsupported{};

  std::array<Value, 2> results;
  for (u32 i = 0; i < to.count; ++i) {
    Value value = in.source(from.count == to.count ? 1 : 2 - i, from);
    if (from.is_float()) {
      value = to_host_float(emit, value, from, i, flush && from == kF32);
      if (integral >= 0) value = round_to_integral(emit, value, from, integral);
      value = float_to_float(emit, value, to, from, rounding);
    } else {
      value = integer_to_float(emit, value, to, from, rounding);
    }
    if (limit) value = emit(*limit, value);
    if (finite) {
      const auto bound = [&](double sign) {
        return emit.constant(Width::k64, std::bit_cast<u64>(sign * largest_small(to.kind)));
      };
      value = emit(scalar<clamp<double>>(), value, bound(-1), bound(1));
    }
    results[i] = from_host_float(emit, value, to, rounding, flush && to == kF32);
  }
  return to.count == 1 ? results[0] : pack(emit, results, to.element().bits);
}

// cvt.pack.sat shifts two saturated values into the bottom of a third.
void lower_pack(Lowering& in) {
  in.take_required({"sat"});
  const Type to = in.take_integer_type();
  if (in.take_type() != kS32 || to.bits > 16) throw Unsupported{};
  std::vector<Value> parts;
  for (const size_t index : {2, 1})
    parts.push_back(
        in.emit.extend(saturate(in.emit, in.source(index, kS32), kS32, to), to.bits, false));
  if (to.bits == 8 && in.take("b32")) parts.push_back(in.source(3, kU32));
  in.assign(pack(in.emit, parts, to.bits));
}

void lower_convert(Lowering& in) {
  if (in.take("pack")) return lower_pack(in);
  const Type to = in.take_type();
  const Type from = in.take_type();
  if (to == kPred || from == kPred) throw Unsupported{};
  in.expect_operands(to.count > from.count ? 3 : 2);
  in.assign(to.is_float()     ? to_float(in, to, from)
            : from.is_float() ? float_to_integer(in, to, from)
                              : integer_to_integer(in, to, from),
            to.is_signed());
}

constexpr Entry kEntries[] = {{"cvt", lower_convert}};

}  // namespace

std::span<const Entry> conversion_instructions() {
  return kEntries;
}

}  // namespace gpurt::exec
