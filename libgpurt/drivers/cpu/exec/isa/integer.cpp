// SPDX-License-Identifier: MIT
//
// Integer arithmetic. Values of 16 bits are computed in 32, and what overflows is never read.
#include <algorithm>

#include "drivers/cpu/exec/isa/isa.h"

namespace gpurt::exec {
namespace {

template <class T>
using Unsigned = std::make_unsigned_t<T>;

// clang-format off
template <class T> T add(T a, T b) { return a + b; }
template <class T> T subtract(T a, T b) { return a - b; }
template <class T> T multiply(T a, T b) { return a * b; }
template <class T> T multiply_add(T a, T b, T c) { return a * b + c; }
template <class T> T negate(T a) { return -a; }
template <class T> T absolute(T a) { return std::make_signed_t<T>(a) < 0 ? -a : a; }
template <class T> T minimum(T a, T b) { return a < b ? a : b; }
template <class T> T maximum(T a, T b) { return a < b ? b : a; }
// clang-format on

s32 saturate(s64 value) {
  return s32(std::clamp<s64>(value, INT32_MIN, INT32_MAX));
}
s32 add_saturating(s32 a, s32 b) {
  return saturate(s64{a} + b);
}
s32 subtract_saturating(s32 a, s32 b) {
  return saturate(s64{a} - b);
}

u32 multiply_high_16(u32 a, u32 b) {
  return a * b >> 16;
}

template <class T>
auto multiply_wide(T a, T b) {
  return std::conditional_t<std::is_signed_v<T>, s64, u64>{a} * b;
}

template <class T>
T multiply_high(T a, T b) {
  if constexpr (sizeof(T) == 4) return T(multiply_wide(a, b) >> 32);
  return T(std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>{a} * b >> 64);
}

template <class T>
u32 multiply_24(T a, T b, u32 shift) {
  const auto low_24 = [](T value) { return T(u32(value) << 8) >> 8; };
  return u32(multiply_wide<T>(low_24(a), low_24(b)) >> shift);
}

// Division by zero gives all ones, as a GPU's does. A double holds any quotient of 32-bit values
// closely enough to truncate, and unlike an integer it can be divided in SIMD.
template <class T>
T divide(T a, T b) {
  const bool negates = std::is_signed_v<T> && b == T(-1);
  const T divisor = b == 0 || negates ? 1 : b;
  const T quotient = sizeof(T) == 4 ? T(double(a) / double(divisor)) : a / divisor;
  return b == 0 ? T(-1) : negates ? T(-Unsigned<T>(a)) : quotient;
}

template <class T>
T modulo(T a, T b) {
  return T(Unsigned<T>(a) - Unsigned<T>(divide(a, b)) * Unsigned<T>(b));
}

template <class T>
T sum_of_difference(T a, T b, T c) {
  return T(Unsigned<T>(c) + Unsigned<T>(std::max(a, b)) - Unsigned<T>(std::min(a, b)));
}

template <class T>
u32 carry_of_sum(T a, T b, T carry) {
  return (T(a + b) < a) | (T(a + b + carry) < carry);
}

template <class T>
u32 borrow_of_difference(T a, T b, T borrow) {
  return (a < b) | (T(a - b) < borrow);
}

enum DotFlag : u32 { kSignedA = 1, kSignedB = 2, kUpperB = 4 };

template <u32 Count>
u32 dot_product(u32 a, u32 b, u32 sum, u32 flags) {
  const auto part = [](u32 word, u32 bits, u32 index, bool is_signed) {
    const u32 top = word << (32 - bits * (index + 1));
    return is_signed ? u32(s32(top) >> (32 - bits)) : top >> (32 - bits);
  };
  if (flags & kUpperB) b >>= 16;
  for (u32 i = 0; i < Count; ++i)
    sum += part(a, 32 / Count, i, flags & kSignedA) * part(b, 8, i, flags & kSignedB);
  return sum;
}

// Ends add, sub and mad, and their forms that read (addc) or write (.cc) the carry flag.
void accumulate(Lowering& in, Type type, Value a, Value b, bool subtracts) {
  Builder& emit = in.emit;
  if (type == kS32 && in.take("sat"))
    return in.assign(
        emit(subtracts ? scalar<subtract_saturating>() : scalar<add_saturating>(), a, b));

  const Operation step =
      subtracts ? GPURT_BY_WIDTH(simd, subtract, type) : GPURT_BY_WIDTH(simd, add, type);
  const bool reads_carry = in.instruction().opcode.ends_with('c');
  const Value flag = in.decoder().carry();
  Value carry = {.width = type.width()};
  Value result = emit(step, a, b);
  if (reads_carry) {
    carry = emit.resize(flag, type.width(), false);
    result = emit(step, result, carry);
  }
  if (in.take("cc")) {
    emit.move(flag, emit(subtracts ? GPURT_BY_WIDTH(simd, borrow_of_difference, type)
                                   : GPURT_BY_WIDTH(simd, carry_of_sum, type),
                         a, b, carry));
  }
  in.assign(result);
}

template <bool Subtracts>
void lower_add(Lowering& in) {
  const Type type = in.take_integer_type();
  in.expect_operands(3);
  accumulate(in, type, in.source(1, type), in.source(2, type), Subtracts);
}

// Changes `type` to the product's.
Value product(Lowering& in, Type& type) {
  enum { kLow, kHigh, kWide };
  const int part = in.take_required({"lo", "hi", "wide"});
  const Value a = in.source(1, type);
  const Value b = in.source(2, type);
  if (in.instruction().opcode.ends_with("24")) {
    return in.emit(type.is_signed() ? scalar<multiply_24<s32>>() : scalar<multiply_24<u32>>(), a, b,
                   in.emit.constant(part == kHigh ? 16 : 0));
  }
  if (part == kHigh) {
    if (type.bits == 16) return in.emit(simd<multiply_high_16>(), a, b);
    return in.emit(GPURT_BY_SIGN(simd, multiply_high, type), a, b);
  }
  if (part == kWide) type.bits *= 2;
  if (part == kLow || type.bits == 32) return in.emit(GPURT_BY_WIDTH(simd, multiply, type), a, b);
  return in.emit(type.is_signed() ? simd<multiply_wide<s32>>() : simd<multiply_wide<u32>>(), a, b);
}

void lower_multiply(Lowering& in) {
  Type type = in.take_integer_type();
  in.expect_operands(3);
  in.assign(product(in, type));
}

void lower_multiply_add(Lowering& in) {
  Type type = in.take_integer_type();
  const ptx::Instruction& instruction = in.instruction();
  if (instruction.opcode == "mad" && instruction.modifiers.size() == 2 && in.take("lo"))
    return in.apply(GPURT_BY_WIDTH(simd, multiply_add, type), type);
  in.expect_operands(4);
  const Value a = product(in, type);
  accumulate(in, type, a, in.source(3, type), false);
}

template <u32 Count>
void lower_dot_product(Lowering& in) {
  u32 flags = in.take_type().is_signed() ? kSignedA : 0u;
  if (in.take_type().is_signed()) flags |= kSignedB;
  if (Count == 2 && in.take_required({"lo", "hi"})) flags |= kUpperB;
  in.assign(in.emit(scalar<dot_product<Count>>(), in.source(1, kU32), in.source(2, kU32),
                    in.source(3, kU32), in.emit.constant(flags)));
}

constexpr Entry kEntries[] = {
    {"add", lower_add<false>},
    {"addc", lower_add<false>},
    {"sub", lower_add<true>},
    {"subc", lower_add<true>},
    {"mul", lower_multiply},
    {"mul24", lower_multiply},
    {"mad", lower_multiply_add},
    {"madc", lower_multiply_add},
    {"mad24", lower_multiply_add},
    {"dp2a", lower_dot_product<2>},
    {"dp4a", lower_dot_product<4>},
    {"div", GPURT_PLAIN(GPURT_BY_SIGN, simd, divide)},
    {"rem", GPURT_PLAIN(GPURT_BY_SIGN, simd, modulo)},
    {"min", GPURT_PLAIN(GPURT_BY_SIGN, simd, minimum)},
    {"max", GPURT_PLAIN(GPURT_BY_SIGN, simd, maximum)},
    {"sad", GPURT_PLAIN(GPURT_BY_SIGN, scalar, sum_of_difference)},
    {"abs", GPURT_PLAIN(GPURT_BY_WIDTH, simd, absolute)},
    {"neg", GPURT_PLAIN(GPURT_BY_WIDTH, simd, negate)},
};

}  // namespace

std::span<const Entry> integer_instructions() {
  return kEntries;
}

}  // namespace gpurt::exec
