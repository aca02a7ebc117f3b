// SPDX-License-Identifier: MIT
//
// The special registers. The device's clock ticks once a nanosecond.
#include <chrono>

#include "drivers/cpu/exec/block.h"
#include "drivers/cpu/exec/isa/isa.h"

namespace gpurt::exec {
namespace {

const LaunchConfig& config(const Warp& warp) {
  return warp.block().grid().config();
}

template <class Clock>
u64 nanoseconds(const Warp&) {
  return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

u64 workspace(const Warp& warp) {
  return warp.block().grid().workspace();
}

// A register that is the same in every lane: some bits of what `read` returns.
struct Uniform {
  std::string_view name;
  u64 (*read)(const Warp& warp);
  Width width = Width::k32;
  u32 shift = 0;
};

constexpr Uniform kUniforms[] = {
    {"%ctaid.x", [](const Warp& warp) -> u64 { return warp.block().index().x; }},
    {"%ctaid.y", [](const Warp& warp) -> u64 { return warp.block().index().y; }},
    {"%ctaid.z", [](const Warp& warp) -> u64 { return warp.block().index().z; }},
    {"%ntid.x", [](const Warp& warp) -> u64 { return config(warp).block.x; }},
    {"%ntid.y", [](const Warp& warp) -> u64 { return config(warp).block.y; }},
    {"%ntid.z", [](const Warp& warp) -> u64 { return config(warp).block.z; }},
    {"%nctaid.x", [](const Warp& warp) -> u64 { return config(warp).grid.x; }},
    {"%nctaid.y", [](const Warp& warp) -> u64 { return config(warp).grid.y; }},
    {"%nctaid.z", [](const Warp& warp) -> u64 { return config(warp).grid.z; }},
    {"%warpid", [](const Warp& warp) -> u64 { return warp.index(); }},
    {"%nwarpid", [](const Warp&) -> u64 { return kMaxBlockThreads / kWarpSize; }},
    {"%nsmid", [](const Warp& warp) -> u64 { return config(warp).multiprocessors; }},
    {"%smid",
     [](const Warp& warp) { return warp.block().linear_index() % config(warp).multiprocessors; }},
    {"%gridid", [](const Warp& warp) { return warp.block().grid().id(); }, Width::k64},
    {"%dynamic_smem_size",
     [](const Warp& warp) -> u64 { return config(warp).dynamic_shared_bytes; }},
    {"%total_smem_size", [](const Warp& warp) -> u64 { return warp.block().shared().size(); }},
    {"%clock", nanoseconds<std::chrono::steady_clock>},
    {"%clock_hi", nanoseconds<std::chrono::steady_clock>, Width::k32, 32},
    {"%clock64", nanoseconds<std::chrono::steady_clock>, Width::k64},
    {"%globaltimer_lo", nanoseconds<std::chrono::system_clock>},
    {"%globaltimer_hi", nanoseconds<std::chrono::system_clock>, Width::k32, 32},
    {"%globaltimer", nanoseconds<std::chrono::system_clock>, Width::k64},
    // Where cooperative_groups looks for its grid's barrier.
    {"%envreg1", workspace, Width::k32, 32},
    {"%envreg2", workspace},
};

template <class T>
void read_uniform(void* out, const Op& op, Registers, Mask, Warp& warp) {
  const Uniform& uniform = kUniforms[op.immediate];
  broadcast(out, T(uniform.read(warp) >> uniform.shift));
}

void read_thread_index(void* out, const Op& op, Registers, Mask, Warp& warp) {
  const u32* index = warp.thread_index(op.immediate).words.data();
  fill_lanes<u32>(out, [index](u32 lane) { return index[lane]; });
}

void read_lane_index(void* out, const Op&, Registers, Mask, Warp&) {
  fill_lanes<u32>(out, [](u32 lane) { return lane; });
}

enum LaneRelation { kBelow = 1, kSelf = 2, kAbove = 4 };

void read_lane_mask(void* out, const Op& op, Registers, Mask, Warp&) {
  fill_lanes<Mask>(out, [relations = op.immediate](u32 lane) {
    const Mask self = kLaneBit[lane];
    return (relations & kBelow ? self - 1 : 0) | (relations & kSelf ? self : 0) |
           (relations & kAbove ? -self - self : 0);
  });
}

// The rest of those that PTX defines, which mostly concern clusters and profilers.
constexpr std::string_view kRefusedPrefixes[] = {
    "%cluster", "%ncluster", "%is_explicit_cluster", "%pm",    "%envreg", "%aggr_smem_size",
    "%tid",     "%ntid",     "%reserved_smem",       "%ctaid", "%nctaid", "%current_graph_exec"};

}  // namespace

Value lane_index(Builder& emit) {
  return emit({widest<read_lane_index>(), Width::k32});
}

std::optional<Value> special_register(Lowering& in, std::string_view name) {
  static constexpr std::string_view kThreadIndices[] = {"%tid.x", "%tid.y", "%tid.z"};
  static constexpr std::pair<std::string_view, int> kLaneMasks[] = {
      {"%lanemask_eq", kSelf},
      {"%lanemask_lt", kBelow},
      {"%lanemask_le", kBelow | kSelf},
      {"%lanemask_ge", kAbove | kSelf},
      {"%lanemask_gt", kAbove}};
  Builder& emit = in.emit;

  for (const std::string_view& index : kThreadIndices)
    if (name == index)
      return emit.emit({widest<read_thread_index>(), Width::k32}, {}, &index - kThreadIndices);
  for (const Uniform& uniform : kUniforms) {
    if (name != uniform.name) continue;
    const Handler read =
        uniform.width == Width::k64 ? read_uniform<u64> : widest<read_uniform<u32>>();
    return emit.emit({read, uniform.width}, {}, &uniform - kUniforms);
  }
  for (const auto& [mask, relations] : kLaneMasks)
    if (name == mask) return emit.emit({read_lane_mask, Width::k32}, {}, relations);
  if (name == "%laneid") return lane_index(emit);
  if (name == "WARP_SZ") return emit.constant(kWarpSize);
  if (name == "%reserved_smem_offset_1") return shared_address(in, kReservedShared);
  for (const std::string_view prefix : kRefusedPrefixes)
    if (name.starts_with(prefix)) throw Unsupported{"it lacks the register " + std::string(name)};
  return std::nullopt;
}

}  // namespace gpurt::exec
