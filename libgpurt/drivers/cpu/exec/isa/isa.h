// SPDX-License-Identifier: MIT
//
// The instruction set. An instruction is a table entry: its opcode, and a function that takes the
// modifiers it knows and emits ops. An opcode in no table, or a modifier that is left over, makes
// the instruction fault by name when it is reached, so nothing is ever ignored.
#pragma once

#include "drivers/cpu/exec/decoder.h"
#include "drivers/cpu/exec/warp.h"

// The build of a function template for a PTX type.
#define GPURT_BY_WIDTH(loop, F, type) ((type).bits == 64 ? loop<F<u64>>() : loop<F<u32>>())
#define GPURT_BY_SIGN(loop, F, type)                                          \
  ((type).is_signed() ? ((type).bits == 64 ? loop<F<s64>>() : loop<F<s32>>()) \
                      : GPURT_BY_WIDTH(loop, F, type))
#define GPURT_BY_PRECISION(loop, F, type) ((type) == kF32 ? loop<F<float>>() : loop<F<double>>())

// The table entry of an integer instruction that has no modifier but its type.
#define GPURT_PLAIN(by, loop, F)              \
  [](Lowering& in) {                          \
    const Type type = in.take_integer_type(); \
    in.apply(by(loop, F, type), type);        \
  }

namespace gpurt::exec {

struct Address {
  Space space;
  Value base;  // 32 bits in the shared and local spaces; none for a kernel's parameter
  s64 offset;
};

// One instruction, as its table entry sees it. Everything here throws Unsupported or ptx::Error.
class Lowering {
 public:
  Lowering(Decoder& decoder, const ptx::Instruction& instruction);

  Decoder& decoder() const { return decoder_; }
  const ptx::Instruction& instruction() const { return instruction_; }

  // Modifiers can be taken once each, in any order.
  bool take(std::string_view modifier);
  // The index of the one that is present, or -1.
  int take_any(std::initializer_list<std::string_view> modifiers);
  int take_required(std::initializer_list<std::string_view> modifiers);
  bool take_prefixed(std::string_view prefix);
  Type take_type();
  Type take_integer_type();
  void check_all_taken() const;

  size_t operand_count() const { return instruction_.operands.size(); }
  void expect_operands(size_t count) const;
  const ptx::Expression& operand(size_t index) const;
  // Of {a, b}, or of a vector register.
  std::vector<ptx::Expression> elements(size_t index);
  // Of d|p; the second is null for a lone d.
  std::array<const ptx::Expression*, 2> destinations() const;
  Symbol symbol(const ptx::Expression& name);

  // A value of fewer than 32 bits comes extended, by the sign of its type.
  Value source(const ptx::Expression& expression, Type type);
  Value source(size_t index, Type type) { return source(operand(index), type); }
  Address address(size_t index, Space space);
  // The address of a variable or function, in its own space.
  Value address_of(const Symbol& symbol);

  // `value` may not be used afterwards.
  void assign(const ptx::Expression& destination, Value value, bool is_signed = false);
  void assign(Value value, bool is_signed = false) { assign(operand(0), value, is_signed); }

  // The common form d = operation(a, b, ...), with sources of one type.
  void apply(const Operation& operation, Type type);

  Builder& emit;

 private:
  Value named(const ptx::Expression& name);

  Decoder& decoder_;
  const ptx::Instruction& instruction_;
  u64 taken_ = 0;
};

struct Entry {
  std::string_view opcode;
  void (*lower)(Lowering& in);
};

std::span<const Entry> integer_instructions();
std::span<const Entry> bit_instructions();
std::span<const Entry> float_instructions();  // tried first when the type is a float
std::span<const Entry> comparison_instructions();
std::span<const Entry> conversion_instructions();
std::span<const Entry> memory_instructions();
std::span<const Entry> atomic_instructions();
std::span<const Entry> control_instructions();
std::span<const Entry> warp_instructions();
std::span<const Entry> video_instructions();

void lower(Lowering& in);

// What one group of instructions lends to another.
std::optional<Value> special_register(Lowering& in, std::string_view name);
Value lane_index(Builder& emit);
Value shared_address(Lowering& in, u32 variable);
Value local_address(Builder& emit, u64 frame_offset);
Value parameter_address(Builder& emit, u64 offset);
Space take_space(Lowering& in);
// Takes a memory order and scope, and says whether other threads may use the location meanwhile.
bool take_ordering(Lowering& in);
// Takes cache hints, and returns the number of operands that they add.
size_t take_cache_hints(Lowering& in);
// The checked host address of each lane's access.
Value host_addresses(Builder& emit, const Address& address, u32 bytes, bool write);
void spill_register(Builder& emit, Value value, Parameter place);
void unspill_register(Builder& emit, Value to, Parameter place);

Value choose(Builder& emit, Value condition, Value if_true, Value if_false);
enum class Logic { kAnd, kOr, kXor };
Value combine(Builder& emit, Logic logic, Value a, Value b);
// Element `index` of `bits` each, zero-extended; and the reverse, for zero-extended parts.
Value unpack(Builder& emit, Value packed, u32 bits, u32 index);
Value pack(Builder& emit, std::span<const Value> parts, u32 bits);

template <class T>
void broadcast(void* out, T value) {
  fill_lanes<T>(out, [value](u32) { return value; });
}

}  // namespace gpurt::exec
