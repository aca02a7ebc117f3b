// SPDX-License-Identifier: MIT
#include "shapes.h"

#include <algorithm>

#include "gpu.h"

namespace gpurt::load {
namespace {

constexpr int kStepIters = 16;
constexpr uint32_t kLanes = 32;

constexpr char kBegin[] = R"(
.version 6.3
.target sm_70
.address_size 64

.visible .entry shaped(.param .u64 out, .param .u32 iters)
{
  .reg .pred %more;
  .reg .b32 %block, %thread, %id, %x, %t, %u, %left, %row;
  .reg .b64 %address;

  mov.u32 %block, %ctaid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %id, %block, 256, %thread;
  mov.u32 %x, %id;
  ld.param.u64 %address, [out];
  cvta.to.global.u64 %address, %address;
  mad.wide.u32 %address, %id, 4, %address;
  ld.param.u32 %left, [iters];
  shr.u32 %left, %left, 4;
  max.u32 %left, %left, 1;
)";

constexpr char kRound[] = R"(
  shr.u32 %t, %x, 7;
  xor.b32 %x, %t, %x;
  mad.lo.s32 %x, %x, 1664525, 1013904223;)";

constexpr char kStore[] = "st.global.u32 [%address], %x;";
constexpr char kShuffle[] = "shfl.sync.idx.b32 %x, %x, %u, 31, 0xffffffff;";

// What goes before the loop, at the end of each of its steps, and after it.
struct Parts {
  const char* before;
  const char* between;
  const char* after;
};

Parts parts_of(Shape shape) {
  switch (shape) {
    case kUpdate:
      return {"ld.global.u32 %u, [%address]; add.u32 %u, %u, %id; st.global.u32 [%address], %u;",
              "", "add.u32 %u, %u, %x; st.global.u32 [%address], %u;"};
    case kTiles:
      return {".shared .align 4 .b8 tile[16384];", R"(
  and.b32 %row, %left, 15;
  mov.u32 %t, tile;
  mad.lo.u32 %row, %row, 1024, %t;
  mad.lo.u32 %t, %thread, 4, %row;
  st.shared.u32 [%t], %x;
  bar.sync 0;
  add.u32 %t, %thread, 1;
  and.b32 %t, %t, 255;
  mad.lo.u32 %t, %t, 4, %row;
  ld.shared.u32 %x, [%t];)",
              kStore};
    case kShuffles:
      return {"add.u32 %u, %thread, 1; and.b32 %u, %u, 31;", kShuffle, kStore};
    case kExits:
      return {"setp.lt.s32 %more, %id, 0; @%more ret; add.u32 %u, %thread, 1; and.b32 %u, %u, 31;",
              kShuffle, kStore};
    default:
      return {R"(
  rem.u32 %t, %block, 7;
  mad.lo.u32 %left, %left, %t, %left;
  shr.u32 %left, %left, 2;
  and.b32 %t, %thread, 3;
  add.u32 %left, %left, %t;
  add.u32 %left, %left, 1;)",
              "", "red.global.add.u32 [%address], %x;"};
  }
}

}  // namespace

uint32_t churned(uint32_t x, int iters) {
  for (int i = 0; i < iters; ++i) x = (x ^ (x >> 7)) * 1664525U + 1013904223U;
  return x;
}

std::string ptx_of(Shape shape) {
  const auto [before, between, after] = parts_of(shape);
  std::string text = std::string(kBegin) + before + "\nstep:";
  for (int i = 0; i < kStepIters; ++i) text += kRound;
  return text + between +
         "add.s32 %left, %left, -1; setp.ne.s32 %more, %left, 0; @%more bra step;" + after +
         "ret; }";
}

uint32_t result_of(Shape shape, uint32_t id, int iters, uint32_t launches) {
  const uint32_t steps = std::max(iters / kStepIters, 1);
  const auto passed_round = [&](uint32_t ring) {
    return churned(id - id % ring + (id + steps) % ring, int(steps) * kStepIters);
  };
  switch (shape) {
    case kPlain:
      return churned(id, iters);
    case kUpdate:
      return launches * (id + churned(id, int(steps) * kStepIters));
    case kTiles:
      return passed_round(kThreads);
    case kShuffles:
    case kExits:
      return passed_round(kLanes);
    default:
      return launches *
             churned(id, int(steps * (id / kThreads % 7 + 1) / 4 + id % 4 + 1) * kStepIters);
  }
}

}  // namespace gpurt::load
