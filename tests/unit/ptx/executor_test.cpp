// SPDX-License-Identifier: MIT
//
// What only the CPU device promises, and PTX that nvcc does not write for sm_75. The instructions'
// results are otherwise tested in tests/cuda/isa.
#include <gtest/gtest.h>

#include <cfenv>
#include <iterator>
#include <optional>
#include <random>
#include <sstream>

#include "drivers/cpu/exec/program.h"

namespace gpurt::exec {
namespace {

using Kind = Fault::Kind;
using Progress = Launch::Progress;
using Words = std::vector<uint32_t>;

constexpr std::string_view kHeader = ".version 9.0 .target sm_80 .address_size 64\n";

// A kernel whose `body` is on line 2. `out` points to the words, and `mine` to the thread's own,
// which gets the final value of x.
std::string kernel(const std::string& body, const std::string& before = "") {
  return std::string(kHeader) + before +
         ".entry k(.param .u64 words) { .reg .b64 out, mine, w; .reg .b32 id, x, y; .reg .b16 h;"
         ".reg .pred p; ld.param.u64 out, [words]; mad.lo.u32 id, %ctaid.x, %ntid.x, %tid.x;"
         "mad.wide.u32 mine, id, 4, out; mov.b32 x, 0;" +
         body + "st.global.b32 [mine], x; }";
}

class Executor : public testing::Test, public AddressMap {
 protected:
  Range find(uint64_t address) const override {
    for (const Range range : {Range{uint64_t(&words_), uint64_t(&words_ + 1), writable_},
                              Range{uint64_t(&variables_), uint64_t(&variables_ + 1), true}})
      if (address >= range.begin && address < range.end) return range;
    return {};
  }

  void load(const std::vector<std::string>& units) {
    program_.emplace(units, [this](size_t size, size_t) {
      return size <= sizeof variables_ ? &variables_ : nullptr;
    });
  }

  std::unique_ptr<Launch> start(uint32_t blocks, uint32_t threads) {
    const std::array<void*, 1> parameters = {&words_};
    const LaunchConfig config = {
        .grid = {blocks}, .block = {threads}, .parameters = as_bytes(std::span(parameters))};
    return std::make_unique<Launch>(*program_->find_kernel("k"), config, *this);
  }

  static Fault finish(Launch& launch) {
    while (launch.step() != Progress::kFinished) {
    }
    return launch.fault();
  }

  Fault run(const std::string& text, uint32_t blocks = 1, uint32_t threads = 32) {
    load({text});
    return finish(*start(blocks, threads));
  }

  Words results(const std::string& text, uint32_t blocks, uint32_t threads) {
    EXPECT_EQ(run(text, blocks, threads).message, "");
    return {words_.begin(), words_.begin() + size_t{blocks} * threads};
  }

  uint32_t result(const std::string& body) { return results(kernel(body), 1, 1)[0]; }

  std::string load_error(const std::string& text) {
    try {
      load({text});
    } catch (const ptx::Error& error) {
      return error.what();
    }
    return "";
  }

