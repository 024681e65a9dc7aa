// Skips the mask on a dot's result in those trips of a loop where scalars show that it hides nothing.
//
//   %s = select (le %n, %m), %x, -inf     =>     %s = if (le last(%n), first(%m)) { yield %x }
//                                                     else { yield (select (le %n, %m), %x, -inf) }
//
// All threads go one way, and the loop's code is there only once. The comparisons have no layout of their own, so
// `assign-layouts` computes them beside the select. In `%x + (select %mask, 0, -inf)` both arms keep the addition,
// which turns -0 into 0.
#include "schedule/prepare/skip_masks.h"

#include <algorithm>

#include "schedule/common/queries.h"
#include "schedule/passes.h"
#include "schedule/prepare/uniform_masks.h"

namespace tegula {
namespace {

// The test and the branch take about ten instructions, and the mask one or two for each element.
constexpr int kLeastElementsPerThread = 16;
constexpr size_t kSearchLimit = 32;  // ops, which keeps the pass linear

// Breadth first, through elementwise ops and branches.
bool followsDot(const Value* tile, const Op& loop) {
  std::vector<const Value*> found{tile};
  for (size_t i = 0; i < found.size() && i < kSearchLimit; ++i) {
    const Op* op = found[i]->def();
    if (!op || !loop.contains(*op) || !found[i]->type.isTile() || !isFloat(found[i]->type.dtype)) continue;
    if (isDot(*op)) return true;
    const bool isFollowed = op->hasAll(Pure | Elementwise) || op->is(Opcode::Permute) || op->is(Opcode::Reshape);
    const Values sources = isFollowed ? op->operands() : sourcesOf(*found[i]);
    found.insert(found.end(), sources.begin(), sources.end());
  }
  return false;
}

Value* usualOperand(const Op& select, bool usual) {
  return select.operand(usual ? arg::Name(arg::ifTrue) : arg::Name(arg::ifFalse));
}

std::optional<SkippedMask> asMaskOnDot(Op& select, const Op& loop) {
  const std::vector<Op*>& users = select.result()->users();
  for (const bool usual : {true, false}) {
    if (followsDot(usualOperand(select, usual), loop)) return SkippedMask{&select, usual, &select};
  }
  const bool isAdded = users.size() == 1 && (users[0]->is(Opcode::Add) || users[0]->is(Opcode::Fma)) &&
                       users[0]->block() == select.block() && followsDot(users[0]->result(), loop);
  for (const bool usual : {true, false}) {
    if (isAdded && constantBits(usualOperand(select, usual)) == 0) return SkippedMask{&select, usual, users[0]};
  }
  return std::nullopt;
}

}  // namespace

std::vector<SkippedMask> chooseSkippedMasks(const Function& function, int warps) {
  std::vector<SkippedMask> chosen;
  for (Op* op : function.walk()) {
    if (!op->is(Opcode::Select) || op->type().size() < kLeastElementsPerThread * warps * kWarpSize) continue;
    const Op* loop = loopAround(*op);
    const std::optional<SkippedMask> mask = loop ? asMaskOnDot(*op, *loop) : std::nullopt;
    if (mask && std::ranges::count(chosen, mask->branched, &SkippedMask::branched) == 0) chosen.push_back(*mask);
  }
  if (chosen.empty()) return chosen;
  UniformMasks uniform(function);
  std::erase_if(chosen, [&](const SkippedMask& each) {
    Value* mask = each.select->operand(arg::condition);
    return !uniform.canTest(mask, each.usual) || dependsOnThread({mask});
  });
  return chosen;
}

void branchAroundMasks(Function& function, const std::vector<SkippedMask>& masks) {
  if (masks.empty()) return;
  UniformMasks uniform(function);
  for (const auto& [select, usual, branched] : masks) {
    Builder before = Builder::before(*branched);
    Op& branch =
        before.op(Opcode::If, {uniform.test(before, select->operand(arg::condition), usual)}, {branched->type()});
    branched->result()->replaceWith(branch.result());

    Builder skipping = Builder::atEnd(branch.addRegion(), select->loc);
    ValueMap unmasked;
    unmasked.set(select->result(), usualOperand(*select, usual));
    if (branched != select) skipping.clone(*branched, unmasked);
    skipping.op(Opcode::Yield, {unmasked(branched->result())});

    Op& yield = Builder::atEnd(branch.addRegion(), select->loc).op(Opcode::Yield, {branched->result()});
    select->moveBefore(yield);
    if (branched != select) branched->moveBefore(yield);
  }
}

void skipMasks(Function& function, Schedule& schedule) {
  const std::vector<SkippedMask> masks = chooseSkippedMasks(function, schedule.plan.warps);
  for (const SkippedMask& mask : masks) {
    schedule.note(*mask.select, "the mask is skipped where it hides nothing");
    schedule.plan.rewrites.push_back({mask.select, "mask: skipped where it hides nothing"});
  }
  branchAroundMasks(function, masks);
}

}  // namespace tegula
