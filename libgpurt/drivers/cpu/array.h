// SPDX-License-Identifier: MIT
#pragma once

#include "drivers/cpu/address_space.h"
#include "drivers/cpu/object.h"

namespace gpurt::cpu {

// With no textures to sample it, an array is rows of elements that only copies can reach.
struct Array : Object {
  using Handle = CUarray;

  void on_withdrawn() override { address_space::remove(*region); }

  CUDA_ARRAY3D_DESCRIPTOR descriptor{};
  size_t element_bytes = 0;
  size_t row_bytes = 0;
  size_t height = 0;  // at least 1, as is the depth
  size_t depth = 0;
  RegionPtr region;
};

}  // namespace gpurt::cpu
