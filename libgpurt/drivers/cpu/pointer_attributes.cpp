// SPDX-License-Identifier: MIT
#include "drivers/cpu/pool.h"
#include "drivers/cpu/virtual_memory.h"

namespace gpurt::cpu {
namespace {

// With no region, gives the attribute's empty value.
void get_attribute(void* data, CUpointer_attribute attribute, const Region* region,
                   CUdeviceptr address) {
  const auto put = [&]<typename T>(T value) { deref(static_cast<T*>(data)) = value; };
  const bool managed = region && region->kind == Region::Kind::kManaged;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return put(handle_of(region ? region->owner : nullptr));
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      if (!region) return put(0U);
      return put(region->on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return put(region ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return put(!region || region->on_host() || managed ? address : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return put(region ? region->device.ordinal : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return put(unsigned{managed});
    case CU_POINTER_ATTRIBUTE_MAPPED:
      return put(unsigned{region != nullptr});
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return put(unsigned{region && region->sync_memops});
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
      return put(region ? region->id : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return put(region ? reserved_range(*region).first : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return put(region ? reserved_range(*region).second : 0);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return put(region ? region->base : 0);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return put(region ? region->size : 0);
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
      if (!region) return put(0U);
      return put(access_flags(context_at(nullptr).device, region->readers, region->writers));
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return put(handle_of(region ? region->pool : nullptr));
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
      return put(0U);
    default:
      fail(CUDA_ERROR_INVALID_VALUE);
  }
}

}  // namespace

void api::cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  const RegionPtr region = address_space::find(address);
  require(region != nullptr);
  get_attribute(data, attribute, region.get(), address);
  require(attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || *static_cast<void**>(data));
}

void api::cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** data,
                                 CUdeviceptr address) {
  require(attributes && data);
  const RegionPtr region = address_space::find(address);
  for (unsigned i = 0; i < count; ++i) get_attribute(data[i], attributes[i], region.get(), address);
}

void api::cuPointerSetAttribute(const void* value, CUpointer_attribute attribute,
                                CUdeviceptr address) {
  require(attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
  deref(address_space::find(address).get()).sync_memops =
      deref(static_cast<const unsigned*>(value));
}

}  // namespace gpurt::cpu
