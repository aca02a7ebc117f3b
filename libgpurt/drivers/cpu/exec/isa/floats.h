// SPDX-License-Identifier: MIT
//
// What the floating-point instructions share. The small formats (f16, bf16, tf32 and the two of 8
// bits) are computed as doubles, which hold them exactly, and rounded once on the way back.
#pragma once

#include "drivers/cpu/exec/isa/isa.h"

namespace gpurt::exec {

enum class Rounding : u32 { kNearest, kZero, kDown, kUp, kNearestAway };

// .rn, .rz, .rm or .rp; the first where there is none.
Rounding take_rounding(Lowering& in);
// Makes the op just emitted round that way.
void round_last(Builder& emit, Rounding rounding);

double small_to_double(u32 bits, u32 kind);
u32 double_to_small(double value, u32 kind, u32 rounding);
double largest_small(Type::Kind kind);

// Element `index` of a value, as a float for f32 and else as a double.
Value to_host_float(Builder& emit, Value value, Type type, u32 index, bool flush);
// The reverse, for one element.
Value from_host_float(Builder& emit, Value value, Type type, Rounding rounding, bool flush);

// Takes .sat or .relu, and returns the operation that applies it to a host float of `type`.
std::optional<Operation> take_clamp(Lowering& in, Type type);

}  // namespace gpurt::exec
