// SPDX-License-Identifier: MIT
#include "sim/host.h"

#include <cstring>

#include "gpurt/text.h"

namespace gpurt::sim {
namespace {

// The core's clock at the start. As on a real machine, every period lies in the past.
constexpr uint64_t kEpochNs = 3 * GPURT_MAX_TIME_NS;

void require(int error, const char* what) {
  if (error) command::fail("the simulated arbiter cannot {}: {}", what, std::strerror(-error));
}

gpurt_values settings_of(const Task& task, const Platform& platform) {
  gpurt_values settings{};
  const auto set = [&](gpurt_setting index, uint64_t value) {
    settings.mask |= 1ULL << index;
    settings.value[index] = value;
  };
  set(GPURT_SETTING_SHARE, task.share);
  set(GPURT_SETTING_PRIORITY, task.priority);
  set(GPURT_SETTING_PERIOD, task.period_ns);
  set(GPURT_SETTING_DEADLINE, task.deadline_ns);
  if (const uint64_t budget_ns = platform.budget_ns(task)) set(GPURT_SETTING_BUDGET, budget_ns);
  return settings;
}

// Jobs are traced by the simulator, which also knows of those that never start or end.
std::optional<report::EventKind> traced_kind(gpurt_event event) {
  switch (event) {
    case GPURT_EVENT_ARRIVE:
      return report::EventKind::kArrive;
    case GPURT_EVENT_GRANT:
      return report::EventKind::kGrant;
    case GPURT_EVENT_PREEMPT:
      return report::EventKind::kPreempt;
    case GPURT_EVENT_DONE:
      return report::EventKind::kDone;
    case GPURT_EVENT_OVERDUE:
      return report::EventKind::kOverdue;
    default:
      return std::nullopt;
  }
}

}  // namespace

PolicyDescription describe_policy(const gpurt_policy& policy) {
  return Host(policy, nullptr).describe();
}

Host::Host(const gpurt_policy& policy, report::TraceWriter* trace)
    : policy_(policy), lenient_(policy), trace_(trace) {
  lenient_.admits = nullptr;
  callbacks_.notify = notify;
  callbacks_.policy_failed = policy_failed;
  callbacks_.host = this;

  gpurt_arbiter_init(&arbiter_, gpurt_builtin_policies, &callbacks_);
  arbiter_.max_vgpus = kMaxTasks + 1;
  arbiter_.max_contexts = kMaxTasks;
  size_t place = 0;
  while (arbiter_.policies[place] && arbiter_.policies[place] != &policy) ++place;
  if (!arbiter_.policies[place])
    require(gpurt_policy_register(&arbiter_, &policy), "register the policy");
  arbiter_.policies[place] = &lenient_;

  struct gpurt_device_add request {};
  std::strcpy(request.name, "simulated");
  require(gpurt_device_init(&device_, &default_vgpu_, &arbiter_, &request, 0), "add a device");
  gpurt_device_add(&device_, &default_vgpu_);
  configure({});
}

void Host::configure(const gpurt_values& params) {
  struct gpurt_device_set request {};
  std::string_view(policy_.name).copy(request.policy, GPURT_NAME_SIZE - 1);
  request.params = params;
  require(gpurt_device_set(&device_, &request, kEpochNs), "take the parameters");
}

PolicyDescription Host::describe() const {
  PolicyDescription description{};
  while (arbiter_.policies[description.policy.index] != &lenient_) ++description.policy.index;
  require(gpurt_policy_get(&arbiter_, &description.policy), "describe the policy");
  struct gpurt_device_get device {};
  require(gpurt_device_get(&device_, &device), "describe its device");
  description.defaults = device.params;
  return description;
}

// Making a vGPU or a context walks over all the vGPUs that the arbiter knows, which is slow far
// past its usual limits. So it learns of them last, and setting the parameters has it survey them
// once.
void Host::attach(const TaskSet& tasks, const Platform& platform) {
  configure(platform.params);
  tasks_ = &tasks;
  tenants_.resize(tasks.size());
  for (size_t i = 0; i < tasks.size(); ++i) {
    Tenant& tenant = tenants_[i];
    // A task's name may be any text, and a vGPU's may not.
    gpurt_vgpu_create create{};
    std::to_string(i).copy(create.name, GPURT_NAME_SIZE - 1);
    create.settings = settings_of(tasks[i], platform);
    require(gpurt_vgpu_init(&tenant.vgpu, &arbiter_, &create, 0), "create a vGPU");

    gpurt_attach attach{};
    attach.flags = GPURT_ATTACH_GATE;
    for (gpurt_engine_control& engine : tenant.page.engines) engine.nr_lanes = 1;
    const gpurt_caller caller{u32(i), 0, {}};
    require(gpurt_context_init(&tenant.context, &tenant.vgpu, &attach, &caller), "attach a task");
    gpurt_context_add(&tenant.context, &tenant.page, kEpochNs);
  }
  for (Tenant& tenant : tenants_) require(gpurt_vgpu_add(&tenant.vgpu), "add a vGPU");
  configure(platform.params);
}

bool Host::admits() {
  for (size_t i = 0; policy_.admits && i < device_.params[GPURT_PARAM_QUEUES]; ++i)
    if (!policy_.admits(&device_.engines[i].rq)) return false;
  return true;
}

void Host::kick(size_t task, uint64_t now_ns) {
  const gpurt_kick request{};
  require(gpurt_context_kick(&tenants_[task].context, &request, kEpochNs + now_ns), "be woken");
}

void Host::mark_job(size_t task, uint64_t release_ns, bool ended, uint64_t now_ns) {
  now_ns_ = now_ns;
  gpurt_job job{};
  job.release_ns = kEpochNs + release_ns;
  job.end_ns = ended ? kEpochNs + now_ns : 0;
  require(gpurt_context_job(&tenants_[task].context, &job, kEpochNs + now_ns), "mark a job");
}

uint64_t Host::run(uint64_t now_ns) {
  now_ns_ = now_ns;
  const uint64_t next_ns = gpurt_device_run(&device_, kEpochNs + now_ns);
  return next_ns == GPURT_NEVER ? GPURT_NEVER : next_ns - kEpochNs;
}

Host& Host::of(const gpurt_device& device) {
  return *static_cast<const Callbacks*>(device.arbiter->host)->host;
}

void Host::notify(gpurt_context* context, gpurt_engine_id engine, gpurt_event event) {
  const Host& host = of(*context->vgpu->device);
  if (!host.trace_) return;
  if (const auto kind = traced_kind(event))
    host.trace_->add({host.now_ns_, *kind, 0, engine, (*host.tasks_)[context->pid].name});
}

void Host::policy_failed(gpurt_device* device, const char* why) {
  Host& host = of(*device);
  host.fault_ = {host.now_ns_, why};
  if (host.trace_) {
    host.trace_->add({.time_ns = host.now_ns_,
                      .kind = report::EventKind::kPolicyFault,
                      .vgpu = host.policy_.name});
  }
}

}  // namespace gpurt::sim
