// SPDX-License-Identifier: MIT
//
// A register varies if any of its values may differ between the threads of a block. A branch on one
// parts them, and whatever they write while apart varies too.
#include "ptx/lockstep.h"

#include <algorithm>
#include <utility>

#include "ptx/effects.h"

namespace gpurt::ptx {
namespace {

bool is_threads_own(std::string_view name) {
  return name.starts_with("%tid") || name.starts_with("%lane") ||
         special_of(name) == Special::kChanging;
}

// Whether its results may differ between threads even if all the registers that it reads agree.
bool makes_own_values(const Op& op) {
  const Effect effect = effect_of(op);
  if (effect == Effect::kLoad) return !op.has("param") && !op.has("const");
  bool own = effect != Effect::kNone || uses_carry(op) || op.has("local");
  for (const Expression& operand : op.instruction.operands)
    each_name(operand, [&](const Expression& name) { own |= is_threads_own(name.text); });
  return own;
}

// The shortest stretch of ops around a branch that can be left only for the op that follows it.
std::pair<size_t, size_t> stretch_around(const std::vector<Op>& ops, size_t branch) {
  std::pair stretch(branch, branch + 1);
  for (auto [low, high] = std::pair(branch, branch);
       low > stretch.first || high < stretch.second;) {
    const Op& op = ops[high < stretch.second ? high++ : --low];
    if (op.ends_thread()) stretch.second = ops.size();
    if (op.target)
      stretch = {std::min(stretch.first, *op.target), std::max(stretch.second, *op.target)};
  }
  return stretch;
}

// The ops that only some of the threads may run.
std::vector<bool> find_apart(const Body& body) {
  const std::vector<Op>& ops = body.ops;
  std::vector<bool> apart(ops.size());
  std::vector<bool> varies(body.registers.size());
  for (const Op& op : ops)
    for (const Register written : op.writes)
      varies[written] = varies[written] || makes_own_values(op);

  for (bool changed = true; std::exchange(changed, false);) {
    for (size_t i = 0; i < ops.size(); ++i) {
      if (!apart[i] && std::ranges::none_of(ops[i].reads, [&](Register r) { return varies[r]; }))
        continue;
      for (const Register written : ops[i].writes) {
        changed |= !varies[written];
        varies[written] = true;
      }
      if (apart[i] || !(ops[i].target || ops[i].ends_thread())) continue;
      const auto [begin, end] = stretch_around(ops, i);
      for (size_t inside = begin; inside < end; ++inside) apart[inside] = true;
      changed = true;
    }
  }
  return apart;
}

}  // namespace

bool is_in_lockstep(const Body& body) {
  const std::vector<bool> apart = find_apart(body);
  for (size_t i = 0; i < body.ops.size(); ++i) {
    const Effect effect = effect_of(body.ops[i]);
    if (effect == Effect::kCall || effect == Effect::kOtherBarrier) return false;
    const bool waits = effect == Effect::kBarrier || effect == Effect::kWarp;
    if (waits && (apart[i] || body.ops[i].instruction.guard)) return false;
  }
  return true;
}

}  // namespace gpurt::ptx
