// SPDX-License-Identifier: MIT
//
// What a PTX function is decoded into. Each instruction becomes a few Ops, and an Op computes one
// register for the 32 lanes of a warp. A register is an array of 32 values (those of 8 and 16 bits
// are held in 32), except that a predicate is one bit per lane. Immediates are such arrays too, so
// a handler has one form, which the compiler turns into SIMD code.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "drivers/cpu/exec/program.h"

namespace gpurt::exec {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;

// One bit per lane.
using Mask = u32;
inline constexpr Mask kAllLanes = ~Mask{0};

inline u32 first_lane(Mask lanes) {
  return std::countr_zero(lanes);
}

template <class Visit>
inline void for_each_lane(Mask lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1) visit(first_lane(lanes));
}

constexpr u64 align_up(u64 value, u64 alignment) {
  return (value + alignment - 1) & -alignment;
}

template <class T>
T* host_pointer(u64 address) {
  return std::bit_cast<T*>(address);
}

enum class Space : u8 { kGeneric, kGlobal, kShared, kLocal, kKernelParameter };

// Shared and local addresses are 32-bit offsets. Their generic forms, and the addresses of
// functions, lie in windows where the host can map nothing.
inline constexpr u64 kWindowBytes = u64{1} << 32;
inline constexpr u64 kSharedWindow = 0x7fff'0001'0000'0000;
inline constexpr u64 kLocalWindow = kSharedWindow + kWindowBytes;
inline constexpr u64 kFunctionWindow = kLocalWindow + kWindowBytes;
// Member function pointers use the low bit of an address.
inline constexpr u64 kFunctionAlignment = 16;

enum class Width : u8 { kNone, kPredicate, k32, k64 };

// The unit in which registers are stored, aligned for SIMD.
struct alignas(64) Row {
  std::array<u32, kWarpSize> words;
};

// The byte offset of a register in its frame or, if negative, of a constant from their end.
using Slot = s32;

struct Registers {
  std::byte* frame;
  std::byte* constants_end;

  template <class T>
  T* at(Slot slot) const {
    return reinterpret_cast<T*>((slot < 0 ? constants_end : frame) + slot);
  }
};

struct Op;
class Warp;

// Computes `out` for `lanes`, and may write anything to its other lanes. `out` can be an input.
using Handler = void (*)(void* out, const Op& op, Registers registers, Mask lanes, Warp& warp);

enum class Flow : u8 {
  kNext,
  kRounded,     // as kNext, under the host rounding mode in `immediate`
  kCollective,  // runs once the lanes named by in[0] have all reached a collective
  kBarrier,     // waits at barrier in[0] for in[1] threads, then runs the handler if there is one
  kArrive,      // counts at that barrier and goes on
  kBranch,      // by `immediate` ops
  kCall,        // Function::calls[immediate], through the pointer in[0] if it names no callee
  kReturn,
  kExit,
};

// Every function's first constant, which stands in for absent operands.
inline constexpr Slot kZeroSlot = -2 * Slot{sizeof(Row)};

struct Op {
  Handler handler = nullptr;
  s64 immediate = 0;
  Slot out = kZeroSlot;
  std::array<Slot, 4> in = {kZeroSlot, kZeroSlot, kZeroSlot, kZeroSlot};
  Slot guard = kZeroSlot;
  u32 line = 0;
  Flow flow = Flow::kNext;
  Width preserve = Width::kNone;  // the width of `out`, if inactive lanes still need their values
  bool guarded = false;
  bool guard_negated = false;
  Space space = Space::kGeneric;  // of a memory access
  u8 bytes = 0;                   // its size and alignment
};

// Arguments and results pass through local memory, at these offsets from a frame's base.
struct Signature {
  std::vector<Parameter> arguments;
  std::vector<Parameter> results;
};

struct CallSite {
  const Function* callee = nullptr;
  Signature signature;
};

// A function that the device provides, such as vprintf.
using Builtin = u64 (*)(Warp& warp, u32 lane, std::span<const u64> arguments);

struct Function {
  std::string name;
  const Program::Impl* program = nullptr;
  bool is_kernel = false;
  Builtin builtin = nullptr;
  std::vector<Op> ops;  // none for a builtin, or a function that no unit defines
  std::vector<Row> constants;
  std::vector<CallSite> calls;
  std::vector<std::string> refusals;  // what each unsupported instruction says
  Signature signature;
  u32 frame_rows = 0;
  u32 local_bytes = 0;
  u32 local_alignment = 16;

  // Shared variables that several kernels may reach lie at a different offset in each.
  std::vector<u32> shared_variables;  // those that this function names
  std::vector<u32> shared_offsets;    // for a kernel, by variable
  u32 dynamic_shared_offset = 0;      // for a kernel
};

struct Program::Impl {
  std::vector<Function> functions;  // indexed by a function's address
  std::vector<Kernel> kernels;      // sorted by name, as are the variables
  std::vector<Variable> variables;
};

// Thrown by a handler to fault the launch.
struct Trap {
  Fault::Kind kind;
  std::string message;
  u32 lane;
};

}  // namespace gpurt::exec
