// SPDX-License-Identifier: MIT
#include "submit/hooks.h"

#include <algorithm>

#include "memory/owner.h"
#include "submit/registry.h"
#include "submit/sweeper.h"

namespace gpurt::hooks {
namespace {

// Ends other streams' slices. Returns false if it had to leave one that a thread is busy with.
bool end_slices(FunctionRef<bool(const Stream&)> concerns) {
  bool all = true;
  for (const auto& stream : Registry::get().open_streams()) {
    if (!concerns(*stream)) continue;
    const std::unique_lock lock(stream->mutex, std::try_to_lock);
    all &= lock.owns_lock();
    if (lock && !stream->in_call()) stream->end_slice();
  }
  return all;
}

void end_all_slices() {
  end_slices([](const Stream&) { return true; });
}

// Runs `action` on a locked stream that is about to get another operation.
CUresult enqueue(CUstream handle, Call call, FunctionRef<CUresult(Stream&)> action) {
  if (is_capturing(handle)) return call();
  const auto stream = Registry::get().find_or_add(handle);
  const bool waits_for_others = stream->note_call();
  const auto is_awaited = [&](const Stream& other) { return stream->waits_for(other); };
  if (waits_for_others && !end_slices(is_awaited)) {
    // A mark that the sweeper queued after this call would order streams that were not ordered.
    const auto paused = Sweeper::get().pause();
    end_slices(is_awaited);
  }
  const auto ordered = stream->await_rounds_of_others();
  const std::lock_guard lock(stream->mutex);
  if (waits_for_others) stream->obstruct();
  return action(*stream);
}

// `doomed` picks the contexts that the call may destroy, and `gone` says afterwards whether it did.
CUresult retire(FunctionRef<bool(const Context&)> doomed, Call call, FunctionRef<bool()> gone) {
  auto contexts = Registry::get().contexts();
  std::erase_if(contexts, [&](const auto& context) { return !doomed(*context); });
  if (contexts.empty()) return call();

  const auto paused = Sweeper::get().pause();
  end_slices([&](const Stream& stream) { return doomed(stream.context()); });
  const CUresult result = call();
  if (result != CUDA_SUCCESS || !gone()) return result;
  for (const auto& context : contexts) {
    context->abandon();
    Registry::get().remove(*context);
  }
  return result;
}

}  // namespace

std::unique_lock<std::mutex> join_slice(CUstream handle, const Work& work) {
  Stream* stream = Registry::last_used(handle);
  if (!stream) return {};
  std::unique_lock lock(stream->mutex);
  if (!stream->join(work)) return {};
  return lock;
}

CUresult submit(CUstream stream, const Work& work, Call call) {
  return enqueue(stream, call, [&](Stream& locked) { return locked.submit(work, call); });
}

CUresult submit(CUstream stream, const Work& work, const preempt::Launch& launch, Call call) {
  return enqueue(stream, call, [&](Stream& locked) { return locked.submit(work, call, &launch); });
}

CUresult submit_turn(CUstream stream, loop::Turn& turn, Call call) {
  return enqueue(stream, call, [&](Stream& locked) { return locked.submit_turn(turn, call); });
}

// NOLINTNEXTLINE(misc-no-recursion): once for each device
CUresult submit_each(const CUDA_LAUNCH_PARAMS* launches, unsigned count, Call call) {
  if (!launches || count == 0) return call();
  const CUDA_LAUNCH_PARAMS& first = *launches;
  // The driver refuses a default stream, and the same stream twice.
  if (!first.hStream || std::any_of(launches + 1, launches + count, [&](const auto& other) {
        return other.hStream == first.hStream;
      })) {
    return call();
  }
  const Work work = kernel(first.function, {first.gridDimX, first.gridDimY, first.gridDimZ,
                                            first.blockDimX, first.blockDimY, first.blockDimZ});
  return submit(first.hStream, work, [&] { return submit_each(launches + 1, count - 1, call); });
}

CUresult obstruct(CUstream stream, Call call) {
  return enqueue(stream, call, [&](Stream& locked) {
    locked.obstruct();
    return call();
  });
}

CUresult signal(CUstream stream, Call call) {
  return enqueue(stream, call, [&](Stream& locked) {
    locked.end_slice();
    return call();
  });
}

CUresult query(CUstream handle, Call call) {
  const auto stream = Registry::get().find(handle);
  if (!stream) return call();
  // A query must not block, and a thread that launches may be waiting for its turn.
  const std::unique_lock lock(stream->mutex, std::try_to_lock);
  const CUresult result = call();
  if (lock && result == CUDA_SUCCESS && !stream->in_call()) stream->drained();
  return result;
}

CUresult synchronize(CUstream handle, Call call) {
  const auto stream = Registry::get().find(handle);
  if (!stream) return call();
  Slice last;
  bool returns_with_last = false;
  if (const std::lock_guard lock(stream->mutex); !stream->in_call()) {
    stream->end_slice();
    last = stream->last_slice();
    returns_with_last = !stream->is_obstructed();
  }
  Context& context = stream->context();
  Lanes* const lanes = last.lane ? &context.lanes(last.lane->engine) : nullptr;
  if (lanes && returns_with_last) lanes->note_awaited(last);
  if (driver_is_remote()) context.predictor().collect_if_due();
  const CUresult result = call();
  if (lanes && result == CUDA_SUCCESS) lanes->note_over(last);
  context.reap();
  return result;
}

CUresult affect_all(Call call) {
  end_all_slices();
  const CUresult result = call();
  for (const auto& context : Registry::get().contexts()) context->reap();
  return result;
}

CUresult obstruct_all(Call call) {
  note_context_wait();
  return affect_all(call);
}

// A mark would become part of the graph, or on the legacy stream invalidate the capture.
CUresult begin_capture(Call call) {
  note_capture();
  const auto paused = Sweeper::get().pause();
  end_all_slices();
  return call();
}

CUresult destroy_stream(CUstream handle, Call call) {
  if (const auto stream = Registry::get().find(handle)) {
    const std::lock_guard lock(stream->mutex);
    stream->end_slice();
    Registry::get().remove(handle);
  }
  return call();
}

CUresult destroy_context(CUcontext context, Call call) {
  return retire([&](const Context& each) { return each.handle() == context; }, call,
                [] { return true; });
}

// The context is current, and stays so if this was not its last reference.
CUresult detach_context(CUcontext context, Call call) {
  return retire([&](const Context& each) { return each.handle() == context; }, call,
                [&] {
                  CUcontext current = nullptr;
                  real::cuCtxGetCurrent(&current);
                  return current != context;
                });
}

#if CUDA_VERSION >= 12040
CUresult destroy_context(CUgreenCtx context, Call call) {
  CUcontext plain = nullptr;
  real::cuCtxFromGreenCtx(&plain, context);
  return destroy_context(plain, call);
}
#endif

CUresult release_primary(CUdevice device, Call call) {
  return retire([&](const Context& each) { return each.is_primary_of(device); }, call,
                [&] { return !memory::primary_is_active(device); });
}

CUresult reset_primary(CUdevice device, Call call) {
  return retire([&](const Context& each) { return each.is_primary_of(device); }, call,
                [] { return true; });
}

}  // namespace gpurt::hooks
