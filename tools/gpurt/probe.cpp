// SPDX-License-Identifier: MIT
#include "probe.h"

#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>

#include "child.h"
#include "layout.h"
#include "text.h"

namespace gpurt::command {
namespace {

class Driver {
 public:
  explicit Driver(drivers::Kind kind) : library_(drivers::open(kind, installed("lib"))) {}

  template <typename Function, typename... Args>
  void call(const char* name, Args... args) const {
    const CUresult result = find<Function>(name)(args...);
    if (result == CUDA_SUCCESS) return;
    const char* reason = nullptr;
    find<decltype(cuGetErrorString)>("cuGetErrorString")(result, &reason);
    fail("{} gave error {} ({})", name, int(result), reason ? reason : "unknown");
  }

 private:
  template <typename Function>
  Function* find(const char* name) const {
    void* symbol = dlsym(library_, name);
    if (!symbol) fail("it lacks {}", name);
    return reinterpret_cast<Function*>(symbol);
  }

  void* library_;
};

#define GPURT_CALL(driver, function, ...) (driver).call<decltype(function)>(#function, __VA_ARGS__)

// The child reports by a word on a line, so that a driver's own chatter is told apart.
constexpr std::string_view kDevice = "gpurt-device ";
constexpr std::string_view kError = "gpurt-error ";
constexpr std::string_view kDone = "gpurt-done";

void report_devices(drivers::Kind kind) {
  if (kind == drivers::Kind::kDrm) {
    const std::string helper = installed("libexec/gpurt-drm");
    const int error = execute({helper, "devices"});
    fail("cannot run {}: {}; build gpurt with libdrm-dev installed", helper, std::strerror(error));
  }
  unsetenv("CUDA_VISIBLE_DEVICES");
  const Driver driver(kind);
  int count = 0;
  GPURT_CALL(driver, cuInit, 0U);
  GPURT_CALL(driver, cuDeviceGetCount, &count);
  if (count == 0) fail("it found no device");

  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    CUuuid uuid{};
    size_t memory_bytes = 0;
    char name[GPURT_NAME_SIZE] = {};
    GPURT_CALL(driver, cuDeviceGet, &device, ordinal);
    GPURT_CALL(driver, cuDeviceGetUuid_v2, &uuid, device);
    GPURT_CALL(driver, cuDeviceTotalMem_v2, &memory_bytes, device);
    GPURT_CALL(driver, cuDeviceGetName, &name[0], int(sizeof name - 1), device);

    uint64_t halves[2];
    std::memcpy(halves, uuid.bytes, sizeof halves);
    print_line(formatted("{}{} {} {} {}", kDevice, halves[0], halves[1], memory_bytes, &name[0]));
  }
  print_line(kDone);
}

gpurt_device_add parse_device(const char* fields) {
  gpurt_device_add device{};
  char* rest = nullptr;
  const uint64_t halves[] = {std::strtoull(fields, &rest, 10), std::strtoull(rest, &rest, 10)};
  std::memcpy(device.uuid, halves, sizeof halves);
  device.memory_bytes = std::strtoull(rest, &rest, 10);
  std::string_view(rest).substr(1).copy(device.name, sizeof device.name - 1);
  return device;
}

}  // namespace

std::vector<gpurt_device_add> probe_devices(drivers::Kind driver) {
  Child child([driver] {
    try {
      report_devices(driver);
    } catch (const std::runtime_error& error) {
      print_line(formatted("{}{}", kError, error.what()));
    }
  });

  std::vector<gpurt_device_add> devices;
  std::string reason = "it crashed";
  while (const auto line = child.read_line()) {
    if (*line == kDone) return devices;
    if (line->starts_with(kDevice)) devices.push_back(parse_device(&(*line)[kDevice.size()]));
    if (line->starts_with(kError)) reason = line->substr(kError.size());
  }
  fail("the {} driver does not work: {}", drivers::name(driver), reason);
}

}  // namespace gpurt::command
