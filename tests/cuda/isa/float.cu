// SPDX-License-Identifier: MIT
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cfenv>

#include "formula.h"

namespace {

template <class F>
auto in_mode(int mode, F f) {
  std::fesetround(mode);
  const auto result = f();
  std::fesetround(FE_TONEAREST);
  return result;
}
#define ROUNDED(mode, expression) in_mode(FE_##mode, [=] { return expression; })

float flushed(float a) {
  return std::fpclassify(a) == FP_SUBNORMAL ? std::copysign(0.f, a) : a;
}

// Keeps an input where a function's error is specified.
template <class T>
__host__ __device__ T within(T a, T low, T high) {
  return a >= low && a <= high ? a : (low + high) / 2;
}

namespace arithmetic {
constexpr char kGroup[] = "FloatArithmetic";
SAME(float, float, a + b);
SAME(float, float, a / b);
SAME(float, float, fmaf(a, b, c));
SAME(float, float, sqrtf(a));
SAME(float, float, copysignf(a, b) * -fabsf(c));
SAME(double, double, a - b);
SAME(double, double, a / b);
SAME(double, double, fma(a, b, c));
SAME(double, double, sqrt(a));
SAME(float, u32,
     (a < b) + 2 * !(a <= b) + 4 * (a != c) + 8 * !(b > c) + 16 * (a == b) + 32 * (b >= c));
SAME(double, u32, (a < b) + 2 * !(a >= b) + 4 * (a != c) + 8 * isnan(a) + 16 * isinf(b));
EXACT(float, float, fminf(a, b) + 0.f, (a != a ? b : b < a ? b : a) + 0.f);
EXACT(double, double, fmax(a, b) + 0., (a != a ? b : b > a ? b : a) + 0.);
EXACT(float, float, __saturatef(a) + 0.f, a > 1 ? 1 : a > 0 ? a : 0);
EXACT(float, float, PTX("f", "add.ftz.f32 %0, %1, %2;"), flushed(flushed(a) + flushed(b)));
EXACT(float, float, PTX("f", "set.gtu.f32.f32 %0, %1, %2;"), !(a <= b));
EXACT(float, float,
      PTX("f", "{.reg .pred p; testp.subnormal.f32 p, %1; selp.f32 %0, 1.0, 0.0, p;}"),
      std::fpclassify(a) == FP_SUBNORMAL);
}  // namespace arithmetic

namespace rounding {
constexpr char kGroup[] = "Rounding";
EXACT(float, float, __fadd_rd(a, b), ROUNDED(DOWNWARD, a + b));
EXACT(float, float, __fmul_ru(a, b), ROUNDED(UPWARD, a* b));
EXACT(float, float, __fdiv_rz(a, b), ROUNDED(TOWARDZERO, a / b));
EXACT(float, float, __fmaf_rd(a, b, c), ROUNDED(DOWNWARD, fmaf(a, b, c)));
EXACT(float, float, __fsqrt_ru(a), ROUNDED(UPWARD, sqrtf(a)));
EXACT(float, float, __frcp_rd(a), ROUNDED(DOWNWARD, 1 / a));
EXACT(double, double, __dsub_ru(a, b), ROUNDED(UPWARD, a - b));
EXACT(double, double, __fma_rz(a, b, c), ROUNDED(TOWARDZERO, fma(a, b, c)));
EXACT(double, float, __double2float_rd(a), ROUNDED(DOWNWARD, float(a)));
EXACT(s32, float, __int2float_ru(a), ROUNDED(UPWARD, float(a)));
EXACT(u32, float, __uint2float_rd(a), ROUNDED(DOWNWARD, float(a)));
EXACT(u64, float, __ull2float_ru(a), ROUNDED(UPWARD, float(a)));
EXACT(s64, double, __ll2double_rz(a), ROUNDED(TOWARDZERO, double(a)));
SAME(u32, float, float(a));
SAME(u32, double, double(a));
SAME(u64, double, double(a));
SAME(s16, float, float(a));
SAME(float, double, double(a));
SAME(float, float, rintf(a));
SAME(float, float, floorf(a));
SAME(double, double, ceil(a));
SAME(double, double, trunc(a));
SAME(double, double, round(a));
EXACT(float, s32, __float2int_rd(a), a != a ? 0 : fmax(fmin(floor(a), INT32_MAX), INT32_MIN));
EXACT(float, u32, __float2uint_rn(a), a != a ? 0 : fmax(fmin(rint(a), UINT32_MAX), 0));
EXACT(double, s32, __double2int_rz(within(a, -1e99, 1e99)),
      fmax(fmin(within(a, -1e99, 1e99), INT32_MAX), INT32_MIN));
EXACT(double, s64, __double2ll_ru(within(a, -9e18, 9e18)), ceil(within(a, -9e18, 9e18)));
EXACT(float, u64, __float2ull_rz(within(a, 0.f, 1.8e19f)), within(a, 0.f, 1.8e19f));
}  // namespace rounding

// The headers' conversions also run on the host, in software.
namespace halves {
constexpr char kGroup[] = "Halves";
#define H(x) as<__half>(x)
#define H2(x) as<__half2>(x)
#define D(x) double(__half2float(H(x)))
SAME(u16, float, __half2float(H(a)));
SAME(float, float, __half2float(__float2half_rn(a)));
SAME(float, float, __half2float(__float2half_rz(a)));
SAME(float, float, __half2float(__float2half_ru(a)));
SAME(double, float, __half2float(__double2half(a)));
SAME(s32, float, __half2float(__int2half_rd(a)));
SAME(u64, float, __half2float(__ull2half_rn(a)));
SAME(u16, s32, __half2int_rz(H(a)));
SAME(u16, s16, __half2short_rz(H(a)));
SAME(float, float, __high2float(__floats2half2_rn(a, b)));
SAME(float, float, __bfloat162float(__float2bfloat16_rn(a)));
SAME(float, float, __bfloat162float(__float2bfloat16_rd(a)));
EXACT(u16, float, __hadd(H(a), H(b)), __double2half(D(a) + D(b)));
EXACT(u16, float, __hmul(H(a), H(b)), __double2half(D(a) * D(b)));
EXACT(u16, float, __hfma(H(a), H(b), H(c)), __double2half(D(a) * D(b) + D(c)));
EXACT(u32, float, __high2float(__hsub2(H2(a), H2(b))), __double2half(D(a >> 16) - D(b >> 16)));
EXACT(u32, float, __low2float(__hneg2(H2(a))), -D(a));
EXACT(u16, float, hfloor(H(a)), floor(D(a)));
EXACT(u16, u32, __hlt(H(a), H(b)) + 2 * __hgeu(H(b), H(c)), (D(a) < D(b)) + 2 * !(D(b) < D(c)));
EXACT(u32, u32, as<u32>(__hgt2(H2(a), H2(b))),
      (D(a) > D(b) ? 0x3c00 : 0) | (D(a >> 16) > D(b >> 16) ? 0x3c00'0000 : 0));
}  // namespace halves

// The bounds are those of the CUDA programming guide, and one more for the host's own error.
namespace library {
constexpr char kGroup[] = "MathLibrary";
#define FLOAT_FUNCTION(ulps, name) NEAR(ulps + 1, float, float, name##f(a), name(double{a}))
#define DOUBLE_FUNCTION(ulps, name) NEAR(ulps + 1, double, double, name(a), name##l(a))
FLOAT_FUNCTION(2, exp);
FLOAT_FUNCTION(1, log);
FLOAT_FUNCTION(2, sin);
FLOAT_FUNCTION(4, tan);
FLOAT_FUNCTION(2, tanh);
FLOAT_FUNCTION(2, erf);
FLOAT_FUNCTION(1, cbrt);
FLOAT_FUNCTION(2, asin);
DOUBLE_FUNCTION(1, exp);
DOUBLE_FUNCTION(1, log);
DOUBLE_FUNCTION(2, cos);
DOUBLE_FUNCTION(2, atan);
DOUBLE_FUNCTION(1, cbrt);
NEAR(5, float, float, powf(within(a, 0.f, 1e9f), within(b, -9.f, 9.f)),
     pow(double{within(a, 0.f, 1e9f)}, within(b, -9.f, 9.f)));
NEAR(3, double, double, pow(within(a, 0., 1e9), within(b, -9., 9.)),
     powl(within(a, 0., 1e9), within(b, -9., 9.)));
NEAR(3, float, float, rsqrtf(a), 1 / sqrt(double{a}));
NEAR(2, double, double, rsqrt(a), 1 / sqrtl(a));
NEAR(3, double, double, hypot(a, b), hypotl(a, b));
SAME(float, float, fmodf(a, b));
SAME(double, double, fmod(a, b));
}  // namespace library

}  // namespace
