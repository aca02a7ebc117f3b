// SPDX-License-Identifier: MIT
#pragma once

#include <initializer_list>
#include <unordered_map>
#include <vector>

#include "drivers/cpu/exec/lanes.h"

namespace gpurt::exec {

// A virtual register or, if negative, the slot of a constant.
struct Value {
  s32 id = kZeroSlot;
  Width width = Width::kNone;
};

// Thrown while an instruction is decoded, if the executor lacks that form of it.
struct Unsupported {
  std::string detail;
};

// A function's ops in source order, over virtual registers. Branches hold label numbers.
struct Draft {
  struct Register {
    Width width;
    bool temporary;  // written once, and read only within that instruction
  };

  std::vector<Op> ops;
  std::vector<Register> registers;
  std::vector<size_t> labels;  // the index of the op that each is bound to
};

// Orders the draft's basic blocks for reconvergence and packs its registers into a frame.
void assemble(const Draft& draft, Function& function);

// Collects the ops of one function, an instruction at a time.
class Builder {
 public:
  explicit Builder(Function& function);

  Value new_register(Width width);
  Value constant(Width width, u64 bits);
  Value constant(u32 bits) { return constant(Width::k32, bits); }

  u32 new_label();
  void bind(u32 label);

  // The ops until the next call come from this line, and run only where `guard` holds.
  void begin_instruction(u32 line, Value guard = {}, bool negated = false);
  // Drops the instruction's ops so far.
  void restart_instruction();

  // Appends an op, and returns the temporary that it computes.
  Value emit(const Operation& operation, std::initializer_list<Value> inputs, s64 immediate = 0);
  void emit(Flow flow, s64 immediate = 0, std::initializer_list<Value> inputs = {});
  Op& last() { return draft_.ops.back(); }

  template <class... Values>
  Value operator()(const Operation& operation, Values... inputs) {
    return emit(operation, {inputs...});
  }

  // Sets a register. `value` may not be used afterwards.
  void move(Value to, Value value);

  // Extends or truncates between 32 and 64 bits.
  Value resize(Value value, Width width, bool is_signed);
  // Extends the low `bits` of a 32-bit value.
  Value extend(Value value, u32 bits, bool is_signed);
  Value invert(Value predicate);
  Value add(Value value, u64 addend);

  void finish() { assemble(draft_, function_); }

 private:
  Value copy(Value value);

  Function& function_;
  Draft draft_;
  Op prototype_;
  size_t instruction_begin_ = 0;
  std::unordered_map<u64, Slot> narrow_constants_;
  std::unordered_map<u64, Slot> wide_constants_;
};

}  // namespace gpurt::exec
