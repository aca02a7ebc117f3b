// SPDX-License-Identifier: MIT
//
// Moves, logic, shifts and bit fields.
#include <algorithm>

#include "drivers/cpu/exec/isa/isa.h"

namespace gpurt::exec {
namespace {

template <class T>
constexpr u32 kBits = sizeof(T) * 8;

// clang-format off
template <class T> T bit_and(T a, T b) { return a & b; }
template <class T> T bit_or(T a, T b) { return a | b; }
template <class T> T bit_xor(T a, T b) { return a ^ b; }
template <class T> T bit_not(T a) { return ~a; }
template <class T> T logical_not(T a) { return a == 0; }
template <class T> u32 count_ones(T a) { return std::popcount(a); }
template <class T> u32 count_leading_zeros(T a) { return std::countl_zero(a); }
// clang-format on

template <Mask (*F)(Mask, Mask)>
void on_predicates(void* out, const Op& op, Registers registers, Mask, Warp&) {
  *static_cast<Mask*>(out) = F(*registers.at<Mask>(op.in[0]), *registers.at<Mask>(op.in[1]));
}

// A count past the width shifts everything out.
template <class T>
T shift_left(T a, u32 count) {
  return a << (count % kBits<T>)&-T{count < kBits<T>};
}

template <class T>
T shift_right(T a, u32 count) {
  if constexpr (std::is_signed_v<T>) return a >> std::min(count, kBits<T> - 1);
  return a >> (count % kBits<T>)&-T{count < kBits<T>};
}

// Nearly all counts are constants, and one count for all lanes is all that SSE2 can do.
template <class T, bool Left>
void shift_uniformly(void* out, const Op& op, Registers registers, Mask, Warp&) {
  const Input<T> a(registers, op.in[0]);
  const u32 count = op.immediate;
  fill_lanes<T>(out, [=](u32 lane) { return Left ? a[lane] << count : a[lane] >> count; });
}

template <class T, bool Left>
Value shift_by(Builder& emit, Value a, u32 count) {
  return emit.emit({widest<shift_uniformly<T, Left>>(), kWidthOf<T>, {kWidthOf<T>}}, {a}, count);
}

Value shift_by(Builder& emit, Value a, u32 count, bool left, bool is_signed = false) {
  const bool wide = a.width == Width::k64;
  if (left) return (wide ? shift_by<u64, true> : shift_by<u32, true>)(emit, a, count);
  if (is_signed) return (wide ? shift_by<s64, false> : shift_by<s32, false>)(emit, a, count);
  return (wide ? shift_by<u64, false> : shift_by<u32, false>)(emit, a, count);
}

template <bool Left, bool Clamp>
u32 funnel_shift(u32 low, u32 high, u32 count) {
  count = Clamp ? std::min(count, 32u) : count % 32;
  return Left ? shift_left(high, count) | shift_right(low, 32 - count)
              : shift_right(low, count) | shift_left(high, 32 - count);
}

template <class T>
T reverse_bits(T a) {
  T reversed = 0;
  for (u32 i = 0; i < kBits<T>; ++i, a >>= 1) reversed = reversed << 1 | (a & 1);
  return reversed;
}

template <class T>
u32 find_top_bit(T a, u32 as_shift) {
  const std::make_unsigned_t<T> magnitude = a < T{0} ? ~a : a;
  if (magnitude == 0) return ~0u;
  const u32 zeros = std::countl_zero(magnitude);
  return as_shift ? zeros : kBits<T> - 1 - zeros;
}

u32 find_nth_set(u32 mask, u32 base, s32 offset) {
  if (base >= 32) return ~0u;
  if (offset == 0) return mask >> base & 1 ? base : ~0u;
  const s32 step = offset > 0 ? 1 : -1;
  for (u32 position = base; position < 32; position += step)
    if (mask >> position & 1 && (offset -= step) == 0) return position;
  return ~0u;
}

template <class T>
T low_bits(u32 count) {
  return ~shift_left(~T{0}, count);
}

template <class T>
T extract_field(T a, u32 position, u32 length) {
  using Bits = std::make_unsigned_t<T>;
  const Bits mask = low_bits<Bits>(length & 0xff);
  const Bits field = Bits(shift_right(a, position & 0xff)) & mask;
  const bool negative = std::is_signed_v<T> && (field & ~(mask >> 1));
  return T(negative ? field | ~mask : field);
}

template <class T>
T insert_field(T field, T base, u32 position, u32 length) {
  const T mask = shift_left(low_bits<T>(length & 0xff), position & 0xff);
  return (base & ~mask) | (shift_left(field, position & 0xff) & mask);
}

// In these two, `wrap` is 31 for .wrap and all ones for .clamp.
u32 make_mask(u32 position, u32 length, u32 wrap) {
  return shift_left(low_bits<u32>(length & wrap), position & wrap);
}

template <class T>
T extend_field(T a, u32 length, u32 wrap) {
  return extract_field(a, 0, std::min(length & wrap, 32u));
}

u32 look_up(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
#pragma GCC unroll 8
  for (u32 row = 0; row < 8; ++row)
    result |= -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

u32 permute_bytes(u32 a, u32 b, u32 selectors) {
  const u64 bytes = u64{b} << 32 | a;
  u32 result = 0;
  for (u32 i = 0; i < 4; ++i, selectors >>= 4) {
    const auto byte = u8(bytes >> (selectors & 7) * 8);
    result |= u32{selectors & 8 ? u8(s8(byte) >> 7) : byte} << i * 8;
  }
  return result;
}

// A mode of prmt is four fixed sets of selectors.
u32 mode_selectors(u64 mode, u32 choice) {
  return u16(mode >> (choice & 3) * 16);
}

void lower_permute(Lowering& in) {
  static constexpr u64 kModes[] = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670,
                                   0x3333'2222'1111'0000, 0x3333'3222'3211'3210,
                                   0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
  const Type type = in.take_integer_type();
  Value selectors = in.source(3, type);
  if (const int mode = in.take_any({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}); mode >= 0) {
    selectors =
        in.emit(scalar<mode_selectors>(), in.emit.constant(Width::k64, kModes[mode]), selectors);
  }
  in.assign(in.emit(scalar<permute_bytes>(), in.source(1, type), in.source(2, type), selectors));
}

void lower_move(Lowering& in) {
  const bool vectors = in.take_any({"v2", "v4"}) >= 0;
  const Type type = in.take_type();
  in.expect_operands(2);
  const auto to = in.elements(0);
  const auto from = in.elements(1);
  const size_t count = std::max(to.size(), from.size());
  if (to.empty() || from.empty() || !std::has_single_bit(count) || count > 4 ||
      (vectors ? to.size() != from.size() : to.size() > 1 && from.size() > 1))
    throw Unsupported{};
  if (count == 1) return in.assign(to[0], in.source(from[0], type));

  const Type part = vectors ? type : Type{Type::kBits, u8(type.bits / count)};
  if (part.bits < 8) throw Unsupported{};
  std::vector<Value> values;
  for (u32 i = 0; i < count; ++i) {
    if (from.size() == 1) {
      values.push_back(unpack(in.emit, in.source(from[0], type), part.bits, i));
    } else {
      // The copy lets {a, b} be set from {b, a}.
      values.push_back(in.source(from[i], part));
      if (vectors) values[i] = combine(in.emit, Logic::kOr, values[i], values[i]);
    }
  }
  if (to.size() == 1) return in.assign(to[0], pack(in.emit, values, part.bits));
  for (size_t i = count; i-- > 0;) in.assign(to[i], values[i]);
}

template <Logic Operator>
void lower_logic(Lowering& in) {
  const Type type = in.take_type();
  in.expect_operands(3);
  in.assign(combine(in.emit, Operator, in.source(1, type), in.source(2, type)));
}

void lower_not(Lowering& in) {
  const Type type = in.take_type();
  if (type == kPred) return in.assign(in.emit.invert(in.source(1, type)));
  in.apply(GPURT_BY_WIDTH(simd, bit_not, type), type);
}

template <bool Left>
void lower_shift(Lowering& in) {
  const Type type = in.take_integer_type();
  const Value a = in.source(1, type);
  if (const u64 count = ptx::evaluate(in.operand(2)).value_or(-1); count < type.bits)
    return in.assign(shift_by(in.emit, a, count, Left, type.is_signed()));
  in.assign(in.emit(
      Left ? GPURT_BY_WIDTH(simd, shift_left, type) : GPURT_BY_SIGN(simd, shift_right, type), a,
      in.source(2, kU32)));
}

template <bool Left>
Operation funnel(bool clamp) {
  return clamp ? simd<funnel_shift<Left, true>>() : simd<funnel_shift<Left, false>>();
}

void lower_funnel_shift(Lowering& in) {
  const bool left = in.take_required({"r", "l"});
  const bool clamp = in.take_required({"wrap", "clamp"});
  in.apply(left ? funnel<true>(clamp) : funnel<false>(clamp), in.take_integer_type());
}

void lower_find_top_bit(Lowering& in) {
  const Type type = in.take_integer_type();
  in.assign(in.emit(GPURT_BY_SIGN(scalar, find_top_bit, type), in.source(1, type),
                    in.emit.constant(in.take("shiftamt"))));
}

void lower_extract(Lowering& in) {
  const Type type = in.take_integer_type();
  in.assign(in.emit(GPURT_BY_SIGN(simd, extract_field, type), in.source(1, type),
                    in.source(2, kU32), in.source(3, kU32)));
}

void lower_insert(Lowering& in) {
  const Type type = in.take_integer_type();
  in.assign(in.emit(GPURT_BY_WIDTH(simd, insert_field, type), in.source(1, type),
                    in.source(2, type), in.source(3, kU32), in.source(4, kU32)));
}

void apply_wrapping(Lowering& in, const Operation& operation, Type type) {
  const Value wrap = in.emit.constant(in.take_required({"clamp", "wrap"}) ? 31 : ~0u);
  in.assign(in.emit(operation, in.source(1, type), in.source(2, kU32), wrap));
}

void lower_extend(Lowering& in) {
  const Type type = in.take_integer_type();
  apply_wrapping(in, type.is_signed() ? scalar<extend_field<s32>>() : scalar<extend_field<u32>>(),
                 type);
}

constexpr Entry kEntries[] = {
    {"mov", lower_move},
    {"and", lower_logic<Logic::kAnd>},
    {"or", lower_logic<Logic::kOr>},
    {"xor", lower_logic<Logic::kXor>},
    {"not", lower_not},
    {"cnot", GPURT_PLAIN(GPURT_BY_WIDTH, scalar, logical_not)},
    {"lop3", [](Lowering& in) { in.apply(simd<look_up>(), in.take_integer_type()); }},
    {"shl", lower_shift<true>},
    {"shr", lower_shift<false>},
    {"shf", lower_funnel_shift},
    {"popc", GPURT_PLAIN(GPURT_BY_WIDTH, simd, count_ones)},
    {"clz", GPURT_PLAIN(GPURT_BY_WIDTH, scalar, count_leading_zeros)},
    {"brev", GPURT_PLAIN(GPURT_BY_WIDTH, scalar, reverse_bits)},
    {"bfind", lower_find_top_bit},
    {"fns", [](Lowering& in) { in.apply(scalar<find_nth_set>(), in.take_integer_type()); }},
    {"bfe", lower_extract},
    {"bfi", lower_insert},
    {"bmsk", [](Lowering& in) { apply_wrapping(in, scalar<make_mask>(), in.take_integer_type()); }},
    {"szext", lower_extend},
    {"prmt", lower_permute},
};

}  // namespace

std::span<const Entry> bit_instructions() {
  return kEntries;
}

Value combine(Builder& emit, Logic logic, Value a, Value b) {
  if (a.width == Width::kPredicate) {
    static constexpr Handler kHandlers[] = {
        on_predicates<bit_and<Mask>>, on_predicates<bit_or<Mask>>, on_predicates<bit_xor<Mask>>};
    return emit({kHandlers[int(logic)], a.width, {a.width, a.width}}, a, b);
  }
  const Type type = a.width == Width::k64 ? kU64 : kU32;
  if (logic == Logic::kAnd) return emit(GPURT_BY_WIDTH(simd, bit_and, type), a, b);
  if (logic == Logic::kOr) return emit(GPURT_BY_WIDTH(simd, bit_or, type), a, b);
  return emit(GPURT_BY_WIDTH(simd, bit_xor, type), a, b);
}

Value unpack(Builder& emit, Value packed, u32 bits, u32 index) {
  if (index > 0) packed = shift_by(emit, packed, bits * index, false);
  return emit.extend(emit.resize(packed, Width::k32, false), bits, false);
}

Value pack(Builder& emit, std::span<const Value> parts, u32 bits) {
  const Width width = parts.size() * bits > 32 ? Width::k64 : Width::k32;
  Value packed = emit.resize(parts[0], width, false);
  for (u32 i = 1; i < parts.size(); ++i) {
    packed = combine(emit, Logic::kOr, packed,
                     shift_by(emit, emit.resize(parts[i], width, false), bits * i, true));
  }
  return packed;
}

}  // namespace gpurt::exec
