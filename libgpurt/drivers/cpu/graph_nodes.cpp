// SPDX-License-Identifier: MIT
// Adding, reading and changing each kind of node.
#include "drivers/cpu/graph.h"
#include "drivers/cpu/module.h"
#include "drivers/cpu/pool.h"

namespace gpurt::cpu {
namespace {

void add_node(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
              OperationPtr operation) {
  require(node != nullptr);
  *node = handle_of(
      &graph_object<Graph>(graph)->add(std::move(operation), node_list(dependencies, count)));
}

template <typename T>
const T& operation_of(CUgraphNode node) {
  return operation_as<T>(graph_object<Node>(node)->operation);
}

void replace(CUgraphNode handle, OperationPtr operation) {
  const auto node = graph_object<Node>(handle);
  require(node->operation->type() == operation->type());
  node->operation = std::move(operation);
}

OperationPtr kernel(const CUDA_KERNEL_NODE_PARAMS* params, bool cooperative = false) {
  const auto function = find<Function>(deref(params).func);
  CUcontext context = function       ? handle_of(function->context)
                      : params->func ? nullptr
                                     : params->ctx;
  return std::make_shared<KernelLaunch>(*params, context_at(context), cooperative);
}

OperationPtr copy(const CUDA_MEMCPY3D* params) {
  return std::make_shared<Copy>(deref(params));
}

OperationPtr fill(const CUDA_MEMSET_NODE_PARAMS* params) {
  return std::make_shared<Fill>(deref(params));
}

OperationPtr host_call(const CUDA_HOST_NODE_PARAMS* params) {
  return std::make_shared<HostCall>(deref(params));
}

OperationPtr words(const CUDA_BATCH_MEM_OP_NODE_PARAMS* params) {
  require(params != nullptr);
  return std::make_shared<WordOperations>(params->paramArray, params->count, params->flags);
}

// A node's attributes outlast a change of its parameters.
bool is_cooperative(CUgraphNode node) {
  return operation_of<KernelLaunch>(node).cooperative;
}

}  // namespace

void api::cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                              size_t count) {
  add_node(node, graph, dependencies, count, std::make_shared<Empty>());
}

void api::cuGraphAddKernelNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                  size_t count, const CUDA_KERNEL_NODE_PARAMS* params) {
  add_node(node, graph, dependencies, count, kernel(params));
}

void api::cuGraphKernelNodeGetParams_v2(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* params) {
  deref(params) = operation_of<KernelLaunch>(node).params;
}

void api::cuGraphKernelNodeSetParams_v2(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* params) {
  replace(node, kernel(params, is_cooperative(node)));
}

void api::cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                            const CUDA_KERNEL_NODE_PARAMS* params) {
  replace_step(executable, node, kernel(params, is_cooperative(node)));
}

void api::cuGraphKernelNodeSetAttribute(CUgraphNode node, CUkernelNodeAttrID id,
                                        const CUkernelNodeAttrValue* value) {
  const auto& launch = operation_of<KernelLaunch>(node);
  if (id != CU_LAUNCH_ATTRIBUTE_COOPERATIVE) return require_hint(id, deref(value));
  replace(node, kernel(&launch.params, deref(value).cooperative != 0));
}

void api::cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                               size_t count, const CUDA_MEMCPY3D* params, CUcontext /*context*/) {
  add_node(node, graph, dependencies, count, copy(params));
}

void api::cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D* params) {
  deref(params) = operation_of<Copy>(node).params;
}

void api::cuGraphMemcpyNodeSetParams(CUgraphNode node, const CUDA_MEMCPY3D* params) {
  replace(node, copy(params));
}

void api::cuGraphExecMemcpyNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                         const CUDA_MEMCPY3D* params, CUcontext /*context*/) {
  replace_step(executable, node, copy(params));
}

void api::cuGraphAddMemsetNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                               size_t count, const CUDA_MEMSET_NODE_PARAMS* params,
                               CUcontext /*context*/) {
  add_node(node, graph, dependencies, count, fill(params));
}

void api::cuGraphMemsetNodeGetParams(CUgraphNode node, CUDA_MEMSET_NODE_PARAMS* params) {
  deref(params) = operation_of<Fill>(node).params;
}

void api::cuGraphMemsetNodeSetParams(CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS* params) {
  replace(node, fill(params));
}

void api::cuGraphExecMemsetNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                         const CUDA_MEMSET_NODE_PARAMS* params,
                                         CUcontext /*context*/) {
  replace_step(executable, node, fill(params));
}

void api::cuGraphAddHostNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                             size_t count, const CUDA_HOST_NODE_PARAMS* params) {
  add_node(node, graph, dependencies, count, host_call(params));
}

void api::cuGraphHostNodeGetParams(CUgraphNode node, CUDA_HOST_NODE_PARAMS* params) {
  deref(params) = operation_of<HostCall>(node).params;
}

void api::cuGraphHostNodeSetParams(CUgraphNode node, const CUDA_HOST_NODE_PARAMS* params) {
  replace(node, host_call(params));
}

void api::cuGraphExecHostNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                       const CUDA_HOST_NODE_PARAMS* params) {
  replace_step(executable, node, host_call(params));
}

void api::cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph,
                                   const CUgraphNode* dependencies, size_t count, CUgraph child) {
  add_node(node, graph, dependencies, count,
           std::make_shared<ChildGraph>(*graph_object<Graph>(child)));
}

void api::cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* child) {
  deref(child) = handle_of(operation_of<ChildGraph>(node).graph.get());
}

void api::cuGraphAddEventRecordNode(CUgraphNode* node, CUgraph graph,
                                    const CUgraphNode* dependencies, size_t count, CUevent event) {
  add_node(node, graph, dependencies, count, std::make_shared<EventRecord>(event));
}

