// SPDX-License-Identifier: MIT
//
// Calls and returns. The lanes that make a call together share a frame of registers; each lane has
// its own stack in local memory, through which arguments and results are copied.
#include <algorithm>
#include <cstring>

#include "drivers/cpu/exec/block.h"
#include "drivers/cpu/exec/warp.h"

namespace gpurt::exec {
namespace {

// Registers are not on the stack, so its size alone would not bound the memory of a recursion.
constexpr u32 kMaxCallDepth = 4096;
// __assertfail has the most.
constexpr size_t kMaxBuiltinArguments = 5;

const Function& function_at(const Program::Impl& program, u64 address, u32 lane) {
  const u64 index = (address - kFunctionWindow) / kFunctionAlignment;
  if (address % kFunctionAlignment || index >= program.functions.size() ||
      program.functions[index].is_kernel)
    throw Trap{Fault::Kind::kIllegalAddress, "call through a pointer to no function", lane};
  return program.functions[index];
}

// A call through a pointer of the wrong type may pass too few values, or the wrong sizes.
void copy_values(std::byte* to, std::span<const Parameter> targets, const std::byte* from,
                 std::span<const Parameter> sources) {
  for (size_t i = 0; i < std::min(targets.size(), sources.size()); ++i) {
    std::copy_n(from + sources[i].offset, std::min(targets[i].size, sources[i].size),
                to + targets[i].offset);
  }
}

const CallSite& site_of(const Frame& frame, const Op& call) {
  return frame.function->calls[call.immediate];
}

}  // namespace

std::byte* Warp::stack(u32 lane, u32 offset) {
  return reinterpret_cast<std::byte*>(stacks_.data()) + size_t{lane} * stack_bytes_ + offset;
}

void Warp::reserve_stack(u64 end, u32 lane) {
  if (end <= stack_bytes_) return;
  if (end > kMaxStackBytes) {
    throw Trap{Fault::Kind::kStackOverflow,
               "the stack is larger than " + std::to_string(kMaxStackBytes) + " bytes", lane};
  }
  const size_t old_rows = stack_bytes_ / sizeof(Row);
  const size_t rows = std::max(align_up(end, sizeof(Row)) / sizeof(Row), old_rows * 3 / 2);
  std::vector<Row> grown(rows * kWarpSize);
  for (u32 i = 0; i < kWarpSize; ++i)
    std::copy_n(stacks_.data() + i * old_rows, old_rows, &grown[i * rows]);
  stacks_ = std::move(grown);
  stack_bytes_ = rows * sizeof(Row);
}

// `from` has no frame when the kernel itself is entered.
void Warp::enter(const Function& function, const Path& from) {
  Frame* caller = from.frame;
  const u32 depth = caller ? caller->depth + 1 : 0;
  if (depth > kMaxCallDepth) {
    throw Trap{Fault::Kind::kStackOverflow,
               "calls are nested deeper than " + std::to_string(kMaxCallDepth),
               first_lane(from.lanes)};
  }
  const u32 local_begin = caller ? align_up(caller->local_end, function.local_alignment) : 0;
  reserve_stack(u64{local_begin} + function.local_bytes, first_lane(from.lanes));

  Frame& frame = block_.acquire_frame(function);
  frame.caller = caller;
  frame.call = from.op;
  frame.lanes = from.lanes;
  frame.depth = depth;
  frame.local_begin = local_begin;
  frame.local_end = local_begin + function.local_bytes;
  add({&frame, function.ops.data(), from.lanes});
  if (!caller) return;
  for_each_lane(from.lanes, [&](u32 lane) {
    copy_values(stack(lane, local_begin), function.signature.arguments,
                stack(lane, caller->local_begin), site_of(*caller, *from.op).signature.arguments);
  });
}

void Warp::call(const Path& path) {
  const CallSite& site = site_of(*path.frame, *path.op);
  const u64* pointers = path.frame->registers.at<u64>(path.op->in[0]);
  for (Mask rest = path.lanes; rest;) {
    const u32 leader = first_lane(rest);
    Path group = {path.frame, path.op, 0};
    for_each_lane(
        rest, [&](u32 lane) { group.lanes |= Mask{pointers[lane] == pointers[leader]} << lane; });
    rest &= ~group.lanes;

    const Function& callee =
        site.callee ? *site.callee
                    : function_at(*path.frame->function->program, pointers[leader], leader);
    if (!callee.ops.empty()) {
      enter(callee, group);
    } else if (callee.builtin) {
      call_builtin(callee, group);
    } else {
      throw Trap{
          Fault::Kind::kUnsupported,
          "the CPU device lacks the function " + callee.name + ", which the PTX leaves undefined",
          leader};
    }
  }
}

void Warp::call_builtin(const Function& callee, const Path& path) {
  const Signature& signature = site_of(*path.frame, *path.op).signature;
  for_each_lane(path.lanes, [&](u32 lane) {
    std::byte* base = stack(lane, path.frame->local_begin);
    std::array<u64, kMaxBuiltinArguments> arguments = {};
    for (size_t i = 0; i < std::min(arguments.size(), signature.arguments.size()); ++i) {
      const Parameter& argument = signature.arguments[i];
      std::memcpy(&arguments[i], base + argument.offset, std::min<size_t>(argument.size, 8));
    }
    const u64 value = callee.builtin(*this, lane, arguments);
    for (const Parameter& result : signature.results)
      std::memcpy(base + result.offset, &value, std::min<size_t>(result.size, 8));
  });
  add({path.frame, path.op + 1, path.lanes});
}

void Warp::return_from(const Path& path) {
  Frame& frame = *path.frame;
  for_each_lane(path.lanes, [&](u32 lane) {
    copy_values(stack(lane, frame.caller->local_begin),
                site_of(*frame.caller, *frame.call).signature.results,
                stack(lane, frame.local_begin), frame.function->signature.results);
  });
  add({frame.caller, frame.call + 1, path.lanes});
  leave(frame, path.lanes);
}

void Warp::leave(Frame& frame, Mask lanes) {
  if (!(frame.lanes &= ~lanes)) block_.release_frame(frame);
}

}  // namespace gpurt::exec
