// SPDX-License-Identifier: MIT
#include "drivers/cpu/object.h"

#include <atomic>
#include <unordered_map>
#include <vector>

namespace gpurt::cpu {
namespace {

struct Entry {
  std::shared_ptr<Object> object;
  const Context* owner;
};

// Never destroyed, like all driver state: other threads may outlive the static destructors.
std::unordered_map<const void*, Entry>& table() {
  static auto* entries = new std::unordered_map<const void*, Entry>;
  return *entries;
}

}  // namespace

void publish_object(std::shared_ptr<Object> object, const Context* owner) {
  const void* handle = object.get();
  table().emplace(handle, Entry{std::move(object), owner});
}

void withdraw(const Object* object) {
  if (auto node = table().extract(object)) node.mapped().object->on_withdrawn();
}

void withdraw_all(const Context& owner) {
  std::vector<const Object*> owned;
  for (const auto& [handle, entry] : table()) {
    if (entry.owner == &owner) owned.push_back(entry.object.get());
  }
  for (const Object* object : owned) withdraw(object);
}

std::shared_ptr<Object> find_object(const void* handle) {
  const auto found = table().find(handle);
  return found == table().end() ? nullptr : found->second.object;
}

uint64_t unique_id() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace gpurt::cpu
