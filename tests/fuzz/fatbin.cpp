// SPDX-License-Identifier: MIT
// Any bytes give PTX within the limit, or an Error.
#include "ptx/fatbin.h"

#include <cassert>

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    for (const std::string& text : gpurt::ptx::extract_ptx_from_bytes({data, size}))
      assert(text.size() <= gpurt::ptx::kMaxTextBytes && text.find('\0') == std::string::npos);
  } catch (const gpurt::ptx::Error& error) {
    assert(error.kind() != gpurt::ptx::Error::Kind::kBadPtx);
  }
  return 0;
}