void api::cuGraphEventRecordNodeGetEvent(CUgraphNode node, CUevent* event) {
  deref(event) = operation_of<EventRecord>(node).handle;
}

void api::cuGraphEventRecordNodeSetEvent(CUgraphNode node, CUevent event) {
  replace(node, std::make_shared<EventRecord>(event));
}

void api::cuGraphExecEventRecordNodeSetEvent(CUgraphExec executable, CUgraphNode node,
                                             CUevent event) {
  replace_step(executable, node, std::make_shared<EventRecord>(event));
}

void api::cuGraphAddEventWaitNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                  size_t count, CUevent event) {
  add_node(node, graph, dependencies, count, std::make_shared<EventWait>(event));
}

void api::cuGraphEventWaitNodeGetEvent(CUgraphNode node, CUevent* event) {
  deref(event) = operation_of<EventWait>(node).handle;
}

void api::cuGraphEventWaitNodeSetEvent(CUgraphNode node, CUevent event) {
  replace(node, std::make_shared<EventWait>(event));
}

void api::cuGraphExecEventWaitNodeSetEvent(CUgraphExec executable, CUgraphNode node,
                                           CUevent event) {
  replace_step(executable, node, std::make_shared<EventWait>(event));
}

void api::cuGraphAddBatchMemOpNode(CUgraphNode* node, CUgraph graph,
                                   const CUgraphNode* dependencies, size_t count,
                                   const CUDA_BATCH_MEM_OP_NODE_PARAMS* params) {
  add_node(node, graph, dependencies, count, words(params));
}

void api::cuGraphBatchMemOpNodeSetParams(CUgraphNode node,
                                         const CUDA_BATCH_MEM_OP_NODE_PARAMS* params) {
  replace(node, words(params));
}

void api::cuGraphExecBatchMemOpNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                             const CUDA_BATCH_MEM_OP_NODE_PARAMS* params) {
  replace_step(executable, node, words(params));
}

void api::cuGraphAddMemAllocNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                 size_t count, CUDA_MEM_ALLOC_NODE_PARAMS* params) {
  require(!graph_object<Graph>(graph)->is_child, CUDA_ERROR_NOT_SUPPORTED);
  const auto allocation = std::make_shared<GraphAllocation>(deref(params));
  add_node(node, graph, dependencies, count, allocation);
  params->dptr = allocation->params.dptr;
}

void api::cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS* params) {
  deref(params) = operation_of<GraphAllocation>(node).params;
}

void api::cuGraphAddMemFreeNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                size_t count, CUdeviceptr address) {
  require(!graph_object<Graph>(graph)->is_child, CUDA_ERROR_NOT_SUPPORTED);
  add_node(node, graph, dependencies, count, std::make_shared<GraphFree>(address));
}

void api::cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr* address) {
  deref(address) = operation_of<GraphFree>(node).block->base;
}

#if CUDA_VERSION >= 12020
// Each kind's newer structure begins as its older one does.
template <typename Older, typename Newer>
static Older* as_older(Newer& params) {
  static_assert(sizeof(Older) <= sizeof(Newer));
  return reinterpret_cast<Older*>(&params);
}

// `node` is the one that it will replace, if any.
static OperationPtr operation_from(CUgraphNodeParams* params, CUgraphNode node) {
  switch (deref(params).type) {
    case CU_GRAPH_NODE_TYPE_EMPTY:
      return std::make_shared<Empty>();
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return kernel(as_older<CUDA_KERNEL_NODE_PARAMS>(params->kernel),
                    node && is_cooperative(node));
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return copy(&params->memcpy.copyParams);
    case CU_GRAPH_NODE_TYPE_MEMSET:
      return fill(as_older<CUDA_MEMSET_NODE_PARAMS>(params->memset));
    case CU_GRAPH_NODE_TYPE_HOST:
      return host_call(as_older<CUDA_HOST_NODE_PARAMS>(params->host));
    case CU_GRAPH_NODE_TYPE_GRAPH:
      return std::make_shared<ChildGraph>(*graph_object<Graph>(params->graph.graph));
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      return std::make_shared<EventRecord>(params->eventRecord.event);
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      return std::make_shared<EventWait>(params->eventWait.event);
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      return words(as_older<CUDA_BATCH_MEM_OP_NODE_PARAMS>(params->memOp));
    default:
      fail(CUDA_ERROR_NOT_SUPPORTED, "the CPU device cannot make or change a graph node of type %d",
           params->type);
  }
}

void api::cuGraphAddNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                         size_t count, CUgraphNodeParams* params) {
  if (deref(params).type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    api::cuGraphAddMemAllocNode(node, graph, dependencies, count,
                                as_older<CUDA_MEM_ALLOC_NODE_PARAMS>(params->alloc));
  } else if (params->type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
    api::cuGraphAddMemFreeNode(node, graph, dependencies, count, params->free.dptr);
  } else {
    add_node(node, graph, dependencies, count, operation_from(params, nullptr));
  }
}

void api::cuGraphNodeSetParams(CUgraphNode node, CUgraphNodeParams* params) {
  replace(node, operation_from(params, node));
}

void api::cuGraphExecNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                   CUgraphNodeParams* params) {
  replace_step(executable, node, operation_from(params, node));
}
#endif

#if CUDA_VERSION >= 12030
void api::cuGraphAddNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                            const CUgraphEdgeData* edges, size_t count, CUgraphNodeParams* params) {
  require_plain_edges(edges, count);
  api::cuGraphAddNode(node, graph, dependencies, count, params);
}
#endif

}  // namespace gpurt::cpu
