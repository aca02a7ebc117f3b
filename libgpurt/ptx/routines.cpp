// SPDX-License-Identifier: MIT
#include "ptx/routines.h"

#include <map>

#include "ptx/round.h"

namespace gpurt::ptx {
namespace {

// Leaves the thread's number in its block in %_i, and the block's size in %_T.
constexpr std::string_view kThread = R"(
mov.u32 %_i, %tid.z; mov.u32 %_a, %ntid.y; mov.u32 %_b, %tid.y; mad.lo.u32 %_i, %_i, %_a, %_b;
mov.u32 %_T, %ntid.x; mov.u32 %_b, %tid.x; mad.lo.u32 %_i, %_i, %_T, %_b;
mul.lo.u32 %_T, %_T, %_a; mov.u32 %_b, %ntid.z; mul.lo.u32 %_T, %_T, %_b;
)";

// For one thread, with the time in %_n and the state in %_A. Leaves in %_p whether the round is to
// stop, and then in %_d by when. The stop word holds the last round that was stopped and that
// deadline, and the relay word a round and when the host's word is next to be read in it.
//
// Reads of that take 1.4 us each, one after the other, so no more than one may be under way. The
// reader holds the others off, but only for a while: older warps can starve it for milliseconds.
// For the same reason %_n may be old. Only a time that is a second ahead has wrapped.
constexpr std::string_view kPoll = R"(
setp.ne.u32 %_p, 0, 0; mov.u32 %_d, 0;
ld.param.u64 %_B, <request>; setp.eq.u64 %_q, %_B, 0; @%_q bra $_polled?;
ld.volatile.global.v2.u64 {%_D, %_C}, <state.stop>; mov.b64 {%_a, %_d}, %_D;
ld.param.u32 %_b, <number>; setp.eq.u32 %_p, %_a, %_b; @%_p bra $_polled?;
mov.b64 {%_a, %_c}, %_C; setp.eq.u32 %_q, %_a, %_b;
sub.u32 %_c, %_c, %_n; setp.lt.and.u32 %_q, %_c, 1000000000, %_q; @%_q bra $_polled?;
mov.u32 %_c, %globaltimer_lo; add.u32 %_c, %_c, <patience_ns>; mov.b64 %_D, {%_b, %_c};
atom.global.cas.b64 %_D, <state.relay>, %_C, %_D; setp.ne.u64 %_q, %_D, %_C; @%_q bra $_polled?;
ld.volatile.global.u32 %_c, [%_B]; setp.ne.u32 %_q, %_c, 0; @%_q bra $_asked?;
mov.u32 %_c, %globaltimer_lo; ld.param.u32 %_e, <relay_ns>; add.u32 %_c, %_c, %_e;
mov.b64 %_D, {%_b, %_c}; st.volatile.global.u64 <state.relay>, %_D; bra $_polled?;
$_asked?:
ld.volatile.global.u32 %_a, <state.next>; ld.param.u32 %_e, <stop_from>;
setp.lt.u32 %_q, %_a, %_e; @%_q bra $_polled?;
mad.lo.u32 %_d, %_c, 1000, %_n;
mov.b64 %_D, {%_b, %_d}; atom.global.exch.b64 %_D, <state.stop>, %_D; cvt.u32.u64 %_a, %_D;
setp.ne.u32 %_q, %_a, %_b; @%_q red.global.add.u32 <state.stops>, 1;
setp.eq.u32 %_p, 0, 0;
$_polled?:
)";

// Adds the time since this was last done in the block, up to %_n, to the state in %_A.
constexpr std::string_view kAccount = R"(
atom.shared.exch.b32 %_a, <block.counted>, %_n; sub.u32 %_a, %_n, %_a;
max.s32 %_a, %_a, 0; cvt.u64.u32 %_C, %_a; red.global.add.u64 <state.work_ns>, %_C;
)";

