// SPDX-License-Identifier: MIT
//
// Prints how many PTX instructions a second, summed over threads, the executor runs on one core.
// Each workload is the body of a loop. Time is the thread's CPU time, so other load matters little.
#include <cstdio>
#include <ctime>
#include <vector>

#include "drivers/cpu/exec/program.h"

namespace {

using namespace gpurt;

constexpr uint32_t kThreads = 256;
constexpr uint32_t kBlocks = 16;
constexpr uint32_t kTurns = 1000;
constexpr double kSeconds = 0.3;

struct Workload {
  const char* name;
  double instructions;  // that a thread runs in the body, on average
  const char* body;
};

constexpr Workload kWorkloads[] = {
    {"integer", 3, "shr.u32 t, x, 7; xor.b32 t, t, x; mad.lo.s32 x, t, 1664525, 1013904223;"},
    {"float", 3, "fma.rn.f32 f, f, 0.5, 1.0; mul.f32 f, f, 0.75; add.f32 f, f, 2.0;"},
    {"divergent", 5,
     "and.b32 t, id, 1; setp.eq.u32 q, t, 0; @q bra even; add.u32 x, x, 3; bra join;"
     "even: xor.b32 x, x, 5; mul.lo.u32 x, x, 3; join:"},
    {"global memory", 3, "ld.global.u32 t, [mine]; add.u32 t, t, i; st.global.u32 [mine], t;"},
    {"shared memory", 6,
     "st.shared.u32 [slot], x; bar.sync 0; xor.b32 t, slot, 148; ld.shared.u32 t, [t];"
     "add.u32 x, x, t; bar.sync 0;"},
    {"shuffle", 2, "shfl.sync.bfly.b32 t, x, 5, 31, -1; add.u32 x, x, t;"},
};

constexpr double kLoopInstructions = 3;

std::string kernel_text(const Workload& workload) {
  return std::string(R"(
    .version 8.0 .target sm_75 .address_size 64
    .entry run(.param .u64 out, .param .u32 turns) {
      .shared .u32 tile[256];
      .reg .u32 id, slot, x, t, i; .reg .u64 mine; .reg .f32 f; .reg .pred p, q;
      mad.lo.u32 id, %ctaid.x, %ntid.x, %tid.x;
      mad.lo.u32 slot, %tid.x, 4, tile;
      ld.param.u64 mine, [out];
      mad.wide.u32 mine, id, 4, mine;
      ld.param.u32 i, [turns];
      mov.u32 x, id;
      mov.f32 f, 1.0;
    loop:
      )") +
         workload.body + R"(
      sub.u32 i, i, 1;
      setp.ne.u32 p, i, 0;
      @p bra loop;
      st.global.u32 [mine], x;
    })";
}

struct Buffer : exec::AddressMap {
  exec::Range find(uint64_t address) const override {
    const exec::Range range = {uint64_t(words.data()), uint64_t(words.data() + words.size()), true};
    return address >= range.begin && address < range.end ? range : exec::Range{};
  }

  std::vector<uint32_t> words = std::vector<uint32_t>(size_t{kBlocks} * kThreads);
};

double cpu_seconds() {
  return double(std::clock()) / CLOCKS_PER_SEC;
}

}  // namespace

int main() {
  Buffer buffer;
  const struct {
    uint32_t* out;
    uint32_t turns;
  } parameters = {buffer.words.data(), kTurns};
  const exec::LaunchConfig config = {
      .grid = {kBlocks}, .block = {kThreads}, .parameters = as_bytes(std::span(&parameters, 1))};

  for (const Workload& workload : kWorkloads) {
    const std::string text = kernel_text(workload);
    const exec::Program program({&text, 1}, nullptr);
    const double start = cpu_seconds();
    int launches = 0;
    for (; cpu_seconds() - start < kSeconds; ++launches) {
      exec::Launch launch(program.kernels()[0], config, buffer);
      while (launch.step() != exec::Launch::Progress::kFinished) {
      }
      if (launch.fault()) {
        (void)std::fprintf(stderr, "%s: %s\n", workload.name, launch.fault().message.c_str());
        return 1;
      }
    }
    const double instructions = double(launches) * kBlocks * kThreads * kTurns *
                                (workload.instructions + kLoopInstructions);
    std::printf("%-14s %5.2fe9 thread-instructions/s\n", workload.name,
                instructions / (cpu_seconds() - start) / 1e9);
  }
}
