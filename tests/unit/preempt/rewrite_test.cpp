// SPDX-License-Identifier: MIT
// Rewritten kernels on the CPU device's executor, where the test decides when they are stopped.
#include "ptx/rewrite.h"

#include <gtest/gtest.h>

#include <cstring>

#include "drivers/cpu/exec/program.h"
#include "kernel.h"

namespace gpurt::test {
namespace {

constexpr uint32_t kBlocks = 3;
constexpr uint32_t kBlockThreads = 64;
constexpr ptx::RewriteOptions kSwitching{.switches = true, .stride = 64};
constexpr ptx::RewriteOptions kFlushing{.flush = true, .stride = 64};

class Rewrite : public testing::Test, public exec::AddressMap {
 protected:
  using Words = std::array<uint32_t, size_t{kBlocks} * kBlockThreads>;

  // The first round is stopped at the first look after its last block has begun. Returns the
  // report.
  ptx::Report expect_same(const std::string& body, uint32_t count,
                          const ptx::RewriteOptions& options, uint32_t flags = 0) {
    const std::string text = kernel_with(body);
    memory_ = {};
    run(text, {kBlocks / rows_, rows_}, count, {});
    const Words expected = memory_.out;
    EXPECT_NE(expected, Words{}) << body;

    const ptx::Rewritten kernel = ptx::rewrite(ptx::parse(text), "k", options).value();
    EXPECT_LE(kernel.context_bytes(kBlockThreads, 0) * kBlocks, sizeof memory_.contexts);
    ptx::Round round{};
    round.state = uint64_t(&memory_.state);
    round.contexts = uint64_t(&memory_.contexts);
    round.blocks = round.slots = round.stop_from = kBlocks;
    round.grid[0] = kBlocks / rows_;
    round.grid[1] = rows_;
    round.grid[2] = 1;
    round.chunk = chunk_;
    round.flags = flags | (options.flush ? ptx::kMayFlush : ptx::kMaySwitch);
    round.flush_ns = UINT32_MAX;
    memory_ = {};
    for (round.number = 1; round.number <= 3; ++round.number) {
      round.request = round.number == 1 ? uint64_t(&memory_.request) : 0;
      round.report = round.number == 3 ? uint64_t(&memory_.report) : 0;
      run(kernel.text, {kernel.loops ? kBlocks : 2 * kBlocks}, count, round);
    }
    EXPECT_EQ(memory_.out, expected) << body << " with " << count;
    return memory_.report;
  }

  uint32_t rows_ = 1;
  uint32_t chunk_ = 1;

 private:
  exec::Range find(uint64_t /*address*/) const override {
    return {uint64_t(&memory_), uint64_t(&memory_ + 1), true};
  }

  void run(const std::string& text, exec::Dim3 grid, uint32_t count, const ptx::Round& round) {
    const exec::Program program(std::span(&text, 1),
                                [this](size_t, size_t) { return &memory_.variables; });
    const struct {
      void* out;
      void* in;
      uint32_t count;
      ptx::Round round;
    } parameters{&memory_.out, &memory_.in, count, round};
    exec::Launch launch(*program.find_kernel("k"),
                        {.grid = grid,
                         .block = {kBlockThreads},
                         .parameters = std::as_bytes(std::span(&parameters, 1))},
                        *this);
    while (launch.step() != exec::Launch::Progress::kFinished) {
    }
    ASSERT_EQ(launch.fault().message, "");
  }

