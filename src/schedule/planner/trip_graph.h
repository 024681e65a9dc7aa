// The dependences among the ops of one block of a loop. An op with regions counts as one.
#pragma once

#include "ir/ir.h"

namespace tegula {

class TripGraph {
 public:
  explicit TripGraph(const Block& block);

  // Ops are named by their place in the block. The yield is not among them.
  int size() const { return int(ops_.size()); }
  Op& op(int node) const { return *ops_[node]; }

  // The earlier ops that it must follow: those whose results it reads, and those that touch the same memory.
  const std::vector<int>& predecessors(int node) const { return predecessors_[node]; }

  // How many times in a row the threads must wait for a dot and compute on its result, before this op can start.
  int level(int node) const { return levels_[node]; }

  // Marks, beside the given ops, all that they must follow, or all that must follow them.
  std::vector<bool> withAncestors(const std::vector<int>& nodes) const;
  std::vector<bool> withDescendants(const std::vector<int>& nodes) const;

 private:
  void orderByData();
  void orderByMemory();

  std::vector<Op*> ops_;
  std::vector<std::vector<int>> predecessors_;
  std::vector<int> levels_;
};

}  // namespace tegula
