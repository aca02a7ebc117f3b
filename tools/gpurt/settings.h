// SPDX-License-Identifier: MIT
// A vGPU's settings, as the command line spells them. Options, help, validation and listings all
// come from one table.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "uapi/gpurt.h"

namespace gpurt::command {

struct ValueType {
  const char* placeholder;  // empty for a switch, whose options are --NAME and --no-NAME
  std::optional<uint64_t> (*parse)(const std::string& text);
  std::string (*show)(uint64_t value);
};

struct Setting {
  const char* name;
  unsigned index;  // in gpurt_values
  const ValueType& type;
  uint64_t min;
  uint64_t max;
  const char* meaning;
  const char* allowed;
};

std::span<const Setting> vgpu_settings();

// Adds one value to `values`, or throws UsageError.
void parse_setting(const Setting& setting, const std::string& text, gpurt_values& values);

// A path in the v2 hierarchy as the ABI takes it, or "none". Throws UsageError.
std::string parse_cgroup(const std::string& text);

// Those that were given.
struct Settings {
  gpurt_values values{};
  std::string cgroup;  // from parse_cgroup(), or empty

  bool empty() const { return !values.mask && cgroup.empty(); }
};

// Nothing where the value is absent or GPURT_NONE.
std::optional<uint64_t> lookup(const gpurt_values& values, unsigned index);

// One of a vGPU's settings as it takes effect, and the same for people.
std::optional<uint64_t> effective_setting(const gpurt_values& settings, gpurt_setting index);
std::string show_setting(const gpurt_values& settings, gpurt_setting index);

// A name, or else the number.
std::string show_user(uint64_t uid);

std::optional<uint64_t> parse_ns(const std::string& text);
std::optional<uint64_t> parse_whole_number(const std::string& text);

}  // namespace gpurt::command
