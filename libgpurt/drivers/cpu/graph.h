// SPDX-License-Identifier: MIT
//
// A graph is nodes, each with an immutable operation and the nodes that it depends on. Changing a
// node gives it a new operation, so clones and executable graphs can share the old one.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "drivers/cpu/operations.h"

namespace gpurt::cpu {

struct Graph;

struct Node : Object {
  using Handle = CUgraphNode;

  Graph* graph = nullptr;
  OperationPtr operation;
  std::vector<Node*> dependencies;
  const uint64_t id = unique_id();
  uint64_t original_id = 0;  // of the node that it was cloned from
};

struct Graph : Object {
  using Handle = CUgraph;

  static std::shared_ptr<Graph> create();

  Node& add(OperationPtr operation, std::span<const CUgraphNode> dependencies);
  std::shared_ptr<Graph> clone() const;
  // Whether it allocates or frees. CUDA lets nobody copy such a graph, or take anything from it.
  bool has_memory_nodes() const;
  // Its node of that handle.
  Node& own(CUgraphNode handle) const;

  void on_withdrawn() override;

  std::vector<std::shared_ptr<Node>> nodes;  // in the order of creation
  bool is_child = false;
  bool being_captured = false;
  std::weak_ptr<const Object> executable;  // the last one made from it
};

// The graph is the node's own copy, which the program may go on changing.
struct ChildGraph final : OperationOf<CU_GRAPH_NODE_TYPE_GRAPH> {
  explicit ChildGraph(const Graph& original);
  ChildGraph(const ChildGraph&) = delete;
  ~ChildGraph() override;
  void enqueue(Stream& /*stream*/) const override {}  // its nodes are steps of their own

  std::shared_ptr<Graph> graph;
};

// Gives a node of an executable graph another operation of the same kind.
void replace_step(CUgraphExec executable, CUgraphNode node, OperationPtr operation);

// CUDA reports bad graphs and nodes as bad values.
template <typename T>
std::shared_ptr<T> graph_object(const void* handle) {
  return lookup<T>(handle, CUDA_ERROR_INVALID_VALUE);
}

template <typename T>
const T& operation_as(const OperationPtr& operation) {
  require(operation->type() == T::kType);
  return static_cast<const T&>(*operation);
}

inline std::span<const CUgraphNode> node_list(const CUgraphNode* nodes, size_t count) {
  require(nodes || count == 0);
  return {nodes, count};
}

#if CUDA_VERSION >= 12030
// Every edge here is a full dependency. The array may be null.
void require_plain_edges(const CUgraphEdgeData* edges, size_t count);
#endif

}  // namespace gpurt::cpu
