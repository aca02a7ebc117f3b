// SPDX-License-Identifier: MIT
// The hooks that keep the memory quota, and show it. memory/account.h has the model.
#pragma once

#include "cuda/call.h"

namespace gpurt::hooks {

// Linear memory. Pointers to results are read after the call.
CUresult allocate(CUdeviceptr* address, size_t bytes, Call call);
CUresult allocate_managed(CUdeviceptr* address, size_t bytes, Call call);
CUresult allocate_pitched(CUdeviceptr* address, const size_t* pitch, size_t width_bytes,
                          size_t height, Call call);
CUresult free_address(CUdeviceptr address, Call call);

// Arrays
CUresult create_array(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape, Call call);
CUresult create_array(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape, Call call);
CUresult create_array(CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                      unsigned levels, Call call);
CUresult destroy_array(const void* array, Call call);

// Virtual memory
using MemoryHandle = CUmemGenericAllocationHandle;
CUresult create_handle(const MemoryHandle* handle, size_t bytes,
                       const CUmemAllocationProp* properties, Call call);
CUresult import_handle(const MemoryHandle* handle, Call call);
CUresult retain_handle(const MemoryHandle* handle, const void* address, Call call);
CUresult release_handle(MemoryHandle handle, Call call);
CUresult map_handle(CUdeviceptr address, MemoryHandle handle, Call call);
CUresult unmap_handles(CUdeviceptr address, size_t bytes, Call call);

// Pools. A null pool is the current one of the stream's device.
CUresult allocate_pooled(CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream stream,
                         Call call);
CUresult get_pool(const CUmemoryPool* pool, CUdevice device, Call call);
CUresult get_pool(const CUmemoryPool* pool, const CUmemLocation* location, CUmemAllocationType type,
                  Call call);
CUresult create_pool(const CUmemoryPool* pool, const CUmemPoolProps* properties, Call call);
CUresult destroy_pool(CUmemoryPool pool, Call call);
// During the call, pools may give memory back to the card.
CUresult shrink_pools(Call call);

// Graphs
CUresult add_allocation_node(const CUmemLocation& location, size_t bytes, Call call);
CUresult instantiate(const CUgraphExec* executable, CUgraph graph, Call call);
CUresult instantiate(const CUgraphExec* executable, CUgraph graph,
                     CUDA_GRAPH_INSTANTIATE_PARAMS* parameters, Call call);
CUresult update_executable(CUgraphExec executable, CUgraph graph, Call call);
CUresult destroy_executable(CUgraphExec executable, Call call);
CUresult shrink_graphs(CUdevice device, Call call);

// Contexts, and what adds to their overhead
CUresult create_context(CUcontext* context, CUdevice device, Call call);
CUresult retain_primary(CUcontext* context, CUdevice device, Call call);
CUresult end_context(CUcontext context, Call call);
CUresult end_primary(CUdevice device, Call call);  // if the call leaves it inactive
CUresult load_code(CUmodule* module, Call call);
CUresult load_code(CUlibrary* library, Call call);
CUresult set_limit(CUlimit limit, Call call);
// The call may change the overhead, and cannot be undone.
CUresult remeasure(Call call);

// The tenant's view. The forms from before CUDA 3.2 have narrow sizes.
template <class Size>
CUresult show_memory(Size* free, Size* total, Call call);
template <class Size>
CUresult show_total(Size* total, CUdevice device, Call call);

}  // namespace gpurt::hooks
