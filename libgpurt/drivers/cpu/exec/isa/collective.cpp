// SPDX-License-Identifier: MIT
//
// Barriers and warp-wide operations. The lanes that meet may come from different instructions, so
// each first publishes its operand in the warp's exchange, and the collective op reads from there.
#include <algorithm>

#include "drivers/cpu/exec/block.h"
#include "drivers/cpu/exec/isa/isa.h"

namespace gpurt::exec {
namespace {

template <Width W>
void publish_lanes(void*, const Op& op, Registers registers, Mask lanes, Warp& warp) {
  Exchange& exchange = warp.exchange();
  void* to = W == Width::k64   ? static_cast<void*>(&exchange.wide)
             : W == Width::k32 ? static_cast<void*>(&exchange.narrow)
                               : &exchange.votes;
  merge_lanes(to, registers.at<std::byte>(op.in[0]), W, lanes);
}

void publish(Builder& emit, Value value) {
  emit({value.width == Width::k64   ? publish_lanes<Width::k64>
        : value.width == Width::k32 ? publish_lanes<Width::k32>
                                    : publish_lanes<Width::kPredicate>,
        Width::kNone,
        {value.width}},
       value);
}

void active_lanes(void* out, const Op&, Registers, Mask lanes, Warp&) {
  broadcast(out, lanes);
}

// Before sm_70 there was no .sync, and no mask of members: the active lanes took part.
Value take_members(Lowering& in, size_t index) {
  return in.take("sync") ? in.source(index, kU32) : in.emit({active_lanes, Width::k32});
}

Value collective(Builder& emit, Handler handler, Width out, Value members, Value extra = {}) {
  const Value result = emit({handler, out, {Width::k32, extra.width}}, members, extra);
  emit.last().flow = Flow::kCollective;
  return result;
}

// F computes from the exchange and a lane's group. Neighbours mostly share a group, and so a
// result.
template <auto F>
void per_group(void* out, const Op& op, Registers registers, Mask lanes, Warp& warp) {
  const Exchange& exchange = warp.exchange();
  const Input<Mask> members(registers, op.in[0]);
  using Result = decltype(F(exchange, 0));
  Mask group = 0;
  Result result = {};
  fill_lanes<Result>(out, lanes, [&](u32 lane) {
    const Mask mine = (members[lane] & exchange.present) | kLaneBit[lane];
    if (std::exchange(group, mine) != mine) result = F(exchange, mine);
    return result;
  });
}

u32 ballot(const Exchange& exchange, Mask group) {
  return exchange.votes & group;
}
bool any(const Exchange& exchange, Mask group) {
  return ballot(exchange, group) != 0;
}
bool all(const Exchange& exchange, Mask group) {
  return ballot(exchange, group) == group;
}
bool uniform(const Exchange& exchange, Mask group) {
  return all(exchange, group) || !any(exchange, group);
}

void lower_vote(Lowering& in) {
  static constexpr Handler kVotes[] = {per_group<ballot>, per_group<any>, per_group<all>,
                                       per_group<uniform>};
  const int mode = in.take_required({"ballot", "any", "all", "uni"});
  in.take_required({mode == 0 ? "b32" : "pred"});
  publish(in.emit, in.source(1, kPred));
  in.assign(collective(in.emit, kVotes[mode], mode == 0 ? Width::k32 : Width::kPredicate,
                       take_members(in, 2)));
}

Mask matching(const Exchange& exchange, Mask group, u32 lane) {
  Mask same = 0;
  for_each_lane(group, [&](u32 other) {
    same |= Mask{exchange.wide[other] == exchange.wide[lane]} << other;
  });
  return same;
}

void match_any(void* out, const Op& op, Registers registers, Mask lanes, Warp& warp) {
  const Input<Mask> members(registers, op.in[0]);
  fill_lanes<Mask>(out, lanes, [&](u32 lane) {
    return matching(warp.exchange(), members[lane] & warp.exchange().present, lane);
  });
}

u32 match_all(const Exchange& exchange, Mask group) {
  return matching(exchange, group, first_lane(group)) == group ? group : 0;
}

bool is_set(u32 value) {
  return value != 0;
}

void lower_match(Lowering& in) {
  Builder& emit = in.emit;
  const bool every = in.take_required({"any", "all"});
  publish(emit, emit.resize(in.source(1, in.take_integer_type()), Width::k64, false));
  const Value same =
      collective(emit, every ? per_group<match_all> : match_any, Width::k32, take_members(in, 2));
  const auto [mask, agreed] = in.destinations();
  if (agreed) in.assign(*agreed, emit(simd<is_set>(), same));
  in.assign(*mask, same);
}

template <class T, class Combine>
u32 reduce(const Exchange& exchange, Mask group) {
  T total = T(exchange.narrow[first_lane(group)]);
  for_each_lane(group & (group - 1),
                [&](u32 lane) { total = Combine()(total, T(exchange.narrow[lane])); });
  return total;
}

template <class T>
Handler take_reduction(Lowering& in) {
  using Minimum = decltype([](T a, T b) { return std::min(a, b); });
  using Maximum = decltype([](T a, T b) { return std::max(a, b); });
  const Handler handlers[] = {
      per_group<reduce<u32, std::plus<>>>,   per_group<reduce<T, Minimum>>,
      per_group<reduce<T, Maximum>>,         per_group<reduce<u32, std::bit_and<>>>,
      per_group<reduce<u32, std::bit_or<>>>, per_group<reduce<u32, std::bit_xor<>>>};
  return handlers[in.take_required({"add", "min", "max", "and", "or", "xor"})];
}

void lower_reduce(Lowering& in) {
  const Type type = in.take_integer_type();
  const Handler handler = type.is_signed() ? take_reduction<s32>(in) : take_reduction<u32>(in);
  publish(in.emit, in.source(1, kU32));
  in.assign(collective(in.emit, handler, Width::k32, take_members(in, 2)));
}

enum ShuffleMode { kUp, kDown, kButterfly, kIndex };

// The lane to read, or -1 if that is outside the segment. `c` holds the mask of the lane bits that
// number the segments, above the bound within one.
template <ShuffleMode Mode>
s32 source_lane(s32 lane, s32 b, s32 c) {
  b &= 31;
  const s32 segment = c >> 8 & 31;
  const s32 bound = (lane & segment) | (c & 31 & ~segment);
  const s32 source = Mode == kUp          ? lane - b
                     : Mode == kDown      ? lane + b
                     : Mode == kButterfly ? lane ^ b
                                          : (lane & segment) | (b & ~segment);
  return (Mode == kUp ? source >= bound : source <= bound) ? source : -1;
}

bool is_lane(s32 source) {
  return source >= 0;
}

// PTX leaves undefined what is read from a lane that takes no part. GPUs give zero, and programs
// that sum part of a warp rely on it.
void shuffle(void* out, const Op& op, Registers registers, Mask, Warp& warp) {
  const Input<s32> sources(registers, op.in[1]);
  const Exchange& exchange = warp.exchange();
  Row values;
  Row from;
  fill_lanes<u32>(&values, [&](u32 lane) {
    return exchange.narrow[lane] & -u32{(exchange.present & kLaneBit[lane]) != 0};
  });
  fill_lanes<u32>(&from,
                  [=](u32 lane) { return (sources[lane] < 0 ? lane : sources[lane]) % kWarpSize; });
  fill_lanes<u32>(out, [&](u32 lane) { return values.words[from.words[lane]]; });
}

void lower_shuffle(Lowering& in) {
  Builder& emit = in.emit;
  const Operation modes[] = {simd<source_lane<kUp>>(), simd<source_lane<kDown>>(),
                             simd<source_lane<kButterfly>>(), simd<source_lane<kIndex>>()};
  in.take_required({"b32"});
  const Value source = emit(modes[in.take_required({"up", "down", "bfly", "idx"})],
                            lane_index(emit), in.source(2, kU32), in.source(3, kU32));
  publish(emit, in.source(1, kU32));
  const auto [value, inside] = in.destinations();
  in.assign(*value, collective(emit, widest<shuffle>(), Width::k32, take_members(in, 4), source));
  if (inside) in.assign(*inside, emit(simd<is_lane>(), source));
}

void count_votes(void* out, const Op&, Registers, Mask, Warp& warp) {
  broadcast(out, warp.block().tally().votes);
}

template <bool All>
void judge_votes(void* out, const Op&, Registers, Mask, Warp& warp) {
  const Block::Tally& tally = warp.block().tally();
  *static_cast<Mask*>(out) = -Mask{All ? tally.votes == tally.threads : tally.votes > 0};
}

void lower_barrier(Lowering& in) {
  Builder& emit = in.emit;
  if (in.take("warp")) {
    collective(emit, nullptr, Width::kNone, take_members(in, 0));
    return;
  }
  in.take("cta");
  in.take("aligned");
  enum { kSync, kArrive, kReduce };
  const int mode = in.take_required({"sync", "arrive", "red"});
  const size_t first = mode == kReduce;
  const Value barrier = in.source(first, kU32);
  const Value threads =
      in.operand_count() > 2 * first + 1 ? in.source(first + 1, kU32) : emit.constant(0);
  if (mode != kReduce)
    return emit.emit(mode == kSync ? Flow::kBarrier : Flow::kArrive, 0, {barrier, threads});

  static constexpr Handler kReductions[] = {count_votes, judge_votes<true>, judge_votes<false>};
  const int reduction = in.take_required({"popc", "and", "or"});
  in.take_required({reduction == 0 ? "u32" : "pred"});
  publish(emit, in.source(in.operand_count() - 1, kPred));
  const Width out = reduction == 0 ? Width::k32 : Width::kPredicate;
  const Value result =
      emit({kReductions[reduction], out, {Width::k32, Width::k32}}, barrier, threads);
  emit.last().flow = Flow::kBarrier;
  in.assign(result);
}

void lower_active_mask(Lowering& in) {
  in.take_required({"b32"});
  in.assign(in.emit({active_lanes, Width::k32}));
}

constexpr Entry kEntries[] = {
    {"bar", lower_barrier},
    {"barrier", lower_barrier},
    {"shfl", lower_shuffle},
    {"vote", lower_vote},
    {"match", lower_match},
    {"redux", lower_reduce},
    {"activemask", lower_active_mask},
};

}  // namespace

std::span<const Entry> warp_instructions() {
  return kEntries;
}

}  // namespace gpurt::exec