  struct alignas(256) {
    std::array<char, 1024> state;
    std::array<char, 32768> contexts;
    std::array<char, 256> variables;
    Words out, in;
    ptx::Report report;
    uint32_t request = 1;
  } memory_{};
};

TEST_F(Rewrite, LoopsOfEveryFormKeepTheirCount) {
  const std::string step = "a: mad.lo.u32 x, x, 33, i;";
  const std::string loops[] = {
      "mov.u32 i, n;" + step + "add.s32 i, i, -1; setp.ne.s32 p, i, 0; @p bra a;",
      "mov.u32 i, -7;" + step + "add.s32 i, i, 3; setp.lt.s32 p, i, n; @p bra a;",
      "mov.u32 i, 0;" + step + "add.s32 i, i, 1; setp.gt.u32 p, i, n; @!p bra a;",
      "mov.u32 i, n;" + step + "add.s32 i, i, -2; setp.le.s32 p, -5, i; @p bra a;",
      "mov.u32 i, 0;" + step + "add.s32 t, i, 1; setp.eq.s32 p, t, n; mov.u32 i, t; @!p bra a;",
      "mov.u32 i, 0;" + step + "add.s32 i, i, -1; add.s32 t, n, i; setp.ne.s32 p, t, 0; @p bra a;",
      "cvt.u64.u32 w, n;" + step + "add.s64 w, w, -1; setp.gt.s64 p, w, 0; @p bra a;",
      // These only look counted.
      "mov.u32 i, 0;" + step + "setp.lt.u32 p, i, n; add.s32 i, i, 1; @p bra a;",
      "mov.u32 i, 0;" + step + "add.s32 i, i, 2; add.s32 n, n, 1; setp.lt.s32 p, i, n; @p bra a;",
      "mov.u32 i, n;" + step + "add.s32 i, i, -1; setp.lt.u32 p, i, 100000; @p bra a;",
      "mov.u32 i, 0;" + step + "and.b32 t, x, 1; setp.eq.u32 q, t, 0; @q bra b; add.u32 x, x, 5;" +
          "b: add.s32 i, i, 1; setp.ge.u32 q, i, n; @q bra c; bra a; c:",
  };
  for (const std::string& loop : loops) {
    for (const uint32_t count : {1, 8, 9, 10, 17, 18, 19, 33}) expect_same(loop, count, kSwitching);
    EXPECT_GT(expect_same(loop, 1000, kSwitching).switched, 0U) << loop;
  }
}

TEST_F(Rewrite, StripsOfEveryLengthKeepEachLanesCount) {
  constexpr ptx::RewriteOptions kSeveralPasses{.switches = true, .stride = 600};
  const std::string body = "add.u32 n, n, id;" + loop_of("mad.lo.u32 x, x, 33, i;");
  for (const uint32_t count : {1, 150}) expect_same(body, count, kSeveralPasses);
}

TEST_F(Rewrite, LanesThatShareVolatileMemoryGetEqualStrips) {
  const std::string body =
      ".shared .u32 s[64]; .reg .b32 a, b; mov.u32 t, s; mad.lo.u32 a, i, 4, t;"
      "xor.b32 b, i, 1; mad.lo.u32 b, b, 4, t; and.b32 t, i, 1; add.u32 n, n, t;" +
      even_loop_of(
          "st.volatile.shared.u32 [a], x; ld.volatile.shared.u32 t, [b]; mad.lo.u32 x, x, 6, t;");
  for (const uint32_t count : {33, 64, 65, 66, 129}) expect_same(body, count, {.switches = true});
}

TEST_F(Rewrite, SwitchKeepsEveryKindOfState) {
  const std::string body =
      ".local .align 4 .b8 stack[8]; .shared .align 4 .b8 tile[256]; .reg .f64 d;"
      "st.local.u32 [stack+4], id; mov.u32 t, tile; mad.lo.u32 t, i, 4, t; st.shared.u32 [t], id;"
      "cvt.u16.u32 h, id; cvt.rn.f64.u32 d, id; setp.lt.u32 q, i, 7; mul.wide.u32 w, id, -1;" +
      loop_of("mad.lo.u32 x, x, 33, i;") +
      "ld.shared.u32 i, [t]; add.u32 x, x, i; ld.local.u32 i, [stack+4]; add.u32 x, x, i;"
      "cvt.u32.u16 i, h; add.u32 x, x, i; cvt.rzi.u32.f64 i, d; add.u32 x, x, i; @q not.b32 x, x;"
      "mov.b64 {t, i}, w; add.u32 x, x, i;";
  EXPECT_GT(expect_same(body, 1000, kSwitching).switched, 0U);
}

TEST_F(Rewrite, ThreadsAtABarrierLeaveWithThoseInALoop) {
  const std::string exchange =
      ".shared .u32 s; setp.gt.u32 q, i, 40; @q ret; setp.ge.u32 q, i, 32; @!q bra wait;" +
      loop_of("mad.lo.u32 x, x, 33, i;") +
      "st.shared.u32 [s], i; wait: bar.sync 0; ld.shared.u32 t, [s]; add.u32 x, x, t;";
  EXPECT_GT(expect_same(exchange, 1000, kSwitching).switched, 0U);
  EXPECT_GT(expect_same(exchange, 1000, kFlushing).flushed, 0U);
}

TEST_F(Rewrite, BarriersSurviveTheCopyingOfTheirLoop) {
  const std::string before =
      ".shared .u32 s[64]; .reg .b32 a, b; mov.u32 t, s;"
      "mad.lo.u32 a, i, 4, t; xor.b32 i, i, 33; mad.lo.u32 b, i, 4, t;";
  const std::string swap =
      "st.shared.u32 [a], x; bar.sync 0; ld.shared.u32 t, [b]; mad.lo.u32 x, x, 6, t; bar.sync 0;";
  const std::string branch = "setp.lt.u32 q, x, t; @q bra on; not.b32 x, x; on:";
  // In lockstep, and with one warp that has fewer rounds than the other.
  for (const char* rounds : {"", "and.b32 t, id, 32; add.u32 n, n, t; st.shared.u32 [a], 0;"}) {
    for (const std::string& step : {swap, swap + branch}) {
      const std::string body = before + rounds + even_loop_of(step);
      EXPECT_GT(expect_same(body, 300, kSwitching).switched, 0U);
      EXPECT_GT(expect_same(body, 300, kFlushing).flushed, 0U);
    }
  }
}

TEST_F(Rewrite, ChunksCrossTheRowsOfAGrid) {
  rows_ = kBlocks;
  chunk_ = 2;
  const std::string body =
      "mov.u32 t, %ctaid.y; mad.wide.u32 mine, t, 256, mine;"
      "mov.u32 i, %nctaid.y; mad.lo.u32 x, t, i, 1;";
  expect_same(body, 1, {});
  expect_same(body + "bar.sync 0;", 1, {});
}

TEST_F(Rewrite, OnlyWholeWarpsLeaveWhereLanesCooperate) {
  const std::string loop =
      even_loop_of("shfl.sync.bfly.b32 t, x, 1, 31, -1; mad.lo.u32 x, x, 6, t;");
  for (const std::string& body : {loop, "setp.eq.u32 q, id, 200; @q ret;" + loop}) {
    EXPECT_GT(expect_same(body, 1000, kSwitching).switched, 0U);
    EXPECT_GT(expect_same(body, 1000, kFlushing, ptx::kStoresRepeat).flushed, 0U);
    EXPECT_EQ(expect_same(body, 1000, kFlushing).flushed, 0U);
  }
}

TEST_F(Rewrite, FlushEndsWithTheFirstEffectThatCannotBeRepeated) {
  const std::string loop = loop_of("mad.lo.u32 x, x, 33, i;");
  const std::string store = "st.global.u32 [mine], 1;";
  const std::string atomic = "red.global.add.u32 [theirs], 1;";
  const std::string load = "ld.global.u32 t, [theirs]; add.u32 x, x, t;";
  EXPECT_GT(expect_same(loop + atomic + load, 1000, kFlushing).flushed, 0U);
  EXPECT_EQ(expect_same(atomic + loop + load, 1000, kFlushing, ptx::kStoresRepeat).flushed, 0U);
  EXPECT_EQ(expect_same(store + loop, 1000, kFlushing).flushed, 0U);
  const ptx::Report report = expect_same(store + loop, 1000, kFlushing, ptx::kStoresRepeat);
  EXPECT_EQ(report.stops, 1U);
  EXPECT_GT(report.flushed, 0U);
  EXPECT_GT(report.work_ns, report.lost_ns);
}

}  // namespace
}  // namespace gpurt::test
