// SPDX-License-Identifier: MIT
#include "swap/ipc.h"

#include <algorithm>
#include <bit>
#include <list>

#include "memory/physical.h"
#include "submit/hooks.h"
#include "swap/checkpoint.h"
#include "swap/hooks.h"
#include "swap/kiosk.h"

namespace gpurt::swap {
namespace {

constexpr std::array<char, 16> kIpcMagic = {"gpurt-ipc-1"};

struct IpcHandle {
  std::array<char, 16> magic;
  kiosk::Ticket ticket;
  uint64_t offset;
  uint64_t bytes;
  uint64_t reserved;
};

// Another process's pieces, mapped here.
struct Import {
  Import(const IpcHandle& handle, memory::Owner owner) : handle(handle), owner(owner) {}
  Import(const Import&) = delete;
  Import& operator=(const Import&) = delete;
  ~Import() {
    if (mapped_bytes) real::cuMemUnmap(base, mapped_bytes);
    if (base) real::cuMemAddressFree(base, reserved_bytes);
  }

  void map(const kiosk::Goods& pieces) {
    for (const auto& [fd, bytes] : pieces) reserved_bytes += bytes;
    check(real::cuMemAddressReserve(&base, reserved_bytes, 0, 0, 0));
    for (const auto& [fd, bytes] : pieces) {
      CUmemGenericAllocationHandle memory;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the call takes a descriptor so
      check(real::cuMemImportFromShareableHandle(&memory,
                                                 reinterpret_cast<void*>(intptr_t{fd.get()}),
                                                 CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
      const CUresult result = real::cuMemMap(base + mapped_bytes, bytes, 0, memory, 0);
      real::cuMemRelease(memory);
      check(result);
      mapped_bytes += bytes;
    }
    const CUmemAccessDesc access =
        memory::access_for(owner.device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    check(real::cuMemSetAccess(base, mapped_bytes, &access, 1));
  }

  CUdeviceptr address() const { return base + handle.offset; }

  IpcHandle handle;
  memory::Owner owner;
  unsigned references = 1;
  CUdeviceptr base = 0;
  size_t reserved_bytes = 0;
  size_t mapped_bytes = 0;
};

struct Sharing {
  static Sharing& get() {
    static auto* const instance = new Sharing;
    return *instance;
  }

  std::mutex mutex;  // taken before the heap's
  std::map<CUdeviceptr, IpcHandle> exports;
  std::list<Import> imports;
};

}  // namespace

void withdraw_export(CUdeviceptr address) {
  const std::lock_guard lock(Sharing::get().mutex);
  if (const auto found = Sharing::get().exports.extract(address))
    kiosk::withdraw(found.mapped().ticket);
}

std::optional<Heap::Allocation> imported_at(CUdeviceptr address) {
  const std::lock_guard lock(Sharing::get().mutex);
  for (const Import& import : Sharing::get().imports) {
    if (address - import.address() < import.handle.bytes)
      return Heap::Allocation{import.address(), import.handle.bytes, nullptr, 0};
  }
  return std::nullopt;
}

void drop_movable(memory::Owner owner) {
  Door::forget_captures(owner);
  Sharing& sharing = Sharing::get();
  const std::lock_guard lock(sharing.mutex);
  sharing.imports.remove_if([&](const Import& import) { return import.owner == owner; });
  Heap* heap = Heap::existing();
  if (!heap) return;
  heap->drop(owner);
  std::erase_if(sharing.exports, [&](const auto& each) {
    const bool gone = !heap->find(each.first);
    if (gone) kiosk::withdraw(each.second.ticket);
    return gone;
  });
}

}  // namespace gpurt::swap

namespace gpurt::hooks {

using namespace swap;

// For a network card, which will use the memory where it is.
CUresult export_range(CUdeviceptr address, Call call) {
  const CUresult result = rules_out_checkpoint(kSharedMemory, call);
  const auto allocation = allocation_at(address);
  if (result == CUDA_SUCCESS && allocation) Heap::existing()->export_memory(allocation->address);
  return result;
}

CUresult export_ipc(CUipcMemHandle* handle, CUdeviceptr address, Call call) {
  const auto allocation = allocation_at(address);
  if (!allocation || !handle) return rules_out_checkpoint(kSharedMemory, call);
  Sharing& sharing = Sharing::get();
  const std::lock_guard lock(sharing.mutex);
  if (!sharing.exports.contains(allocation->address)) {
    checkpoint::rule_out(kSharedMemory);
    auto [offset, pieces] = Heap::existing()->export_memory(allocation->address);
    const kiosk::Ticket ticket = kiosk::offer(std::move(pieces));
    sharing.exports[allocation->address] = {kIpcMagic, ticket, offset, allocation->bytes, 0};
  }
  *handle = std::bit_cast<CUipcMemHandle>(sharing.exports[allocation->address]);
  return CUDA_SUCCESS;
}

CUresult open_ipc(CUdeviceptr* address, const CUipcMemHandle& handle, unsigned flags, Call call) {
  const auto ours = std::bit_cast<IpcHandle>(handle);
  if (ours.magic != kIpcMagic) return rules_out_checkpoint(kSharedMemory, call);
  if (!address || flags > CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) return CUDA_ERROR_INVALID_VALUE;
  const auto owner = memory::current_owner();
  if (!owner || kiosk::is_own(ours.ticket)) return CUDA_ERROR_INVALID_CONTEXT;

  Sharing& sharing = Sharing::get();
  const std::lock_guard lock(sharing.mutex);
  auto import = std::ranges::find_if(sharing.imports, [&](const Import& each) {
    return each.owner == *owner && each.handle.ticket == ours.ticket;
  });
  if (import != sharing.imports.end()) {
    ++import->references;
  } else {
    const kiosk::Goods pieces = kiosk::collect(ours.ticket);
    if (pieces.empty()) return CUDA_ERROR_INVALID_HANDLE;
    checkpoint::rule_out(kSharedMemory);
    std::list<Import> fresh;
    fresh.emplace_back(ours, *owner).map(pieces);
    import = fresh.begin();
    sharing.imports.splice(sharing.imports.end(), fresh);
  }
  *address = import->address();
  return CUDA_SUCCESS;
}

CUresult close_ipc(CUdeviceptr address, Call call) {
  std::list<Import> closed;
  {
    Sharing& sharing = Sharing::get();
    std::unique_lock lock(sharing.mutex);
    const auto import = std::ranges::find(sharing.imports, address, &Import::address);
    if (import == sharing.imports.end()) return lock.unlock(), call();
    if (--import->references > 0) return CUDA_SUCCESS;
    closed.splice(closed.end(), sharing.imports, import);
  }
  return affect_all([] { return real::cuCtxSynchronize(); });
}

}  // namespace gpurt::hooks
