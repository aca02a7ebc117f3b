// SPDX-License-Identifier: MIT
// gpurt slurm is what Slurm's hooks run. As root, the prolog gives a job its vGPUs and the epilog
// takes them away. As the user, the task prolog tells slurmstepd which variables to set. If either
// of the first two fails, Slurm drains the node, so they fail only for what is wrong with the node.
#include <algorithm>
#include <cstdlib>

#include "arbiter/query.h"
#include "cluster/driver_variables.h"
#include "cluster/job_vgpus.h"
#include "gpurt/commands.h"
#include "gpurt/layout.h"
#include "gpurt/settings.h"
#include "gpurt/subcommand.h"
#include "gpurt/text.h"
#include "report/encode.h"

namespace gpurt::cluster {
namespace {

using namespace command;

// Two seconds in all, so that a restart of gpurtd does not drain the node.
constexpr int kArbiterAttempts = 20;
constexpr int kArbiterRetryUs = 100'000;

uint64_t required_number(const char* name) {
  const auto number = parse_whole_number(variable(name));
  if (!number)
    fail<UsageError>("{} is not set to a number; this command is for Slurm to run", name);
  return *number;
}

// Never one that is started on demand: no other user could reach it.
arbiter::Arbiter node_arbiter() {
  for (int attempt = 0; attempt < kArbiterAttempts; ++attempt) {
    if (auto found = arbiter::find()) return std::move(*found);
    usleep(kArbiterRetryUs);
  }
  fail("no arbiter is running; load gpurt.ko, or start 'gpurtd --system'");
}

std::vector<JobVgpu> vgpus_of(arbiter::Connection& control, uint64_t job) {
  std::vector<JobVgpu> vgpus = job_vgpus(control);
  std::erase_if(vgpus, [job](const JobVgpu& each) { return each.job != job; });
  return vgpus;
}

// Retires the vGPUs whose epilog never ran. A job has its place before it has a vGPU, so asking
// Slurm after the arbiter cannot mistake one that is just starting.
void sweep(arbiter::Connection& control, const Job& job, const JobLog& log) {
  const std::vector<JobVgpu> vgpus = job_vgpus(control);
  if (vgpus.empty()) return;
  const std::vector<uint64_t> present = jobs_on_node(job);
  for (const JobVgpu& each : vgpus) {
    if (each.job == job.id || !std::ranges::count(present, each.job))
      retire(control, each, log, "leftover", "null");
  }
}

void prolog(const Job& job, const JobLog& log) {
  sweep(*node_arbiter().control, job, log);
  create_vgpus(job, required_number("SLURM_JOB_UID"));
}

// Slurm runs it after a failed prolog too.
void epilog(const Job& job, const JobLog& log) {
  const std::string uid = std::to_string(required_number("SLURM_JOB_UID"));
  const arbiter::Arbiter arbiter = node_arbiter();
  const std::vector<JobVgpu> vgpus = vgpus_of(*arbiter.control, job.id);
  for (const JobVgpu& each : vgpus) retire(*arbiter.control, each, log, "end", uid);
  if (vgpus.empty()) log.add(job.id, "missing", formatted(R"("uid":{})", uid));
}

int as_root(void (*stage)(const Job&, const JobLog&)) {
  const Job job{required_number("SLURM_JOB_ID"), variable("SLURMD_NODENAME"),
                numbers_in("SLURM_JOB_GPUS")};
  if (job.gpus.empty()) return EXIT_SUCCESS;
  const JobLog log(job.node);
  try {
    stage(job, log);
  } catch (const std::exception& error) {
    say(error.what());
    log.add(job.id, "error", formatted(R"("message":{})", report::json_string(error.what())));
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}

// A step or a task may have only some of the job's GPUs. A batch script has all, but may have
// inherited SLURM_STEP_GPUS from where it was submitted.
void keep_those_of_task(std::vector<JobVgpu>& vgpus) {
  if (split(variable("CUDA_VISIBLE_DEVICES"), ',').size() >= vgpus.size()) return;
  const std::vector<uint64_t> gpus = numbers_in("SLURM_STEP_GPUS");
  const auto elsewhere = [&](const JobVgpu& each) { return !std::ranges::count(gpus, each.gpu); };
  if (!std::ranges::all_of(vgpus, elsewhere)) std::erase_if(vgpus, elsewhere);
}

// `gpurt run` checks that the task may join its vGPUs and makes the environment, which the stage
// "exports" then prints.
int task_prolog() {
  const uint64_t job = required_number("SLURM_JOB_ID");
  if (variable("SLURM_GPUS_ON_NODE").empty() && variable("SLURM_SHARDS_ON_NODE").empty()) {
    // It was submitted from within another job.
    if (variable("GPURT_VGPU").starts_with("slurm-")) print_line("unset GPURT_VGPU");
    return EXIT_SUCCESS;
  }

  const arbiter::Arbiter arbiter = node_arbiter();
  std::vector<JobVgpu> vgpus = vgpus_of(*arbiter.control, job);
  if (vgpus.empty())
    fail("job {} has a GPU but no vGPU; ask the administrator to check Prolog", job);
  keep_those_of_task(vgpus);

  const std::vector<Device> known = arbiter::devices(*arbiter.control);
  std::vector<Device> devices;
  std::vector<std::string> names;
  std::vector<std::string> uuids;
  for (const JobVgpu& each : vgpus) {
    devices.push_back(known.at(each.vgpu.device));
    names.emplace_back(each.vgpu.name);
    uuids.push_back(uuid_text(devices.back().uuid));
  }
  Variables variables = driver_variables(devices);
  variables.emplace_back("GPURT_VGPU", join(names, ","));
  // Slurm's indices count among the node's GPUs, but the job will see only its own.
  variables.emplace_back("CUDA_VISIBLE_DEVICES", join(uuids, ","));
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);

  Options options;

  options.command = {installed("bin/gpurt"), "slurm", "exports"};
  return run(options);
}

int exports() {
  for (const char* name :
       {"GPURT_VGPU", "GPURT_SOCKET", "GPURT_DRIVER", "GPURT_CPU_DEVICES", "GPURT_CPU_MEMORY",
        "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "LD_PRELOAD"}) {
    const std::string value = variable(name);
    if (value.find('\n') != std::string::npos)
      fail("{} holds a line break, which Slurm would take for the end of it; remove that", name);
    print_line(value.empty() ? formatted("unset {}", name)
                             : formatted("export {}={}", name, value));
  }
  return EXIT_SUCCESS;
}

int run_stage(const std::string& stage) {
  if (stage == "prolog") return as_root(prolog);
  if (stage == "epilog") return as_root(epilog);
  if (stage == "task-prolog") return task_prolog();
  if (stage == "exports") return exports();
  fail<UsageError>("bad stage '{}': give prolog, epilog or task-prolog", stage);
}

const Registration kSlurmRegistration([] {
  static std::string stage;
  return Subcommand{.name = "slurm",
                    .description = "Give Slurm's jobs their vGPUs; run by the scripts in libexec",
                    .options = {{"STAGE", "", "prolog, epilog or task-prolog",
                                 [](const std::string& text) { stage = text; }, /*required=*/true}},
                    .run = [] { return run_stage(stage); }};
});

}  // namespace
}  // namespace gpurt::cluster
