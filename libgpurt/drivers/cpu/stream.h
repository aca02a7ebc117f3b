// SPDX-License-Identifier: MIT
//
// Whatever can be put into a stream is an immutable Operation. submit() turns it into the engine's
// tasks, or into a node if the stream is being captured; launching a graph enqueues the operations
// of its nodes. So direct calls, captures and graphs share one path.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "drivers/cpu/context.h"
#include "drivers/cpu/engine.h"

namespace gpurt::cpu {

struct Capture;

struct Stream : Object {
  using Handle = CUstream;

  Fence tail() const { return {queue, queue->retired + queue->entries.size()}; }
  bool is_legacy() const { return this == context->legacy_stream.get(); }
  // Whether it and the legacy stream wait for each other.
  bool is_blocking() const { return !(flags & CU_STREAM_NON_BLOCKING); }

  // Runs the task, if any, after the fences and after whatever CUDA orders it behind.
  void push(std::shared_ptr<Task> task, std::vector<Fence> after = {});
  // Waits for all that has been pushed, and fails if the context has faulted.
  void synchronize() const;

  void on_withdrawn() override;

  std::shared_ptr<Context> context;
  const std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  const uint64_t id = unique_id();
  unsigned flags = 0;
  int priority = 0;
  bool destroyed = false;

  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> capture_dependencies;  // of the next node captured here
#if CUDA_VERSION >= 12030
  std::vector<CUgraphEdgeData> capture_edges;  // lent to the program, and all plain
#endif
};

using StreamPtr = std::shared_ptr<Stream>;

class Operation {
 public:
  virtual ~Operation() = default;

  virtual CUgraphNodeType type() const = 0;
  virtual void enqueue(Stream& stream) const = 0;
};

using OperationPtr = std::shared_ptr<const Operation>;

StreamPtr make_stream(Context& context, unsigned flags, int priority);

// The stream of a handle, which may be one of the default ones. Its context may have faulted.
StreamPtr stream_at(CUstream handle);

// The same for a call that submits: the context is usable, and the stream's queue has room.
StreamPtr stream_for_work(CUstream handle);

void submit(Stream& stream, const OperationPtr& operation);

void wait_for(std::span<const Fence> fences);

}  // namespace gpurt::cpu
