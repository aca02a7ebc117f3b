// SPDX-License-Identifier: MIT
#include "config/rules.h"

#include "gpurt/settings.h"

namespace gpurt::config {
namespace {

// The least leaves a tenant several tries at finding a daemon that has restarted.
constexpr uint64_t kMinGraceNs = 1'000'000'000;

[[noreturn]] void refuse_value(const Node& node, const char* allowed) {
  fail_at(node.where, "bad value '{}' for {}: give {}", node.text, node.key, allowed);
}

uint32_t read_user(const Node& node) {
  const command::Setting& user = command::vgpu_settings()[GPURT_SETTING_USER];
  const auto uid = user.type.parse(node.value());
  if (!uid || *uid > user.max) refuse_value(node, user.allowed);
  return *uid;
}

// An exemption that can match nothing would get its program killed.
const std::string& read_program(const Node& node) {
  const std::string& text = node.value();
  if (text.empty() || text.ends_with('/') || text.find_first_of("*?") != text.npos ||
      (text[0] != '/' && text.find('/') != text.npos))
    refuse_value(node, "a program's name or absolute path, without wildcards");
  return text;
}

}  // namespace

Rules read_rules(const Node& document) {
  Rules rules;
  const Node* section = document.find("bypass");
  if (!section) return rules;
  for (const Node& node : section->entries()) {
    if (node.key == "action") {
      rules.kill = node.value() == "kill";
      if (!rules.kill && node.text != "report") refuse_value(node, "report or kill");
    } else if (node.key == "grace") {
      const uint64_t ns = command::parse_ns(node.value()).value_or(0);
      if (ns < kMinGraceNs || ns > GPURT_MAX_TIME_NS)
        refuse_value(node, "a time from 1s to 3600s, with its unit");
      rules.grace = std::chrono::nanoseconds(ns);
    } else if (node.key == "exempt-users") {
      for (const Node& item : node.items()) rules.exempt_users.push_back(read_user(item));
    } else if (node.key == "exempt-programs") {
      for (const Node& item : node.items()) rules.exempt_programs.push_back(read_program(item));
    } else {
      node.refuse_key({"action", "grace", "exempt-users", "exempt-programs"});
    }
  }
  return rules;
}

}  // namespace gpurt::config
