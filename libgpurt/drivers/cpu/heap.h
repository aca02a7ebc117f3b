// SPDX-License-Identifier: MIT
#pragma once

#include <memory>

#include "drivers/cpu/context.h"
#include "drivers/cpu/exec/program.h"

namespace gpurt::cpu {

// The memory behind malloc() in a context's kernels. It is charged when first used.
std::shared_ptr<exec::Heap> heap_of(Context& context);

// Fails once a kernel has allocated.
void resize_heap(Context& context, size_t bytes);

}  // namespace gpurt::cpu
