// SPDX-License-Identifier: MIT
//
// Branches, calls and the stack.
#include <algorithm>

#include "drivers/cpu/exec/isa/isa.h"

namespace gpurt::exec {
namespace {

using Kind = ptx::Expression::Kind;

Symbol label(Lowering& in, const ptx::Expression& name) {
  const Symbol symbol = in.symbol(name);
  if (symbol.kind != Symbol::Kind::kLabel)
    ptx::fail_at(in.decoder().line(), name.text + " is not a label");
  return symbol;
}

void lower_branch(Lowering& in) {
  in.take("uni");
  in.emit.emit(Flow::kBranch, s64(label(in, in.operand(0)).address));
}

void trap(void*, const Op& op, Registers, Mask lanes, Warp&) {
  throw Trap{Fault::Kind::kTrap,
             op.immediate ? "brx.idx with an index past its targets" : "the kernel ran a trap",
             first_lane(lanes)};
}

bool equal(u32 a, u32 b) {
  return a == b;
}

// A chain of tests: compilers seldom emit this.
void lower_indexed_branch(Lowering& in) {
  Builder& emit = in.emit;
  const u32 line = in.decoder().line();
  in.take("uni");
  in.take_required({"idx"});
  in.check_all_taken();
  const ptx::Directive* targets = label(in, in.operand(1)).targets;
  if (!targets) ptx::fail_at(line, in.operand(1).text + " is no list of .branchtargets");
  std::vector<s64> labels;
  for (const ptx::Expression& name : targets->arguments)
    labels.push_back(s64(label(in, name).address));

  emit.begin_instruction(line);
  const Value index = in.source(0, kU32);
  const auto& guard = in.instruction().guard;
  const Value taken = guard ? in.source(*guard, kPred) : emit.constant(Width::kPredicate, 1);
  for (u32 i = 0; i < labels.size(); ++i) {
    emit.begin_instruction(line);
    const Value chosen = emit(simd<equal>(), index, emit.constant(i));
    emit.begin_instruction(line, combine(emit, Logic::kAnd, chosen, taken));
    emit.emit(Flow::kBranch, labels[i]);
  }
  emit.begin_instruction(line, taken);
  emit.emit({trap}, {}, 1);
}

// Where an argument or result lies in local memory. One in a register is given a place there.
struct Passed {
  Parameter place;
  Value in_register;
};

Passed pass(Lowering& in, const ptx::Expression& operand) {
  Value value;
  if (operand.kind == Kind::kName) {
    const Symbol symbol = in.symbol(operand);
    if (symbol.kind == Symbol::Kind::kVariable && symbol.space == Space::kLocal)
      return {{u32(symbol.address), u32(symbol.size)}, {}};
    if (symbol.kind != Symbol::Kind::kRegister) throw Unsupported{"it cannot pass " + operand.text};
    value = symbol.value;
  } else {
    value = in.source(operand, operand.kind == Kind::kFloat32 ? kU32 : kU64);
  }
  return {in.decoder().allocate_local(sizeof(u64), sizeof(u64)), value};
}

// call (results), target, (arguments), prototype
void lower_call(Lowering& in) {
  Builder& emit = in.emit;
  in.take("uni");
  size_t next = 0;
  const auto list = [&] {
    std::vector<Passed> passed;
    if (next < in.operand_count() && in.operand(next).kind == Kind::kList)
      for (const ptx::Expression& item : in.operand(next++).items) passed.push_back(pass(in, item));
    return passed;
  };
  const std::vector<Passed> results = list();
  const ptx::Expression& target = in.operand(next++);

  Function& function = in.decoder().function();
  CallSite site;
  for (const Passed& argument : list()) {
    site.signature.arguments.push_back(argument.place);
    if (argument.in_register.width != Width::kNone)
      spill_register(emit, argument.in_register, argument.place);
  }
  for (const Passed& result : results) {
    site.signature.results.push_back(result.place);
    if (result.in_register.width != Width::kNone && result.in_register.id < 0) throw Unsupported{};
  }

  Value pointer;
  if (const Symbol symbol = in.symbol(target); symbol.kind == Symbol::Kind::kFunction) {
    site.callee = &function.program->functions[symbol.address];
    if (site.callee->is_kernel) throw Unsupported{"a kernel cannot be called"};
  } else {
    pointer = in.source(target, kU64);
  }
  function.calls.push_back(std::move(site));
  emit.emit(Flow::kCall, s64(function.calls.size()) - 1, {pointer});
  for (const Passed& result : results)
    if (result.in_register.width != Width::kNone)
      unspill_register(emit, result.in_register, result.place);
}

// All returns go through one op, where lanes meet before they leave.
void lower_return(Lowering& in) {
  in.take("uni");
  if (in.decoder().function().is_kernel) return in.emit.emit(Flow::kExit);
  in.emit.emit(Flow::kBranch, in.decoder().return_label());
}

// The lanes of a frame share the top of its stack, so each is given the largest size asked.
void allocate_on_stack(void* out, const Op& op, Registers registers, Mask lanes, Warp& warp) {
  u64 size = 0;
  for_each_lane(lanes, [&](u32 lane) { size = std::max(size, registers.at<u64>(op.in[0])[lane]); });
  Frame& frame = warp.frame();
  const u64 begin = align_up(frame.local_end, op.immediate);
  warp.reserve_stack(begin + std::min<u64>(size, UINT32_MAX), first_lane(lanes));
  frame.local_end = begin + size;
  broadcast(out, begin);
}

void save_stack(void* out, const Op&, Registers, Mask, Warp& warp) {
  broadcast(out, warp.frame().local_end);
}

// Lanes elsewhere in the function may still use what would be freed.
void restore_stack(void*, const Op& op, Registers registers, Mask lanes, Warp& warp) {
  Frame& frame = warp.frame();
  if (lanes != frame.lanes) return;
  u32 top = frame.local_begin + frame.function->local_bytes;
  for_each_lane(lanes, [&](u32 lane) { top = std::max(top, registers.at<u32>(op.in[0])[lane]); });
  frame.local_end = std::min(frame.local_end, top);
}

void lower_allocate(Lowering& in) {
  in.take_integer_type();
  const s64 alignment = in.operand_count() > 2 ? ptx::evaluate(in.operand(2)).value_or(0) : 8;
  if (!std::has_single_bit(u64(alignment)) || u64(alignment) > kMaxStackBytes) throw Unsupported{};
  in.assign(
      in.emit.emit({allocate_on_stack, Width::k64, {Width::k64}}, {in.source(1, kU64)}, alignment));
}

void lower_save_stack(Lowering& in) {
  in.take_integer_type();
  in.assign(in.emit({save_stack, Width::k32}));
}

void lower_restore_stack(Lowering& in) {
  in.take_integer_type();
  in.emit({restore_stack, Width::kNone, {Width::k32}}, in.source(0, kU32));
}

// PTX lets a sleep last anything from no time to twice what was asked.
void sleep(void*, const Op&, Registers, Mask, Warp& warp) {
  warp.yield();
}

void lower_sleep(Lowering& in) {
  in.take_integer_type();
  in.emit({sleep});
}

constexpr Entry kEntries[] = {
    {"bra", lower_branch},
    {"brx", lower_indexed_branch},
    {"call", lower_call},
    {"ret", lower_return},
    {"exit", [](Lowering& in) { in.emit.emit(Flow::kExit); }},
    {"trap", [](Lowering& in) { in.emit({trap}); }},
    {"brkpt", [](Lowering& in) { in.emit({trap}); }},
    {"alloca", lower_allocate},
    {"stacksave", lower_save_stack},
    {"stackrestore", lower_restore_stack},
    {"nanosleep", lower_sleep},
    // There is no profiler to signal, and a grid never starts before the last has ended.
    {"pmevent", [](Lowering& in) { in.take("mask"); }},
    {"griddepcontrol",
     [](Lowering& in) {
       in.take_required({"launch_dependents", "wait"});
     }},
};

}  // namespace

std::span<const Entry> control_instructions() {
  return kEntries;
}

}  // namespace gpurt::exec