// A cycle is about half a nanosecond, so each thread looks twice as often as its block must.
constexpr std::string_view kSetDue = R"(
mov.u32 %_due, %clock; ld.param.u32 %_a, <look_ns>; add.u32 %_due, %_due, %_a;
)";

// Leaves in %_B the address of slot %_a.
constexpr std::string_view kFindSlot = R"(
mul.wide.u32 %_B, %_a, <slot_bytes>; add.u64 %_B, %_B, %_A; add.u64 %_B, %_B, <header_bytes>;
)";

// Gives a looping block a slot of its own, in %_a, and if it can one that belongs to its
// multiprocessor. Parked blocks thus resume where they ran, and the load stays as even as it was.
// A slot's last word is the last round in which it was given out. Only a stop leaves work behind.
constexpr std::string_view kPickSlot = R"(
ld.volatile.global.u64 %_C, <state.stop>; cvt.u32.u64 %_a, %_C; add.u32 %_a, %_a, 1;
ld.param.u32 %_c, <number>; setp.ne.u32 %_q, %_a, %_c; @%_q bra $_none;
ld.param.u32 %_d, <slots>; mov.u32 %_g, %smid; mul.lo.u32 %_g, %_g, %_d;
mov.u32 %_b, %nsmid; div.u32 %_g, %_g, %_b; div.u32 %_f, %_d, %_b; add.u32 %_f, %_f, 2;
$_probe?:
rem.u32 %_a, %_g, %_d;
<find_slot>
atom.global.exch.b32 %_b, [%_B+12], %_c; setp.ne.u32 %_q, %_b, %_c; @%_q bra $_picked?;
add.u32 %_g, %_g, 1; sub.s32 %_f, %_f, 1; setp.gt.s32 %_q, %_f, 0; @%_q bra $_probe?;
atom.global.add.u32 %_g, <state.sweep>, 1; bra $_probe?;
$_picked?:
st.shared.u32 <block.slot>, %_a;
)";

// Writes the report from the state in %_A, if this round makes one.
constexpr std::string_view kReport = R"(
ld.param.u64 %_B, <report>; mov.u32 %_a, %ctaid.x;
setp.eq.u64 %_q, %_B, 0; setp.ne.or.u32 %_q, %_a, 0, %_q; @%_q bra $_reported?;
ld.volatile.global.u64 %_C, <state.work_ns>; ld.volatile.global.u64 %_D, <state.lost_ns>;
ld.volatile.global.u32 %_a, <state.stops>; ld.volatile.global.u32 %_b, <state.flushed>;
ld.volatile.global.u32 %_c, <state.switched>;
st.global.u64 <report.work_ns>, %_C; st.global.u64 <report.lost_ns>, %_D;
st.global.u32 <report.stops>, %_a; st.global.u32 <report.flushed>, %_b;
st.global.u32 <report.switched>, %_c;
membar.sys; ld.param.u32 %_a, <serial>; st.volatile.global.u32 <report.serial>, %_a;
$_reported?:
)";

