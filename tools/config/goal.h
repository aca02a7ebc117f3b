// SPDX-License-Identifier: MIT
// The state that a configuration asks for: every device, every default vGPU and the vGPUs that it
// declares. What it leaves unsaid of these is at its default. Other vGPUs are not its business.
#pragma once

#include <string>
#include <vector>

#include "config/document.h"
#include "gpurt/family.h"

namespace gpurt::config {

using command::Vgpu;

struct DeviceGoal {
  gpurt_device_set state;
  std::string where;
};

struct VgpuGoal {
  gpurt_vgpu_create state;
  std::string where;
};

struct Goal {
  std::vector<DeviceGoal> devices;  // by index
  std::vector<VgpuGoal> vgpus;      // the default ones by index, then the rest in the file's order
  uint32_t max_vgpus;               // the arbiter's limit

  // Null if it has none of that name.
  const VgpuGoal* find(const std::string& name) const;
  // Whether an existing vGPU stays as it is, since no configuration has a say in it.
  bool ignores(const Vgpu& vgpu) const;
};

// Holds only the values that the file gives. `existing` are the arbiter's vGPUs.
Goal read_goal(const Node& document, const command::Session& session,
               const std::vector<Vgpu>& existing);

// Builds the goal in an arbiter within this process. That fills in the defaults, and throws for
// what the real one would refuse, except that a plug-in's admission test is not run.
void rehearse(Goal& goal, const command::Session& session, const std::vector<Vgpu>& existing);

// Session::refuse(), for a line of the file.
[[noreturn]] void refuse_at(const std::string& where, const command::Session& session,
                            const std::string& action, int error);

}  // namespace gpurt::config
