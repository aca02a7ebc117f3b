// SPDX-License-Identifier: MIT
// Stands in for the vendor's NVML as a monitor uses it. The variables STAND_IN_COMPUTE and
// STAND_IN_GRAPHICS list the card's processes, each as a pid and its bytes. A value that
// starts with '/' names a file that holds the list, and a list with any other word fails.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <vector>

namespace {

constexpr int kSuccess = 0;
constexpr int kInsufficientSize = 7;
constexpr int kGpuIsLost = 15;

struct Process {
  unsigned pid;
  uint64_t bytes;
  unsigned instances[2];
};

int list(const char* variable, unsigned* count, Process* processes) {
  const char* text = std::getenv(variable);
  std::stringstream words;
  if (text && text[0] == '/')
    words << std::ifstream(text).rdbuf();
  else if (text)
    words << text;
  words.clear();
  std::vector<Process> all;
  for (Process process{}; words >> process.pid >> process.bytes;) all.push_back(process);
  if (!words.eof()) return kGpuIsLost;
  const bool fits = all.size() <= *count;
  *count = all.size();
  if (fits) std::ranges::copy(all, processes);
  return fits ? kSuccess : kInsufficientSize;
}

}  // namespace

#define EXPORT extern "C" [[gnu::visibility("default")]] int

EXPORT nvmlInit_v2() {
  return kSuccess;
}

EXPORT nvmlDeviceGetHandleByUUID(const char* /*uuid*/, void** device) {
  *device = device;
  return kSuccess;
}

EXPORT nvmlDeviceGetComputeRunningProcesses_v3(void* /*device*/, unsigned* count,
                                               Process* processes) {
  return list("STAND_IN_COMPUTE", count, processes);
}

EXPORT nvmlDeviceGetGraphicsRunningProcesses_v3(void* /*device*/, unsigned* count,
                                                Process* processes) {
  return list("STAND_IN_GRAPHICS", count, processes);
}
