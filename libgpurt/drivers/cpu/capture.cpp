// SPDX-License-Identifier: MIT
#include "drivers/cpu/capture.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "drivers/cpu/graph.h"

namespace gpurt::cpu {

struct Capture {
  const uint64_t id = unique_id();
  const uint64_t thread = this_thread().id;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::shared_ptr<Graph> graph;
  bool owns_graph = false;
  std::vector<StreamPtr> streams;  // the origin first; none once it has ended
  bool valid = true;
};

namespace {

std::vector<std::shared_ptr<Capture>>& captures() {
  static auto* in_progress = new std::vector<std::shared_ptr<Capture>>;
  return *in_progress;
}

template <typename Predicate>
void invalidate_all(const Predicate& concerned, CUresult error) {
  bool any = false;
  for (const auto& capture : captures()) {
    if (!concerned(*capture)) continue;
    capture->valid = false;
    any = true;
  }
  require(!any, error);
}

bool holds_up_legacy(const Capture& capture, const Stream& legacy) {
  return std::ranges::any_of(capture.streams, [&](const StreamPtr& stream) {
    return stream->context == legacy.context && stream->is_blocking();
  });
}

void add_dependencies(Stream& stream, std::span<const CUgraphNode> nodes) {
  auto& dependencies = stream.capture_dependencies;
  for (CUgraphNode node : nodes) {
    if (std::ranges::find(dependencies, node) == dependencies.end()) dependencies.push_back(node);
  }
}

void begin(CUstream handle, CUstreamCaptureMode mode, std::shared_ptr<Graph> graph,
           std::span<const CUgraphNode> dependencies) {
  require(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  const StreamPtr stream = stream_at(handle);
  stream->context->require_usable();
  require(!stream->is_legacy(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(!stream->capture && !(graph && graph->being_captured), CUDA_ERROR_ILLEGAL_STATE);
  for (CUgraphNode node : dependencies) graph->own(node);
  const auto capture = std::make_shared<Capture>();
  capture->mode = mode;
  capture->owns_graph = !graph;
  capture->graph = graph ? std::move(graph) : Graph::create();
  capture->graph->being_captured = true;
  capture->streams = {stream};
  captures().push_back(capture);
  stream->capture = capture;
  add_dependencies(*stream, dependencies);
}

// Whether the origin stream waits for all that the others have captured.
bool is_joined(const Capture& capture) {
  if (capture.streams.size() == 1) return true;
  std::unordered_set<CUgraphNode> awaited;
  std::vector<CUgraphNode> pending = capture.streams[0]->capture_dependencies;
  while (!pending.empty()) {
    CUgraphNode handle = pending.back();
    pending.pop_back();
    if (!awaited.insert(handle).second) continue;
    for (const Node* node : capture.graph->own(handle).dependencies) {
      pending.push_back(handle_of(node));
    }
  }
  return std::ranges::all_of(capture.streams, [&](const StreamPtr& stream) {
    return std::ranges::all_of(stream->capture_dependencies,
                               [&](CUgraphNode node) { return awaited.contains(node); });
  });
}

// Takes the capture by value because the streams' references go.
void end(std::shared_ptr<Capture> capture) {  // NOLINT(performance-unnecessary-value-param)
  for (const StreamPtr& stream : std::exchange(capture->streams, {})) {
    stream->capture.reset();
    stream->capture_dependencies.clear();
  }
  std::erase(captures(), capture);
  const std::shared_ptr<Graph> graph = std::move(capture->graph);
  graph->being_captured = false;
  if (!capture->valid && capture->owns_graph) withdraw(graph.get());
}

}  // namespace

void require_valid(const Capture& capture) {
  require(capture.valid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

void invalidate(Capture& capture, CUresult error) {
  capture.valid = false;
  fail(error);
}

void capture_operation(Stream& stream, const OperationPtr& operation) {
  require_valid(*stream.capture);
  const Node& node = stream.capture->graph->add(operation, stream.capture_dependencies);
  stream.capture_dependencies = {handle_of(&node)};
}

void join_capture(const StreamPtr& stream, const std::shared_ptr<Capture>& capture,
                  const std::vector<CUgraphNode>& nodes) {
  require(!capture->streams.empty());
  require_valid(*capture);
  if (stream->is_legacy()) invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (!stream->capture) {
    stream->capture = capture;
    capture->streams.push_back(stream);
  } else if (stream->capture != capture) {
    capture->valid = false;
    invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
  }
  add_dependencies(*stream, nodes);
}

void abandon_capture(Stream& stream) {
  if (!stream.capture || stream.capture->streams[0].get() != &stream) return;
  stream.capture->valid = false;
  end(stream.capture);
}

void refuse_if_capturing(const Stream& stream) {
  if (stream.capture) invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  if (!stream.is_legacy()) return;
  invalidate_all([&](const Capture& capture) { return holds_up_legacy(capture, stream); },
                 CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

void refuse_if_capturing(const Context& context) {
  const auto in_context = [&](const StreamPtr& stream) {
    return stream->context.get() == &context;
  };
  invalidate_all(
      [&](const Capture& capture) { return std::ranges::any_of(capture.streams, in_context); },
      CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void refuse_unsafe_call() {
  const ThreadState& thread = this_thread();
  if (thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  invalidate_all(
      [&](const Capture& capture) {
        if (capture.thread == thread.id) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
        return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
               thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
      },
      CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void api::cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  require(deref(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED);
  std::swap(*mode, this_thread().capture_mode);
}

void api::cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  begin(stream, mode, nullptr, {});
}

void api::cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  const StreamPtr stream = stream_at(handle);
  const std::shared_ptr<Capture> capture = stream->capture;
  set_optional(graph, nullptr);
  require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  if (stream != capture->streams[0]) invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  CUresult result = CUDA_SUCCESS;
  if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != this_thread().id) {
    result = CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  } else if (!capture->valid) {
    result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  } else if (!is_joined(*capture)) {
    result = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  } else {
    set_optional(graph, handle_of(capture->graph.get()));
  }
  capture->valid = result == CUDA_SUCCESS;
  end(capture);
  require(result == CUDA_SUCCESS, result);
}

void api::cuStreamGetCaptureInfo_v2(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                    CUgraph* graph, const CUgraphNode** dependencies,
                                    size_t* count) {
  const StreamPtr stream = stream_at(handle);
  for (const auto& capture : captures()) {
    require(!stream->is_legacy() || !holds_up_legacy(*capture, *stream),
            CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  deref(status) = CU_STREAM_CAPTURE_STATUS_NONE;
  if (!stream->capture) return;
  const Capture& capture = *stream->capture;
  *status = capture.valid ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_INVALIDATED;
  set_optional(id, capture.id);
  set_optional(graph, handle_of(capture.graph.get()));
  set_optional(dependencies, stream->capture_dependencies.data());
  set_optional(count, stream->capture_dependencies.size());
}

void api::cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id) {
  api::cuStreamGetCaptureInfo_v2(stream, status, id, nullptr, nullptr, nullptr);
}

void api::cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  api::cuStreamGetCaptureInfo(stream, status, nullptr);
}

void api::cuStreamUpdateCaptureDependencies(CUstream handle, CUgraphNode* nodes, size_t count,
                                            unsigned flags) {
  const StreamPtr stream = stream_at(handle);
  require(flags <= CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  require(stream->capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  // The program may pass the very array that cuStreamGetCaptureInfo lent it.
  require(nodes || count == 0);
  const std::vector<CUgraphNode> given(nodes, nodes + count);
  for (CUgraphNode node : given) stream->capture->graph->own(node);
  if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES) stream->capture_dependencies.clear();
  add_dependencies(*stream, given);
}

#if CUDA_VERSION >= 12030
void api::cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode* nodes,
                                      const CUgraphEdgeData* edges, size_t count,
                                      CUstreamCaptureMode mode) {
  require_plain_edges(edges, count);
  begin(stream, mode, graph_object<Graph>(graph), node_list(nodes, count));
}

void api::cuStreamGetCaptureInfo_v3(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                    CUgraph* graph, const CUgraphNode** dependencies,
                                    const CUgraphEdgeData** edges, size_t* count) {
  api::cuStreamGetCaptureInfo_v2(handle, status, id, graph, dependencies, count);
  if (!edges) return;
  const StreamPtr stream = stream_at(handle);
  stream->capture_edges.resize(stream->capture_dependencies.size());
  *edges = stream->capture_edges.data();
}

void api::cuStreamUpdateCaptureDependencies_v2(CUstream stream, CUgraphNode* nodes,
                                               const CUgraphEdgeData* edges, size_t count,
                                               unsigned flags) {
  require_plain_edges(edges, count);
  api::cuStreamUpdateCaptureDependencies(stream, nodes, count, flags);
}
#endif

}  // namespace gpurt::cpu
