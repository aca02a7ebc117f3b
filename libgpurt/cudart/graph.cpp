// SPDX-License-Identifier: MIT
// The graph calls whose arguments differ from the driver's.
#include <cstring>

#include "cudart/runtime.h"

namespace gpurt::cudart {
namespace {

template <typename Params>
CUDA_KERNEL_NODE_PARAMS kernel_params(const Params* params) {
  const auto& [function, grid, block, shared_bytes, arguments, extra] = deref(params);
  CUcontext context = activate();
  return {nullptr,
          grid.x,
          grid.y,
          grid.z,
          block.x,
          block.y,
          block.z,
          shared_bytes,
          arguments,
          extra,
          kernel_of(function),
          context};
}

cudaMemcpy3DParms linear(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  cudaMemcpy3DParms params{};
  params.dstPtr = {to, bytes, bytes, 1};
  params.srcPtr = {const_cast<void*>(from), bytes, bytes, 1};
  params.extent = {bytes, 1, 1};
  params.kind = kind;
  return params;
}

const CUDA_MEMSET_NODE_PARAMS* fill_params(const cudaMemsetParams* params) {
  return convert<const CUDA_MEMSET_NODE_PARAMS*>(params);
}

// Only kernels and copies are laid out differently. The runtime's structures have no contexts.
CUgraphNodeParams node_params(const cudaGraphNodeParams* given) {
  CUgraphNodeParams params{};
  static_assert(sizeof params == sizeof *given);
  std::memcpy(&params, &deref(given), sizeof params);
  if (given->type == cudaGraphNodeTypeKernel) {
    params.kernel = convert<CUDA_KERNEL_NODE_PARAMS_v3>(kernel_params(&given->kernel));
  } else if (given->type == cudaGraphNodeTypeMemcpy) {
    params.memcpy = {given->memcpy.flags, 0, activate(), to_driver(given->memcpy.copyParams)};
  } else if (given->type == cudaGraphNodeTypeMemset) {
    params.memset.ctx = activate();
  }
  return params;
}

// Lets a translated structure be passed by address.
template <typename T>
T* temporary(T&& value) {
  return &value;
}

}  // namespace

void api::cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                 const cudaGraphNode_t* dependencies, size_t count,
                                 const cudaKernelNodeParams* params) {
  driver::cuGraphAddKernelNode_v2(node, graph, dependencies, count,
                                  temporary(kernel_params(params)));
}

void api::cudaGraphKernelNodeGetParams(cudaGraphNode_t node, cudaKernelNodeParams* params) {
  activate();
  CUDA_KERNEL_NODE_PARAMS p{};
  driver::cuGraphKernelNodeGetParams_v2(node, &p);
  deref(params) = {host_function_of(p.func),
                   {p.gridDimX, p.gridDimY, p.gridDimZ},
                   {p.blockDimX, p.blockDimY, p.blockDimZ},
                   p.sharedMemBytes,
                   p.kernelParams,
                   p.extra};
}

void api::cudaGraphKernelNodeSetParams(cudaGraphNode_t node, const cudaKernelNodeParams* params) {
  driver::cuGraphKernelNodeSetParams_v2(node, temporary(kernel_params(params)));
}

void api::cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                           const cudaKernelNodeParams* params) {
  driver::cuGraphExecKernelNodeSetParams_v2(executable, node, temporary(kernel_params(params)));
}

void api::cudaGraphAddMemcpyNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                 const cudaGraphNode_t* dependencies, size_t count,
                                 const cudaMemcpy3DParms* params) {
  driver::cuGraphAddMemcpyNode(node, graph, dependencies, count,
                               temporary(to_driver(deref(params))), activate());
}

void api::cudaGraphAddMemcpyNode1D(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* dependencies, size_t count, void* to,
                                   const void* from, size_t bytes, cudaMemcpyKind kind) {
  api::cudaGraphAddMemcpyNode(node, graph, dependencies, count,
                              temporary(linear(to, from, bytes, kind)));
}

void api::cudaGraphAddMemcpyNodeToSymbol(cudaGraphNode_t* node, cudaGraph_t graph,
                                         const cudaGraphNode_t* dependencies, size_t count,
                                         const void* symbol, const void* from, size_t bytes,
                                         size_t offset, cudaMemcpyKind kind) {
  api::cudaGraphAddMemcpyNode1D(node, graph, dependencies, count,
                                symbol_address(symbol, offset, bytes), from, bytes, kind);
}

void api::cudaGraphAddMemcpyNodeFromSymbol(cudaGraphNode_t* node, cudaGraph_t graph,
                                           const cudaGraphNode_t* dependencies, size_t count,
                                           void* to, const void* symbol, size_t bytes,
                                           size_t offset, cudaMemcpyKind kind) {
  api::cudaGraphAddMemcpyNode1D(node, graph, dependencies, count, to,
                                symbol_address(symbol, offset, bytes), bytes, kind);
}

void api::cudaGraphMemcpyNodeGetParams(cudaGraphNode_t node, cudaMemcpy3DParms* params) {
  CUDA_MEMCPY3D copy{};
  driver::cuGraphMemcpyNodeGetParams(node, &copy);
  deref(params) = from_driver(copy);
}

void api::cudaGraphMemcpyNodeSetParams(cudaGraphNode_t node, const cudaMemcpy3DParms* params) {
  driver::cuGraphMemcpyNodeSetParams(node, temporary(to_driver(deref(params))));
}

void api::cudaGraphMemcpyNodeSetParams1D(cudaGraphNode_t node, void* to, const void* from,
                                         size_t bytes, cudaMemcpyKind kind) {
  api::cudaGraphMemcpyNodeSetParams(node, temporary(linear(to, from, bytes, kind)));
}

void api::cudaGraphExecMemcpyNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                           const cudaMemcpy3DParms* params) {
  driver::cuGraphExecMemcpyNodeSetParams(executable, node, temporary(to_driver(deref(params))),
                                         activate());
}

void api::cudaGraphExecMemcpyNodeSetParams1D(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             void* to, const void* from, size_t bytes,
                                             cudaMemcpyKind kind) {
  api::cudaGraphExecMemcpyNodeSetParams(executable, node, temporary(linear(to, from, bytes, kind)));
}

void api::cudaGraphAddMemsetNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                 const cudaGraphNode_t* dependencies, size_t count,
                                 const cudaMemsetParams* params) {
  driver::cuGraphAddMemsetNode(node, graph, dependencies, count, fill_params(params), activate());
}

void api::cudaGraphExecMemsetNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                           const cudaMemsetParams* params) {
  driver::cuGraphExecMemsetNodeSetParams(executable, node, fill_params(params), activate());
}

void api::cudaGraphAddNode(cudaGraphNode_t* node, cudaGraph_t graph,
                           const cudaGraphNode_t* dependencies, const cudaGraphEdgeData* edges,
                           size_t count, cudaGraphNodeParams* given) {
  CUgraphNodeParams params = node_params(given);
  driver::cuGraphAddNode_v2(node, graph, dependencies, convert<const CUgraphEdgeData*>(edges),
                            count, &params);
  if (given->type == cudaGraphNodeTypeMemAlloc)
    given->alloc.dptr = convert<void*>(params.alloc.dptr);
}

void api::cudaGraphNodeSetParams(cudaGraphNode_t node, cudaGraphNodeParams* params) {
  driver::cuGraphNodeSetParams(node, temporary(node_params(params)));
}

void api::cudaGraphExecNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                     cudaGraphNodeParams* params) {
  driver::cuGraphExecNodeSetParams(executable, node, temporary(node_params(params)));
}

}  // namespace gpurt::cudart
