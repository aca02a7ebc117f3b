// SPDX-License-Identifier: MIT
#include "ptx/analysis.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "kernel.h"

namespace gpurt::test {
namespace {

using ptx::Commit;
using Pointers = std::set<ptx::Pointer>;

struct Analysed {
  explicit Analysed(const std::string& text)
      : module(ptx::parse(text)), result(module, *ptx::find_function(module, "k")) {}
  const ptx::Analysis* operator->() const { return &result; }
  Commit of_last_store() const { return result.commits[result.commits.size() - 2]; }

  ptx::Module module;
  ptx::Analysis result;
};

std::string refusal_of(const std::string& text) {
  try {
    const Analysed accepted(text);
  } catch (const ptx::Refusal& refusal) {
    return refusal.reason;
  }
  return "";
}

// A loop that ends by t, which one thread gets and tells the others.
std::string through_shared(const std::string& get) {
  return ".shared .u32 s; a:" + get +
         "st.shared.u32 [s], t; bar.sync 0; ld.shared.u32 i, [s]; setp.lt.u32 p, i, n; @p bra a;";
}

TEST(Analysis, RefusesWhatItDoesNotUnderstandOrCannotDrain) {
  const std::string reads_grid = ".func f() { .reg .b32 b; mov.u32 b, %ctaid.x; }";
  const std::pair<std::string, const char*> cases[] = {
      {kernel_with("griddepcontrol.wait;"), "uses griddepcontrol.wait (line 3)"},
      {kernel_with("barrier.cluster.arrive;"), "uses barrier.cluster"},
      {kernel_with("mov.u32 t, %envreg1;"), "uses %envreg1"},
      {kernel_with("cp.async.bulk.commit_group;"), "uses cp.async.bulk"},
      {kernel_with("call f;", ".extern .func f();"), "not in its module"},
      {kernel_with("call f;", reads_grid), "reads %ctaid.x"},
      {kernel_with("mov.u64 w, f;", ".func f() {}"), "uses f"},
      {kernel_with("ld.global.u32 t, [g];", ".extern .global .u32 g;"), "not a variable of its"},
      {kernel_with("list: .branchtargets a; brx.idx t, list; a:"), "through a pointer"},
      {kernel_with("bra nowhere;"), "label"},
      {kernel_with("vote.all.pred p, q;", "", "sm_52"), "keep in step"},
      {kernel_with("a: ld.acquire.gpu.u32 t, [v]; setp.eq.u32 p, t, 0; @p bra a;"), "wait"},
      {kernel_with("a: atom.cas.b32 t, [v], 0, 1; setp.ne.u32 p, t, 0; @p bra a;"), "wait"},
      {kernel_with("a: membar.gl; ld.cg.u32 t, [v]; setp.eq.u32 p, t, 0; @p bra a;"), "wait"},
      {kernel_with("a: ld.global.cg.u32 t, [v]; setp.eq.u32 p, t, 0; @p bra a;"), "wait"},
      {kernel_with(through_shared("atom.add.u32 t, [v], 0;")), "wait"},
      {kernel_with(through_shared("atom.add.u32 t, [v], 1;") + "red.add.u32 [v], -1;"), "wait"},
      {kernel_with(".shared .u32 s; a: ld.volatile.global.u32 t, [v]; red.shared.add.u32 [s], t;"
                   "bar.sync 0; ld.shared.u32 i, [s]; setp.lt.u32 p, i, n; @p bra a;"),
       "wait"},
      {kernel_with("call f;", ".func f() { membar.gl; }"), "wait"},
  };
  for (const auto& [text, reason] : cases)
    EXPECT_NE(refusal_of(text).find(reason), std::string::npos) << text;
  EXPECT_EQ(refusal_of(kernel_with(loop_of("atom.max.u32 t, [v], 1; add.u32 x, x, t;"))), "");
  EXPECT_EQ(refusal_of(kernel_with(through_shared("atom.add.u32 t, [v], 1;"))), "");
  EXPECT_EQ(refusal_of(kernel_with("", "", "sm_52")), "");
}

TEST(Analysis, SomeKernelsOnlyDrain) {
  for (const char* step : {"bar.sync 1, 64;", "mov.u32 t, %smid;", "mov.u32 t, %clock;",
                           "ld.volatile.shared.u32 t, [s]; setp.eq.u32 q, t, 0; @q bra again;"}) {
    const Analysed kernel(kernel_with(loop_of(step), ".shared .u32 s;"));
    EXPECT_NE(kernel->no_flush, "") << step;
    EXPECT_NE(kernel->no_switch, "") << step;
  }
  EXPECT_EQ(Analysed(kernel_with(""))->no_switch, "has no loop");

  const Analysed large(kernel_with(".local .b8 stack[2048];" + loop_of("")));
  EXPECT_EQ(large->no_flush, "");
  EXPECT_NE(large->no_switch, "");
}

TEST(Analysis, ACarryCannotBeSaved) {
  const std::string set = "add.cc.u32 t, x, 1;";
  const std::string use = "addc.cc.u32 x, x, t;";
  EXPECT_EQ(Analysed(kernel_with(loop_of(set + use + use)))->no_switch, "");
  for (const std::string& body :
       {set + loop_of(use), loop_of(set + "bar.sync 0;" + use), loop_of("@p " + set + use)}) {
    const Analysed kernel(kernel_with(body));
    EXPECT_NE(kernel->no_switch.find("carry"), std::string::npos) << body;
    EXPECT_EQ(kernel->no_flush, "") << body;
  }
}

TEST(Analysis, ThreadsAreInLockstepUnlessTheyMayPartAtAWait) {
  const std::string own = "setp.lt.u32 q, id, n;";
  for (const std::string wait : {"bar.sync 0;", "shfl.sync.bfly.b32 x, x, 1, 31, -1;"}) {
    const std::string together[] = {
        even_loop_of(wait), "setp.eq.u32 q, t, 3; @q ret;" + even_loop_of(wait),
        even_loop_of(own + "@q bra on; ld.global.u32 x, [theirs]; on:" + wait),
        "own: add.u32 x, x, 5;  setp.lt.u32 q, x, n; @q bra own;" + even_loop_of(wait),
        even_loop_of(wait) + own + "@q ret;"};
    for (const std::string& body : together)
      EXPECT_TRUE(Analysed(kernel_with(body))->in_lockstep) << body;

    const std::string apart[] = {
        own + "@q ret;" + even_loop_of(wait),
        own + "@q " + wait,
        even_loop_of(own + "@q bra on;" + wait + "on:"),
        even_loop_of(wait + own + "@q bra out;") + "out:",
        own + "@q add.u32 n, n, 1;" + even_loop_of(wait),
        own + "@q bra on; mov.u32 n, 7; on:" + even_loop_of(wait),
        own + "@q bra far; on:" + even_loop_of(wait) + "ret; far: mov.u32 n, 7; bra on;",
        "mov.u32 t, 0; own: add.u32 t, t, 1; setp.lt.u32 q, t, id; @q bra own; mov.u32 n, t;" +
            even_loop_of(wait),
        even_loop_of(wait + "mov.u32 n, t; mov.u32 t, %laneid;"),
        "ld.global.u32 n, [v];" + even_loop_of(wait),
        "add.cc.u32 x, x, x; addc.u32 n, n, 0;" + even_loop_of(wait)};
    for (const std::string& body : apart)
      EXPECT_FALSE(Analysed(kernel_with(body))->in_lockstep) << body;
  }
}

TEST(Analysis, LanesThatCooperateExitEarlyAndCannotCommit) {
  const std::string shuffle = "shfl.sync.bfly.b32 x, x, 1, 31, -1;";
  const std::string early = "setp.gt.u32 q, id, n; @q ret;";
  EXPECT_TRUE(Analysed(kernel_with(early + even_loop_of("bar.sync 0;")))->loops);
  EXPECT_TRUE(Analysed(kernel_with(even_loop_of(shuffle)))->loops);
  const Analysed plain(kernel_with(early + even_loop_of(shuffle)));
  EXPECT_FALSE(plain->loops);
  EXPECT_EQ(plain->no_flush, "");
  const Analysed atomic(kernel_with(even_loop_of(shuffle + "red.add.u32 [v], 1;")));
  EXPECT_NE(atomic->no_flush, "");
  EXPECT_EQ(atomic->no_switch, "");
}

TEST(Analysis, TracesAddressesToParametersAndVariables) {
  const Analysed kernel(kernel_with(
      ".reg .b64 a, b; ld.global.u32 t, [theirs]; mad.wide.u32 a, t, 4, theirs; ld.u32 x, [a];"
      "st.u32 [g+4], x; mov.u64 b, s; cvta.shared.u64 b, b; st.u32 [b], x;",
      ".global .u32 g[2]; .shared .u32 s;"));
  EXPECT_TRUE(kernel->traced);
  EXPECT_EQ(kernel->read, (Pointers{{1, 0}}));
  EXPECT_EQ(kernel->written, (Pointers{{0, 0}, {3, 0}}));
  EXPECT_EQ(kernel.of_last_store(), Commit::kIfAliased);
  EXPECT_EQ(std::ranges::count(kernel->commits, Commit::kIfAliased), 2);

  const Analysed either(kernel_with(".reg .b64 a; selp.b64 a, mine, theirs, p; ld.u32 x, [a];"));
  EXPECT_EQ(either->read, (Pointers{{0, 0}, {1, 0}}));
}

TEST(Analysis, AnAddressOfUnknownOriginMakesEveryStoreFinal) {
  for (const char* body : {"ld.global.u64 w, [theirs]; ld.global.u32 x, [w];",
                           "mov.b64 w, {t, i}; add.u64 w, w, theirs; ld.global.u32 x, [w];",
                           "tex.1d.v4.u32.s32 {x, t, i, n}, [v, {id}];"}) {
    const Analysed kernel(kernel_with(body));
    EXPECT_FALSE(kernel->traced) << body;
    EXPECT_EQ(kernel.of_last_store(), Commit::kAlways) << body;
  }
}

TEST(Analysis, SavesOnlyLiveRegistersThatDifferBetweenBlocks) {
  const Analysed kernel(kernel_with(loop_of("mul.lo.u32 t, x, x; add.u32 x, x, t;")));
  ASSERT_EQ(kernel->sites.size(), 1U);
  EXPECT_EQ(kernel->register_bytes, 16U);  // mine, x and i
}

}  // namespace
}  // namespace gpurt::test