// The choice that round.h describes, after kPoll has found the request. A slot's first word is
// zero, or `claimed`, or the round that filled it times four plus the verdict's bit.
constexpr std::string_view kChoose = R"(
ld.shared.u32 %_f, <block.started>; sub.s32 %_f, %_n, %_f;
sub.s32 %_d, %_d, %_n; ld.param.u32 %_a, <margin_ns>; sub.s32 %_d, %_d, %_a; max.s32 %_d, %_d, 0;
ld.param.u32 %_a, <block_ns>; setp.lt.u32 %_q, %_f, %_a; sub.u32 %_a, %_a, %_f;
setp.le.and.u32 %_q, %_a, %_d, %_q; @%_q bra $_chosen?;
atom.shared.or.b32 %_a, <block.verdict>, <deciding>; and.b32 %_a, %_a, <deciding>;
setp.ne.u32 %_q, %_a, 0; @%_q bra $_chosen?;
ld.shared.u32 %_a, <block.slot>;
<find_slot>
atom.global.cas.b32 %_a, [%_B], 0, <claimed>; setp.ne.u32 %_q, %_a, 0;
@%_q red.shared.and.b32 <block.verdict>, <not_deciding>; @%_q bra $_chosen?;
ld.param.u32 %_e, <flags>; and.b32 %_a, %_e, <may_flush>; setp.eq.u32 %_q, %_a, 0;
ld.param.u32 %_a, <flush_ns>; setp.gt.or.u32 %_q, %_f, %_a, %_q; @%_q bra $_keep?;
atom.shared.cas.b32 %_a, <block.verdict>, <deciding>, <flush_decided>;
setp.ne.u32 %_q, %_a, <deciding>; @%_q bra $_keep?;
cvt.u64.u32 %_C, %_f; red.global.add.u64 <state.lost_ns>, %_C;
red.global.add.u32 <state.flushed>, 1; mov.u32 %_f, 0; mov.u32 %_e, <flush>; bra $_park?;
$_keep?:
and.b32 %_a, %_e, <may_switch>; setp.eq.u32 %_q, %_a, 0;
@%_q st.volatile.global.u32 [%_B], 0; @%_q bra $_chosen?;
red.shared.or.b32 <block.verdict>, <switch>;
red.global.add.u32 <state.switched>, 1; mov.u32 %_e, <switch>;
$_park?:
ld.shared.u32 %_a, <block.number>; st.global.u32 [%_B+4], %_a; st.global.u32 [%_B+8], %_f;
ld.param.u32 %_a, <number>; mad.lo.u32 %_a, %_a, 4, %_e; st.volatile.global.u32 [%_B], %_a;
<account>
$_chosen?:
)";

// Bits of a block's verdict. Once it has committed, it cannot be flushed.
constexpr uint32_t kFlushBit = 1;
constexpr uint32_t kSwitchBit = 2;
constexpr uint32_t kCommittedBit = 4;
constexpr uint32_t kDecidingBit = 8;

constexpr uint32_t kRelayPatienceNs = 6000;

std::string field(std::string_view base, size_t offset) {
  return "[" + std::string(base) + "+" + std::to_string(offset) + "]";
}

