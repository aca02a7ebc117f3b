// SPDX-License-Identifier: MIT
// Contexts. Each is only a set of streams and memory in the server's one context.
#include "drivers/remote/records.h"

namespace gpurt::remote {
namespace {

constexpr unsigned kApiVersion = 3020;
constexpr Id kPrimary = Id{1} << 39;  // its handle outlasts a reset

unsigned primary_references;

// Calls come from destructors, which may run after those of a thread's own variables.
struct ContextStack {
  std::array<CUcontext, 64> entries;
  size_t depth;

  CUcontext top() const { return depth ? entries[depth - 1] : nullptr; }
  void push(CUcontext context) {
    require(depth < entries.size(), CUDA_ERROR_OUT_OF_MEMORY);
    entries[depth++] = context;
  }
};
thread_local ContextStack stack;

Context& primary() {
  return records().contexts[handle_of<CUcontext>(kPrimary)];
}

// Null is the current one.
Context& context_at(CUcontext handle) {
  require(handle || stack.top(), CUDA_ERROR_INVALID_CONTEXT);
  const auto found = records().contexts.find(handle ? handle : stack.top());
  require(found != records().contexts.end() && found->second.id, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return found->second;
}

void check_known(CUcontext handle) {
  require(records().contexts.contains(handle), CUDA_ERROR_INVALID_CONTEXT);
}

void check_flags(unsigned flags) {
  require((flags & ~CU_CTX_FLAGS_MASK) == 0);
}

// Its pinned memory stays mapped until its work is over.
void destroy(Id context) {
  Records& all = records();
  const auto belongs = [context](const auto& entry) { return entry.second.context == context; };
  const Freeing freeing;
  std::vector<Mapping<char>> mappings;
  for (auto& entry : all.ranges) {
    if (belongs(entry)) mappings.push_back(std::move(entry.second.mapping));
  }
  std::erase_if(all.streams, belongs);
  std::erase_if(all.events, belongs);
  std::erase_if(all.modules, belongs);
  std::erase_if(all.functions, belongs);
  std::erase_if(all.executables, belongs);
  std::erase_if(all.ranges, belongs);
  std::erase_if(all.captures, [&](Id stream) { return !all.streams.contains(stream); });
  // As in CUDA, a context can be destroyed after a fault.
  if (link().poll() == CUDA_SUCCESS) ask(wire::DestroyContext{context});
}

void end_primary() {
  if (const Id id = std::exchange(primary().id, 0)) destroy(id);
}

}  // namespace

Id current_context() {
  return context_at(nullptr).id;
}

std::optional<Id> current_context_if_any() {
  const auto found = records().contexts.find(stack.top());
  if (found == records().contexts.end() || !found->second.id) return std::nullopt;
  return found->second.id;
}

CUcontext context_named(Id id) {
  for (const auto& [handle, context] : records().contexts) {
    if (context.id == id) return handle;
  }
  return nullptr;
}

void api::cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  check_device(device);
  require(context != nullptr);
  if (!primary().id) {
    const Id id = ask(wire::CreateContext{}).context;
    if (primary().id)
      post(wire::DestroyContext{id});  // another thread was first
    else
      primary().id = id;
  }
  ++primary_references;
  *context = handle_of<CUcontext>(kPrimary);
}

void api::cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  check_device(device);
  require(primary_references > 0, CUDA_ERROR_INVALID_CONTEXT);
  if (--primary_references == 0) end_primary();
}

void api::cuDevicePrimaryCtxReset_v2(CUdevice device) {
  check_device(device);
  primary().flags = 0;
  end_primary();
}

void api::cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags) {
  check_device(device);
  check_flags(flags);
  primary().flags = flags;
}

void api::cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  check_device(device);
  deref(flags) = primary().flags;
  deref(active) = primary().id != 0;
}

void api::cuCtxCreate_v2(CUcontext* context, unsigned flags, CUdevice device) {
  check_device(device);
  check_flags(flags);
  require(context != nullptr);
  const Id id = ask(wire::CreateContext{}).context;
  *context = handle_of<CUcontext>(new_local_id());
  records().contexts[*context] = {id, flags};
  stack.push(*context);
}

void api::cuCtxCreate_v4(CUcontext* context, CUctxCreateParams* parameters, unsigned flags,
                         CUdevice device) {
  require(!parameters || (!parameters->numExecAffinityParams && !parameters->cigParams),
          CUDA_ERROR_NOT_SUPPORTED);
  api::cuCtxCreate_v2(context, flags, device);
}

void api::cuCtxDestroy_v2(CUcontext context) {
  require(context != nullptr);
  check_known(context);
  require(id_of(context) != kPrimary, CUDA_ERROR_INVALID_CONTEXT);
  if (stack.top() == context) --stack.depth;
  destroy(records().contexts.extract(context).mapped().id);
}

void api::cuCtxPushCurrent_v2(CUcontext context) {
  require(context != nullptr);
  check_known(context);
  stack.push(context);
}

void api::cuCtxPopCurrent_v2(CUcontext* context) {
  require(stack.depth > 0, CUDA_ERROR_INVALID_CONTEXT);
  set_optional(context, stack.entries[--stack.depth]);
}

void api::cuCtxSetCurrent(CUcontext context) {
  if (context) check_known(context);
  if (stack.depth > 0) --stack.depth;
  if (context) stack.push(context);
}

void api::cuCtxGetCurrent(CUcontext* context) {
  deref(context) = stack.top();
}

void api::cuCtxGetDevice(CUdevice* device) {
  api::cuCtxGetDevice_v2(device, nullptr);
}

void api::cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  if (id_of(context ? context : stack.top()) != kPrimary) context_at(context);
  deref(device) = 0;
}

void api::cuCtxGetId(CUcontext context, unsigned long long* id) {
  deref(id) = context_at(context).id;
}

void api::cuCtxGetApiVersion(CUcontext context, unsigned* version) {
  context_at(context);
  deref(version) = kApiVersion;
}

void api::cuCtxGetFlags(unsigned* flags) {
  deref(flags) = context_at(nullptr).flags;
}

// Like the flags it is only recorded: the server's context is other clients' too.
void api::cuCtxSetCacheConfig(CUfunc_cache preference) {
  require(preference <= CU_FUNC_CACHE_PREFER_EQUAL);
  context_at(nullptr).cache_preference = preference;
}

void api::cuCtxGetCacheConfig(CUfunc_cache* preference) {
  deref(preference) = context_at(nullptr).cache_preference;
}

void api::cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  current_context();
  set_optional(least, 0);
  set_optional(greatest, server().terms.greatest_priority);
}

void api::cuCtxGetLimit(size_t* value, CUlimit limit) {
  current_context();
  deref(value) = ask(wire::GetLimit{limit}).value;
}

void api::cuCtxSetLimit(CUlimit limit, size_t value) {
  current_context();
  ask(wire::RaiseLimit{limit, value});
}

void api::cuCtxSynchronize() {
  api::cuCtxSynchronize_v2(nullptr);
}

void api::cuCtxSynchronize_v2(CUcontext context) {
  ask(wire::AwaitContext{context_at(context).id});
}

}  // namespace gpurt::remote
