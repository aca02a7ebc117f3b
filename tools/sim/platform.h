// SPDX-License-Identifier: MIT
// What a task set runs on: a policy with its parameters, and a device's costs. The simulator and
// the analysis both start from here, so they cannot mean different things.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gpurt/subcommand.h"
#include "report/metadata.h"
#include "sim/tasks.h"
#include "uapi/gpurt.h"

struct gpurt_policy;

namespace gpurt::sim {

// What is left out is as measured on an H200, unless the hand-over is free. The device is then a
// textbook's: nothing else costs time either, and there is no look-ahead.
struct PlatformOptions {
  std::vector<std::string> params = {};  // KEY=VALUE
  std::optional<uint64_t> slice_ns = {};
  std::optional<uint64_t> handover_ns = {};
  std::optional<uint64_t> slice_cost_ns = {};
  std::optional<uint64_t> job_cost_ns = {};
};

// --slice, --handover, --slice-cost, --job-cost and --param.
std::vector<command::Option> platform_options(PlatformOptions& options);

struct Platform {
  // `policy` is a name or FILE.so. Throws for a bad one, or a bad parameter.
  explicit Platform(const std::string& policy, const PlatformOptions& options = {});

  // One for each policy. Each takes those of the parameters that it has.
  static std::vector<Platform> each(const std::vector<std::string>& policies,
                                    const PlatformOptions& options);

  std::string name() const;
  bool has_fixed_priorities() const;  // it is fair
  bool has_servers() const;           // it is edf
  uint64_t param(gpurt_param index) const { return params.value[index]; }
  // What edf adds to each budget.
  uint64_t server_overhead_ns() const;

  // What the core asks of tasks that no higher priority can preempt.
  uint64_t longest_slice_ns() const;
  // How long `work_ns` keeps an engine busy, in slices of the least length.
  uint64_t with_slice_costs(uint64_t work_ns) const;
  // What a slice announces, in whole microseconds.
  uint32_t predicted_us(uint64_t work_ns) const;
  // The budget of the task's vGPU, or zero for none.
  uint64_t budget_ns(const Task& task) const;

  // Adds the costs and the parameters, where `metadata` does not have them yet.
  void describe(report::Metadata& metadata) const;

  const gpurt_policy* policy;
  gpurt_values params;     // all that the policy has
  uint64_t slice_ns;       // which may be shorter than an arbiter allows
  uint64_t handover_ns;    // on the compute engine, whenever its context changes
  uint64_t slice_cost_ns;  // of each slice's gate and mark
  uint64_t job_cost_ns;    // CPU time to launch and synchronise
};

// The shortest spelling that loses nothing, such as "2.6us".
std::string exact_time(uint64_t ns);

}  // namespace gpurt::sim
