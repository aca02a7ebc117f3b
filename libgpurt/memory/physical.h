// SPDX-License-Identifier: MIT
// Arguments of the virtual memory calls, for device memory that libgpurt maps itself.
#pragma once

#include "cuda/driver.h"

namespace gpurt::memory {

inline CUmemAccessDesc access_for(CUdevice device, CUmemAccess_flags flags) {
  CUmemAccessDesc access{};
  access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  access.location.id = device;
  access.flags = flags;
  return access;
}

// Memory that can be exported as a descriptor.
inline CUmemAllocationProp shareable_on(CUdevice device) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = device;
  properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  return properties;
}

}  // namespace gpurt::memory