const std::map<std::string, std::string, std::less<>>& names() {
#define GPURT_ROUND(name) \
  { #name, field("gpurt_round", offsetof(Round, name)) }
#define GPURT_REPORT(name) \
  { "report." #name, field("%_B", offsetof(Report, name)) }
  static const std::map<std::string, std::string, std::less<>> table = {
      GPURT_ROUND(state),
      GPURT_ROUND(contexts),
      GPURT_ROUND(request),
      GPURT_ROUND(report),
      GPURT_ROUND(blocks),
      GPURT_ROUND(number),
      GPURT_ROUND(serial),
      GPURT_ROUND(slots),
      GPURT_ROUND(stop_from),
      GPURT_ROUND(chunk),
      GPURT_ROUND(flags),
      GPURT_ROUND(shared_bytes),
      GPURT_ROUND(relay_ns),
      GPURT_ROUND(look_ns),
      GPURT_ROUND(margin_ns),
      GPURT_ROUND(block_ns),
      GPURT_ROUND(flush_ns),
      {"grid.x", field("gpurt_round", offsetof(Round, grid))},
      {"grid.y", field("gpurt_round", offsetof(Round, grid) + 4)},
      {"grid.z", field("gpurt_round", offsetof(Round, grid) + 8)},
      GPURT_REPORT(work_ns),
      GPURT_REPORT(lost_ns),
      GPURT_REPORT(stops),
      GPURT_REPORT(flushed),
      GPURT_REPORT(switched),
      GPURT_REPORT(serial),
      // The counter, the stop word and the sums are each on a cache line of their own.
      {"state.next", field("%_A", 0)},
      {"state.sweep", field("%_A", 4)},
      {"state.stop", field("%_A", 128)},
      {"state.relay", field("%_A", 136)},
      {"state.work_ns", field("%_A", 256)},
      {"state.lost_ns", field("%_A", 264)},
      {"state.stops", field("%_A", 272)},
      {"state.flushed", field("%_A", 276)},
      {"state.switched", field("%_A", 280)},
      // Pairs that are read or written together come first.
      {"block.verdict", field("gpurt_block", 0)},
      {"block.look_at", field("gpurt_block", 4)},
      {"block.number", field("gpurt_block", 8)},
      {"block.resumes", field("gpurt_block", 12)},
      {"block.x", field("gpurt_block", 16)},
      {"block.y", field("gpurt_block", 20)},
      {"block.z", field("gpurt_block", 24)},
      {"block.started", field("gpurt_block", 28)},
      {"block.counted", field("gpurt_block", 32)},
      {"block.chunk_end", field("gpurt_block", 36)},
      {"block.slot", field("gpurt_block", 40)},
      {"block.leavers", field("gpurt_block", 44)},
      {"block.left_at", field("gpurt_block", 48)},
      {"block.done_at", field("gpurt_block", 52)},
      {"block.finishers", field("gpurt_block", 56)},
      {"flush", std::to_string(kFlushBit)},
      {"switch", std::to_string(kSwitchBit)},
      {"claimed", std::to_string(kFlushBit | kSwitchBit)},
      {"leave", std::to_string(kFlushBit | kSwitchBit)},
      {"committed", std::to_string(kCommittedBit)},
      {"deciding", std::to_string(kDecidingBit)},
      {"not_deciding", std::to_string(~kDecidingBit)},
      {"flush_decided", std::to_string(kDecidingBit | kFlushBit)},
      {"may_flush", std::to_string(kMayFlush)},
      {"may_switch", std::to_string(kMaySwitch)},
      {"stores_repeat", std::to_string(kStoresRepeat)},
      {"patience_ns", std::to_string(kRelayPatienceNs)},
      {"header_bytes", std::to_string(kStateHeaderBytes)},
      {"slot_bytes", std::to_string(kSlotBytes)},
      {"thread", std::string(kThread)},
      {"set_due", std::string(kSetDue)},
      {"pick_slot", std::string(kPickSlot)},
      {"poll", std::string(kPoll)},
      {"account", std::string(kAccount)},
      {"find_slot", std::string(kFindSlot)},
      {"make_report", std::string(kReport)},
      {"choose", std::string(kChoose)},
  };
#undef GPURT_ROUND
#undef GPURT_REPORT
  return table;
}

}  // namespace

// %_kept: the thread knows that its block will not be flushed. %_stores: it may make plain stores.
// %_phase: the number of the last barrier, which all threads agree on. It is odd, and so never
// zero.
const std::string_view routine::kDeclare = R"(
.shared .align 16 .b8 gpurt_block[64];
.reg .b32 %_a, %_b, %_c, %_d, %_e, %_f, %_g, %_i, %_n, %_T, %_due, %_count, %_phase;
[f] .reg .b32 %_x, %_y, %_z, %_rest;
.reg .b64 %_A, %_B, %_C, %_D;
.reg .pred %_p, %_q, %_leads, %_kept, %_stores;
)";

