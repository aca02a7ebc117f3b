// SPDX-License-Identifier: MIT
// The operations that programs describe with parameters. Each constructor checks them.
#pragma once

#include <memory>
#include <vector>

#include "drivers/cpu/stream.h"

namespace gpurt::cpu {

struct Event;
struct Function;

template <CUgraphNodeType kNodeType>
struct OperationOf : Operation {
  static constexpr CUgraphNodeType kType = kNodeType;
  CUgraphNodeType type() const final { return kNodeType; }
};

struct Empty final : OperationOf<CU_GRAPH_NODE_TYPE_EMPTY> {
  void enqueue(Stream& /*stream*/) const override {}
};

struct KernelLaunch final : OperationOf<CU_GRAPH_NODE_TYPE_KERNEL> {
  KernelLaunch(const CUDA_KERNEL_NODE_PARAMS& given, Context& context, bool cooperative);
  KernelLaunch(const KernelLaunch&) = delete;
  void enqueue(Stream& stream) const override;

  std::shared_ptr<Function> function;
  CUDA_KERNEL_NODE_PARAMS params;  // its kernelParams point into `arguments`
  bool cooperative;
  std::vector<std::byte> arguments;
  std::vector<void*> argument_pointers;
};

// Fails unless the launch attribute is one that a device is free to ignore.
void require_hint(CUlaunchAttributeID id, const CUlaunchAttributeValue& value);

struct Copy final : OperationOf<CU_GRAPH_NODE_TYPE_MEMCPY> {
  explicit Copy(const CUDA_MEMCPY3D& params);
  void enqueue(Stream& stream) const override;

  CUDA_MEMCPY3D params;
};

struct Fill final : OperationOf<CU_GRAPH_NODE_TYPE_MEMSET> {
  explicit Fill(const CUDA_MEMSET_NODE_PARAMS& params);
  void enqueue(Stream& stream) const override;

  CUDA_MEMSET_NODE_PARAMS params;
};

struct HostCall final : OperationOf<CU_GRAPH_NODE_TYPE_HOST> {
  explicit HostCall(const CUDA_HOST_NODE_PARAMS& params);
  void enqueue(Stream& stream) const override;

  CUDA_HOST_NODE_PARAMS params;
};

// Waits for and writes of single words.
struct WordOperations final : OperationOf<CU_GRAPH_NODE_TYPE_BATCH_MEM_OP> {
  WordOperations(const CUstreamBatchMemOpParams* params, unsigned count, unsigned flags);
  void enqueue(Stream& stream) const override;

  std::vector<CUstreamBatchMemOpParams> params;
};

struct EventRecord final : OperationOf<CU_GRAPH_NODE_TYPE_EVENT_RECORD> {
  explicit EventRecord(CUevent handle);
  void enqueue(Stream& stream) const override;

  CUevent handle;
  std::shared_ptr<Event> event;
};

struct EventWait final : OperationOf<CU_GRAPH_NODE_TYPE_WAIT_EVENT> {
  explicit EventWait(CUevent handle);
  void enqueue(Stream& stream) const override;

  CUevent handle;
  std::shared_ptr<Event> event;
};

template <typename T, typename... Arguments>
void submit_new(CUstream handle, const Arguments&... arguments) {
  const StreamPtr stream = stream_for_work(handle);
  submit(*stream, std::make_shared<T>(arguments...));
}

}  // namespace gpurt::cpu
