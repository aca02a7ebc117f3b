// SPDX-License-Identifier: MIT
//
// A pool is charged for what it has reserved from the card, which the driver tells. It grows in an
// allocation, and shrinks when it is trimmed or the program synchronises.
#include <shared_mutex>
#include <thread>

#include "memory/hooks.h"
#include "memory/kinds.h"
#include "memory/quota.h"
#include "memory/records.h"
#include "memory/size.h"
#include "memory/traits.h"
#include "submit/stream.h"

namespace gpurt::memory {
namespace {

// How long a refused allocation waits for its stream, so that its memory can go back at once. There
// must be a bound, because the stream may be waiting for the thread that made the call.
constexpr auto kTakeBackPatience = std::chrono::seconds(1);
constexpr auto kTakeBackPoll = std::chrono::microseconds(200);

struct Pool {
  CUmemoryPool handle = nullptr;
  bool on_host = false;
  bool managed = false;
  bool destructible = false;
  std::optional<CUdevice> device;  // or else that of the first stream to allocate
  std::optional<Charge> charge;    // from the first allocation on
};
using PoolPtr = std::shared_ptr<Pool>;

// A destroyed pool lives on until its allocations are freed, and cannot be asked any more. They
// keep its last charge.
using Allocations = Records<CUdeviceptr, PoolPtr>;

std::shared_mutex destruction_mutex;  // shared while pools are trimmed; taken before `mutex`
std::mutex mutex;                     // covers pools(), their charges, and asking the driver
std::atomic<bool> any_charged;

std::map<CUmemoryPool, PoolPtr>& pools() {
  static auto* const all = new std::map<CUmemoryPool, PoolPtr>;
  return *all;
}

uint64_t figure(CUmemoryPool pool, CUmemPool_attribute which) {
  cuuint64_t bytes = 0;
  real::cuMemPoolGetAttribute(pool, which, &bytes);
  return bytes;
}

// Needs `mutex`.
void settle(CUmemoryPool pool, bool managed, Charge& charge) {
  const uint64_t bytes = figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
  charge.resize(bytes, unseen_if_managed(managed, bytes));
}

// Needs `mutex`.
const PoolPtr& find_or_add(CUmemoryPool handle) {
  PoolPtr& pool = pools()[handle];
  if (!pool) (pool = std::make_shared<Pool>())->handle = handle;
  return pool;
}

CUresult note(const CUmemoryPool* handle, const CUmemLocation& location, CUmemAllocationType type,
              bool destructible, hooks::Call call) {
  const CUresult result = call();
  if (result != CUDA_SUCCESS) return result;
  const std::lock_guard lock(mutex);
  if (pools().contains(*handle)) return result;
  Pool& pool = *find_or_add(*handle);
  pool.managed = type != CU_MEM_ALLOCATION_TYPE_PINNED;
  pool.destructible = destructible;
  if (location.type == CU_MEM_LOCATION_TYPE_DEVICE) pool.device = location.id;
  pool.on_host = !pool.device && !pool.managed;
  return result;
}

CUdevice device_of(CUstream stream) {
  CUcontext context;
  CUdevice device;
  check(real::cuStreamGetCtx(stream, &context));
  const InContext in(context);
  check(real::cuCtxGetDevice(&device));
  return device;
}

// The least that a pool must grow by. It may take more, if what it has idle is in pieces.
uint64_t growth_for(CUmemoryPool pool, uint64_t bytes) {
  const SpareCaptures spare;
  const uint64_t idle = excess(figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT),
                               figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT));
  return round_up(excess(bytes, idle), traits().chunk_bytes);
}

// Whether the pool grew by more than was reserved.
bool add_growth(Pool& pool, uint64_t before_bytes, Charge reserved) {
  const SpareCaptures spare;
  const std::lock_guard lock(mutex);
  any_charged = true;
  const uint64_t covered = before_bytes + reserved.bytes();
  Charge& charge = pool.charge ? *pool.charge : pool.charge.emplace(reserved.account());
  charge.absorb(std::move(reserved));
  settle(pool.handle, pool.managed, charge);
  return charge.bytes() > covered;
}