// Takes a logical block. Thread 0 finds its number in %_g, how long it has run before in %_f, and
// whether it resumes from a switch in %_e.
const std::string_view routine::kStart = R"(
mov.u32 %_phase, 1;
mov.u32 %_a, %tid.x; mov.u32 %_b, %tid.y; mov.u32 %_c, %tid.z;
or.b32 %_a, %_a, %_b; or.b32 %_a, %_a, %_c; setp.eq.u32 %_leads, %_a, 0;
@!%_leads bra $_next;
ld.param.u64 %_A, <state>;
<make_report>
mov.u32 %_n, %globaltimer_lo; st.shared.u32 <block.counted>, %_n;
st.shared.u32 <block.number>, 0; st.shared.u32 <block.chunk_end>, 0;
[b] st.shared.u32 <block.left_at>, 0; st.shared.u32 <block.finishers>, 0;
$_next:
@!%_leads bra $_taken;
ld.param.u64 %_A, <state>; mov.u32 %_n, %globaltimer_lo;
[l] ld.shared.u32 %_g, <block.number>; add.u32 %_g, %_g, 1; ld.shared.u32 %_count, <block.chunk_end>;
[l] mov.u32 %_e, 0; mov.u32 %_f, 0; setp.lt.u32 %_q, %_g, %_count;
[l][!f] @%_q bra $_begin;
[l] setp.eq.u32 %_q, %_count, 0; @%_q bra $_first;
[l] <account>
[l] $_first:
<poll>
@%_p bra $_none;
[p][l] setp.ne.u32 %_q, %_count, 0; @%_q bra $_take;
[p][l] <pick_slot>
[p][!l] mov.u32 %_a, %ctaid.x; ld.param.u32 %_b, <slots>; setp.ge.u32 %_q, %_a, %_b;
[p][!l] @%_q bra $_take;
[p] <find_slot>
[p] ld.volatile.global.u32 %_a, [%_B]; shr.u32 %_b, %_a, 2; ld.param.u32 %_c, <number>;
[p] setp.eq.u32 %_q, %_b, 0; setp.eq.or.u32 %_q, %_b, %_c, %_q; @%_q bra $_take;
[p] ld.global.u32 %_g, [%_B+4]; ld.global.u32 %_f, [%_B+8]; and.b32 %_e, %_a, <switch>;
[p] setp.eq.u32 %_q, %_e, 0; @%_q fence.acq_rel.gpu; @%_q st.volatile.global.u32 [%_B], 0;
[p] add.u32 %_a, %_g, 1; st.shared.u32 <block.chunk_end>, %_a; bra $_begin;
$_take:
ld.param.u32 %_a, <chunk>; atom.global.add.u32 %_g, <state.next>, %_a;
ld.param.u32 %_b, <blocks>; setp.ge.u32 %_q, %_g, %_b; @%_q bra $_none;
add.u32 %_a, %_a, %_g; min.u32 %_a, %_a, %_b; st.shared.u32 <block.chunk_end>, %_a;
mov.u32 %_e, 0; mov.u32 %_f, 0;
$_begin:
st.shared.v2.u32 <block.number>, {%_g, %_e};
[p][!l] ld.param.u32 %_a, <slots>; rem.u32 %_a, %_g, %_a; st.shared.u32 <block.slot>, %_a;
[p] st.shared.u32 <block.leavers>, 0;
[p] setp.ne.u32 %_q, %_e, 0;
[p][t] ld.param.u32 %_a, <flags>; and.b32 %_a, %_a, <stores_repeat>; setp.eq.or.u32 %_q, %_a, 0, %_q;
[p] selp.u32 %_a, <committed>, 0, %_q; ld.param.u32 %_b, <look_ns>; add.u32 %_b, %_b, %_n;
[p] st.shared.v2.u32 <block.verdict>, {%_a, %_b};
sub.u32 %_f, %_n, %_f; mov.u32 %_b, 0; mov.u32 %_c, 0;
ld.param.u32 %_a, <grid.x>; setp.lt.u32 %_q, %_g, %_a; @%_q bra $_placed;
div.u32 %_b, %_g, %_a; mul.lo.u32 %_a, %_a, %_b; sub.u32 %_g, %_g, %_a;
ld.param.u32 %_a, <grid.y>; div.u32 %_c, %_b, %_a; mul.lo.u32 %_a, %_a, %_c; sub.u32 %_b, %_b, %_a;
$_placed:
st.shared.v4.u32 <block.x>, {%_g, %_b, %_c, %_f};
bra $_taken;
$_none:
st.shared.u32 <block.number>, 4294967295;
$_taken:
barrier.sync 0;
ld.shared.v2.u32 {%_g, %_e}, <block.number>; setp.eq.u32 %_q, %_g, 4294967295; @%_q ret;
[l][b] @%_leads st.volatile.shared.u32 <block.done_at>, 0;
[f] ld.shared.v4.u32 {%_x, %_y, %_z, %_a}, <block.x>;
[f] ld.shared.u32 %_rest, <block.chunk_end>; sub.u32 %_rest, %_rest, %_g;
[f] $_block:
[p] <set_due>
[p] ld.param.u32 %_a, <flags>; and.b32 %_b, %_a, <may_flush>; setp.eq.u32 %_kept, %_b, 0;
[p] and.b32 %_b, %_a, <stores_repeat>; setp.ne.or.u32 %_stores, %_b, 0, %_kept;
[s] setp.ne.u32 %_q, %_e, 0; @%_q bra $_resume;
)";

