// SPDX-License-Identifier: MIT
//
// The SIMD video instructions, which work on the bytes or half-words of a register, in the forms
// that CUDA's __vadd4() family compiles to: with no selectors on their operands.
#include <algorithm>

#include "drivers/cpu/exec/isa/isa.h"

namespace gpurt::exec {
namespace {

enum Arithmetic : u8 { kAdd, kSubtract, kAverage, kDistance, kMinimum, kMaximum, kCompare };

struct Mode {
  u8 bits;
  u8 function;
  u8 outcomes;  // of kCompare: which of below, equal and above give one
  bool signed_a, signed_b, signed_result;
  bool saturates, accumulates;
};

s32 evaluate(const Mode& mode, s32 a, s32 b) {
  switch (mode.function) {
    case kAdd:
      return a + b;
    case kSubtract:
      return a - b;
    case kAverage:
      return (a + b + (a + b >= 0)) >> 1;
    case kDistance:
      return std::max(a, b) - std::min(a, b);
    case kMinimum:
      return std::min(a, b);
    case kMaximum:
      return std::max(a, b);
    default:
      return mode.outcomes >> ((a >= b) + (a > b)) & 1;
  }
}

u32 compute(u32 a, u32 b, u32 c, u64 packed_mode) {
  const auto mode = std::bit_cast<Mode>(packed_mode);
  const s32 mask = (1 << mode.bits) - 1;
  u32 result = mode.accumulates ? c : 0;
  for (u32 shift = 0; shift < 32; shift += mode.bits) {
    const auto part = [&](u32 word, bool is_signed) {
      const s32 value = s32(word >> shift) & mask;
      return is_signed && value > mask / 2 ? value - mask - 1 : value;
    };
    s32 value = evaluate(mode, part(a, mode.signed_a), part(b, mode.signed_b));
    if (mode.saturates)
      value = mode.signed_result ? std::clamp(value, ~(mask / 2), mask / 2)
                                 : std::clamp(value, 0, mask);
    result += mode.accumulates ? value : u32(value & mask) << shift;
  }
  return result;
}

template <Arithmetic F>
void lower_video(Lowering& in) {
  static constexpr u8 kOutcomes[] = {0b010, 0b101, 0b001, 0b011, 0b100, 0b110};
  Mode mode = {};
  mode.bits = in.instruction().opcode.ends_with('4') ? 8 : 16;
  mode.function = F;
  if (F == kCompare) {
    mode.outcomes = kOutcomes[in.take_required({"eq", "ne", "lt", "le", "gt", "ge"})];
  } else {
    mode.signed_result = in.take_integer_type().is_signed();
  }
  mode.signed_a = in.take_integer_type().is_signed();
  mode.signed_b = in.take_integer_type().is_signed();
  mode.saturates = in.take("sat");
  mode.accumulates = in.take("add");
  for (const ptx::Expression& operand : in.instruction().operands)
    if (operand.text.find('.') != std::string::npos) throw Unsupported{"not with selectors"};
  in.assign(in.emit(scalar<compute>(), in.source(1, kU32), in.source(2, kU32), in.source(3, kU32),
                    in.emit.constant(Width::k64, std::bit_cast<u64>(mode))));
}

constexpr Entry kEntries[] = {
    {"vadd2", lower_video<kAdd>},          {"vadd4", lower_video<kAdd>},
    {"vsub2", lower_video<kSubtract>},     {"vsub4", lower_video<kSubtract>},
    {"vavrg2", lower_video<kAverage>},     {"vavrg4", lower_video<kAverage>},
    {"vabsdiff2", lower_video<kDistance>}, {"vabsdiff4", lower_video<kDistance>},
    {"vmin2", lower_video<kMinimum>},      {"vmin4", lower_video<kMinimum>},
    {"vmax2", lower_video<kMaximum>},      {"vmax4", lower_video<kMaximum>},
    {"vset2", lower_video<kCompare>},      {"vset4", lower_video<kCompare>},
};

}  // namespace

std::span<const Entry> video_instructions() {
  return kEntries;
}

}  // namespace gpurt::exec
