// SPDX-License-Identifier: MIT
#include "drivers/cpu/exec/builder.h"

#include <algorithm>

namespace gpurt::exec {
namespace {

// Keeps slots within 32 bits, and a function's constants within 128 MiB.
constexpr size_t kMaxConstantRows = 1 << 20;

template <class To, class From>
To cast(From value) {
  return To(value);
}

template <class T>
T sum(T a, T b) {
  return a + b;
}

template <class Narrow>
u32 extend_from(u32 value) {
  return Narrow(value);
}

template <Mask Flip>
void copy_predicate(void* out, const Op& op, Registers registers, Mask, Warp&) {
  *static_cast<Mask*>(out) = *registers.at<Mask>(op.in[0]) ^ Flip;
}

}  // namespace

Builder::Builder(Function& function) : function_(function) {
  constant(Width::k64, 0);
}

Value Builder::new_register(Width width) {
  draft_.registers.push_back({width, false});
  return {s32(draft_.registers.size() - 1), width};
}

// The rows are appended here, and reversed by assemble().
Value Builder::constant(Width width, u64 bits) {
  if (width == Width::kPredicate) return {constant(bits ? kAllLanes : 0).id, width};
  const bool wide = width == Width::k64;
  Slot& slot = wide ? wide_constants_[bits] : narrow_constants_[u32(bits)];
  if (slot == 0) {
    std::vector<Row>& rows = function_.constants;
    if (rows.size() >= kMaxConstantRows) throw Unsupported{"the function has too many constants"};
    Row row;
    for (u32 i = 0; i < kWarpSize; ++i) row.words[i] = wide && i % 2 ? bits >> 32 : bits;
    rows.insert(rows.end(), wide ? 2 : 1, row);
    slot = -Slot(rows.size() * sizeof(Row));
  }
  return {slot, width};
}

u32 Builder::new_label() {
  draft_.labels.push_back(0);
  return draft_.labels.size() - 1;
}

void Builder::bind(u32 label) {
  draft_.labels[label] = draft_.ops.size();
}

void Builder::begin_instruction(u32 line, Value guard, bool negated) {
  prototype_.line = line;
  prototype_.guard = guard.id;
  prototype_.guarded = guard.width != Width::kNone;
  prototype_.guard_negated = negated;
  instruction_begin_ = draft_.ops.size();
}

void Builder::restart_instruction() {
  draft_.ops.resize(instruction_begin_);
}

Value Builder::emit(const Operation& operation, std::initializer_list<Value> inputs,
                    s64 immediate) {
  for (size_t i = 0; i < operation.in.size(); ++i) {
    if (operation.in[i] != (i < inputs.size() ? inputs.begin()[i].width : Width::kNone))
      throw Unsupported{"its operands have the wrong types"};
  }
  emit(Flow::kNext, immediate, inputs);
  last().handler = operation.handler;
  if (operation.out == Width::kNone) return {};
  const Value result = new_register(operation.out);
  draft_.registers.back().temporary = true;
  last().out = result.id;
  return result;
}

void Builder::emit(Flow flow, s64 immediate, std::initializer_list<Value> inputs) {
  // An instruction that sets its own guard, as `@p setp p|q` may, goes on under the old value.
  if (prototype_.guarded && draft_.ops.size() > instruction_begin_ && last().out == last().guard) {
    Op save;
    save.handler = copy_predicate<0>;
    save.in[0] = prototype_.guard;
    save.out = prototype_.guard = new_register(Width::kPredicate).id;
    draft_.ops.insert(draft_.ops.end() - 1, save);
  }
  Op& op = draft_.ops.emplace_back(prototype_);
  op.flow = flow;
  op.immediate = immediate;
  std::transform(inputs.begin(), inputs.end(), op.in.begin(), [](Value in) { return in.id; });
}

Value Builder::copy(Value value) {
  if (value.width == Width::k32) return emit(simd<cast<u32, u32>>(), {value});
  if (value.width == Width::k64) return emit(simd<cast<u64, u64>>(), {value});
  return emit({copy_predicate<0>, Width::kPredicate, {Width::kPredicate}}, {value});
}

void Builder::move(Value to, Value value) {
  if (to.width != value.width) throw Unsupported{"its destination has the wrong type"};
  if (value.id < 0 || !draft_.registers[value.id].temporary || last().out != value.id) copy(value);
  last().out = to.id;
}

Value Builder::resize(Value value, Width width, bool is_signed) {
  if (value.width == width) return value;
  if (width == Width::k32) return emit(simd<cast<u32, u64>>(), {value});
  if (width != Width::k64) throw Unsupported{"it needs a predicate"};
  return emit(is_signed ? simd<cast<s64, s32>>() : simd<cast<u64, u32>>(), {value});
}

Value Builder::extend(Value value, u32 bits, bool is_signed) {
  if (bits == 8)
    return emit(is_signed ? simd<extend_from<s8>>() : simd<extend_from<u8>>(), {value});
  if (bits == 16)
    return emit(is_signed ? simd<extend_from<s16>>() : simd<extend_from<u16>>(), {value});
  return value;
}

Value Builder::invert(Value predicate) {
  return emit({copy_predicate<kAllLanes>, Width::kPredicate, {Width::kPredicate}}, {predicate});
}

Value Builder::add(Value value, u64 addend) {
  if (addend == 0) return value;
  return emit(value.width == Width::k64 ? simd<sum<u64>>() : simd<sum<u32>>(),
              {value, constant(value.width, addend)});
}

}  // namespace gpurt::exec