// At the head of the loop at op #0. It goes by the multiprocessor's clock, which is cheap to read,
// since instructions take a hundred times longer in some loops than in others.
const std::string_view routine::kCheck = R"(
mov.u32 %_a, %clock; sub.s32 %_a, %_a, %_due; setp.ge.s32 %_p, %_a, 0;
[t] activemask.b32 %_a; vote.sync.ballot.b32 %_a, %_p, %_a; setp.eq.u32 %_p, %_a, 4294967295;
@%_p bra $_look#0;
$_stay#0:
)";

// Measures how far a counter of #0 bits is from its bound, #2 - #3, with the register #1. Leaves in
// %_p whether that is over #4, and in %_count the distance, or #5 if that is less.
const std::string_view routine::kMeasureStrip = R"(
sub.s#0 #1, #2, #3; setp.gt.u#0 %_p, #1, #4; min.u#0 #1, #1, #5; cvt.u32.u#0 %_count, #1;
)";

// Goes to #0 unless %_p holds in every lane here, so that they stay together. Those that cooperate
// must also agree on %_count.
const std::string_view routine::kUnlessAll = R"(
activemask.b32 %_a;
[t] match.all.sync.b32 %_b|%_q, %_count, %_a; and.pred %_p, %_p, %_q;
[t] vote.sync.ballot.b32 %_a, %_p, %_a; setp.eq.u32 %_p, %_a, 4294967295;
[!t] vote.sync.all.pred %_p, %_p, %_a;
@!%_p bra #0;
)";

// Goes back to the loop at op #0, or falls through if the block leaves.
const std::string_view routine::kLook = R"(
$_look#0:
<set_due>
mov.u32 %_n, %globaltimer_lo;
ld.volatile.shared.u32 %_g, <block.look_at>; sub.s32 %_a, %_n, %_g;
setp.lt.s32 %_q, %_a, 0; @%_q bra $_looked?;
ld.param.u32 %_a, <look_ns>; add.u32 %_a, %_a, %_n;
activemask.b32 %_b; mov.u32 %_c, %lanemask_lt; and.b32 %_b, %_b, %_c;
setp.ne.u32 %_q, %_b, 0; @%_q bra $_looked?;
atom.shared.cas.b32 %_a, <block.look_at>, %_g, %_a; setp.ne.u32 %_q, %_a, %_g; @%_q bra $_looked?;
ld.param.u64 %_A, <state>;
<poll>
@!%_p bra $_looked?;
<choose>
$_looked?:
ld.volatile.shared.u32 %_a, <block.verdict>; and.b32 %_a, %_a, <leave>; setp.ne.u32 %_p, %_a, 0;
[t] vote.sync.any.pred %_p, %_p, 4294967295;
@!%_p bra $_stay#0;
[t] bar.warp.sync 4294967295;
)";

// Before something that cannot be taken back, unless the predicate #0 holds.
const std::string_view routine::kCommit = R"(
@#0 bra $_committed?;
atom.shared.or.b32 %_a, <block.verdict>, <committed>; and.b32 %_a, %_a, <flush>;
setp.ne.u32 %_p, %_a, 0; @%_p bra $_leave;
setp.eq.u32 %_kept, 0, 0; setp.eq.u32 %_stores, 0, 0;
$_committed?:
)";