  alignas(256) std::array<std::byte, 256> variables_ = {};
  bool writable_ = true;  // also keeps the two ranges apart
  alignas(256) std::array<uint32_t, 128> words_ = {};
  std::optional<Program> program_;
};

TEST_F(Executor, DescribesKernelsAndVariables) {
  load({std::string(kHeader) +
        ".const .s16 grid[2][2] = {{1}, {-3, 4}}; .shared .u32 used[3], unused[99];"
        ".func f { .reg .u32 a; mov.u32 a, used; }"
        ".entry k(.param .u8 a, .param .align 16 .b8 b[20], .param .u64 .ptr .align 64 c)"
        ".maxntid 8, 4 { .shared .u64 own; call f; }"});
  const Kernel& found = *program_->find_kernel("k");
  EXPECT_EQ(found.parameters[1].offset, 16u);
  EXPECT_EQ(found.parameters[2].offset, 40u);
  EXPECT_EQ(found.parameter_bytes, 48u);
  EXPECT_EQ(found.static_shared_bytes, 20u);
  EXPECT_EQ(found.max_threads, 32u);
  EXPECT_EQ(program_->find_kernel("f"), nullptr);
  const auto* grid = static_cast<int16_t*>(program_->find_variable("grid")->address);
  EXPECT_EQ(std::vector(grid, grid + 4), (std::vector<int16_t>{1, 0, -3, 4}));
}

TEST_F(Executor, LinksUnits) {
  load({kernel("call (x), plus, (id); ld.global.u32 y, [base]; add.u32 x, x, y;",
               ".extern .global .u32 base; .extern .func (.reg .u32 r) plus(.reg .u32 a);"),
        std::string(kHeader) +
            ".visible .global .u32 base = 100;"
            ".visible .func (.reg .u32 r) plus(.reg .u32 a) { add.u32 r, a, 5; }"});
  EXPECT_FALSE(finish(*start(1, 2)));
  EXPECT_EQ(words_[1], 106u);
}

TEST_F(Executor, RefusesBadPrograms) {
  EXPECT_EQ(load_error(kernel("add.u32 x, x, nothing;")), "PTX line 2: nothing is not declared");
  EXPECT_EQ(load_error(kernel("bra x;")), "PTX line 2: x is not a label");
  EXPECT_EQ(load_error(kernel(".shared .b8 big[100000];")),
            "PTX line 2: k needs more than 98304 bytes of shared memory");
  EXPECT_THROW(load({kernel("", ".global .b8 big[1000];")}), std::bad_alloc);
}

TEST_F(Executor, RefusesAnInstructionOnlyWhereItIsReached) {
  const std::string text = kernel(
      "setp.eq.u32 p, id, 5; @p tex.1d.v4.u32.s32 {x, x, x, x}, [t, {y}];", ".global .texref t;");
  EXPECT_FALSE(run(text, 1, 5));
  const Fault fault = run(text, 1, 6);
  EXPECT_EQ(fault.kind, Kind::kUnsupported);
  EXPECT_EQ(fault.message,
            "the CPU device does not support the instruction tex.1d.v4.u32.s32 (kernel k, block: "
            "[0,0,0], thread: [5,0,0], PTX line 2)");
  EXPECT_EQ(run(kernel("add.novel.u32 x, x, 1;")).kind, Kind::kUnsupported);
  EXPECT_EQ(run(kernel("call missing;", ".extern .func missing;")).kind, Kind::kUnsupported);
}

TEST_F(Executor, FaultsOnBadAddresses) {
  for (const char* body :
       {"ld.global.u32 x, [0];", "ld.u32 x, [mine+388];", "st.u32 [mine+-4], x;",
        "ld.v2.u32 {x, y}, [out+512];", "atom.add.u32 x, [out+512], 1;", "ld.shared.u32 x, [id];",
        ".shared .u32 s; st.shared.u32 [s+-4], x;", ".local .u32 l; ld.local.u32 x, [l+4];",
        "mul.wide.u32 w, id, 0x80000000; add.u64 w, w, out; ld.u8 x, [w];", "call out, ();"})
    EXPECT_EQ(run(kernel(body)).kind, Kind::kIllegalAddress) << body;
  EXPECT_FALSE(run(kernel("ld.u32 x, [mine+384];")));
  EXPECT_EQ(run(kernel("ld.u32 x, [mine+2];")).kind, Kind::kMisalignedAddress);
  EXPECT_EQ(run(kernel("ld.v2.u32 {x, y}, [mine];")).kind, Kind::kMisalignedAddress);
  writable_ = false;
  EXPECT_EQ(run(kernel("")).kind, Kind::kIllegalAddress);
}

TEST_F(Executor, IgnoresTheAddressesOfInactiveLanes) {
  EXPECT_FALSE(run(kernel("setp.eq.u32 p, id, 7; selp.b64 w, out, 1, p; @p ld.u32 x, [w];")));
}

TEST_F(Executor, EndsRunawayRecursionAndDeadlock) {
  EXPECT_EQ(run(kernel("call f;", ".func f { call f; }")).kind, Kind::kStackOverflow);
  const Fault fault = run(kernel("shr.u32 y, id, 5; bar.sync y;"), 1, 64);
  EXPECT_EQ(fault.kind, Kind::kTrap);
  EXPECT_TRUE(fault.message.starts_with("deadlock"));
}

TEST_F(Executor, ABarrierDoesNotWaitForThreadsThatLeft) {
  EXPECT_EQ(results(kernel("setp.gt.u32 p, id, 2; @p ret; bar.red.popc.u32 x, 0, !p;"), 1, 96)[0],
            3u);
}

TEST_F(Executor, AShuffleReadsZeroFromALaneThatTakesNoPart) {
  EXPECT_EQ(results(kernel("shfl.sync.idx.b32 y, 7, 0, 31, -1; setp.lt.u32 p, id, 2;"
                           "@p shfl.sync.down.b32 x, y, 1, 31, 3;"),
                    1, 3),
            (Words{7, 0, 0}));
}

TEST_F(Executor, LanesReconvergeWhateverTheOrderOfTheCode) {
  EXPECT_EQ(results(kernel("mov.u32 y, id; bra head;"
                           "after: activemask.b32 x; bra done;"
                           "body: sub.u32 y, y, 1;"
                           "head: setp.ne.u32 p, y, 0; @p bra body; bra after; done:"),
                    1, 32),
            Words(32, ~0u));
}

TEST_F(Executor, ALaneMaySpinOnPlainLoadsForItsNeighbour) {
  EXPECT_EQ(results(kernel("setp.eq.u32 p, id, 1; @p bra set;"
                           "spin: ld.u32 x, [out+4]; setp.eq.u32 p, x, 0; @p bra spin; bra done;"
                           "set: mov.u32 x, 9; done:"),
                    1, 2),
            Words(2, 9));
}

TEST_F(Executor, BlocksMayWaitForLaterOnesOnOneWorker) {
  words_[100] = 1;
  const Words got = results(kernel("spin: ld.volatile.u32 x, [mine+4]; setp.eq.u32 p, x, 0;"
                                   "@p bra spin; add.u32 x, x, 1;"),
                            100, 1);
  EXPECT_EQ(got[0], 101u);
}

TEST_F(Executor, ReportsPolling) {
  load({kernel("spin: ld.acquire.sys.u32 x, [out]; setp.eq.u32 p, x, 0; @p bra spin;")});
  const auto released = start(1, 64);
  EXPECT_EQ(released->step(), Progress::kPolling);
  words_[0] = 1;
  EXPECT_FALSE(finish(*released));
  EXPECT_EQ(released->step(), Progress::kDrained);
}

TEST_F(Executor, AnEndlessKernelStillReturnsFromEachStep) {
  load({kernel("again: bra again;")});
  EXPECT_EQ(start(1, 1)->step(), Progress::kRan);
}

TEST_F(Executor, KeepsTheHostsRoundingModeApart) {
  std::fesetround(FE_UPWARD);
  const uint32_t sum = result("add.rn.f32 x, 0f3F800000, 0f30000000; add.rm.f32 y, x, x;");
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(sum, 0x3f800000u);
}

TEST_F(Executor, RunsInstructionsOfLaterArchitectures) {
  EXPECT_EQ(results(kernel("redux.sync.add.u32 x, id, -1;"), 1, 32), Words(32, 496));
  EXPECT_EQ(result("cvt.rn.bf16x2.f32 x, 1.0, 0f3F818000;"), 0x3f80'3f82u);
  EXPECT_EQ(result("cvt.rna.tf32.f32 x, 0f3F801000;"), 0x3f80'2000u);
  EXPECT_EQ(result("cvt.rn.satfinite.e4m3x2.f32 h, 1000.0, -1.0; cvt.u32.u16 x, h;"), 0x7eb8u);
  // 1.5 * (1 + 1/128) is a tie, which only the tiny addend breaks.
  EXPECT_EQ(result("fma.rn.bf16 h, 0x3fc0, 0x3f81, 0x8080; cvt.u32.u16 x, h;"), 0x3fc1u);
  EXPECT_EQ(result("max.NaN.f32 y, 1.0, 0f7FC00000; set.nan.u32.f32 x, y, y;"), ~0u);
  EXPECT_EQ(result("bmsk.clamp.b32 x, 28, 8;"), 0xf000'0000u);
  EXPECT_EQ(result("szext.wrap.s32 x, 0x1c, 36;"), uint32_t(-4));
  words_[4] = 0x11223344;
  EXPECT_EQ(result(".shared .u32 s; cp.async.ca.shared.global [s], [out+16], 4, 3;"
                   "cp.async.wait_all; ld.shared.u32 x, [s];"),
            0x223344u);
}

TEST_F(Executor, RunsFormsThatCompilersSeldomWrite) {
  EXPECT_EQ(results(kernel("list: .branchtargets a, b, c; brx.idx id, list;"
                           "a: add.u32 x, x, 1; b: add.u32 x, x, 10; c:"),
                    1, 3),
            (Words{11, 10, 0}));
  EXPECT_EQ(result(".reg .v2 .u32 v; mov.v2.u32 v, {3, 4}; mov.v2.u32 v, {v.y, v.x};"
                   "mad.lo.u32 x, v.x, 10, v.y;"),
            43u);
  EXPECT_EQ(result("mov.u32 x, 1; { .reg .u32 x; mov.u32 x, 2; }"), 1u);
  EXPECT_EQ(result("alloca.u64 w, 4000; st.local.u32 [w+3996], 7; ld.local.u32 x, [w+3996];"), 7u);
}

// Swaps words of a kernel for others of its own, which keeps most mutants near enough to valid.
TEST_F(Executor, MutatedProgramsFailCleanly) {
  const std::string seed = kernel(
      " .shared .align 8 .b8 s [ 64 ] ; .local .u32 l [ 4 ] ; .param .b32 a ; top : "
      " ld .global .v2 .u32 { x , y } , [ g + 8 ] ; cvt .rn .f16 .s32 h , x ; st .shared .u16 [ s "
      "] , h ; "
      " shfl .sync .down .b32 x | p , y , 1 , 31 , -1 ; @ p atom .add .u64 w , [ out ] , w ; "
      " st .param .b32 [ a ] , x ; call ( y ) , f , ( a ) ; mov .b64 w , { x , y } ; bar .sync 0 ; "
      " div .s64 w , w , -1 ; setp .lt .f32 p , x , 1.5 ; @ ! p bra top ; st .local .u8 [ l + 3 ] "
      ", x ; ",
      " .global .u64 g [ 2 ] = { 1 , f } ; "
      " .func ( .reg .b32 r ) f ( .param .b32 b ) { ld .param .b32 r , [ b ] ; ret ; } ");
  std::istringstream stream(seed);
  const std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
  ASSERT_EQ(load_error(seed), "");

  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat
  int loaded = 0;
  for (int round = 0; round < 3000; ++round) {
    std::vector<std::string> mutant = words;
    for (int i = 0; i <= round % 2; ++i)
      mutant[random() % words.size()] = words[random() % words.size()];
    std::string text;
    for (const std::string& word : mutant) text += word + " ";
    try {
      if (!load_error(text).empty() || !program_->find_kernel("k")) continue;
    } catch (const std::bad_alloc&) {
      continue;
    }
    ++loaded;
    start(1, 40)->step();
  }
  EXPECT_GT(loaded, 100);
}

}  // namespace
}  // namespace gpurt::exec
