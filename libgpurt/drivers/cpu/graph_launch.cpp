// SPDX-License-Identifier: MIT
//
// An executable graph is a snapshot of a graph's operations, in an order that respects its edges.
// A launch puts them into the stream one after the other: CUDA allows branches to overlap, and does
// not promise it.
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "drivers/cpu/capture.h"
#include "drivers/cpu/graph.h"
#include "drivers/cpu/pool.h"

namespace gpurt::cpu {
namespace {

struct Step;

struct Plan {
  std::vector<Step> steps;  // in the order of the graph's nodes
  std::vector<size_t> order;
};

struct Step {
  uint64_t node_id = 0;
  OperationPtr operation;
  std::vector<size_t> dependencies;
  bool enabled = true;
  Plan child;
};

struct Executable : Object {
  using Handle = CUgraphExec;

  Plan plan;
  cuuint64_t flags = 0;
  Fence last_launch;
};

// Of the nodes that are ready the oldest goes first, so a capture runs as it was written.
std::vector<size_t> running_order(const std::vector<Step>& steps) {
  std::vector<std::vector<size_t>> dependents(steps.size());
  std::vector<size_t> waiting_for(steps.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const size_t dependency : steps[i].dependencies) dependents[dependency].push_back(i);
    waiting_for[i] = steps[i].dependencies.size();
    if (waiting_for[i] == 0) ready.push(i);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const size_t dependent : dependents[order.back()]) {
      if (--waiting_for[dependent] == 0) ready.push(dependent);
    }
  }
  require(order.size() == steps.size());  // else there is a cycle
  return order;
}

Plan plan_of(const Graph& graph) {
  std::unordered_map<const Node*, size_t> indices;
  for (const auto& node : graph.nodes) indices.emplace(node.get(), indices.size());
  Plan plan;
  for (const auto& node : graph.nodes) {
    Step& step = plan.steps.emplace_back();
    step.node_id = node->id;
    step.operation = node->operation;
    for (const Node* other : node->dependencies) step.dependencies.push_back(indices.at(other));
    if (step.operation->type() == ChildGraph::kType) {
      step.child = plan_of(*operation_as<ChildGraph>(step.operation).graph);
    }
  }
  plan.order = running_order(plan.steps);
  return plan;
}

// Finds the first difference that an update may not make.
CUgraphExecUpdateResult compare(const Plan& old, const Plan& fresh, size_t& where) {
  where = SIZE_MAX;
  if (old.steps.size() != fresh.steps.size()) return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
  for (where = 0; where < old.steps.size(); ++where) {
    const Step& a = old.steps[where];
    const Step& b = fresh.steps[where];
    if (a.dependencies != b.dependencies) return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
    if (a.operation->type() != b.operation->type()) {
      return CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
    }
    size_t inner = 0;
    if (const auto result = compare(a.child, b.child, inner)) return result;
  }
  return CU_GRAPH_EXEC_UPDATE_SUCCESS;
}

// Steps go on answering to the nodes that they were instantiated from.
void take_operations(Plan& plan, const Plan& fresh) {
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    plan.steps[i].operation = fresh.steps[i].operation;
    take_operations(plan.steps[i].child, fresh.steps[i].child);
  }
}

Step* find_step(Plan& plan, uint64_t node_id) {
  for (Step& step : plan.steps) {
    if (step.node_id == node_id) return &step;
    if (Step* inner = find_step(step.child, node_id)) return inner;
  }
  return nullptr;
}

Step& step_of(CUgraphExec executable, CUgraphNode node) {
  return deref(find_step(graph_object<Executable>(executable)->plan, graph_object<Node>(node)->id));
}

Step& switchable_step(CUgraphExec executable, CUgraphNode node) {
  Step& step = step_of(executable, node);
  const CUgraphNodeType type = step.operation->type();
  require(type == KernelLaunch::kType || type == Copy::kType || type == Fill::kType);
  return step;
}

void replace_child(Step& step, const Graph& graph) {
  const Plan fresh = plan_of(graph);
  size_t where = 0;
  require(step.operation->type() == ChildGraph::kType &&
          compare(step.child, fresh, where) == CU_GRAPH_EXEC_UPDATE_SUCCESS);
  take_operations(step.child, fresh);
}

// Allocates before anything is enqueued, so that a launch which fails has done nothing.
void prepare_memory(const Executable& executable, Stream& stream) {
  std::vector<const GraphAllocation*> allocations;
  std::unordered_set<const Region*> allocated;
  for (const Step& step : executable.plan.steps) {
    if (step.operation->type() != GraphAllocation::kType) continue;
    const auto& allocation = operation_as<GraphAllocation>(step.operation);
    require(!allocation.block->pool ||
            (executable.flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH));
    allocated.insert(allocation.block.get());
    if (!allocation.block->pool) allocations.push_back(&allocation);
  }
  for (const Step& step : executable.plan.steps) {
    if (step.operation->type() != GraphFree::kType) continue;
    const Region& block = *operation_as<GraphFree>(step.operation).block;
    require(block.pool || allocated.contains(&block));
  }
  try {
    for (const GraphAllocation* allocation : allocations) allocation->enqueue(stream);
  } catch (...) {
    for (const GraphAllocation* allocation : allocations) {
      const RegionPtr& block = allocation->block;
      if (block->pool) block->pool->free(block, stream.tail());
    }
    throw;
  }
}

