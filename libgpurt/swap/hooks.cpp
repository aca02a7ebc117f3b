// SPDX-License-Identifier: MIT
#include "swap/hooks.h"

#include "memory/size.h"
#include "submit/hooks.h"
#include "submit/stream.h"
#include "swap/checkpoint.h"
#include "swap/heap.h"
#include "swap/ipc.h"

namespace gpurt::hooks {
namespace {

using swap::allocation_at;
using swap::Heap;

constexpr size_t kRowAlignmentBytes = 512;

// As the driver's own call does, this waits for the work that may be using the memory. That would
// break a capture, so during one the memory stays until the next call that frees.
CUresult free_when_idle(const Heap::Allocation& allocation, CUdeviceptr address) {
  static std::mutex mutex;
  static auto& doomed = *new std::map<unsigned long long, Heap::Allocation>;
  std::unique_lock lock(mutex);
  if (address != allocation.address || !doomed.emplace(allocation.id, allocation).second)
    return CUDA_ERROR_INVALID_VALUE;
  if (swap::Door::has_captures()) return CUDA_SUCCESS;
  const auto mine = std::exchange(doomed, {});
  lock.unlock();

  CUresult result = CUDA_SUCCESS;
  for (const auto& [id, each] : mine) {
    if (allocation_at(each.address).value_or(Heap::Allocation{}).id != id) continue;
    const InContext in(each.context);
    result = affect_all([] { return real::cuCtxSynchronize(); });
    swap::withdraw_export(each.address);
    Heap::existing()->free(each.address);
  }
  return result;
}

template <class Value>
void put(void* place, Value value) {
  *static_cast<Value*>(place) = value;
}

}  // namespace

CUresult allocate_movable(CUdeviceptr* address, size_t bytes, Call call) {
  const std::optional<memory::Owner> owner = memory::current_owner();
  Heap* heap = owner ? Heap::serving(memory::Account::of(owner->device)) : nullptr;
  if (!heap || !address || bytes == 0) return call();
  *address = heap->allocate(*owner, bytes);
  return CUDA_SUCCESS;
}

CUresult allocate_movable(CUdeviceptr* address, size_t* pitch, size_t width_bytes, size_t height,
                          unsigned element_bytes, Call call) {
  if (!pitch || (element_bytes != 4 && element_bytes != 8 && element_bytes != 16)) return call();
  const size_t row_bytes = memory::round_up(width_bytes, kRowAlignmentBytes);
  bool ours = true;
  const CUresult result = allocate_movable(address, memory::product(row_bytes, height), [&] {
    ours = false;
    return call();
  });
  if (ours) *pitch = row_bytes;
  return result;
}

CUresult free_movable(CUdeviceptr address, Call call) {
  const auto allocation = allocation_at(address);
  return allocation ? free_when_idle(*allocation, address) : call();
}

CUresult free_movable(CUdeviceptr address, CUstream stream, Call call) {
  const auto allocation = allocation_at(address);
  // A graph can free only what a graph has allocated, and the driver says so.
  return allocation && !is_capturing(stream) ? free_when_idle(*allocation, address) : call();
}

CUresult show_range(CUdeviceptr* base, size_t* bytes, CUdeviceptr address, Call call) {
  auto allocation = allocation_at(address);
  if (!allocation) allocation = swap::imported_at(address);
  if (!allocation) return call();
  if (base) *base = allocation->address;
  if (bytes) *bytes = allocation->bytes;
  return CUDA_SUCCESS;
}

CUresult show_attributes(unsigned count, const CUpointer_attribute* attributes, void* const* values,
                         CUdeviceptr address, Call call) {
  const CUresult result = call();
  const auto allocation = result == CUDA_SUCCESS ? allocation_at(address) : std::nullopt;
  for (unsigned i = 0; allocation && i < count; ++i) {
    switch (attributes[i]) {
      case CU_POINTER_ATTRIBUTE_CONTEXT:
        put(values[i], allocation->context);
        break;
      case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        put(values[i], allocation->address);
        break;
      case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        put(values[i], allocation->bytes);
        break;
      case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        put(values[i], allocation->id);
        break;
      case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        put(values[i], true);
        break;
      default:
        break;
    }
  }
  return result;
}

// The memory behind such a handle would not follow the address when that is swapped.
CUresult hide_handle(const void* address, Call call) {
  return allocation_at(reinterpret_cast<CUdeviceptr>(address)) ? CUDA_ERROR_INVALID_VALUE : call();
}

// The driver's call reaches only its own allocations.
CUresult share_with_peer(CUcontext peer, CUmemAccess_flags flags, Call call) {
  if (const CUresult result = call(); result != CUDA_SUCCESS) return result;
  CUdevice reader, holder;
  check(real::cuCtxGetDevice(&reader));
  if (const InContext in(peer); true) check(real::cuCtxGetDevice(&holder));
  if (memory::Account* account = memory::Account::existing(holder); account && reader != holder) {
    Heap* heap = Heap::existing() ? Heap::existing() : Heap::serving(*account);
    if (heap && &heap->account() == account) heap->set_access(reader, flags);
  }
  return CUDA_SUCCESS;
}

CUresult rules_out_checkpoint(const char* because, Call call) {
  const CUresult result = call();
  if (result == CUDA_SUCCESS) swap::checkpoint::rule_out(because);
  return result;
}

CUresult capture_begins(CUstream stream, Call call) {
  const memory::Owner owner = memory::current_owner().value_or(memory::Owner{});
  const CUresult result = call();
  if (result == CUDA_SUCCESS) swap::Door::note_capture(stream, owner);
  return result;
}

CUresult capture_ends(CUstream stream, Call call) {
  const bool was_capturing = stream != CU_STREAM_LEGACY && is_capturing(stream);
  const CUresult result = call();
  // After a call that succeeds, the stream may be gone.
  if (was_capturing && (result == CUDA_SUCCESS || !is_capturing(stream)))
    swap::Door::forget_capture(stream);
  return result;
}

}  // namespace gpurt::hooks
