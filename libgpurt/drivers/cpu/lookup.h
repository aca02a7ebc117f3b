// SPDX-License-Identifier: MIT
// The tables that generate.py writes.
#pragma once

#include <span>

#include "cpu/api.h"

namespace gpurt::cpu {

struct Symbol {
  const char* name;  // without suffixes
  int since;         // the CUDA version that brought this form
  bool per_thread;
  void* address;  // null if the driver lacks it
};

struct ErrorText {
  CUresult error;
  const char* name;
  const char* text;
};

// The forms of one call are in order, newest first.
std::span<const Symbol> symbols();
std::span<const ErrorText> error_texts();

}  // namespace gpurt::cpu
