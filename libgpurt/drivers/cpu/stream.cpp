// SPDX-License-Identifier: MIT
#include "drivers/cpu/stream.h"

#include <algorithm>

#include "drivers/cpu/capture.h"

namespace gpurt::cpu {
namespace {

// As deep as the vendor's launch queue. A full one blocks the caller.
constexpr size_t kQueueDepth = 1024;
// The vendor's range, in which lower numbers come first.
constexpr int kLeastPriority = 0;
constexpr int kGreatestPriority = -5;

StreamPtr per_thread_stream(Context& context) {
  auto& streams = this_thread().streams;
  std::erase_if(streams, [](const StreamPtr& stream) { return stream->destroyed; });
  for (const StreamPtr& stream : streams) {
    if (stream->context.get() == &context) return stream;
  }
  return streams.emplace_back(make_stream(context, CU_STREAM_DEFAULT, 0));
}

// The unfinished work of other streams that the legacy stream's rules put before this one's next.
void add_implicit_fences(const Stream& stream, std::vector<Fence>& fences) {
  const auto add = [&](const StreamPtr& other) {
    if (!other || other.get() == &stream || other->queue->entries.empty()) return;
    if (other->is_blocking()) fences.push_back(other->tail());
  };
  if (stream.is_legacy()) {
    std::ranges::for_each(stream.context->streams, add);
  } else if (stream.is_blocking()) {
    add(stream.context->legacy_stream);
  }
}

std::vector<Fence> outstanding(const Stream& stream) {
  std::vector<Fence> fences = {stream.tail()};
  if (stream.is_legacy()) add_implicit_fences(stream, fences);
  return fences;
}

StreamPtr stream_to_observe(CUstream handle) {
  StreamPtr stream = stream_at(handle);
  refuse_if_capturing(*stream);
  refuse_unsafe_call();
  return stream;
}

}  // namespace

void Stream::push(std::shared_ptr<Task> task, std::vector<Fence> after) {
  add_implicit_fences(*this, after);
  engine::push(queue, {std::move(task), std::move(after)});
}

void Stream::synchronize() const {
  wait_for(outstanding(*this));
  context->on_synchronized();
  context->require_usable();
}

void Stream::on_withdrawn() {
  abandon_capture(*this);
  destroyed = true;
}

StreamPtr make_stream(Context& context, unsigned flags, int priority) {
  std::erase_if(context.streams, [](const StreamPtr& stream) {
    return stream->destroyed && stream->queue->entries.empty();
  });
  auto stream = std::make_shared<Stream>();
  stream->context = context.shared_from_this();
  stream->queue->fault = &context.fault;
  stream->flags = flags;
  stream->priority = priority;
  return context.streams.emplace_back(std::move(stream));
}

StreamPtr stream_at(CUstream handle) {
  if (!handle) handle = Call::per_thread() ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  if (handle == CU_STREAM_LEGACY) return context_at(nullptr).legacy_stream;
  if (handle == CU_STREAM_PER_THREAD) return per_thread_stream(context_at(nullptr));
  return lookup<Stream>(handle);
}

StreamPtr stream_for_work(CUstream handle) {
  StreamPtr stream = stream_at(handle);
  if (stream->is_legacy()) refuse_if_capturing(*stream);
  if (!stream->capture) engine::wait([&] { return stream->queue->entries.size() < kQueueDepth; });
  stream->context->require_usable();
  require(!stream->destroyed, CUDA_ERROR_INVALID_HANDLE);
  return stream;
}

void submit(Stream& stream, const OperationPtr& operation) {
  if (stream.capture) {
    capture_operation(stream, operation);
  } else {
    operation->enqueue(stream);
  }
}

void wait_for(std::span<const Fence> fences) {
  engine::wait([&] { return std::ranges::all_of(fences, &Fence::passed); });
}

void api::cuStreamCreateWithPriority(CUstream* handle, unsigned flags, int priority) {
  require(handle && (flags & ~CU_STREAM_NON_BLOCKING) == 0);
  Context& context = current_context();
  priority = std::clamp(priority, kGreatestPriority, kLeastPriority);
  *handle = publish(make_stream(context, flags, priority), &context);
}

void api::cuStreamCreate(CUstream* handle, unsigned flags) {
  api::cuStreamCreateWithPriority(handle, flags, kLeastPriority);
}

void api::cuStreamDestroy_v2(CUstream handle) {
  withdraw(lookup<Stream>(handle).get());
}

void api::cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  context_at(nullptr);
  set_optional(least, kLeastPriority);
  set_optional(greatest, kGreatestPriority);
}

void api::cuStreamGetPriority(CUstream handle, int* priority) {
  deref(priority) = stream_at(handle)->priority;
}

void api::cuStreamGetFlags(CUstream handle, unsigned* flags) {
  deref(flags) = stream_at(handle)->flags;
}

void api::cuStreamGetId(CUstream handle, unsigned long long* id) {
  deref(id) = stream_at(handle)->id;
}

void api::cuStreamGetCtx(CUstream handle, CUcontext* context) {
  deref(context) = handle_of(stream_at(handle)->context.get());
}

#if CUDA_VERSION >= 12050
void api::cuStreamGetCtx_v2(CUstream handle, CUcontext* context, CUgreenCtx* green_context) {
  api::cuStreamGetCtx(handle, context);
  set_optional(green_context, nullptr);
}
#endif

#if CUDA_VERSION >= 12080
void api::cuStreamGetDevice(CUstream handle, CUdevice* device) {
  deref(device) = stream_at(handle)->context->device.ordinal;
}
#endif

CUresult api::cuStreamQuery(CUstream handle) {
  const StreamPtr stream = stream_to_observe(handle);
  stream->context->require_usable();
  if (!std::ranges::all_of(outstanding(*stream), &Fence::passed)) return CUDA_ERROR_NOT_READY;
  stream->context->flush_output();
  return CUDA_SUCCESS;
}

void api::cuStreamSynchronize(CUstream handle) {
  stream_to_observe(handle)->synchronize();
}

}  // namespace gpurt::cpu
