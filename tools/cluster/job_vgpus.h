// SPDX-License-Identifier: MIT
// The vGPUs of Slurm's jobs. One is named slurm-JOB.GPU, with Slurm's index of the GPU, and that
// name is all the state that passes from a prolog to the tasks and the epilog.
#pragma once

#include <string>
#include <vector>

#include "arbiter/connection.h"
#include "cluster/allocation.h"
#include "common/unique_fd.h"

namespace gpurt::cluster {

struct JobVgpu {
  uint64_t job;
  uint64_t gpu;
  gpurt_vgpu_get vgpu;
};

// Of all jobs.
std::vector<JobVgpu> job_vgpus(arbiter::Connection& control);

// Where GPU time and errors are recorded: a JSON object on each line.
class JobLog {
 public:
  explicit JobLog(std::string node);

  // `members` are further ones, as JSON.
  void add(uint64_t job, const char* event, const std::string& members) const;

 private:
  std::string node_;
  std::string path_;
  UniqueFd file_;
};

// Makes one on each of the job's GPUs, bound to its cgroup if it has one and else to its user.
void create_vgpus(const Job& job, uint32_t uid);

// Kills the processes that are still on it, removes it and records its use. Throws if one will not
// die. `uid` is JSON.
void retire(arbiter::Connection& control, const JobVgpu& owned, const JobLog& log,
            const char* event, const std::string& uid);

}  // namespace gpurt::cluster