void enqueue(const Plan& plan, Stream& stream) {
  for (const size_t index : plan.order) {
    const Step& step = plan.steps[index];
    if (step.enabled && step.operation->type() != GraphAllocation::kType)
      step.operation->enqueue(stream);
    enqueue(step.child, stream);
  }
}

}  // namespace

void replace_step(CUgraphExec executable, CUgraphNode node, OperationPtr operation) {
  Step& step = step_of(executable, node);
  require(step.operation->type() == operation->type());
  if (operation->type() == ChildGraph::kType) {
    replace_child(step, *operation_as<ChildGraph>(operation).graph);
  } else {
    step.operation = std::move(operation);
  }
}

void api::cuGraphInstantiateWithFlags(CUgraphExec* handle, CUgraph graph_handle,
                                      unsigned long long flags) {
  constexpr unsigned long long kKnown = CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH |
                                        CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD |
                                        CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY;
  require(!(flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH), CUDA_ERROR_NOT_SUPPORTED);
  require(handle && !(flags & ~kKnown));
  const auto graph = graph_object<Graph>(graph_handle);
  require(graph->executable.expired() || !graph->has_memory_nodes(), CUDA_ERROR_NOT_SUPPORTED);
  const auto executable = std::make_shared<Executable>();
  executable->plan = plan_of(*graph);
  executable->flags = flags & ~CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD;
  graph->executable = executable;
  *handle = publish(executable, &current_context());
}

void api::cuGraphInstantiateWithParams(CUgraphExec* handle, CUgraph graph,
                                       CUDA_GRAPH_INSTANTIATE_PARAMS* params) {
  deref(params).result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  params->hErrNode_out = nullptr;
  api::cuGraphInstantiateWithFlags(handle, graph, params->flags);
  params->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
}

void api::cuGraphInstantiate_v2(CUgraphExec* handle, CUgraph graph, CUgraphNode* bad_node,
                                char* log, size_t log_bytes) {
  set_optional(bad_node, nullptr);
  if (log_bytes > 0) set_optional(log, '\0');
  api::cuGraphInstantiateWithFlags(handle, graph, 0);
}

void api::cuGraphExecGetFlags(CUgraphExec handle, cuuint64_t* flags) {
  deref(flags) = graph_object<Executable>(handle)->flags;
}

void api::cuGraphExecDestroy(CUgraphExec handle) {
  withdraw(graph_object<Executable>(handle).get());
}

// There is nowhere to upload to: a launch reads the plan as it is.
void api::cuGraphUpload(CUgraphExec handle, CUstream stream) {
  graph_object<Executable>(handle);
  stream_for_work(stream);
}

void api::cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  const StreamPtr stream = stream_for_work(stream_handle);
  const auto executable = graph_object<Executable>(handle);
  refuse_if_capturing(*stream);
  prepare_memory(*executable, *stream);
  stream->push(nullptr, {executable->last_launch});
  enqueue(executable->plan, *stream);
  executable->last_launch = stream->tail();
}

void api::cuGraphExecUpdate_v2(CUgraphExec handle, CUgraph graph_handle,
                               CUgraphExecUpdateResultInfo* info) {
  const auto executable = graph_object<Executable>(handle);
  const auto graph = graph_object<Graph>(graph_handle);
  deref(info) = {CU_GRAPH_EXEC_UPDATE_ERROR, nullptr, nullptr};
  const Plan fresh = plan_of(*graph);
  size_t where = 0;
  info->result = compare(executable->plan, fresh, where);
  if (where < graph->nodes.size()) info->errorNode = handle_of(graph->nodes[where].get());
  require(info->result == CU_GRAPH_EXEC_UPDATE_SUCCESS, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  take_operations(executable->plan, fresh);
}

void api::cuGraphExecChildGraphNodeSetParams(CUgraphExec handle, CUgraphNode node, CUgraph child) {
  replace_child(step_of(handle, node), *graph_object<Graph>(child));
}

void api::cuGraphNodeSetEnabled(CUgraphExec handle, CUgraphNode node, unsigned enabled) {
  switchable_step(handle, node).enabled = enabled != 0;
}

void api::cuGraphNodeGetEnabled(CUgraphExec handle, CUgraphNode node, unsigned* enabled) {
  deref(enabled) = switchable_step(handle, node).enabled;
}

}  // namespace gpurt::cpu
