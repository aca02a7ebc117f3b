// SPDX-License-Identifier: MIT
#include "drivers/cpu/function.h"

#include <algorithm>

namespace gpurt::cpu {
namespace {

// Registers limit nothing here. This many would let a GPU of the same size fill up too.
constexpr int kRegistersPerThread = 32;

int constant_bytes(const Image& image) {
  size_t bytes = 0;
  for (const exec::Variable& variable : image.program->variables()) {
    if (variable.constant) bytes += variable.size;
  }
  return static_cast<int>(bytes);
}

std::shared_ptr<Function> current_function(CUfunction handle) {
  return function_at(handle, current_context());
}

}  // namespace

int max_dynamic_shared_bytes(const exec::Kernel& code, const Settings& settings) {
  if (settings.max_dynamic_shared_bytes >= 0) return settings.max_dynamic_shared_bytes;
  return std::max(kDefaultSharedBytes - static_cast<int>(code.static_shared_bytes), 0);
}

int get_attribute(const Image& image, const exec::Kernel& code, const Settings& settings,
                  CUfunction_attribute attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return static_cast<int>(code.max_threads);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return static_cast<int>(code.static_shared_bytes);
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES:
      return constant_bytes(image);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return static_cast<int>(code.local_bytes);
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return kRegistersPerThread;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
      return static_cast<int>(code.target);
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return kComputeCapability;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return max_dynamic_shared_bytes(code, settings);
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      return settings.shared_carveout;
    default:  // caches and clusters
      require(attribute >= 0 && attribute < CU_FUNC_ATTRIBUTE_MAX);
      return 0;
  }
}

void set_attribute(const exec::Kernel& code, Settings& settings, CUfunction_attribute attribute,
                   int value) {
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    require(value >= 0 && value + code.static_shared_bytes <= kSharedBytesPerMultiprocessor);
    settings.max_dynamic_shared_bytes = value;
  } else {
    require(attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT &&
            value >= CU_SHAREDMEM_CARVEOUT_DEFAULT && value <= CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
    settings.shared_carveout = value;
  }
}

void get_parameter(const exec::Kernel& code, size_t index, size_t* offset, size_t* bytes) {
  require(index < code.parameters.size());
  deref(offset) = code.parameters[index].offset;
  set_optional(bytes, code.parameters[index].size);
}

int resident_blocks(const Function& function, int threads, size_t dynamic_shared_bytes) {
  require(threads > 0);
  const size_t most_dynamic = max_dynamic_shared_bytes(*function.code, function.settings);
  if (threads > static_cast<int>(function.code->max_threads) ||
      dynamic_shared_bytes > most_dynamic) {
    return 0;
  }
  const size_t shared = function.code->static_shared_bytes + dynamic_shared_bytes;
  return static_cast<int>(std::min({size_t{kBlocksPerMultiprocessor},
                                    kThreadsPerMultiprocessor / round_up(threads, exec::kWarpSize),
                                    kSharedBytesPerMultiprocessor / std::max<size_t>(shared, 1)}));
}

void api::cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction handle) {
  const auto function = current_function(handle);
  deref(value) = get_attribute(*function->image, *function->code, function->settings, attribute);
}

void api::cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  const auto function = current_function(handle);
  set_attribute(*function->code, function->settings, attribute, value);
}

// A preference, which CUDA lets a device without the choice ignore.
void api::cuFuncSetCacheConfig(CUfunction handle, CUfunc_cache config) {
  current_function(handle);
  require(config <= CU_FUNC_CACHE_PREFER_EQUAL);
}

void api::cuFuncGetModule(CUmodule* module, CUfunction handle) {
  deref(module) = handle_of(lookup<Function>(handle)->module);
}

#if CUDA_VERSION >= 12040
void api::cuFuncGetName(const char** name, CUfunction handle) {
  deref(name) = lookup<Function>(handle)->code->name.c_str();
}

void api::cuFuncGetParamInfo(CUfunction handle, size_t index, size_t* offset, size_t* bytes) {
  get_parameter(*lookup<Function>(handle)->code, index, offset, bytes);
}

void api::cuFuncIsLoaded(CUfunctionLoadingState* state, CUfunction handle) {
  lookup<Function>(handle);
  deref(state) = CU_FUNCTION_LOADING_STATE_LOADED;
}

void api::cuFuncLoad(CUfunction handle) {
  lookup<Function>(handle);
}
#endif

void api::cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction handle, int threads,
                                                      size_t shared_bytes) {
  deref(blocks) = resident_blocks(*current_function(handle), threads, shared_bytes);
}

void api::cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction handle,
                                                               int threads, size_t shared_bytes,
                                                               unsigned flags) {
  require(flags <= CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE);
  api::cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, handle, threads, shared_bytes);
}

void api::cuOccupancyMaxPotentialBlockSize(int* grid, int* block, CUfunction handle,
                                           CUoccupancyB2DSize shared_for, size_t shared_bytes,
                                           int limit) {
  require(grid && block && limit >= 0);
  const auto function = current_function(handle);
  constexpr int kWarp = exec::kWarpSize;
  const int most =
      std::min(limit ? limit : INT32_MAX, static_cast<int>(function->code->max_threads));
  int best_threads = 0;
  *grid = *block = 0;
  for (int threads = most; threads > 0; threads = (threads - 1) / kWarp * kWarp) {
    if (shared_for) {
      const Unlocked unlocked;
      shared_bytes = shared_for(threads);
    }
    const int blocks = resident_blocks(*function, threads, shared_bytes);
    if (blocks * threads <= best_threads) continue;
    best_threads = blocks * threads;
    *grid = blocks * multiprocessor_count();
    *block = threads;
  }
}

void api::cuOccupancyMaxPotentialBlockSizeWithFlags(int* grid, int* block, CUfunction handle,
                                                    CUoccupancyB2DSize shared_for,
                                                    size_t shared_bytes, int limit,
                                                    unsigned flags) {
  require(flags <= CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE);
  api::cuOccupancyMaxPotentialBlockSize(grid, block, handle, shared_for, shared_bytes, limit);
}

void api::cuOccupancyAvailableDynamicSMemPerBlock(size_t* bytes, CUfunction handle, int blocks,
                                                  int threads) {
  const auto function = current_function(handle);
  require(blocks > 0 && blocks <= resident_blocks(*function, threads, 0));
  deref(bytes) =
      std::min<size_t>(kSharedBytesPerMultiprocessor / blocks - function->code->static_shared_bytes,
                       max_dynamic_shared_bytes(*function->code, function->settings));
}

}  // namespace gpurt::cpu
