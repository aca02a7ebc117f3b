// SPDX-License-Identifier: MIT
//
// Floating-point arithmetic. The .approx forms are computed in full, which is within their bounds.
#include <cmath>

#include "drivers/cpu/exec/isa/floats.h"

namespace gpurt::exec {
namespace {

// clang-format off
template <class T> T add(T a, T b) { return a + b; }
template <class T> T subtract(T a, T b) { return a - b; }
template <class T> T multiply(T a, T b) { return a * b; }
template <class T> T divide(T a, T b) { return a / b; }
template <class T> T fused(T a, T b, T c) { return std::fma(a, b, c); }
template <class T> T negate(T a) { return -a; }
template <class T> T absolute(T a) { return std::fabs(a); }
template <class T> T copy_sign(T sign, T magnitude) { return std::copysign(magnitude, sign); }
template <class T> T reciprocal(T a) { return 1 / a; }
template <class T> T square_root(T a) { return std::sqrt(a); }
template <class T> T reciprocal_root(T a) { return T(1 / std::sqrt(double{a})); }
template <class T> T sine(T a) { return std::sin(a); }
template <class T> T cosine(T a) { return std::cos(a); }
template <class T> T hyperbolic_tangent(T a) { return std::tanh(a); }
template <class T> T logarithm(T a) { return std::log2(a); }
template <class T> T exponential(T a) { return std::exp2(a); }
// clang-format on

// The product of two small floats is exact. An inexact sum is rounded to odd, which keeps it off
// the ties of the rounding that follows.
double fused_small(double a, double b, double c) {
  const double product = a * b;
  const double sum = product + c;
  const double part = sum - product;
  const double error = (product - (sum - part)) + (c - part);
  if (!std::isfinite(sum) || error == 0 || std::bit_cast<u64>(sum) % 2) return sum;
  return std::nextafter(sum, error * INFINITY);
}

// A NaN loses to a number, and -0 is below +0.
template <class T, bool Maximum>
T extreme(T a, T b) {
  using Bits = std::conditional_t<sizeof(T) == 4, u32, u64>;
  const auto x = std::bit_cast<Bits>(a);
  const auto y = std::bit_cast<Bits>(b);
  const T tie = std::bit_cast<T>(Maximum ? x & y : x | y);
  const bool second = (Maximum ? a < b : b < a) | (a != a);
  return a == b ? tie : second ? b : a;
}

template <class T>
T minimum(T a, T b) {
  return extreme<T, false>(a, b);
}

template <class T>
T maximum(T a, T b) {
  return extreme<T, true>(a, b);
}

enum ExtremeFlag : u32 { kMaximum = 1, kKeepNan = 2, kXorSign = 4 };

template <class T>
T extreme_with(T a, T b, u32 flags) {
  if (flags & kKeepNan && std::isunordered(a, b)) return NAN;
  const auto pick = flags & kMaximum ? maximum<T> : minimum<T>;
  if (!(flags & kXorSign)) return pick(a, b);
  const T magnitude = pick(std::fabs(a), std::fabs(b));
  return std::signbit(a) != std::signbit(b) ? -magnitude : magnitude;
}

// `extra`, if there is one, follows the sources.
void compute(Lowering& in, Type type, const Operation& operation, size_t arity, Value extra = {}) {
  Builder& emit = in.emit;
  in.expect_operands(arity + 1);
  in.take_any({"approx", "full"});
  const Rounding rounding = take_rounding(in);
  const bool flush = in.take("ftz");
  const auto clamp = take_clamp(in, type);

  std::array<Value, 2> results;
  for (u32 element = 0; element < type.count; ++element) {
    std::array<Value, 4> x;
    for (size_t i = 0; i < arity; ++i)
      x[i] = to_host_float(emit, in.source(i + 1, type), type, element, flush);
    x[arity] = extra;
    Value result = emit(operation, x[0], x[1], x[2], x[3]);
    round_last(emit, rounding);
    if (clamp) result = emit(*clamp, result);
    results[element] = from_host_float(emit, result, type, rounding, flush);
  }
  in.assign(type.count == 1 ? results[0] : pack(emit, results, type.element().bits));
}

#define GPURT_FLOAT(loop, F, arity)                              \
  [](Lowering& in) {                                             \
    const Type type = in.take_type();                            \
    compute(in, type, GPURT_BY_PRECISION(loop, F, type), arity); \
  }

void lower_fused(Lowering& in) {
  const Type type = in.take_type();
  compute(in, type,
          type.is_small_float() ? scalar<fused_small>() : GPURT_BY_PRECISION(simd, fused, type), 3);
}

template <u32 Flags>
void lower_extreme(Lowering& in) {
  const Type type = in.take_type();
  u32 flags = Flags;
  if (in.take("NaN")) flags |= kKeepNan;
  if (in.take("xorsign") && in.take("abs")) flags |= kXorSign;
  if (flags == 0) return compute(in, type, GPURT_BY_PRECISION(simd, minimum, type), 2);
  if (flags == kMaximum) return compute(in, type, GPURT_BY_PRECISION(simd, maximum, type), 2);
  compute(in, type, GPURT_BY_PRECISION(scalar, extreme_with, type), 2, in.emit.constant(flags));
}

template <class T>
bool has_class(T a, u32 classes) {
  return classes >> std::fpclassify(a) & 1;
}

void lower_test(Lowering& in) {
  constexpr u32 kNormal = 1 << FP_NORMAL | 1 << FP_ZERO;  // PTX counts zero as normal
  constexpr u32 kSubnormal = 1 << FP_SUBNORMAL;
  constexpr u32 kNan = 1 << FP_NAN;
  static constexpr u32 kClasses[] = {
      kNormal | kSubnormal, 1 << FP_INFINITE, ~kNan, kNan, kNormal, kSubnormal};
  const u32 classes = kClasses[in.take_required(
      {"finite", "infinite", "number", "notanumber", "normal", "subnormal"})];
  const Type type = in.take_type();
  in.assign(in.emit(GPURT_BY_PRECISION(scalar, has_class, type), in.source(1, type),
                    in.emit.constant(classes)));
}

constexpr Entry kEntries[] = {
    {"add", GPURT_FLOAT(simd, add, 2)},
    {"sub", GPURT_FLOAT(simd, subtract, 2)},
    {"mul", GPURT_FLOAT(simd, multiply, 2)},
    {"div", GPURT_FLOAT(simd, divide, 2)},
    {"fma", lower_fused},
    {"mad", lower_fused},
    {"min", lower_extreme<0>},
    {"max", lower_extreme<kMaximum>},
    {"neg", GPURT_FLOAT(simd, negate, 1)},
    {"abs", GPURT_FLOAT(simd, absolute, 1)},
    {"copysign", GPURT_FLOAT(simd, copy_sign, 2)},
    {"rcp", GPURT_FLOAT(simd, reciprocal, 1)},
    {"sqrt", GPURT_FLOAT(simd, square_root, 1)},
    {"rsqrt", GPURT_FLOAT(simd, reciprocal_root, 1)},
    {"sin", GPURT_FLOAT(scalar, sine, 1)},
    {"cos", GPURT_FLOAT(scalar, cosine, 1)},
    {"tanh", GPURT_FLOAT(scalar, hyperbolic_tangent, 1)},
    {"lg2", GPURT_FLOAT(scalar, logarithm, 1)},
    {"ex2", GPURT_FLOAT(scalar, exponential, 1)},
    {"testp", lower_test},
};

}  // namespace

std::span<const Entry> float_instructions() {
  return kEntries;
}

}  // namespace gpurt::exec
