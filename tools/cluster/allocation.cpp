// SPDX-License-Identifier: MIT
// `scontrol --details show job` has a line for each group of like nodes:
//
//   Nodes=gpu[01-02] CPU_IDs=0 Mem=0 GRES=gpu:a100:2(IDX:0-1)
//   Nodes=gpu03 CPU_IDs=0 Mem=0 GRES=shard:3(IDX:1)       before Slurm 24.05
//   Nodes=gpu03 CPU_IDs=0 Mem=0 GRES=shard:3(0/4,3/4)     since
//
// It prints the job's name, comment and paths unquoted, so a user can add lines that look the same.
// Nobody can take the true one away, though. So the least that any line grants is what counts, and
// a line that makes no sense is passed over: failing would let a user drain the node.
#include "cluster/allocation.h"

#include <algorithm>
#include <cstdlib>

#include "gpurt/child.h"
#include "gpurt/layout.h"
#include "gpurt/settings.h"
#include "gpurt/text.h"

namespace gpurt::cluster {
namespace {

using namespace command;
using Lines = std::vector<std::string>;

constexpr char kCgroupRoot[] = "/sys/fs/cgroup";
constexpr char kDigits[] = "0123456789";
// Lets shards be multiplied by a GPU's bytes.
constexpr uint64_t kMaxShards = 1 << 20;

Lines ask(const std::vector<std::string>& command) {
  Child child(command);
  Lines lines;
  while (auto line = child.read_line())
    lines.push_back(line->erase(0, line->find_first_not_of(' ')));
  if (lines.empty()) {
    fail("no answer from '{}'; is it on the PATH of /etc/gpurt/slurm.env, and is slurmctld up?",
         join(command, " "));
  }
  return lines;
}

// The heading tells an empty list from a failure.
std::vector<uint64_t> listed_jobs(const std::string& node, const std::string& states) {
  std::vector<uint64_t> ids;
  for (const std::string& line :
       ask({"squeue", "--all", "--format=%A", "--nodelist=" + node, "--states=" + states}))
    if (const auto id = parse_whole_number(line)) ids.push_back(*id);
  return ids;
}

// The text between the first `before` and the next `after`, or the end.
std::string between(const std::string& text, const std::string& before, char after) {
  const size_t found = text.find(before);
  if (found == std::string::npos) return "";
  const size_t begin = found + before.size();
  return text.substr(begin, text.find(after, begin) - begin);
}

// Zero for anything but a plausible number.
uint64_t count_in(const std::string& text) {
  const uint64_t count = parse_whole_number(text).value_or(0);
  return count <= kMaxShards ? count : 0;
}

// Splits at the commas that are not within brackets or parentheses.
std::vector<std::string> items(const std::string& list) {
  std::vector<std::string> parts(1);
  bool within = false;
  for (const char c : list) {
    within = c == '[' || c == '(' || (within && c != ']' && c != ')');
    if (c == ',' && !within)
      parts.emplace_back();
    else
      parts.back() += c;
  }
  return parts;
}

// Whether "01-04,9" holds "03". A range has the width of its first number.
bool in_ranges(std::string_view ranges, const std::string& digits) {
  const auto number = parse_whole_number(digits);
  return number && std::ranges::any_of(split(ranges, ','), [&](const std::string& range) {
           const std::vector<std::string> ends = split(range, '-');
           const auto first = parse_whole_number(ends.front());
           return first && first <= number && number <= parse_whole_number(ends.back()) &&
                  digits == formatted("{:0{}}", *number, std::min(ends[0].size(), size_t{64}));
         });
}

// Whether "rack[1-2]n[01-04]" names the node. A forged pattern may be too large to expand.
bool names(std::string_view pattern, std::string_view node) {
  const size_t open = pattern.find('[');
  const size_t close = pattern.find(']', open);
  if (close == std::string_view::npos) return pattern == node;
  if (!node.starts_with(pattern.substr(0, open))) return false;

  node.remove_prefix(open);
  for (size_t length = std::min(node.find_first_not_of(kDigits), node.size()); length; --length) {
    if (in_ranges(pattern.substr(open + 1, close - open - 1), std::string(node, 0, length)) &&
        names(pattern.substr(close + 1), node.substr(length)))
      return true;
  }
  return false;
}

// The sum of a resource in a list such as "gpu:a100:2(S:0),gpu:t4:1,shard:12".
uint64_t total(const std::string& list, const std::string& resource) {
  uint64_t sum = 0;
  for (const std::string& item : items(list)) {
    const std::vector<std::string> fields = split(item.substr(0, item.find('(')), ':');
    if (fields.front() != resource) continue;
    // Slurm writes 1024 as 1K.
    const std::string& count = fields.back();
    sum +=
        count.ends_with('K') ? count_in(count.substr(0, count.size() - 1)) << 10 : count_in(count);
  }
  return sum;
}

// Before 24.05 no command of Slurm's tells how a node's shards are spread over its GPUs.
uint64_t shards_of_first_gpu(const Job& job) {
  const std::vector<uint64_t> stated = numbers_in("GPURT_SLURM_SHARDS");
  if (job.gpus[0] < stated.size()) return std::min(stated[job.gpus[0]], kMaxShards);
  for (const std::string& line : ask({"scontrol", "show", "node", job.node})) {
    if (!line.starts_with("Gres=")) continue;
    const std::string list = between(line, "=", ' ');
    return total(list, "shard") / std::max<uint64_t>(total(list, "gpu"), 1);
  }
  return 0;
}

// What a list of resources says of each GPU that it grants. `of` is zero where it does not say.
std::vector<Portion> granted(const std::string& list, size_t gpu_count) {
  if (total(list, "gpu")) return std::vector<Portion>(gpu_count, {1, 1});

  std::vector<Portion> found;
  for (const std::string& item : items(list)) {
    if (!item.starts_with("shard:")) continue;
    const std::string detail = between(item, "(", ')');
    if (detail.starts_with("IDX:")) found.push_back({total(item, "shard"), 0});
    for (const std::string& fraction : split(detail, ',')) {
      const std::vector<std::string> terms = split(fraction, '/');
      if (terms.size() == 2) found.push_back({count_in(terms[0]), count_in(terms[1])});
    }
  }
  std::erase_if(found, [](const Portion& portion) { return !portion.shards; });
  return found;
}

}  // namespace

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::vector<uint64_t> numbers_in(const char* name) {
  const std::string list = variable(name);
  std::vector<uint64_t> numbers;
  if (list.empty()) return numbers;
  for (const std::string& text : split(list, ',')) {
    const auto number = parse_whole_number(text);
    if (!number) fail("{} is '{}', which is not a list of numbers such as 4,8", name, list);
    numbers.push_back(*number);
  }
  return numbers;
}

std::vector<Portion> portions(const Job& job) {
  const auto names_our_node = [&](const std::string& pattern) { return names(pattern, job.node); };
  std::vector<Portion> least;
  std::optional<uint64_t> unstated_total;
  for (const auto& line : ask({"scontrol", "--details", "show", "job", std::to_string(job.id)})) {
    if (!line.starts_with("Nodes=") ||
        std::ranges::none_of(items(between(line, "=", ' ')), names_our_node))
      continue;
    const std::vector<Portion> claim = granted(between(line, " GRES=", ' '), job.gpus.size());
    if (claim.size() != job.gpus.size()) continue;

    least.resize(claim.size(), {kMaxShards, 0});
    for (size_t i = 0; i < claim.size(); ++i) {
      if (!claim[i].of && !unstated_total) unstated_total = shards_of_first_gpu(job);
      least[i].shards = std::min(least[i].shards, claim[i].shards);
      least[i].of = std::max(least[i].of, claim[i].of ? claim[i].of : unstated_total.value_or(0));
    }
  }
  if (least.empty() && !std::ranges::count(listed_jobs(job.node, "running,configuring"), job.id))
    return {};
  if (least.empty() || std::ranges::any_of(least, [](const Portion& each) { return !each.of; })) {
    fail("cannot tell from 'scontrol --details show job {}' what part of a GPU it has on {}",
         job.id, job.node);
  }
  for (Portion& portion : least) portion.shards = std::min(portion.shards, portion.of);
  return least;
}

std::optional<std::string> job_cgroup(const Job& job) {
  if (!exists(formatted("{}/cgroup.controllers", kCgroupRoot))) return std::nullopt;
  const Lines configuration = ask({"scontrol", "show", "config"});
  const auto setting = [&](const std::string& key, const char* otherwise) -> std::string {
    for (const std::string& line : configuration)
      if (line.starts_with(key + ' ')) return between(line, "= ", ' ');
    return otherwise;
  };
  if (setting("ProctrackType", "") != "proctrack/cgroup") return std::nullopt;

  // Newer releases name the directory by another identifier of the job.
  const bool by_sluid =
      setting("SLURM_VERSION", "") >= "26.05" && setting("CgroupJobIdPaths", "no") != "yes";
  const std::string leaf = by_sluid ? variable("SLURM_JOB_SLUID") : formatted("job_{}", job.id);

  // slurmd has made the scope. It bears the node's name in builds that allow several slurmd.
  for (const std::string& prefix : {job.node + '_', std::string()}) {
    const std::string scope =
        formatted("/{}/{}slurmstepd.scope", setting("CgroupSlice", "system.slice"), prefix);
    if (exists(kCgroupRoot + scope)) return scope + '/' + leaf;
  }
  return std::nullopt;
}

std::vector<uint64_t> jobs_on_node(const Job& job) {
  return listed_jobs(job.node, "running,configuring,suspended,stopped,completing");
}

}  // namespace gpurt::cluster
