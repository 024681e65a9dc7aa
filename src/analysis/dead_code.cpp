// Marks what effects depend on, then sweeps the rest.
#include "analysis/dead_code.h"

#include "analysis/flow.h"

namespace tegula {
namespace {

bool isBranching(const Op& op) { return op.is(Opcode::If) || isLoop(op); }

class Liveness {
 public:
  explicit Liveness(const Function& function) : isLive_(function.valueCount()) {
    markEffects(function.body());
    while (!pending_.empty()) {
      const Value* value = pending_.back();
      pending_.pop_back();
      markInputsOf(*value);
    }
  }

  bool operator()(const Value* value) const { return isLive_[value->id()]; }

 private:
  // Returns whether the block has an effect.
  bool markEffects(const Block& block) {
    bool any = false;
    for (const Op* op = block.first(); op != block.last(); op = op->next()) {
      bool hasEffect = !isBranching(*op) && !isRemovable(*op);
      for (const Block* region : op->regions()) hasEffect |= markEffects(*region);
      if (hasEffect) markNeedsOf(*op);
      any |= hasEffect;
    }
    return any;
  }

  void mark(const Value* value) {
    if (!isLive_[value->id()]) pending_.push_back(value);
    isLive_[value->id()] = true;
  }

  // What the op needs in order to run at all.
  void markNeedsOf(const Op& op) {
    if (op.is(Opcode::While)) return mark(op.region(0).yield().operand(0));
    const size_t count = op.is(Opcode::For) ? 3 : op.operands().size();
    for (size_t i = 0; i < count; ++i) mark(op.operand(i));
    if (isBranching(op)) return;
    for (const Block* region : op.regions()) markNeedsOf(region->yield());
  }

  // A carried value is live as a whole, and its result stands for it.
  void markInputsOf(const Value& value) {
    if (value.def()) {
      markNeedsOf(*value.def());
      if (!isBranching(*value.def())) return;
      for (const Value* source : sourcesOf(value)) mark(source);
    } else if (const Op* loop = value.block()->parent(); loop && isLoop(*loop)) {
      const int index = value.index() - (loop->is(Opcode::For) ? 1 : 0);
      if (index >= 0) mark(loop->result(index));
    }
  }

  std::vector<bool> isLive_;  // by value id
  std::vector<const Value*> pending_;
};

void sweep(Block& block, const Liveness& isLive);

// The yields let go of dead values first, so that the ops that made them can be erased.
void sweepBranching(Op& op, const Liveness& isLive) {
  for (size_t i = op.results().size(); i-- > 0;) {
    if (isLive(op.result(i))) continue;
    for (size_t region = op.is(Opcode::While) ? 1 : 0; region < op.regions().size(); ++region) {
      op.region(region).yield().removeOperand(i);
    }
  }
  for (Block* region : op.regions()) sweep(*region, isLive);
  for (size_t i = op.results().size(); i-- > 0;) {
    if (isLive(op.result(i))) continue;
    if (isLoop(op)) {
      const Carried carried{op, i};
      for (Block* region : op.regions()) region->removeArgument(carried.argumentIndex());
      op.removeOperand(carried.operandIndex());
    }
    op.removeResult(i);
  }
}

// Backward, so that users go before what they use.
void sweep(Block& block, const Liveness& isLive) {
  for (Op* op = block.last()->previous(); op;) {
    Op* previous = op->previous();
    bool isNeeded = false;
    for (const Value* result : op->results()) isNeeded |= isLive(result);
    if (!isNeeded && isRemovable(*op)) {
      op->erase();
    } else if (isBranching(*op)) {
      sweepBranching(*op, isLive);
    } else {
      for (Block* region : op->regions()) sweep(*region, isLive);
    }
    op = previous;
  }
}

}  // namespace

void removeDeadCode(Function& function) { sweep(function.body(), Liveness(function)); }

}  // namespace tegula
