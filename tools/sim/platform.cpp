// SPDX-License-Identifier: MIT
#include "sim/platform.h"

#include <algorithm>
#include <cstring>

#include "core/timing.h"
#include "gpurt/params.h"
#include "gpurt/settings.h"
#include "gpurt/text.h"
#include "plugin/plugin.h"
#include "report/encode.h"
#include "sim/host.h"

namespace gpurt::sim {
namespace {

using command::Param;

// On an H200. The hand-over is fitted to measured response times, so it includes the arbiter's
// delay.
constexpr uint64_t kHandoverNs = 130'000;
constexpr uint64_t kSliceCostNs = 2'600;
constexpr uint64_t kJobCostNs = 15'000;

constexpr uint64_t kSecondNs = 1'000'000'000;
// The shortest slice that an arbiter asks for.
constexpr uint64_t kShortestParamNs = 10'000;
// The core allows for hand-overs up to this long before it calls a slice overdue.
constexpr uint64_t kToleratedHandoverNs = 1'000'000;

const gpurt_policy* find_policy(const std::string& name) {
  if (plugin::names_plugin(name)) return plugin::load_policy_plugin(name);
  std::vector<std::string> names;
  for (const gpurt_policy* const* policy = gpurt_builtin_policies; *policy; ++policy) {
    if (name == (*policy)->name) return *policy;
    names.emplace_back((*policy)->name);
  }
  command::fail<command::UsageError>("unknown policy '{}': give one of {}, or FILE.so", name,
                                     command::join(names, ", "));
}

unsigned overhead_index() {
  const auto& specs = gpurt_policy_edf.params;
  const auto* spec = std::ranges::find_if(
      specs, [](const gpurt_value_spec& each) { return !std::strcmp(each.name, "overhead_ns"); });
  return GPURT_PARAM_POLICY + unsigned(spec - specs);
}

command::Option optional_time(const char* name, const char* description, uint64_t min_ns,
                              std::optional<uint64_t>& place_ns) {
  return {name, "TIME", description, [=, &place_ns](const std::string& text) {
            command::time_option(name, "", min_ns, kSecondNs, place_ns.emplace()).take(text);
          }};
}

}  // namespace

std::vector<command::Option> platform_options(PlatformOptions& options) {
  std::vector<command::Option> all = {
      optional_time("--slice", "Work between two chances to preempt (default 150us)", 1000,
                    options.slice_ns),
      optional_time("--handover",
                    "Cost of a change of context (default 130us). 0 gives an ideal device, on\n"
                    "which the next two costs and look_ahead default to 0 as well",
                    0, options.handover_ns),
      optional_time("--slice-cost", "GPU time of a slice's gate and mark (default 2.6us)", 0,
                    options.slice_cost_ns),
      optional_time("--job-cost", "CPU time to launch a job and wait for it (default 15us)", 0,
                    options.job_cost_ns),
      command::param_option(options.params)};
  for (command::Option& option : all) option.group = "Device";
  return all;
}

Platform::Platform(const std::string& name, const PlatformOptions& options)
    : policy(find_policy(name)), handover_ns(options.handover_ns.value_or(kHandoverNs)) {
  const bool ideal = handover_ns == 0;
  slice_cost_ns = options.slice_cost_ns.value_or(ideal ? 0 : kSliceCostNs);
  job_cost_ns = options.job_cost_ns.value_or(ideal ? 0 : kJobCostNs);

  const PolicyDescription description = describe_policy(*policy);
  const gpurt_values given = command::parse_params(options.params, description.policy);
  params = description.defaults;
  slice_ns = options.slice_ns.value_or(
      command::lookup(given, GPURT_PARAM_SLICE).value_or(param(GPURT_PARAM_SLICE)));
  if (ideal) params.value[GPURT_PARAM_LOOK_AHEAD] = 0;
  // A job that comes early takes two turns.
  if (has_servers()) params.value[overhead_index()] = std::min(kSecondNs, 2 * handover_ns);
  for (unsigned i = 0; i < GPURT_VALUES; ++i)
    params.value[i] = command::lookup(given, i).value_or(params.value[i]);
  // The core does not wait for a slice that is predicted to be over twice as long as it asked for.
  params.value[GPURT_PARAM_SLICE] = std::clamp<uint64_t>(
      std::max<uint64_t>(slice_ns, predicted_us(slice_ns) * 500ULL), kShortestParamNs, kSecondNs);
}

std::vector<Platform> Platform::each(const std::vector<std::string>& policies,
                                     const PlatformOptions& options) {
  std::vector<PlatformOptions> own(policies.size(), options);
  for (PlatformOptions& each : own) each.params.clear();

  std::vector<std::vector<Param>> known;
  known.reserve(policies.size());
  for (const std::string& name : policies)
    known.push_back(command::params_of(describe_policy(*find_policy(name)).policy));
  for (const std::string& assignment : options.params) {
    const auto names_it = [&](const Param& param) {
      return assignment.starts_with(param.key() + '=');
    };
    bool taken = false;
    for (size_t i = 0; i < policies.size(); ++i) {
      // The last policy refuses what none has.
      if (!std::ranges::any_of(known[i], names_it) && (taken || i + 1 < policies.size())) continue;
      own[i].params.push_back(assignment);
      taken = true;
    }
  }

  std::vector<Platform> platforms;
  platforms.reserve(policies.size());
  for (size_t i = 0; i < policies.size(); ++i) {
    platforms.emplace_back(policies[i], own[i]);
    for (size_t j = 0; j < i; ++j) {
      if (platforms[j].name() != platforms[i].name()) continue;
      command::fail<command::UsageError>(
          "'{}' and '{}' are both the policy {}; leave one out, or change its .name", policies[j],
          policies[i], platforms[i].name());
    }
  }
  return platforms;
}

std::string Platform::name() const {
  return policy->name;
}

bool Platform::has_fixed_priorities() const {
  return policy == &gpurt_policy_fair;
}

bool Platform::has_servers() const {
  return policy == &gpurt_policy_edf;
}

uint64_t Platform::server_overhead_ns() const {
  return has_servers() ? params.value[overhead_index()] : 0;
}

uint64_t Platform::longest_slice_ns() const {
  return std::max(slice_ns, param(GPURT_PARAM_QUANTUM) / GPURT_SLICES_PER_QUANTUM);
}

uint64_t Platform::with_slice_costs(uint64_t work_ns) const {
  return work_ns + (work_ns + slice_ns - 1) / slice_ns * slice_cost_ns;
}

uint32_t Platform::predicted_us(uint64_t work_ns) const {
  const uint64_t excess_ns = handover_ns - std::min(handover_ns, kToleratedHandoverNs);
  return uint32_t((work_ns + slice_cost_ns + excess_ns + 999) / 1000);
}

uint64_t Platform::budget_ns(const Task& task) const {
  if (task.budget_ns || !has_servers()) return task.budget_ns;
  return std::min({with_slice_costs(task.gpu_ns), task.period_ns, task.deadline_ns});
}

void Platform::describe(report::Metadata& metadata) const {
  const auto add = [&](const std::string& key, const std::string& value) {
    auto& all = metadata.parameters;
    const auto same =
        std::ranges::find_if(all, [&](const auto& each) { return each.first == key; });
    if (same == all.end())
      all.emplace_back(key, value);
    else if (same->second != value)
      all.emplace_back(name() + '.' + key, value);
  };
  add("slice", exact_time(slice_ns));
  add("handover", exact_time(handover_ns));
  add("slice-cost", exact_time(slice_cost_ns));
  add("job-cost", exact_time(job_cost_ns));
  for (const Param& each : command::params_of(describe_policy(*policy).policy)) {
    const uint64_t value = params.value[each.index];
    add(each.key(), each.is_time() ? exact_time(value) : std::to_string(value));
  }
}

std::string exact_time(uint64_t ns) {
  if (ns == 0) return "0";
  if (ns % kSecondNs == 0) return std::to_string(ns / kSecondNs) + 's';
  if (ns >= 1'000'000 && ns % 1000 == 0) return report::microseconds(ns / 1000) + "ms";
  return report::microseconds(ns) + "us";
}

}  // namespace gpurt::sim
