// SPDX-License-Identifier: MIT
// Contexts, streams and events.
#include <algorithm>

#include "client.h"

namespace gpurt::serve {
namespace {

std::shared_ptr<Stream> make_stream(Client& client, Stream::Kind kind, int priority) {
  if (client.urgent) priority = client.gpu.description().terms.greatest_priority;
  return std::make_shared<Stream>(kind, priority, client.partition.get());
}

CUlimit limit_of(wire::u32 limit) {
  require(limit < CU_LIMIT_MAX, CUDA_ERROR_UNSUPPORTED_LIMIT);
  return CUlimit(limit);
}

CUstreamBatchMemOpParams check_operation(Client& client, const wire::WordOperation& given) {
  const auto is = [&](auto... kinds) { return ((given.operation == kinds) || ...); };
  const bool waits = is(CU_STREAM_MEM_OP_WAIT_VALUE_32, CU_STREAM_MEM_OP_WAIT_VALUE_64);
  require(waits || is(CU_STREAM_MEM_OP_WRITE_VALUE_32, CU_STREAM_MEM_OP_WRITE_VALUE_64));
  const size_t bytes = is(CU_STREAM_MEM_OP_WAIT_VALUE_64, CU_STREAM_MEM_OP_WRITE_VALUE_64) ? 8 : 4;
  require(given.address % bytes == 0);
  const auto memory = client.objects.use(given.address, bytes);
  if (waits) client.word_waits.note(memory, given);

  CUstreamBatchMemOpParams operation{};
  const auto fill = [&](auto& member) {
    member.operation = CUstreamBatchMemOpType(given.operation);
    member.address = given.address;
    member.value64 = bytes == 8 ? given.value : uint32_t(given.value);
    member.flags = given.flags;
  };
  waits ? fill(operation.waitValue) : fill(operation.writeValue);
  return operation;
}

}  // namespace

wire::Greet::Reply handle(Client&, const wire::Greet&) {
  return {wire::kProtocol, GPURT_VERSION};
}

// Only within a funnel is a client trusted to put itself first.
wire::Join::Reply handle(Client& client, const wire::Join& call) {
  require(call.fill_percent <= 100 && !client.partition);
  if (client.gpu.is_funnel()) {
    client.urgent = call.urgent;
    if (call.fill_percent > 0 && call.fill_percent < 100)
      client.partition = client.gpu.partitions().take(call.fill_percent);
  }
  return client.gpu.description();
}

wire::CreateContext::Reply handle(Client& client, const wire::CreateContext&) {
  return {client.streams.add(make_stream(client, Stream::Kind::kLegacy, 0), 0)};
}

Wait handle(Client& client, const wire::DestroyContext& call) {
  client.streams.abandon_captures(client.streams.context(call.context));
  return {client.streams.fences_of_context(0), client.objects.remove<Stream>(call.context)};
}

Wait handle(Client& client, const wire::AwaitContext& call) {
  client.report_posted_failure();
  return {client.streams.fences_of_context(client.streams.context(call.context))};
}

wire::GetLimit::Reply handle(Client&, const wire::GetLimit& call) {
  size_t value = 0;
  check(CU(cuCtxGetLimit)(&value, limit_of(call.limit)));
  return {value};
}

// Another client may rely on what it is now.
void handle(Client& client, const wire::RaiseLimit& call) {
  if (call.value > handle(client, wire::GetLimit{call.limit}).value)
    check(CU(cuCtxSetLimit)(limit_of(call.limit), call.value));
}

wire::CreateStream::Reply handle(Client& client, const wire::CreateStream& call) {
  const auto kind = call.non_blocking ? Stream::Kind::kNonBlocking : Stream::Kind::kBlocking;
  const Id context = client.streams.context(call.context);
  return {client.streams.add(make_stream(client, kind, call.priority), context)};
}

void handle(Client& client, const wire::DestroyStream& call) {
  client.streams.remove(call.stream);
}

wire::QueryStream::Reply handle(Client& client, const wire::QueryStream& call) {
  client.report_posted_failure();
  client.gpu.probe();
  return {std::ranges::all_of(client.streams.fences_of_stream(call.stream), &Event::is_over)};
}

Wait handle(Client& client, const wire::AwaitStream& call) {
  client.report_posted_failure();
  const auto stream = client.objects.find<Stream>(call.stream);
  // From the query libgpurt learns that the GPU is free, sooner than it would by itself.
  const auto query = [stream] {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (CU(cuStreamIsCapturing)(stream->handle, &status) == CUDA_SUCCESS &&
        status == CU_STREAM_CAPTURE_STATUS_NONE)
      CU(cuStreamQuery)(stream->handle);
  };
  return {.fences = client.streams.fences_of_stream(call.stream), .afterwards = query};
}

void handle(Client& client, const wire::FollowEvent& call) {
  const auto event = client.objects.use<Event>(call.event);
  check(CU(cuStreamWaitEvent)(client.streams.queue_on(call.stream), event->handle, 0));
}

void handle(Client& client, const wire::OperateOnWords& call) {
  require(!call.operations.empty() && call.operations.size() <= wire::kMaxWordOperations);
  std::vector<CUstreamBatchMemOpParams> operations;
  operations.reserve(call.operations.size());
  for (const auto& given : call.operations) operations.push_back(check_operation(client, given));
  check(CU(cuStreamBatchMemOp)(client.streams.queue_on(call.stream), operations.size(),
                               operations.data(), 0));
}

wire::CreateEvent::Reply handle(Client& client, const wire::CreateEvent& call) {
  const Id context = client.streams.context(call.context);
  return {client.objects.add(std::make_shared<Event>(call.timed), context)};
}

void handle(Client& client, const wire::DestroyEvent& call) {
  client.objects.remove<Event>(call.event);
}

void handle(Client& client, const wire::RecordEvent& call) {
  const auto event = client.objects.use<Event>(call.event);
  check(CU(cuEventRecordWithFlags)(event->handle, client.streams.queue_on(call.stream),
                                   call.external ? CU_EVENT_RECORD_EXTERNAL : 0));
}

// libgpurt's own threads ask this, and must not take a failure that is the program's to see.
wire::QueryEvent::Reply handle(Client& client, const wire::QueryEvent& call) {
  return {client.objects.find<Event>(call.event)->is_over()};
}

Wait handle(Client& client, const wire::AwaitEvent& call) {
  client.report_posted_failure();
  return {{client.objects.find<Event>(call.event)}};
}

wire::TimeEvents::Reply handle(Client& client, const wire::TimeEvents& call) {
  float ms = 0;
  check(CU(cuEventElapsedTime)(&ms, client.objects.find<Event>(call.start)->handle,
                               client.objects.find<Event>(call.end)->handle));
  return {ms};
}

}  // namespace gpurt::serve
