// SPDX-License-Identifier: MIT
// Streams, events, and the words that streams wait on and write.
#include <algorithm>

#include "drivers/arguments.h"
#include "drivers/remote/records.h"

namespace gpurt::remote {
namespace {

Id create_stream(unsigned flags, int priority) {
  require((flags & ~CU_STREAM_NON_BLOCKING) == 0);
  const Id context = current_context();
  priority = std::clamp(priority, server().terms.greatest_priority, 0);
  const Id id = ask(wire::CreateStream{context, flags, priority}).stream;
  records().streams[id] = {context, flags, priority};
  return id;
}

void destroy_stream(Id id) {
  require(records().streams.erase(id), CUDA_ERROR_INVALID_HANDLE);
  records().captures.erase(id);
  post(wire::DestroyStream{id});
}

// A thread's own streams, by context. They end with it.
using OwnStreams = std::map<Id, Id>;

void end_own_streams(void* value) try {
  const std::unique_ptr<OwnStreams> streams(static_cast<OwnStreams*>(value));
  const Call call(Call::Kind::kPlain);
  for (const auto& [context, stream] : *streams) {
    if (records().streams.contains(stream)) destroy_stream(stream);
  }
} catch (const Failure&) {
  // They have ended with the link.
}

Id own_stream() {
  static const pthread_key_t key = [] {
    pthread_key_t made = 0;
    require(pthread_key_create(&made, end_own_streams) == 0, CUDA_ERROR_OUT_OF_MEMORY);
    return made;
  }();
  if (!pthread_getspecific(key)) pthread_setspecific(key, new OwnStreams);
  Id& id = (*static_cast<OwnStreams*>(pthread_getspecific(key)))[current_context()];
  if (!id) id = create_stream(CU_STREAM_DEFAULT, 0);
  return id;
}

// A legacy stream has no record.
Stream facts_of(CUstream handle) {
  const Id id = stream_of(handle);
  const auto found = records().streams.find(id);
  return found == records().streams.end() ? Stream{id, CU_STREAM_DEFAULT, 0} : found->second;
}

Id event_of(CUevent event) {
  find(records().events, event);
  return id_of(event);
}

CUresult readiness(bool done) {
  return done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

wire::WordOperation word_operation(CUstreamBatchMemOpType type, CUdeviceptr address, uint64_t value,
                                   unsigned flags) {
  const bool wide =
      type == CU_STREAM_MEM_OP_WAIT_VALUE_64 || type == CU_STREAM_MEM_OP_WRITE_VALUE_64;
  require(wide || type == CU_STREAM_MEM_OP_WAIT_VALUE_32 || type == CU_STREAM_MEM_OP_WRITE_VALUE_32,
          CUDA_ERROR_NOT_SUPPORTED);
  const bool write =
      type == CU_STREAM_MEM_OP_WRITE_VALUE_32 || type == CU_STREAM_MEM_OP_WRITE_VALUE_64;
  drivers::require_word_flags(flags, write);
  const size_t bytes = wide ? 8 : 4;
  require(address % bytes == 0);
  reachable(address, bytes);
  return {type, flags, address, wide ? value : uint32_t(value)};
}

void operate(CUstream stream, CUstreamBatchMemOpType type, CUdeviceptr address, uint64_t value,
             unsigned flags) {
  queue(wire::OperateOnWords{stream_of(stream), {word_operation(type, address, value, flags)}});
}

}  // namespace

Id stream_of(CUstream stream) {
  if (stream == CU_STREAM_PER_THREAD || (!stream && Call::per_thread())) return own_stream();
  if (stream == CU_STREAM_LEGACY || !stream) return current_context();
  find(records().streams, stream);
  return id_of(stream);
}

void forbid_capture(Id stream, const char* what) {
  if (!records().captures.empty() && ask(wire::GetCapture{stream}).status)
    fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the remote driver cannot capture %s", what);
}

void api::cuStreamCreate(CUstream* stream, unsigned flags) {
  api::cuStreamCreateWithPriority(stream, flags, 0);
}

void api::cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  require(stream != nullptr);
  *stream = handle_of<CUstream>(create_stream(flags, priority));
}

void api::cuStreamDestroy_v2(CUstream stream) {
  destroy_stream(id_of(stream));
}

void api::cuStreamGetFlags(CUstream stream, unsigned* flags) {
  deref(flags) = facts_of(stream).flags;
}

void api::cuStreamGetPriority(CUstream stream, int* priority) {
  deref(priority) = facts_of(stream).priority;
}

void api::cuStreamGetId(CUstream stream, unsigned long long* id) {
  deref(id) = stream_of(stream);
}

void api::cuStreamGetDevice(CUstream stream, CUdevice* device) {
  stream_of(stream);
  deref(device) = 0;
}

void api::cuStreamGetCtx(CUstream stream, CUcontext* context) {
  deref(context) = context_named(facts_of(stream).context);
}

void api::cuStreamGetCtx_v2(CUstream stream, CUcontext* context, CUgreenCtx* green) {
  set_optional(context, context_named(facts_of(stream).context));
  set_optional(green, nullptr);
}

CUresult api::cuStreamQuery(CUstream stream) {
  return readiness(ask(wire::QueryStream{stream_of(stream)}).done);
}

void api::cuStreamSynchronize(CUstream stream) {
  ask(wire::AwaitStream{stream_of(stream)});
}

void api::cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  require(flags == CU_EVENT_WAIT_DEFAULT, CUDA_ERROR_NOT_SUPPORTED);
  queue(wire::FollowEvent{stream_of(stream), event_of(event)});
}

