// SPDX-License-Identifier: MIT
// Finds out in which ways a kernel can be stopped. In doubt, it cannot.
#pragma once

#include <map>
#include <set>

#include "ptx/flow.h"
#include "ptx/pointer.h"

namespace gpurt::ptx {

// What an op means for a block that might be flushed.
enum class Commit : uint8_t {
  kNever,
  kIfAliased,  // a plain store, which may be repeated unless the kernel loads from its buffer
  kAlways,
};

struct Analysis {
  // Throws Refusal if the kernel must run unchanged. The module must outlive this.
  Analysis(const Module& module, const Function& function);
  Analysis(const Analysis&) = delete;
  Analysis& operator=(const Analysis&) = delete;

  const Function& kernel;
  Body body;
  Flow flow;
  uint32_t target = 0;  // such as 90

  // What it uses of the module.
  std::set<std::string> callees;
  std::vector<std::string> variables;           // in global memory
  std::map<std::string, Declaration> imported;  // constants, shared memory, the compiler's tables
  std::vector<Declaration> shared;              // its own and the module's

  // Lanes wait for each other, so they must leave together. Nor can a lane that finishes early wait
  // for the next block: the others count on its exit.
  bool lanes_cooperate = false;
  bool in_lockstep = false;  // see lockstep.h
  bool copies_asynchronously = false;
  bool loops = false;  // see Rewritten

  // Why it cannot be flushed, or switched; empty if it can.
  std::string no_flush;
  std::string no_switch;

  std::vector<Commit> commits;  // for each op
  bool traced = true;           // every address in global memory comes from one of these
  std::set<Pointer> read;
  std::set<Pointer> written;

  // Ops that give a register its only value, which is the same in every block. They run once, at
  // the start, and their results need no saving.
  std::vector<bool> hoisted;
  // Where a thread can be switched out, and the registers to save there.
  std::map<size_t, std::vector<Register>> sites;
  uint32_t register_bytes = 0;  // the most at any of them
  uint32_t local_bytes = 0;
  uint32_t shared_bytes = 0;  // static
};

const Function* find_function(const Module& module, std::string_view name);

// Saved registers take whole words.
uint32_t saved_words(std::string_view type);

}  // namespace gpurt::ptx
