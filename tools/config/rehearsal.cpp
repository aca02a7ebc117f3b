// SPDX-License-Identifier: MIT
#include <algorithm>
#include <cstring>
#include <list>

#include "arbiter/query.h"
#include "config/goal.h"
#include "gpurt/params.h"
#include "gpurt/settings.h"

extern "C" {
#include "core/core.h"
#include "policy/builtin.h"
}

namespace gpurt::config {
namespace {

// One device of an arbiter that has no contexts and no clock. Methods return 0 or an errno.
class Stage {
 public:
  Stage() {
    gpurt_arbiter_init(&arbiter_, gpurt_builtin_policies, &host_);
    ++arbiter_.max_vgpus;  // the default vGPU is played by an ordinary one
    struct gpurt_device_add identity {};
    std::strcpy(identity.name, "rehearsal");
    gpurt_device_init(&device_, &vgpus_.emplace_back(), &arbiter_, &identity, 0);
    gpurt_device_add(&device_, &vgpus_.back());
  }
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  // Completes the parameters.
  int schedule(const struct gpurt_policy_get& policy, gpurt_values& params) {
    struct gpurt_device_set request {};
    request.params = params;
    request.params.mask &= (1ULL << GPURT_PARAM_POLICY) - 1;
    for (unsigned i = 0; i < GPURT_POLICY_PARAMS && policy.params[i].name[0]; ++i) {
      const unsigned index = GPURT_PARAM_POLICY + i;
      params.value[index] = command::lookup(params, index).value_or(policy.params[i].initial);
      params.mask |= 1ULL << index;
    }
    if (is_built_in(policy.name)) {
      std::memcpy(request.policy, policy.name, sizeof request.policy);
      request.params = params;
    }
    if (const int error = gpurt_device_set(&device_, &request, 0)) return -error;
    std::copy_n(device_.params, GPURT_NR_PARAMS, params.value);
    params.mask |= (1ULL << GPURT_NR_PARAMS) - 1;
    return 0;
  }

  // Completes the settings.
  int add(gpurt_values& settings) {
    gpurt_vgpu_create request{};
    std::to_string(vgpus_.size()).copy(request.name, sizeof request.name - 1);
    request.settings = settings;
    gpurt_vgpu& vgpu = vgpus_.emplace_back();
    if (const int error = gpurt_vgpu_init(&vgpu, &arbiter_, &request, 0)) return -error;
    std::copy_n(vgpu.settings, GPURT_NR_SETTINGS, settings.value);
    settings.mask = (1ULL << GPURT_NR_SETTINGS) - 1;
    return -gpurt_vgpu_add(&vgpu);
  }

 private:
  bool is_built_in(const char* name) const {
    const gpurt_policy* const* policy = arbiter_.builtin;
    while (*policy && std::strcmp((*policy)->name, name) != 0) ++policy;
    return *policy;
  }

  gpurt_host host_{};
  gpurt_arbiter arbiter_{};
  gpurt_device device_{};
  std::list<gpurt_vgpu> vgpus_;
};

}  // namespace

void rehearse(Goal& goal, const command::Session& session, const std::vector<Vgpu>& existing) {
  const auto policies = arbiter::policies(session.control());
  for (auto& [device, where] : goal.devices) {
    Stage stage;
    int error = stage.schedule(command::find_policy(policies, device.policy), device.params);
    for (Vgpu vgpu : existing)
      if (!error && vgpu.device == device.index && goal.ignores(vgpu))
        error = stage.add(vgpu.settings);
    if (error)
      refuse_at(where, session, command::formatted("change device {}", device.index), error);

    for (auto& [vgpu, declared_at] : goal.vgpus) {
      if (vgpu.device == device.index && (error = stage.add(vgpu.settings)))
        refuse_at(declared_at, session, command::formatted("have vGPU '{}'", vgpu.name), error);
    }
  }
}

}  // namespace gpurt::config
