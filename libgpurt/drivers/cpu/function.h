// SPDX-License-Identifier: MIT
// What CUDA asks alike of a module's function and a library's kernel.
#pragma once

#include "drivers/cpu/module.h"

namespace gpurt::cpu {

int get_attribute(const Image& image, const exec::Kernel& code, const Settings& settings,
                  CUfunction_attribute attribute);
void set_attribute(const exec::Kernel& code, Settings& settings, CUfunction_attribute attribute,
                   int value);
void get_parameter(const exec::Kernel& code, size_t index, size_t* offset, size_t* bytes);

int max_dynamic_shared_bytes(const exec::Kernel& code, const Settings& settings);

// How many such blocks one multiprocessor holds.
int resident_blocks(const Function& function, int threads, size_t dynamic_shared_bytes);

}  // namespace gpurt::cpu
