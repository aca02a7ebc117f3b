// SPDX-License-Identifier: MIT
// What Slurm has given a job on this node. A prolog's environment names the GPUs but not the number
// of shards, so these functions ask scontrol and squeue. They throw if those do not answer.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gpurt::cluster {

struct Job {
  uint64_t id;
  std::string node;
  std::vector<uint64_t> gpus;  // by Slurm's indices, ascending
};

// A whole GPU is one shard of one.
struct Portion {
  uint64_t shards;
  uint64_t of;
};

// Empty if it is not set.
std::string variable(const char* name);

// A variable that lists numbers, with commas between them.
std::vector<uint64_t> numbers_in(const char* name);

// One for each of the job's GPUs; or none, if it has been cancelled or requeued meanwhile.
std::vector<Portion> portions(const Job& job);

// The cgroup v2 path that will hold the job's processes, if Slurm keeps them in one.
std::optional<std::string> job_cgroup(const Job& job);

// The ids of all that have a place on the job's node, be they running, suspended or completing.
std::vector<uint64_t> jobs_on_node(const Job& job);

}  // namespace gpurt::cluster
