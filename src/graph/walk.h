#pragma once

#include <memory_resource>
#include <unordered_set>

#include "graph/node.h"

namespace gradine::graph {

/// Which of a node's edges a walk follows.
enum class Edges : std::uint8_t { values, values_and_specs };

/// Calls `visit(var)` for the nodes behind `root`, operands first and without recursion. It
/// passes over a node, and all behind it, if `is_done(node)`, which `visit` must make true.
template <class IsDone, class Visit>
void walk(const Var& root, Edges edges, const IsDone& is_done, const Visit& visit) {
  if (is_done(node_of(root))) return;
  // A short walk stays off the heap.
  std::array<std::byte, 1024> room;
  std::pmr::monotonic_buffer_resource memory(room.data(), room.size());
  std::pmr::vector<std::pair<const Var*, std::size_t>> path({{&root, 0}}, &memory);
  while (!path.empty()) {
    const Var& var = *path.back().first;
    const Node& node = node_of(var);
    const std::size_t edge = path.back().second++;
    const std::size_t operands = node.operands.size();
    if (edge == operands + (edges == Edges::values ? 0 : node.requests.size())) {
      visit(var);
      path.pop_back();
      continue;
    }
    const Var& next = edge < operands ? node.operands[edge] : node.requests[edge - operands].like;
    if (next && !is_done(node_of(next))) path.emplace_back(&next, 0);
  }
}

/// One `Var` for each node that the value of `root` depends on, operands first. The walk stops
/// short of the nodes of `ends`.
inline std::vector<Var> topological_order(const Var& root, const std::vector<Var>& ends = {}) {
  std::vector<Var> order;
  std::unordered_set<const Node*> seen;
  for (const Var& end : ends) {
    if (end) seen.insert(&node_of(end));
  }
  walk(
      root, Edges::values, [&](const Node& node) { return seen.contains(&node); },
      [&](const Var& var) {
        seen.insert(&node_of(var));
        order.push_back(var);
      });
  return order;
}

}  // namespace gradine::graph