// In place of the program's barrier at op #0. If some have left, it has not been passed.
const std::string_view routine::kBarrier = R"(
add.u32 %_phase, %_phase, 2; barrier.sync 0;
[p] ld.volatile.shared.u32 %_a, <block.left_at>; setp.eq.u32 %_p, %_a, %_phase; @%_p bra $_missed#0;
)";

// After the program's last instruction. The last thread to get here notes at which barrier.
const std::string_view routine::kFinish = R"(
$_finish:
[!l] @!%_leads ret;
[!l] ld.param.u64 %_A, <state>; mov.u32 %_n, %globaltimer_lo;
[!l] <account>
[!l] ret;
[f] add.u32 %_x, %_x, 1; ld.param.u32 %_a, <grid.x>; setp.eq.u32 %_q, %_x, %_a;
[f] selp.u32 %_x, 0, %_x, %_q; @%_q add.u32 %_y, %_y, 1;
[f] ld.param.u32 %_a, <grid.y>; setp.eq.u32 %_q, %_y, %_a;
[f] selp.u32 %_y, 0, %_y, %_q; @%_q add.u32 %_z, %_z, 1;
[f] sub.u32 %_rest, %_rest, 1; setp.ne.u32 %_q, %_rest, 0; @%_q bra $_block;
[l][a] cp.async.wait_all;
[l][!b] barrier.sync 0;
[l][!b][p] ld.volatile.shared.u32 %_a, <block.verdict>; and.b32 %_a, %_a, <leave>;
[l][!b][p] setp.ne.u32 %_p, %_a, 0; @%_p bra $_left;
[l][b] <thread>
[l][b] membar.cta; atom.shared.add.u32 %_a, <block.finishers>, 1;
[l][b] add.u32 %_a, %_a, 1; setp.eq.u32 %_q, %_a, %_T; add.u32 %_a, %_phase, 2;
[l][b] @%_q st.volatile.shared.u32 <block.done_at>, %_a;
[l][b] @%_q st.volatile.shared.u32 <block.finishers>, 0;
[l][b] $_stand_in:
[l][b] add.u32 %_phase, %_phase, 2; barrier.sync 0;
[l][b] ld.volatile.shared.v2.u32 {%_a, %_b}, <block.left_at>;
[l][b][p] setp.eq.u32 %_p, %_a, %_phase; @%_p bra $_left;
[l][b] setp.ne.u32 %_p, %_b, %_phase; @%_p bra $_stand_in;
[l] bra $_next;
)";

// Tells those that wait at a barrier. From $_left on, all that are still there have been told.
const std::string_view routine::kLeave = R"(
$_leave:
[b] add.u32 %_phase, %_phase, 2; st.volatile.shared.u32 <block.left_at>, %_phase;
barrier.sync 0;
$_left:
[a] cp.async.wait_all;
)";

// Goes to the label #0 unless the verdict is to switch.
const std::string_view routine::kBeginSave = R"(
ld.volatile.shared.u32 %_a, <block.verdict>; and.b32 %_a, %_a, <switch>;
setp.eq.u32 %_q, %_a, 0; @%_q bra #0;
)";

// For #0 bytes a thread and #1 a block. Leaves where the thread's first word is in %_C, how far
// apart its words are in %_D, and where the block's shared memory goes in %_A.
const std::string_view routine::kFindContext = R"(
<thread>
mad.lo.u32 %_c, %_T, #0, 15; and.b32 %_c, %_c, 4294967280;
ld.param.u32 %_a, <shared_bytes>; add.u32 %_a, %_a, #1; add.u32 %_a, %_a, %_c;
ld.shared.u32 %_b, <block.slot>; ld.param.u64 %_A, <contexts>; mad.wide.u32 %_A, %_a, %_b, %_A;
mad.wide.u32 %_C, %_i, 4, %_A; mul.wide.u32 %_D, %_T, 4;
cvt.u64.u32 %_B, %_c; add.u64 %_A, %_A, %_B;
)";

