// SPDX-License-Identifier: MIT
#include "tenancy/visible.h"

#include <algorithm>
#include <charconv>

#include "arbiter/locate.h"
#include "arbiter/query.h"
#include "memory/uuid.h"
#include "tenancy/join.h"

namespace gpurt {

std::optional<std::vector<std::string>> own_devices(drivers::Kind driver) try {
  const std::optional<arbiter::Arbiter> found = arbiter::find();
  if (!found) return std::nullopt;
  std::vector<std::string> own;
  bool hides = false;
  for (const gpurt_device_get& device : arbiter::devices(*found->control)) {
    if (drivers::kind_of(device.name) != driver) continue;
    if (landing(*found->control, device.index))
      own.push_back(memory::uuid_text(device.uuid));
    else
      hides = true;
  }
  return hides ? std::optional(own) : std::nullopt;
} catch (const std::runtime_error&) {
  return std::nullopt;
}

// As in the vendor's driver, a UUID may be cut short, and an entry that is no device ends the list.
// Another tenant's device is only left out.
std::vector<std::string> picked_devices(const std::vector<std::string>& own,
                                        std::string_view list) {
  std::vector<std::string> picked;
  while (!list.empty()) {
    std::string_view entry = list.substr(0, list.find(','));
    list.remove_prefix(std::min(entry.size() + 1, list.size()));
    entry.remove_prefix(std::min(entry.find_first_not_of(' '), entry.size()));

    if (entry.starts_with("GPU-")) {
      const auto match = std::ranges::find_if(
          own, [&](const std::string& uuid) { return uuid.starts_with(entry); });
      if (match != own.end()) picked.push_back(*match);
      continue;
    }
    size_t index = own.size();
    std::from_chars(entry.begin(), entry.end(), index);
    if (index >= own.size()) break;
    picked.push_back(own[index]);
  }
  return picked;
}

}  // namespace gpurt
