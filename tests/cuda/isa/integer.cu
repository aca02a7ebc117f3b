// SPDX-License-Identifier: MIT
#include <bit>

#include "formula.h"

namespace {

s32 clamp_to(s64 value, s64 low, s64 high) {
  return value < low ? low : value > high ? high : value;
}
s64 low_24(s32 a) {
  return s32(u32(a) << 8) >> 8;
}

template <class T>
T reversed(T a) {
  T result = 0;
  for (u32 i = 0; i < sizeof a * 8; ++i) result |= (a >> i & 1) << (sizeof a * 8 - 1 - i);
  return result;
}

template <class Part, class F>
u32 by_parts(u32 a, u32 b, F f) {
  u32 result = 0;
  for (u32 shift = 0; shift < 32; shift += 8 * sizeof(Part))
    result |= u32(std::make_unsigned_t<Part>(f(Part(a >> shift), Part(b >> shift)))) << shift;
  return result;
}

template <class Part>
u32 dot(u32 a, u32 b, u32 sum) {
  for (u32 shift = 0; shift < 32; shift += 8) sum += Part(a >> shift) * Part(b >> shift);
  return sum;
}

u32 permuted(u32 a, u32 b, u32 selectors) {
  u32 result = 0;
  for (u32 i = 0; i < 4; ++i)
    result |= u8((u64{b} << 32 | a) >> (selectors >> 4 * i & 7) * 8) << 8 * i;
  return result;
}

u32 field(u32 a, u32 position, u32 length, bool is_signed) {
  u32 result = 0;
  const u32 top = position + length - 1 < 31 ? position + length - 1 : 31;
  const u32 sign = is_signed && length > 0 ? a >> top & 1 : 0;
  for (u32 i = 0; i < 32; ++i)
    result |= (i < length && position + i < 32 ? a >> (position + i) & 1 : sign) << i;
  return result;
}

u32 inserted(u32 a, u32 b, u32 position, u32 length) {
  for (u32 i = 0; i < length && position + i < 32; ++i)
    b = (b & ~(1u << (position + i))) | (a >> i & 1) << (position + i);
  return b;
}

u32 nth_set(u32 mask, u32 base, u32 n) {
  for (u32 i = base; i < 32; ++i)
    if (mask >> i & 1 && --n == 0) return i;
  return ~0u;
}

namespace arithmetic {
constexpr char kGroup[] = "IntegerArithmetic";
SAME(u32, u32, a* b + c - (a ^ ~b));
SAME(u64, u64, a* b + c - (a | b));
SAME(s16, s16, a* b + c);
SAME(u32, u64, u64{a} * b + c);
SAME(s32, s64, s64{a} * b + c);
SAME(u32, u32, b ? a / b + (a % b << 3) : 0);
SAME(s32, s32, b&& b != -1 ? (a / b) ^ (a % b) : 0);
SAME(u64, u64, b ? a / b ^ a % b : 0);
SAME(s64, s64, b&& b != -1 ? a / b ^ a % b : 0);
SAME(s16, s16, b ? a / b : 0);
SAME(u16, u16, b ? a % b : 0);
SAME(s32, s32, a / 7 + b % 10);
SAME(s16, s32, a < b ? a : c);
SAME(s64, s64, (a < b ? a : b) ^ (b > c ? b : c));
SAME(u32, u32, (a < b ? a : b) ^ (b > c ? b : c));
SAME(u64, u32, (a < b) + 2 * (b >= c) + 4 * (a != c && s64(a) <= s64(b)));
SAME(u64, u64, u64(((__uint128_t{a} << 64 | b) * c + (__uint128_t{c} << 63)) >> 64));
EXACT(s32, s32, __mulhi(a, b), s64{a} * b >> 32);
EXACT(u32, u32, __umulhi(a, b), u64{a} * b >> 32);
EXACT(s64, s64, __mul64hi(a, b), __int128_t{a} * b >> 64);
EXACT(u64, u64, __umul64hi(a, b), __uint128_t{a} * b >> 64);
EXACT(s32, s32, __mul24(a, b), low_24(a) * low_24(b));
EXACT(s32, u32, __sad(a, b, c), std::llabs(s64{a} - b) + c);
EXACT(s32, s32, PTX("r", "abs.s32 %0, %1;"), std::llabs(a));
EXACT(s32, s32, PTX("r", "mul24.hi.s32 %0, %1, %2;"), low_24(a) * low_24(b) >> 16);
EXACT(s32, s32, PTX("r", "add.sat.s32 %0, %1, %2;"), clamp_to(s64{a} + b, INT32_MIN, INT32_MAX));
EXACT(s16, s16, PTX("h", "mul.hi.s16 %0, %1, %2;"), a* b >> 16);
EXACT(s32, s32, PTX("r", "slct.s32.s32 %0, %1, %2, %3;"), c >= 0 ? a : b);
EXACT(u32, u32,
      PTX("r", "{.reg .u32 t; add.cc.u32 t, %1, %2; addc.cc.u32 t, t, %3; addc.u32 %0, t, 0;}"),
      (u64{a + b} + c + (a + b < a)) % 0x1'0000'0000 + ((u64{a + b} + c + (a + b < a)) >> 32));
EXACT(u64, u64, PTX("l", "{.reg .u64 t; sub.cc.u64 t, %1, %2; subc.u64 %0, %3, t;}"),
      c - (a - b) - (a < b));
EXACT(u32, u32, PTX("r", "{.reg .u32 t; mad.lo.cc.u32 t, %1, %2, %3; madc.hi.u32 %0, %1, %2, 0;}"),
      (u64{a} * b + c) >> 32);
EXACT(s32, s32, __dp4a(a, b, c), dot<s8>(a, b, c));
EXACT(u32, u32, __dp4a(a, b, c), dot<u8>(a, b, c));
EXACT(u32, u32, __dp2a_hi(a, b, c), c + u16(a) * u8(b >> 16) + (a >> 16) * (b >> 24));
EXACT(s32, s32, PTX("r", "cvt.sat.s8.s32 %0, %1;"), clamp_to(a, -128, 127));
EXACT(s32, s32, PTX("r", "cvt.sat.u16.s32 %0, %1;"), clamp_to(a, 0, 65535));
EXACT(u32, u32, PTX("r", "cvt.sat.s32.u32 %0, %1;"), clamp_to(a, 0, INT32_MAX));
EXACT(s32, u32, PTX("r", "cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;"),
      u32(c) << 16 | clamp_to(a, 0, 255) << 8 | clamp_to(b, 0, 255));
SAME(u64, s64, s8(a) + s64(s16(b)) + s32(c) + u8(a >> 9));
}  // namespace arithmetic

namespace bits {
constexpr char kGroup[] = "Bits";
SAME(u32, u32, a << (b & 31) ^ a >> (c & 31));
SAME(s64, s64, u64(a) << (b & 63) ^ a >> (c & 63));
SAME(s16, s16, a >> (b & 15));
EXACT(u32, u32, PTX("r", "shl.b32 %0, %1, %2;"), b < 32 ? a << b : 0);
EXACT(s32, s32, PTX("r", "shr.s32 %0, %1, %2;"), a >> (u32(b) < 32 ? b : 31));
EXACT(u32, u32, __funnelshift_l(a, b, c), (u64{b} << 32 | a) << (c & 31) >> 32);
EXACT(u32, u32, __funnelshift_rc(a, b, c), (u64{b} << 32 | a) >> (c < 32 ? c : 32));
EXACT(u64, u32, __popcll(a) * 100 + __popc(b), std::popcount(a) * 100 + std::popcount(u32(b)));
EXACT(u64, u32, __clzll(a) * 100 + __clz(b), std::countl_zero(a) * 100 + std::countl_zero(u32(b)));
EXACT(u32, u32, __ffs(a), a ? std::countr_zero(a) + 1 : 0);
EXACT(u64, u64, __brevll(a) ^ __brev(b), reversed(a) ^ reversed(u32(b)));
EXACT(u32, u32, __fns(a, b % 32, c % 4 + 1), nth_set(a, b % 32, c % 4 + 1));
EXACT(u32, u32, __byte_perm(a, b, c), permuted(a, b, c));
EXACT(u32, u32, PTX("r", "prmt.b32.f4e %0, %1, %2, %3;"), (u64{b} << 32 | a) >> c % 4 * 8);
EXACT(s32, s32, PTX("r", "bfind.s32 %0, %1;"), 31 - std::countl_zero(u32(a < 0 ? ~a : a)));
EXACT(u8, u32, ([](u32 a, u32 b, u32 c) {
        return PTX("r", "bfe.s32 %0, %1, %2, %3;");
      }(a * 0x9e3779b9u, b % 40, c % 40)),
      field(a * 0x9e3779b9u, b % 40, c % 40, true));
EXACT(u32, u32, PTX("r", "bfe.u32 %0, %1, 27, 9;"), field(a, 27, 9, false));
EXACT(u32, u32, PTX("r", "{.reg .u32 p; and.b32 p, %3, 63; bfi.b32 %0, %1, %2, p, 11;}"),
      inserted(a, b, c & 63, 11));
EXACT(u32, u32, PTX("r", "lop3.b32 %0, %1, %2, %3, (0xf0 & 0xcc) | (0x0f & 0xaa);"),
      (a & b) | (~a & c));
EXACT(u64, u64,
      PTX("l", "{.reg .b16 h<4>; mov.b64 {h0, h1, h2, h3}, %1; mov.b64 %0, {h1, h2, h3, h0};}"),
      std::rotr(a, 16));
EXACT(
    u32, u32,
    PTX("r",
        "{.reg .pred p, q; setp.lt.u32 p, %1, %2; mov.pred q, 0; @p setp.lo.or.u32 p|q, %2, %3, !p;"
        "selp.u32 %0, 1, 0, p; @q add.u32 %0, %0, 2;}"),
    a < b ? (b < c ? 1 : 2) : 0);
EXACT(u32, u32, __vabsdiffu4(a, b),
      by_parts<u8>(a, b, [](int x, int y) { return std::abs(x - y); }));
EXACT(u32, u32, __vaddss4(a, b),
      by_parts<s8>(a, b, [](int x, int y) { return clamp_to(x + y, -128, 127); }));
EXACT(u32, u32, __vmaxs2(a, b), by_parts<s16>(a, b, [](int x, int y) { return x > y ? x : y; }));
EXACT(u32, u32, __vcmpltu4(a, b), by_parts<u8>(a, b, [](int x, int y) { return -(x < y); }));
EXACT(u32, u32, PTX("r", "vsub2.u32.u32.u32.sat %0, %1, %2, %3;"),
      by_parts<u16>(a, b, [](int x, int y) { return clamp_to(x - y, 0, 65535); }));
}  // namespace bits

}  // namespace
