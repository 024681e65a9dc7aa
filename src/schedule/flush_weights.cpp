// Lets a softmax between two dots drop the weights below 2^-126 that `exp` would keep, as `exp2` does.
//
// Keeping them takes three more instructions for each element. The row's maximum has been subtracted, so they stand
// beside a weight of 1, and all that reads them is a sum or a dot of 16-bit operands.
#include <algorithm>

#include "schedule/passes.h"
#include "schedule/queries.h"

namespace tegula {
namespace {

bool reducesBy(const Op& op, Opcode combiner) {
  return op.is(Opcode::Reduce) && op.results().size() == 1 && op.region().yield().operand(0)->definedBy(combiner);
}

// Whether it is at least the maximum of each row of `scores`.
bool bounds(const Value* top, const Value* scores) {
  const Op* op = top->def();
  if (!op) return false;
  if (reducesBy(*op, Opcode::Max)) return op->operand(0) == scores && op->intAttr("axis") == 1;
  if (op->is(Opcode::Reshape) && op->type().shape.back() != 1) return false;
  // A selection stands for the usual guard against a row without any score.
  const bool keeps =
      op->is(Opcode::Broadcast) || op->is(Opcode::Reshape) || op->is(Opcode::Max) || op->is(Opcode::Select);
  return keeps && std::ranges::any_of(op->operands(), [&](const Value* operand) { return bounds(operand, scores); });
}

bool isOnlyWeighed(const Op* user) {
  const auto isItsA = [&](const Op* dot) { return isDot(*dot) && dot->operand(0) == user->result(); };
  return reducesBy(*user, Opcode::Add) || (user->is(Opcode::Cast) && user->type().elementBytes() == 2 &&
                                           std::ranges::all_of(user->result()->users(), isItsA));
}

}  // namespace

void flushWeights(Function& function, Schedule&) {
  for (Op* power : function.walk()) {
    if (!power->is(Opcode::Exp2Fast) || power->type().rank() != 2) continue;
    const Op* scaled = power->operand(0)->definedBy(Opcode::Mul);
    const Op* difference =
        scaled && constantBits(scaled->operand(1)) ? scaled->operand(0)->definedBy(Opcode::Sub) : nullptr;
    const std::vector<Op*>& users = power->result()->users();
    if (difference && bounds(difference->operand(1), difference->operand(0)) &&
        std::ranges::all_of(users, isOnlyWeighed) && std::ranges::count(users, Opcode::Cast, &Op::opcode) != 0) {
      power->setAttr({"flush", 1});
    }
  }
}

}  // namespace tegula
