// SPDX-License-Identifier: MIT
#include "drivers/cpu/exec/grid.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace gpurt::exec {
namespace {

// Stops a kernel that prints for ever from filling the host's memory. A GPU keeps a few MiB.
constexpr size_t kMaxOutputBytes = 64 << 20;

std::atomic<u64> launches;

}  // namespace

Grid::Grid(const Kernel& kernel, const LaunchConfig& config, const AddressMap& memory)
    : kernel_(kernel),
      id_(++launches),
      config_(config),
      memory_(memory),
      parameters_(kernel.parameter_bytes / sizeof(Row) + 2) {
  std::copy_n(config.parameters.begin(),
              std::min<size_t>(config.parameters.size(), kernel.parameter_bytes),
              reinterpret_cast<std::byte*>(parameters_.data()));
  config_.parameters = std::as_bytes(std::span(parameters_));
}

u64 Grid::workspace() const {
  return config_.cooperative ? u64(&workspace_) : 0;
}

Range Grid::find(u64 address) const {
  const u64 begin = u64(parameters());
  if (address - begin < kernel_.parameter_bytes)
    return {begin, begin + parameters_.size() * sizeof(Row), false};
  if (config_.cooperative && address - workspace() < sizeof workspace_)
    return {workspace(), workspace() + sizeof workspace_, true};
  return memory_.find(address);
}

void Grid::print(std::string_view text) {
  const std::lock_guard lock(output_mutex_);
  if (output_.size() >= kMaxOutputBytes) return;
  output_ += text;
  if (output_.size() >= kMaxOutputBytes) output_ += "\ngpurt: the rest of this output is dropped\n";
}

std::string Grid::take_output() {
  const std::lock_guard lock(output_mutex_);
  return std::exchange(output_, {});
}

}  // namespace gpurt::exec
