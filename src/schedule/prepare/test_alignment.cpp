// Tests once, as the kernel runs, whether addresses and strides from a table are aligned, and tells a copy of the code.
//
//   %p = load %table              %p = load %table
//   for k: load %p + ...    =>    if %p % 16 == 0: for k: load hint(%p) + ...
//                                 else:            for k: load %p + ...
#include <algorithm>

#include "analysis/dead_code.h"
#include "schedule/common/queries.h"
#include "schedule/passes.h"
#include "schedule/prepare/alignment_tests.h"

namespace tegula {
namespace {

// Addresses, indices and masks.
bool computesIndex(const Op& op) {
  if (!op.hasAll(Pure) || !op.regions().empty() || op.is(Opcode::Dot)) return false;
  const auto isIndex = [](const Value* value) { return value->type.isPointer || !isFloat(value->type.dtype); };
  return constantBits(op.result()) || (isIndex(op.result()) && std::ranges::all_of(op.operands(), isIndex));
}

class Versioner {
 public:
  explicit Versioner(const AlignmentTest& test) : test_(test) {}

  void run() {
    Builder b = Builder::before(*test_.first);
    branch_ = &b.op(Opcode::If, {condition(b)});
    Builder aligned = Builder::atEnd(branch_->addRegion(), b.loc);
    Block& asBefore = branch_->addRegion();
    moveStretchTo(asBefore);
    const std::vector<Op*> stretch = asBefore.ops(), nested = asBefore.walk();

    ValueMap copies, renewed;
    for (const LoadedFact& fact : test_.facts) copies.set(fact.scalar, knowing(fact, aligned));
    renewInputs(aligned, copies);
    for (const Op* op : stretch) aligned.clone(*op, copies);
    renewInputs(Builder::before(*stretch.front()), renewed);
    for (Op* op : nested) op->setOperands(renewed(op->operands()));

    const Values results = passResultsOut(asBefore);
    aligned.op(Opcode::Yield, copies(results));
    Builder::atEnd(asBefore, b.loc).op(Opcode::Yield, results);
  }

 private:
  static Value* knowing(const LoadedFact& fact, Builder& b) {
    const auto [scalar, divisor] = fact;
    if (divisor == LoadedFact::kIsOne) return b.constant(scalar->type, 1);
    return b.value(Opcode::Hint, {scalar}, scalar->type, {{attr::multipleOf, std::vector{divisor}}});
  }

  static Value* holds(const LoadedFact& fact, Builder& b) {
    const auto [scalar, divisor] = fact;
    if (divisor == LoadedFact::kIsOne) return b.binary(Opcode::Eq, scalar, b.constant(scalar->type, 1));
    Value* number = scalar->type.isPointer ? b.value(Opcode::Bitcast, {scalar}, {DType::I64}) : scalar;
    Value* excess = b.binary(Opcode::And, b.cast(number, DType::I32), b.integer(DType::I32, divisor - 1));
    return b.binary(Opcode::Eq, excess, b.integer(DType::I32, 0));
  }

  Value* condition(Builder& b) const {
    Value* all = nullptr;
    for (const LoadedFact& fact : test_.facts) all = all ? b.binary(Opcode::And, all, holds(fact, b)) : holds(fact, b);
    return all;
  }

  // Indices stay outside if they can, where later accesses still see what they are made of.
  void moveStretchTo(Block& arm) const {
    for (Op *op = test_.first, *end = test_.last->next(), *next = nullptr; op != end; op = next) {
      next = op->next();
      const auto isInside = [&](const Value* operand) { return operand->block() == &arm; };
      computesIndex(*op) && std::ranges::none_of(op->operands(), isInside) ? op->moveBefore(*branch_) : op->moveTo(arm);
    }
  }

  // Computes again the indices that follow from `copies`. Tiles from before get a name within the arm, since a tile is
  // converted in the block that defines it, and each arm wants layouts of its own.
  void renewInputs(Builder arm, ValueMap& copies) const {
    const auto isCopied = [&](const Value* operand) { return copies.has(operand); };
    const auto takesAsItIs = [](const Op* user) {
      return user->hasAny(Control) || user->is(Opcode::Dot) || user->is(Opcode::Permute);
    };
    for (const Op* op : opsBeforeBranch()) {
      if (computesIndex(*op)) {
        if (std::ranges::any_of(op->operands(), isCopied)) arm.clone(*op, copies);
        continue;
      }
      for (Value* tile : op->results()) {
        if (tile->type.isTile() && std::ranges::none_of(tile->users(), takesAsItIs))
          copies.set(tile, arm.value(Opcode::Hint, {tile}, tile->type));
      }
    }
  }

  // Those of its block and of the blocks around that, in program order.
  std::vector<const Op*> opsBeforeBranch() const {
    std::vector<const Op*> ops;
    for (const Op* holder = branch_; holder; holder = holder->parent()) {
      for (const Op* op = holder->previous(); op; op = op->previous()) ops.push_back(op);
    }
    std::ranges::reverse(ops);
    return ops;
  }

  // Returns the values that are used after the branch, where its results now stand for them.
  Values passResultsOut(const Block& arm) const {
    Values passed;
    for (const Op* op : arm.ops()) {
      for (Value* value : op->results()) {
        std::vector<Op*> users = value->users();
        std::erase_if(users, [&](const Op* user) { return branch_->contains(*user); });
        if (users.empty()) continue;
        passed.push_back(value);
        Value* result = branch_->addResult(value->type);
        for (Op* user : users) {
          Values operands = user->operands();
          std::ranges::replace(operands, value, result);
          user->setOperands(operands);
        }
      }
    }
    return passed;
  }

  const AlignmentTest& test_;
  Op* branch_ = nullptr;
};

}  // namespace

void testAlignment(Function& function, Schedule& schedule) {
  const std::vector<AlignmentTest> tests = findAlignmentTests(function);
  for (const AlignmentTest& test : tests) {
    schedule.note(*test.first, "compiled twice: the kernel tests whether the numbers that it has loaded are aligned",
                  "promise it with tl.multiple_of, if they always are");
    schedule.plan.rewrites.push_back({test.first, "region: compiled twice, for aligned numbers and for any"});
  }
  // From the last, which may test what an earlier stretch loads.
  std::for_each(tests.rbegin(), tests.rend(), [](const AlignmentTest& test) { Versioner(test).run(); });
  if (!tests.empty()) removeDeadCode(function);
}

}  // namespace tegula
