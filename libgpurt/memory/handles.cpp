// SPDX-License-Identifier: MIT
//
// Virtual memory management. The memory behind a handle lives until every reference to the handle
// is released and every mapping of it is gone, so all of these share one charge. Memory on the host
// has none, and neither has imported memory: its creator pays.
#include "memory/hooks.h"
#include "memory/quota.h"
#include "memory/records.h"

namespace gpurt::hooks {
namespace {

using namespace memory;

struct Reference {
  std::shared_ptr<Charge> charge;
};
struct Mapping {
  std::shared_ptr<Charge> charge;
};
using References = Records<MemoryHandle, Reference>;
using Mappings = Records<CUdeviceptr, Mapping>;

std::shared_ptr<Charge> charge_of(MemoryHandle handle) {
  return References::get().find(handle).value_or(Reference{}).charge;
}

}  // namespace

CUresult create_handle(const MemoryHandle* handle, size_t bytes,
                       const CUmemAllocationProp* properties, Call call) {
  if (!properties || properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE) return call();
  Account& account = Account::of(properties->location.id);
  const Change change;
  auto charge = std::make_shared<Charge>(reserve(account, bytes));
  const CUresult result = call();
  if (result == CUDA_SUCCESS) References::get().add(*handle, {std::move(charge)});
  return result;
}

// For memory of our own, the driver may answer with the handle that we have.
CUresult import_handle(const MemoryHandle* handle, Call call) {
  const CUresult result = call();
  if (result == CUDA_SUCCESS) References::get().add(*handle, {charge_of(*handle)});
  return result;
}

CUresult retain_handle(const MemoryHandle* handle, const void* address, Call call) {
  const CUresult result = call();
  if (result != CUDA_SUCCESS) return result;
  const auto mapping = Mappings::get().find_at_or_before(reinterpret_cast<CUdeviceptr>(address));
  References::get().add(*handle, {mapping.value_or(Mapping{}).charge});
  return result;
}

CUresult release_handle(MemoryHandle handle, Call call) {
  const Change change;
  return References::get().release(handle, call);
}

CUresult map_handle(CUdeviceptr address, MemoryHandle handle, Call call) {
  Mapping mapping{charge_of(handle)};
  const CUresult result = call();
  if (result == CUDA_SUCCESS) Mappings::get().add(address, std::move(mapping));
  return result;
}

CUresult unmap_handles(CUdeviceptr address, size_t bytes, Call call) {
  const Change change;
  return Mappings::get().release(address, address + bytes, call);
}

}  // namespace gpurt::hooks