// After kFindContext. Leaves in %_B where the thread's site is noted; zero means it has finished.
const std::string_view routine::kFindPoint = R"(
ld.param.u32 %_a, <slots>; mad.lo.u32 %_a, %_a, <slot_bytes>, <header_bytes>;
ld.shared.u32 %_b, <block.slot>; mad.lo.u32 %_a, %_b, %_T, %_a; add.u32 %_a, %_a, %_i;
ld.param.u64 %_B, <state>; mad.wide.u32 %_B, %_a, 1, %_B;
)";

// Numbers the threads that have not exited, in %_i and %_T.
const std::string_view routine::kBeginSharedSave = R"(
atom.shared.add.u32 %_i, <block.leavers>, 1; barrier.sync 0; ld.shared.u32 %_T, <block.leavers>;
)";

// Threads %_i of %_T copy %_count bytes of the shared variable #0, with the instructions #1. These
// move %_a to %_d between [%_g] and [%_B]. Advances %_A.
const std::string_view routine::kCopyShared = R"(
shl.b32 %_e, %_i, 4;
$_copy?:
setp.ge.u32 %_q, %_e, %_count; @%_q bra $_copied?;
mov.u32 %_g, #0; add.u32 %_g, %_g, %_e; mad.wide.u32 %_B, %_e, 1, %_A;
#1
mad.lo.u32 %_e, %_T, 16, %_e; bra $_copy?;
$_copied?:
mad.wide.u32 %_A, %_count, 1, %_A;
)";

// Copies the #2 bytes of the local variable #0, with the instructions #1. These move %_a between
// [%_B] and [%_C]. Advances %_C.
const std::string_view routine::kCopyLocal = R"(
mov.u64 %_B, #0; mov.u32 %_e, 0;
$_copy?:
#1
add.u64 %_B, %_B, 4; add.u64 %_C, %_C, %_D;
add.u32 %_e, %_e, 4; setp.lt.u32 %_q, %_e, #2; @%_q bra $_copy?;
)";

// Frees the slot once every thread has what it held.
const std::string_view routine::kResumed = R"(
barrier.sync 0;
[!l] @%_leads fence.acq_rel.gpu;
ld.shared.u32 %_a, <block.slot>; ld.param.u64 %_A, <state>;
<find_slot>
@%_leads st.volatile.global.u32 [%_B], 0;
)";

bool Code::keeps(std::string_view& line) const {
  const std::map<char, bool> traits = {{'l', traits_.loops},    {'p', traits_.parks},
                                       {'s', traits_.switches}, {'t', traits_.together},
                                       {'b', traits_.barriers}, {'a', traits_.in_flight},
                                       {'f', traits_.free}};
  bool kept = true;
  for (; line.starts_with('['); line.remove_prefix(line.find(']') + 1)) {
    const bool negated = line[1] == '!';
    kept = kept && traits.at(line[negated ? 2 : 1]) != negated;
  }
  return kept && !line.empty();
}

// NOLINTNEXTLINE(misc-no-recursion): no routine includes itself
void Code::expand(std::string_view routine, std::initializer_list<std::string> arguments) {
  const std::string unique = "_" + std::to_string(++expansions_);
  while (!routine.empty()) {
    std::string_view line = routine.substr(0, routine.find('\n'));
    routine.remove_prefix(std::min(line.size() + 1, routine.size()));
    if (!keeps(line)) continue;
    for (size_t i = 0; i < line.size(); ++i) {
      if (line[i] == '#') {
        text_ += arguments.begin()[line[++i] - '0'];
      } else if (line[i] == '?') {
        text_ += unique;
      } else if (line[i] == '<') {
        const std::string name(line.substr(i + 1, line.find('>', i) - i - 1));
        const std::string& value = names().at(name);
        value.starts_with('\n') ? expand(value, {}) : verbatim(value);
        i += name.size() + 1;
      } else {
        text_ += line[i];
      }
    }
    text_ += '\n';
  }
}

}  // namespace gpurt::ptx