void api::cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr word, cuuint32_t value,
                                 unsigned flags) {
  operate(stream, CU_STREAM_MEM_OP_WAIT_VALUE_32, word, value, flags);
}

void api::cuStreamWaitValue64_v2(CUstream stream, CUdeviceptr word, cuuint64_t value,
                                 unsigned flags) {
  operate(stream, CU_STREAM_MEM_OP_WAIT_VALUE_64, word, value, flags);
}

void api::cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr word, cuuint32_t value,
                                  unsigned flags) {
  operate(stream, CU_STREAM_MEM_OP_WRITE_VALUE_32, word, value, flags);
}

void api::cuStreamWriteValue64_v2(CUstream stream, CUdeviceptr word, cuuint64_t value,
                                  unsigned flags) {
  operate(stream, CU_STREAM_MEM_OP_WRITE_VALUE_64, word, value, flags);
}

// A wait and a write have the same layout.
void api::cuStreamBatchMemOp_v2(CUstream stream, unsigned count,
                                CUstreamBatchMemOpParams* operations, unsigned flags) {
  require(operations && count > 0 && count <= wire::kMaxWordOperations && flags == 0);
  wire::OperateOnWords message{stream_of(stream), {}};
  message.operations.reserve(count);
  for (const CUstreamBatchMemOpParams& given : std::span(operations, count)) {
    const auto& word = given.waitValue;
    message.operations.push_back(
        word_operation(given.operation, word.address, word.value64, word.flags));
  }
  queue(message);
}

void api::cuEventCreate(CUevent* event, unsigned flags) {
  require(event &&
          flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS));
  require(!(flags & CU_EVENT_INTERPROCESS), CUDA_ERROR_NOT_SUPPORTED);
  const Id context = current_context();
  const Id id = ask(wire::CreateEvent{context, !(flags & CU_EVENT_DISABLE_TIMING)}).event;
  records().events[id] = {context};
  *event = handle_of<CUevent>(id);
}

void api::cuEventDestroy_v2(CUevent event) {
  records().events.erase(event_of(event));
  post(wire::DestroyEvent{id_of(event)});
}

void api::cuEventRecord(CUevent event, CUstream stream) {
  queue(wire::RecordEvent{stream_of(stream), event_of(event), 0});
}

void api::cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
  if (flags == CU_EVENT_RECORD_DEFAULT) return api::cuEventRecord(event, stream);
  require(flags == CU_EVENT_RECORD_EXTERNAL);
  ask(wire::RecordEvent{stream_of(stream), event_of(event), 1});
}

CUresult api::cuEventQuery(CUevent event) {
  return readiness(ask(wire::QueryEvent{event_of(event)}).done);
}

void api::cuEventSynchronize(CUevent event) {
  ask(wire::AwaitEvent{event_of(event)});
}

void api::cuEventElapsedTime(float* ms, CUevent start, CUevent end) {
  require(ms != nullptr);
  *ms = ask(wire::TimeEvents{event_of(start), event_of(end)}).ms;
}

}  // namespace gpurt::remote
