// SPDX-License-Identifier: MIT
#include "drivers/cpu/exec/isa/floats.h"

#include <algorithm>
#include <cfenv>
#include <cmath>

namespace gpurt::exec {
namespace {

constexpr int kDoubleMantissaBits = 52;
constexpr int kDoubleBias = 1023;

struct Format {
  int exponent_bits;
  int mantissa_bits;
  int padding_bits = 0;  // below the mantissa
  bool has_infinity = true;

  int lowest_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  u32 sign() const { return 1u << (exponent_bits + mantissa_bits); }
  u32 nan() const { return sign() - 1; }
  // The first magnitude that is not finite.
  u32 limit() const { return has_infinity ? sign() - (1u << mantissa_bits) : nan(); }
};

Format format_of(u32 kind) {
  static constexpr Format kFormats[] = {{5, 10}, {8, 7}, {8, 10, 13}, {4, 3, 0, false}, {5, 2}};
  return kFormats[kind - Type::kFloat];
}

double power_of_two(int exponent) {
  return std::bit_cast<double>(u64(exponent + kDoubleBias) << kDoubleMantissaBits);
}

template <u32 Sign, u32 Exponent>
u32 flush_subnormal(u32 bits) {
  return bits & Exponent ? bits : bits & Sign;
}

// .ftz leaves doubles alone.
Value flushed(Builder& emit, Value value, Type type) {
  if (type == kF32) return emit(simd<flush_subnormal<0x8000'0000, 0x7f80'0000>>(), value);
  if (type.kind == Type::kBrain) return emit(simd<flush_subnormal<0x8000, 0x7f80>>(), value);
  if (type == Type{Type::kFloat, 16}) return emit(simd<flush_subnormal<0x8000, 0x7c00>>(), value);
  return value;
}

template <class T>
T saturate(T a) {
  return a > 0 ? std::min(a, T{1}) : 0;
}

template <class T>
T rectify(T a) {
  return a <= 0 ? 0 : a;
}

}  // namespace

double small_to_double(u32 bits, u32 kind) {
  const Format format = format_of(kind);
  bits >>= format.padding_bits;
  const u32 magnitude = bits & format.nan();
  double value = format.has_infinity && magnitude == format.limit() ? INFINITY : NAN;
  if (magnitude < format.limit()) {
    const u32 above_lowest = std::max(magnitude >> format.mantissa_bits, 1u) - 1;
    value = (magnitude - (above_lowest << format.mantissa_bits)) *
            power_of_two(format.lowest_exponent() + int(above_lowest) - format.mantissa_bits);
  }
  return bits & format.sign() ? -value : value;
}

u32 double_to_small(double value, u32 kind, u32 rounding) {
  const Format format = format_of(kind);
  if (std::isnan(value)) return format.nan() << format.padding_bits;
  const bool negative = std::signbit(value);
  const auto mode = Rounding(rounding);
  const bool away = mode == (negative ? Rounding::kDown : Rounding::kUp);
  const bool nearest = mode == Rounding::kNearest || mode == Rounding::kNearestAway;

  const auto bits = std::bit_cast<u64>(std::fabs(value));
  const int biased = std::max(int(bits >> kDoubleMantissaBits), 1);
  const u64 significand = bits - (u64(biased - 1) << kDoubleMantissaBits);
  const int above_lowest = biased - kDoubleBias - format.lowest_exponent();
  const int dropped =
      std::min(kDoubleMantissaBits - format.mantissa_bits - std::min(above_lowest, 0), 63);
  const u64 half = u64{1} << (dropped - 1);
  const u64 rest = significand & (2 * half - 1);

  // A carry out of the mantissa lands in the exponent, as it should.
  u64 magnitude =
      (u64(std::max(above_lowest, 0)) << format.mantissa_bits) + (significand >> dropped);
  const bool tie_up = mode == Rounding::kNearestAway || magnitude % 2;
  magnitude += nearest ? rest > half || (rest == half && tie_up) : away && rest;
  if (magnitude >= format.limit())
    magnitude = format.limit() - !(nearest || away || std::isinf(value));
  return u32(magnitude | (negative ? format.sign() : 0)) << format.padding_bits;
}

double largest_small(Type::Kind kind) {
  const Format format = format_of(kind);
  return small_to_double((format.limit() - 1) << format.padding_bits, kind);
}

Rounding take_rounding(Lowering& in) {
  return Rounding(std::max(in.take_any({"rn", "rz", "rm", "rp"}), 0));
}

void round_last(Builder& emit, Rounding rounding) {
  static constexpr int kHostModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  if (rounding == Rounding::kNearest) return;
  emit.last().flow = Flow::kRounded;
  emit.last().immediate = kHostModes[u32(rounding)];
}

Value to_host_float(Builder& emit, Value value, Type type, u32 index, bool flush) {
  const Type element = type.element();
  if (type.count > 1) value = unpack(emit, value, element.bits, index);
  if (flush) value = flushed(emit, value, element);
  if (!type.is_small_float()) return value;
  return emit(scalar<small_to_double>(), value, emit.constant(type.kind));
}

Value from_host_float(Builder& emit, Value value, Type type, Rounding rounding, bool flush) {
  if (type.is_small_float()) {
    value = emit(scalar<double_to_small>(), value, emit.constant(type.kind),
                 emit.constant(u32(rounding)));
  }
  return flush ? flushed(emit, value, type.element()) : value;
}

std::optional<Operation> take_clamp(Lowering& in, Type type) {
  if (in.take("sat")) return GPURT_BY_PRECISION(simd, saturate, type);
  if (in.take("relu")) return GPURT_BY_PRECISION(scalar, rectify, type);
  return std::nullopt;
}

}  // namespace gpurt::exec
