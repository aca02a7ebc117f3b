// SPDX-License-Identifier: MIT
#include "cuda/call.h"

#include <cstdlib>

#include "tenancy/visible.h"

namespace gpurt::hooks {
namespace {

CUresult unknown_version() {
  say("the program uses a CUDA call that is newer than the headers that gpurt was built with (" +
      std::to_string(CUDA_VERSION) + "); build gpurt with newer ones");
  return CUDA_ERROR_NOT_SUPPORTED;
}

bool is_form_of(std::string_view symbol, std::string_view name) {
  return symbol.starts_with(name) && (symbol.size() == name.size() || symbol[name.size()] == '_');
}

// The variable is the only documented way, and the driver reads it in its first cuInit.
void hide_others_devices() {
  constexpr char kVariable[] = "CUDA_VISIBLE_DEVICES";
  const auto kind = driver_kind();
  const auto own = kind ? own_devices(*kind) : std::nullopt;
  if (!own) return;
  const char* asked = std::getenv(kVariable);
  std::string list;
  for (const std::string& uuid : asked ? picked_devices(*own, asked) : *own)
    list += (list.empty() ? "" : ",") + uuid;

  if (own->empty()) {
    say("this process has no vGPU on any device of its driver; see `gpurt list`");
  } else if (list.empty() && asked && *asked && *asked != '-') {
    say(std::string(kVariable) + " is '" + asked + "', but this process has vGPUs on " +
        std::to_string(own->size()) + " of the devices, and those count from 0");
  }
  if (setenv(kVariable, list.c_str(), 1) != 0) throw std::bad_alloc();
}

}  // namespace

CUresult initialize(Call call) {
  [[maybe_unused]] static const bool once = (hide_others_devices(), true);
  return call();
}

CUresult result_of(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error)) return CUDA_ERROR_OUT_OF_MEMORY;
  say(error.what());
  return CUDA_ERROR_DEVICE_UNAVAILABLE;
}

CUresult refuse(const char* symbol, const char* why) {
  say(std::string(symbol) + ' ' + why);
  return CUDA_ERROR_NOT_SUPPORTED;
}

// The driver knows which version the caller means, and answers with the address of an export.
CUresult find_entry(const char* name, void** function, Call call) {
  const CUresult result = call();
  if (result != CUDA_SUCCESS || !function || !*function) return result;

  bool enforces = false;
  for (unsigned i = 0; i < kEntryCount; ++i) {
    if (!is_form_of(kEntries[i].symbol, name)) continue;
    if (driver_function(i) == *function) {
      if (kEntries[i].hook) *function = kEntries[i].hook;
      return result;
    }
    enforces |= kEntries[i].enforces;
  }
  if (enforces) *function = reinterpret_cast<void*>(&unknown_version);
  return result;
}

}  // namespace gpurt::hooks
