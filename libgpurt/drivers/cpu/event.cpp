// SPDX-License-Identifier: MIT
#include <chrono>

#include "drivers/cpu/capture.h"
#include "drivers/cpu/operations.h"

namespace gpurt::cpu {

// Notes when its queue reaches it.
struct Timestamp final : Task {
  State poll() override {
    time = std::chrono::steady_clock::now();
    return State::kDone;
  }

  std::chrono::steady_clock::time_point time;
};

struct Event : Object {
  using Handle = CUevent;

  std::shared_ptr<Context> context;
  bool timed = false;

  // Its last record, in a running stream or else in a capture.
  Fence fence;
  std::shared_ptr<const Timestamp> timestamp;
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> captured_nodes;
};

namespace {

std::shared_ptr<Event> event_to_observe(CUevent handle) {
  auto event = lookup<Event>(handle);
  if (event->capture) invalidate(*event->capture, CUDA_ERROR_CAPTURED_EVENT);
  return event;
}

void require_same_context(const Event& event, const Stream& stream) {
  require(event.context == stream.context, CUDA_ERROR_INVALID_HANDLE);
}

}  // namespace

EventRecord::EventRecord(CUevent handle) : handle(handle), event(lookup<Event>(handle)) {}

void EventRecord::enqueue(Stream& stream) const {
  const auto timestamp = event->timed ? std::make_shared<Timestamp>() : nullptr;
  stream.push(timestamp);
  event->fence = stream.tail();
  event->timestamp = timestamp;
  event->capture.reset();
}

EventWait::EventWait(CUevent handle) : handle(handle), event(lookup<Event>(handle)) {}

void EventWait::enqueue(Stream& stream) const {
  if (!event->fence.passed()) stream.push(nullptr, {event->fence});
}

void api::cuEventCreate(CUevent* handle, unsigned flags) {
  require(handle != nullptr);
  require(!(flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS)));
  require(!(flags & CU_EVENT_INTERPROCESS) || (flags & CU_EVENT_DISABLE_TIMING));
  const auto event = std::make_shared<Event>();
  event->context = current_context().shared_from_this();
  event->timed = !(flags & CU_EVENT_DISABLE_TIMING);
  *handle = publish(event, event->context.get());
}

void api::cuEventDestroy_v2(CUevent handle) {
  withdraw(lookup<Event>(handle).get());
}

void api::cuEventRecordWithFlags(CUevent handle, CUstream stream_handle, unsigned flags) {
  require(flags <= CU_EVENT_RECORD_EXTERNAL);
  const StreamPtr stream = stream_for_work(stream_handle);
  const auto record = std::make_shared<EventRecord>(handle);
  require_same_context(*record->event, *stream);
  require(stream->capture || flags == CU_EVENT_RECORD_DEFAULT, CUDA_ERROR_ILLEGAL_STATE);
  if (!stream->capture || flags == CU_EVENT_RECORD_EXTERNAL) return submit(*stream, record);
  require_valid(*stream->capture);
  record->event->capture = stream->capture;
  record->event->captured_nodes = stream->capture_dependencies;
}

void api::cuEventRecord(CUevent handle, CUstream stream) {
  api::cuEventRecordWithFlags(handle, stream, CU_EVENT_RECORD_DEFAULT);
}

void api::cuStreamWaitEvent(CUstream stream_handle, CUevent handle, unsigned flags) {
  require(flags <= CU_EVENT_WAIT_EXTERNAL);
  const StreamPtr stream = stream_for_work(stream_handle);
  const auto wait = std::make_shared<EventWait>(handle);
  const Event& event = *wait->event;
  if (flags == CU_EVENT_WAIT_EXTERNAL) {
    require(stream->capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    submit(*stream, wait);
  } else if (event.capture) {
    join_capture(stream, event.capture, event.captured_nodes);
  } else if (!stream->capture) {
    wait->enqueue(*stream);
  } else if (event.fence.queue) {
    invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  }
}

CUresult api::cuEventQuery(CUevent handle) {
  const auto event = event_to_observe(handle);
  refuse_unsafe_call();
  event->context->require_usable();
  return event->fence.passed() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

void api::cuEventSynchronize(CUevent handle) {
  const auto event = event_to_observe(handle);
  refuse_unsafe_call();
  const Fence fence = event->fence;
  wait_for({&fence, 1});
  event->context->on_synchronized();
  event->context->require_usable();
}

void api::cuEventElapsedTime(float* milliseconds, CUevent start_handle, CUevent end_handle) {
  const auto start = event_to_observe(start_handle);
  const auto end = event_to_observe(end_handle);
  require(start->timestamp && end->timestamp && start->context == end->context,
          CUDA_ERROR_INVALID_HANDLE);
  start->context->require_usable();
  require(start->fence.passed() && end->fence.passed(), CUDA_ERROR_NOT_READY);
  const auto elapsed = end->timestamp->time - start->timestamp->time;
  deref(milliseconds) = std::chrono::duration<float, std::milli>(elapsed).count();
}

}  // namespace gpurt::cpu
