// SPDX-License-Identifier: MIT
//
// A formula is an expression of a, b and c, written once for the device and once for the host.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = unsigned long long;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = long long;

enum class Domain { kInteger, kFloat, kDouble };

struct Formula {
  const char* group;
  const char* text;
  Domain inputs;
  Domain result;
  u32 tolerance_ulps;
  void (*kernel)(u64* rows);  // replaces a with the result, in rows of a, b and c
  u64 (*reference)(const u64* inputs);
};

inline std::vector<Formula> formulas;

#ifdef __CUDACC__

template <class To, class From>
__host__ __device__ To as(From from) {
  To to{};
  memcpy(static_cast<void*>(&to), &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}

template <class T>
constexpr Domain kDomainOf = std::is_same_v<T, float>    ? Domain::kFloat
                             : std::is_same_v<T, double> ? Domain::kDouble
                                                         : Domain::kInteger;

template <class In, class Out, class F>
__global__ void evaluate(u64* rows) {
  const u32 i = blockIdx.x * blockDim.x + threadIdx.x;
  u64* in = rows + 3 * i;
  in[0] = as<u64>(Out(F::device(as<In>(in[0]), as<In>(in[1]), as<In>(in[2]))));
}

template <class In, class Out, class F>
bool add_formula(const char* group, const char* text, u32 tolerance_ulps) {
  formulas.push_back({group, text, kDomainOf<In>, kDomainOf<Out>, tolerance_ulps,
                      evaluate<In, Out, F>, [](const u64* in) {
                        return as<u64>(Out(F::host(as<In>(in[0]), as<In>(in[1]), as<In>(in[2]))));
                      }});
  return true;
}

#define ABC(In) [[maybe_unused]] In a, [[maybe_unused]] In b, [[maybe_unused]] In c
#define NAMED_FORMULA(Name, ulps, In, Out, on_device, on_host)  \
  struct Name {                                                 \
    static __device__ Out device(ABC(In)) { return on_device; } \
    static Out host(ABC(In)) { return on_host; }                \
  };                                                            \
  [[maybe_unused]] const bool k##Name =                         \
      add_formula<In, Out, Name>(kGroup, #In ": " #on_device, ulps)
#define FORMULA_AT(line, ...) NAMED_FORMULA(Formula##line, __VA_ARGS__)
#define FORMULA_ON(line, ...) FORMULA_AT(line, __VA_ARGS__)

// Each joins the group kGroup.
#define NEAR(ulps, In, Out, on_device, on_host) \
  FORMULA_ON(__LINE__, ulps, In, Out, on_device, on_host)
#define EXACT(In, Out, on_device, on_host) NEAR(0, In, Out, on_device, on_host)
#define SAME(In, Out, expression) EXACT(In, Out, expression, expression)

// The result %0 of some PTX on %1, %2 and %3, all with the constraint `kind`.
#define PTX(kind, text)                                  \
  ([=] {                                                 \
    auto d = a;                                          \
    asm(text : "=" kind(d) : kind(a), kind(b), kind(c)); \
    return d;                                            \
  }())

#endif
