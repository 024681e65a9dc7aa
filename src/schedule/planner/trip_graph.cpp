#include "schedule/planner/trip_graph.h"

#include <algorithm>
#include <map>

#include "schedule/common/buffers.h"
#include "schedule/common/queries.h"

namespace tegula {
namespace {

// A buffer, or null for global memory and all else that a program can observe; and whether it is changed.
using Uses = std::map<const Value*, bool>;

bool isRingStep(const Op& op) {
  return op.is(Opcode::RingWait) || op.is(Opcode::RingRelease) || op.is(Opcode::RingAcquire) ||
         op.is(Opcode::RingPublish);
}

// A wait for a ring is where its loads take effect. One in a branch or an inner loop lets no other wait pass: the
// producer may need its slots back before it gets to any later load.
void addUses(const Op& op, bool isNested, Uses& uses) {
  if (op.hasAny(Control) || op.hasAll(Pure) || op.is(Opcode::Alloc)) return;
  const bool onlyReadsBuffers = isDot(op) || op.is(Opcode::ReadShared) || op.is(Opcode::GatherShared);
  for (Value* operand : op.operands()) {
    if (operand->type.isBuffer()) uses[allocationOf(operand)] |= !onlyReadsBuffers;
  }
  if (op.is(Opcode::RingWait) || op.is(Opcode::CopyAsync)) {
    uses[nullptr] |= isNested && op.is(Opcode::RingWait);
  } else if (!onlyReadsBuffers && !isRingStep(op) && !op.is(Opcode::WriteShared)) {
    uses[nullptr] |= !isRemovable(op);
  }
}

}  // namespace

TripGraph::TripGraph(const Block& block) : ops_(block.ops()) {
  ops_.pop_back();
  predecessors_.resize(ops_.size());
  levels_.resize(ops_.size());
  orderByData();
  orderByMemory();
}

// A tile that a dot reads from a buffer passes its level on through that.
void TripGraph::orderByData() {
  std::unordered_map<const Value*, int> writers;
  for (int node = 0; node < size(); ++node) {
    for (const Op* inner : withNested(op(node))) {
      for (const Value* operand : inner->operands()) {
        const auto writer = writers.find(operand);
        if (writer == writers.end()) continue;
        const bool isChained = inner == &op(node) && isDot(*inner) && operand == inner->operand(arg::acc);
        const bool waits = op(writer->second).is(Opcode::DotAsync) && !isChained;
        predecessors_[node].push_back(writer->second);
        levels_[node] = std::max(levels_[node], levels_[writer->second] + (waits ? 1 : 0));
      }
    }
    for (const Value* result : op(node).results()) writers[result] = node;
    if (op(node).is(Opcode::WriteShared)) writers[op(node).operand(arg::buffer)] = node;
  }
}

// An operand is staged only after the dots before it, or its buffer could not take the place of theirs.
void TripGraph::orderByMemory() {
  struct History {
    std::optional<int> writer;
    std::vector<int> readers;  // since then
  };
  std::unordered_map<const Value*, History> histories;
  std::vector<int> dots;
  for (int node = 0; node < size(); ++node) {
    std::vector<int>& before = predecessors_[node];
    Uses uses;
    for (const Op* inner : withNested(op(node))) addUses(*inner, inner != &op(node), uses);
    for (const auto& [memory, changes] : uses) {
      History& history = histories[memory];
      if (history.writer) before.push_back(*history.writer);
      if (changes) before.insert(before.end(), history.readers.begin(), history.readers.end());
      changes ? void(history = {node}) : history.readers.push_back(node);
    }
    if (op(node).is(Opcode::WriteShared)) before.insert(before.end(), dots.begin(), dots.end());
    if (isDot(op(node))) dots.push_back(node);
  }
}

std::vector<bool> TripGraph::withAncestors(const std::vector<int>& nodes) const {
  std::vector<bool> marks(ops_.size());
  for (const int node : nodes) marks[node] = true;
  for (int node = size(); node-- > 0;) {
    for (const int earlier : predecessors_[node]) marks[earlier] = marks[earlier] || marks[node];
  }
  return marks;
}

std::vector<bool> TripGraph::withDescendants(const std::vector<int>& nodes) const {
  std::vector<bool> marks(ops_.size());
  for (const int node : nodes) marks[node] = true;
  for (int node = 0; node < size(); ++node)
    marks[node] = marks[node] || std::ranges::any_of(predecessors_[node], [&](int earlier) { return marks[earlier]; });
  return marks;
}

}  // namespace tegula
