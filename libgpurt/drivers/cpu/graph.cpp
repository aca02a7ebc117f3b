// SPDX-License-Identifier: MIT
#include "drivers/cpu/graph.h"

#include <algorithm>
#include <unordered_map>

namespace gpurt::cpu {
namespace {

using NodeList = std::vector<const Node*>;

// CUDA's way to return a list: a null array asks for the count, and spare places are nulled.
void give_nodes(const NodeList& nodes, CUgraphNode* handles, size_t* count) {
  for (size_t i = 0; handles && i < deref(count); ++i) {
    handles[i] = i < nodes.size() ? handle_of(nodes[i]) : nullptr;
  }
  deref(count) = handles ? std::min(*count, nodes.size()) : nodes.size();
}

template <typename Predicate>
NodeList select(const Graph& graph, const Predicate& wanted) {
  NodeList nodes;
  for (const auto& node : graph.nodes) {
    if (wanted(*node)) nodes.push_back(node.get());
  }
  return nodes;
}

bool depends_on(const Node& node, const Node& other) {
  return std::ranges::find(node.dependencies, &other) != node.dependencies.end();
}

}  // namespace

std::shared_ptr<Graph> Graph::create() {
  auto graph = std::make_shared<Graph>();
  publish(graph);
  return graph;
}

Node& Graph::own(CUgraphNode handle) const {
  Node& node = *graph_object<Node>(handle);
  require(node.graph == this);
  return node;
}

Node& Graph::add(OperationPtr operation, std::span<const CUgraphNode> dependencies) {
  const auto node = std::make_shared<Node>();
  node->graph = this;
  node->operation = std::move(operation);
  for (CUgraphNode handle : dependencies) {
    require(!depends_on(*node, own(handle)));
    node->dependencies.push_back(&own(handle));
  }
  publish(node);
  return *nodes.emplace_back(node);
}

std::shared_ptr<Graph> Graph::clone() const {
  require(!has_memory_nodes(), CUDA_ERROR_NOT_SUPPORTED);
  auto copy = create();
  std::unordered_map<const Node*, Node*> twins;
  for (const auto& node : nodes) {
    OperationPtr operation = node->operation;
    if (operation->type() == ChildGraph::kType) {
      operation = std::make_shared<ChildGraph>(*operation_as<ChildGraph>(operation).graph);
    }
    Node& twin = copy->add(operation, {});
    twin.original_id = node->id;
    twins[node.get()] = &twin;
  }
  for (const auto& node : nodes) {
    for (const Node* dependency : node->dependencies) {
      twins.at(node.get())->dependencies.push_back(twins.at(dependency));
    }
  }
  return copy;
}

bool Graph::has_memory_nodes() const {
  return std::ranges::any_of(nodes, [](const auto& node) {
    const CUgraphNodeType type = node->operation->type();
    return type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || type == CU_GRAPH_NODE_TYPE_MEM_FREE;
  });
}

void Graph::on_withdrawn() {
  for (const auto& node : nodes) withdraw(node.get());
  nodes.clear();
}

ChildGraph::ChildGraph(const Graph& original) : graph(original.clone()) {
  graph->is_child = true;
}

ChildGraph::~ChildGraph() {
  withdraw(graph.get());
}

void api::cuGraphCreate(CUgraph* handle, unsigned flags) {
  require(handle && flags == 0);
  *handle = handle_of(Graph::create().get());
}

void api::cuGraphDestroy(CUgraph handle) {
  const auto graph = graph_object<Graph>(handle);
  require(!graph->is_child);
  require(!graph->being_captured, CUDA_ERROR_ILLEGAL_STATE);
  withdraw(graph.get());
}

void api::cuGraphClone(CUgraph* clone, CUgraph original) {
  require(clone != nullptr);
  *clone = handle_of(graph_object<Graph>(original)->clone().get());
}

void api::cuGraphNodeFindInClone(CUgraphNode* twin, CUgraphNode original, CUgraph clone) {
  const uint64_t id = graph_object<Node>(original)->id;
  const NodeList found =
      select(*graph_object<Graph>(clone), [&](const Node& node) { return node.original_id == id; });
  require(!found.empty());
  deref(twin) = handle_of(found[0]);
}

void api::cuGraphDestroyNode(CUgraphNode handle) {
  const auto node = graph_object<Node>(handle);
  require(!node->graph->has_memory_nodes());
  require(!node->graph->being_captured, CUDA_ERROR_ILLEGAL_STATE);
  for (const auto& other : node->graph->nodes) std::erase(other->dependencies, node.get());
  std::erase(node->graph->nodes, node);
  withdraw(node.get());
}

void api::cuGraphNodeGetType(CUgraphNode handle, CUgraphNodeType* type) {
  deref(type) = graph_object<Node>(handle)->operation->type();
}

void api::cuGraphGetNodes(CUgraph handle, CUgraphNode* nodes, size_t* count) {
  give_nodes(select(*graph_object<Graph>(handle), [](const Node&) { return true; }), nodes, count);
}

void api::cuGraphGetRootNodes(CUgraph handle, CUgraphNode* nodes, size_t* count) {
  const auto is_root = [](const Node& node) { return node.dependencies.empty(); };
  give_nodes(select(*graph_object<Graph>(handle), is_root), nodes, count);
}

void api::cuGraphGetEdges(CUgraph handle, CUgraphNode* from, CUgraphNode* to, size_t* count) {
  require(!from == !to);
  NodeList sources;
  NodeList targets;
  for (const auto& node : graph_object<Graph>(handle)->nodes) {
    sources.insert(sources.end(), node->dependencies.begin(), node->dependencies.end());
    targets.resize(sources.size(), node.get());
  }
  size_t capacity = from ? deref(count) : 0;
  give_nodes(sources, from, &capacity);
  give_nodes(targets, to, count);
}

void api::cuGraphNodeGetDependencies(CUgraphNode handle, CUgraphNode* nodes, size_t* count) {
  const auto node = graph_object<Node>(handle);
  give_nodes({node->dependencies.begin(), node->dependencies.end()}, nodes, count);
}

void api::cuGraphNodeGetDependentNodes(CUgraphNode handle, CUgraphNode* nodes, size_t* count) {
  const auto node = graph_object<Node>(handle);
  const auto follows = [&](const Node& other) { return depends_on(other, *node); };
  give_nodes(select(*node->graph, follows), nodes, count);
}

void api::cuGraphAddDependencies(CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
                                 size_t count) {
  const auto graph = graph_object<Graph>(handle);
  require(count == 0 || (from && to));
  for (size_t i = 0; i < count; ++i) {
    require(from[i] != to[i] && !depends_on(graph->own(to[i]), graph->own(from[i])));
  }
  for (size_t i = 0; i < count; ++i) {
    Node& target = graph->own(to[i]);
    if (!depends_on(target, graph->own(from[i])))
      target.dependencies.push_back(&graph->own(from[i]));
  }
}

void api::cuGraphRemoveDependencies(CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
                                    size_t count) {
  const auto graph = graph_object<Graph>(handle);
  require(count == 0 || (from && to && !graph->has_memory_nodes()));
  for (size_t i = 0; i < count; ++i) require(depends_on(graph->own(to[i]), graph->own(from[i])));
  for (size_t i = 0; i < count; ++i)
    std::erase(graph->own(to[i]).dependencies, &graph->own(from[i]));
}

#if CUDA_VERSION >= 12030
void require_plain_edges(const CUgraphEdgeData* edges, size_t count) {
  for (const CUgraphEdgeData& edge : std::span(edges, edges ? count : 0)) {
    if (edge.from_port == 0 && edge.to_port == 0 && edge.type == 0) continue;
    fail(CUDA_ERROR_NOT_SUPPORTED, "the CPU device has no programmatic graph edges");
  }
}

static void give_plain_edges(CUgraphEdgeData* edges, const CUgraphNode* nodes, size_t count) {
  require(nodes || !edges);
  if (edges) std::fill_n(edges, count, CUgraphEdgeData{});
}

void api::cuGraphGetEdges_v2(CUgraph handle, CUgraphNode* from, CUgraphNode* to,
                             CUgraphEdgeData* edges, size_t* count) {
  api::cuGraphGetEdges(handle, from, to, count);
  give_plain_edges(edges, from, *count);
}

void api::cuGraphNodeGetDependencies_v2(CUgraphNode handle, CUgraphNode* nodes,
                                        CUgraphEdgeData* edges, size_t* count) {
  api::cuGraphNodeGetDependencies(handle, nodes, count);
  give_plain_edges(edges, nodes, *count);
}

void api::cuGraphNodeGetDependentNodes_v2(CUgraphNode handle, CUgraphNode* nodes,
                                          CUgraphEdgeData* edges, size_t* count) {
  api::cuGraphNodeGetDependentNodes(handle, nodes, count);
  give_plain_edges(edges, nodes, *count);
}

void api::cuGraphAddDependencies_v2(CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
                                    const CUgraphEdgeData* edges, size_t count) {
  require_plain_edges(edges, count);
  api::cuGraphAddDependencies(handle, from, to, count);
}

void api::cuGraphRemoveDependencies_v2(CUgraph handle, const CUgraphNode* from,
                                       const CUgraphNode* to, const CUgraphEdgeData* edges,
                                       size_t count) {
  require_plain_edges(edges, count);
  api::cuGraphRemoveDependencies(handle, from, to, count);
}
#endif

}  // namespace gpurt::cpu
