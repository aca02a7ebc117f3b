// SPDX-License-Identifier: MIT
// Makes a kernel stoppable. round.h says how the result is run.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/pointer.h"
#include "ptx/round.h"
#include "ptx/syntax.h"

namespace gpurt::ptx {

// Raised with every change to what rewrite() makes, since its results are kept on disk.
inline constexpr uint32_t kRewriteVersion = 3;

// From Volta on, the lanes of a warp may meet at a barrier by different instructions.
inline constexpr uint32_t kOldestTarget = 70;

// What the kernel should be able to do besides draining. Each costs it some speed.
struct RewriteOptions {
  bool flush = false;
  bool switches = false;
  uint32_t max_registers = 0;  // for each thread, or zero for no new limit
  uint32_t stride = 1280;      // about how many instructions a thread may run without a check

  auto operator<=>(const RewriteOptions&) const = default;
};

struct Rewritten {
  struct Parameter {
    uint32_t offset;
    uint32_t bytes;
  };

  // A module with the kernel under its own name. Its parameters are the program's, then the address
  // of each of `variables` in the program's module, then a Round. Its `constants` must be copied
  // from that module before a launch.
  std::string text;
  std::vector<Parameter> parameters;  // the program's
  std::vector<std::string> variables;
  std::vector<std::string> constants;

  // A physical block runs logical ones until none is left. Otherwise it runs at most one.
  bool loops = false;
  // Of what was asked for, what the kernel allows.
  bool flushes = false;
  bool switches = false;

  // If set, kStoresRepeat holds when no buffer of `written` is one of `read`.
  bool traced = false;
  std::vector<Pointer> read;
  std::vector<Pointer> written;

  uint32_t thread_bytes = 0;  // what a switch saves of each thread
  uint32_t block_bytes = 0;   // and of the block, without its dynamic shared memory

  uint64_t context_bytes(uint32_t threads, uint32_t dynamic_shared_bytes) const {
    return padded(uint64_t{thread_bytes} * threads) + block_bytes + padded(dynamic_shared_bytes);
  }
};

// Nothing if the module has no such kernel, or it must run unchanged.
std::optional<Rewritten> rewrite(const Module& module, std::string_view kernel,
                                 const RewriteOptions& options);

}  // namespace gpurt::ptx