void take_back(CUdeviceptr address, CUstream stream, Account& account) {
  const SpareCaptures spare;
  real::cuMemFreeAsync(address, stream);
  const auto deadline = std::chrono::steady_clock::now() + kTakeBackPatience;
  CUresult state;
  while ((state = real::cuStreamQuery(stream)) == CUDA_ERROR_NOT_READY &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(kTakeBackPoll);
  }
  // The vendor trims only what a synchronisation has seen freed. A query is not enough.
  if (state == CUDA_SUCCESS) real::cuStreamSynchronize(stream);
  trim_pools(account);
  settle_pools();
}

}  // namespace

void settle_pools() {
  if (!any_charged) return;
  const SpareCaptures spare;
  const std::lock_guard lock(mutex);
  for (const auto& [handle, pool] : pools()) {
    if (std::optional<Charge>& charge = pool->charge) settle(handle, pool->managed, *charge);
  }
}

void trim_pools(Account& account) {
  const std::shared_lock alive(destruction_mutex);
  std::vector<CUmemoryPool> handles;
  {
    const std::lock_guard lock(mutex);
    for (const auto& [handle, pool] : pools()) {
      if (pool->device == account.device()) handles.push_back(handle);
    }
  }
  const SpareCaptures spare;
  for (const CUmemoryPool handle : handles) real::cuMemPoolTrimTo(handle, 0);
}

CUresult free_pooled(CUdeviceptr address, hooks::Call call) {
  return Allocations::get().release(address, call);
}

}  // namespace gpurt::memory

namespace gpurt::hooks {

using namespace memory;

CUresult allocate_pooled(CUdeviceptr* address, size_t bytes, CUmemoryPool handle, CUstream stream,
                         Call call) {
  if (!address || bytes == 0) return call();
  if (is_capturing(stream)) {
    const std::optional<Owner> owner = current_owner();
    return add_graph_allocation(owner ? owner->device : device_of(stream), bytes, call);
  }
  CUdevice device = device_of(stream);
  if (!handle) check(real::cuDeviceGetMemPool(&handle, device));

  PoolPtr pool;
  uint64_t before_bytes = 0;
  {
    const std::lock_guard lock(mutex);
    pool = find_or_add(handle);
    pool->device = device = pool->device.value_or(device);
  }
  if (pool->on_host) return call();

  Account& account = Account::of(device);
  const Change change;
  const auto growth = [&] { return growth_for(handle, bytes); };
  Charge reserved = reserve(account, FunctionRef<uint64_t()>(growth));
  if (const std::lock_guard lock(mutex); pool->charge) before_bytes = pool->charge->bytes();
  if (const CUresult result = call(); result != CUDA_SUCCESS) return result;

  if (add_growth(*pool, before_bytes, std::move(reserved)) && !fits(account)) {
    take_back(std::exchange(*address, 0), stream, account);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  if (pool->destructible) Allocations::get().add(*address, pool);
  return CUDA_SUCCESS;
}

CUresult get_pool(const CUmemoryPool* pool, CUdevice device, Call call) {
  CUmemLocation location{};
  location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  location.id = device;
  return get_pool(pool, &location, CU_MEM_ALLOCATION_TYPE_PINNED, call);
}

CUresult get_pool(const CUmemoryPool* pool, const CUmemLocation* location, CUmemAllocationType type,
                  Call call) {
  return note(pool, location ? *location : CUmemLocation{}, type, /*destructible=*/false, call);
}

CUresult create_pool(const CUmemoryPool* pool, const CUmemPoolProps* properties, Call call) {
  if (!properties) return call();
  return note(pool, properties->location, properties->allocType, /*destructible=*/true, call);
}

CUresult destroy_pool(CUmemoryPool handle, Call call) {
  const Change change;
  PoolPtr pool;
  {
    const std::scoped_lock lock(destruction_mutex, mutex);
    const auto found = pools().find(handle);
    if (found != pools().end() && found->second->destructible) {
      pool = std::move(pools().extract(found).mapped());
    }
  }
  if (pool && pool->charge) {
    const SpareCaptures spare;
    real::cuMemPoolTrimTo(handle, 0);
    const std::lock_guard lock(mutex);
    settle(handle, pool->managed, *pool->charge);
  }
  const CUresult result = call();
  if (pool && result != CUDA_SUCCESS) {
    const std::lock_guard lock(mutex);
    pools().emplace(handle, pool);
  }
  return result;
}

CUresult shrink_pools(Call call) {
  const CUresult result = call();
  settle_pools();
  return result;
}

}  // namespace gpurt::hooks
