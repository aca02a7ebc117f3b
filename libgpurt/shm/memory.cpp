// SPDX-License-Identifier: MIT
#include "shm/memory.h"

#include "memory/hooks.h"
#include "memory/physical.h"
#include "memory/size.h"
#include "submit/hooks.h"

namespace gpurt::shm {
namespace {

constexpr auto kDescriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

struct Handle {
  Handle() = default;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    if (value) real::cuMemRelease(value);
  }

  CUmemGenericAllocationHandle value = 0;
};

// No driver promises that new memory is clear. This is the tenant's work like any other, so it
// waits for its turn; but on a stream of its own, so not for what the program has queued.
void clear(CUdeviceptr address, uint64_t bytes) {
  CUstream stream;
  check(real::cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  const auto destroy = [&] {
    return hooks::destroy_stream(stream, [&] { return real::cuStreamDestroy_v2(stream); });
  };
  try {
    check(hooks::submit(stream, hooks::fill(bytes), [&] {
      return real::cuMemsetD32Async(address, 0, bytes / sizeof(uint32_t), stream);
    }));
    check(hooks::synchronize(stream, [&] { return real::cuStreamSynchronize(stream); }));
  } catch (...) {
    destroy();
    throw;
  }
  check(destroy());
}

}  // namespace

uint64_t padded_size(CUdevice device, uint64_t size) {
  const CUmemAllocationProp properties = memory::shareable_on(device);
  size_t granule;
  check(
      real::cuMemGetAllocationGranularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  return memory::round_up(size, granule);
}

UniqueFd allocate(CUdevice device, uint64_t bytes) {
  const CUmemAllocationProp properties = memory::shareable_on(device);
  Handle handle;
  check(real::cuMemCreate(&handle.value, bytes, &properties, 0));
  clear(Mapping(device, handle.value, bytes, /*writable=*/true).address(), bytes);
  int descriptor = -1;
  check(real::cuMemExportToShareableHandle(&descriptor, handle.value, kDescriptor, 0));
  return UniqueFd(descriptor);
}

Mapping::Mapping(uint64_t bytes) : bytes_(bytes) {
  check(real::cuMemAddressReserve(&address_, bytes, 0, 0, 0));
}

// Once it has delegated, a failure runs the destructor.
Mapping::Mapping(CUdevice device, CUmemGenericAllocationHandle handle, uint64_t bytes,
                 bool writable)
    : Mapping(bytes) {
  check(hooks::map_handle(address_, handle,
                          [&] { return real::cuMemMap(address_, bytes, 0, handle, 0); }));
  mapped_ = true;
  const CUmemAccessDesc access = memory::access_for(
      device, writable ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_READ);
  check(real::cuMemSetAccess(address_, bytes, &access, 1));
}

Mapping Mapping::import(CUdevice device, int descriptor, uint64_t bytes, bool writable) {
  Handle handle;
  check(real::cuMemImportFromShareableHandle(
      &handle.value, reinterpret_cast<void*>(static_cast<intptr_t>(descriptor)), kDescriptor));
  return {device, handle.value, bytes, writable};
}

Mapping::Mapping(Mapping&& other) noexcept
    : address_(std::exchange(other.address_, 0)),
      bytes_(other.bytes_),
      mapped_(std::exchange(other.mapped_, false)) {}

Mapping::~Mapping() {
  if (mapped_)
    hooks::unmap_handles(address_, bytes_, [&] { return real::cuMemUnmap(address_, bytes_); });
  if (address_) real::cuMemAddressFree(address_, bytes_);
}

}  // namespace gpurt::shm
