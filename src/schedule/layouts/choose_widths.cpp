// Says, now that layouts are known, how many of a thread's elements one instruction serves.
//
// An access is as wide as both memory and its layout allow. A comparison or a division whose result is the same along
// a run is computed once for it: {repeats} has the bits of the index that make no difference. A loop or a
// branch has such bits for each result, and keeps one register for each run. Beside mma.sync, which leaves few
// registers, a bound is tested {by_distance}: with one register for all of a thread's rows. Two i64 that are known
// to fit in 32 bits are compared {narrow}.
#include <algorithm>
#include <bit>

#include "analysis/alignment.h"
#include "analysis/effects.h"
#include "analysis/range.h"
#include "layout/hardware.h"
#include "schedule/common/queries.h"
#include "schedule/common/registers.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

// One instruction's accumulator must fit well within the registers that a thread of so many warps starts with.
int64_t instructionColumns(const Type& result, const Schedule& schedule) {
  const int groupsAcross = std::popcount(maskOf(result.layout->warps) & axisMask(result.shape, 1));
  const int most = kMostWarpgroupMmaColumns / std::max(schedule.plan.warps / (2 * kWarpsPerGroup), 1);
  int64_t columns = std::min<int64_t>(result.shape[1] >> groupsAcross, most);
  while (columns > kMmaColumns && schedule.maxRegisters > 0 && registersForDot(columns) > schedule.maxRegisters)
    columns /= 2;
  return columns;
}

int64_t repeatsOf(const Value* value, const Alignment& alignment) {
  const Type& type = value->type;
  if (!type.isTile() || !type.layout) return 0;
  uint32_t repeats = 0;
  for (int axis = 0; axis < type.rank(); ++axis) {
    repeats |= indexAt(type.shape, axis, alignment.along(value, axis).constant - 1);
  }
  return repeats & maskOf(type.layout->regs);
}

bool sharesLoopWithMma(const Op& op) {
  const Op* loop = loopAround(op);
  return loop && std::ranges::count(bodyOf(*loop).ops(), Opcode::DotWarp, &Op::opcode) != 0;
}

void narrowComparisons(const Function& function) {
  std::optional<Ranges> ranges;
  const auto fits = [&](const Value* x) { return ranges->of(x).low >= INT32_MIN && ranges->of(x).high <= INT32_MAX; };
  for (Op* op : function.walk()) {
    const bool compares = op->is(Opcode::Eq) || op->is(Opcode::Ne) || op->is(Opcode::Lt) || op->is(Opcode::Le);
    if (!compares || op->operand(0)->type.dtype != DType::I64 || op->operand(0)->type.isPointer) continue;
    if (!ranges) ranges.emplace(function);
    if (std::ranges::all_of(op->operands(), fits)) op->set({attr::narrow, 1});
  }
}

}  // namespace

void chooseWidths(Function& function, Schedule& schedule) {
  narrowComparisons(function);
  const Alignment alignment(function);
  for (Op* op : function.walk()) {
    if (op->is(Opcode::DotAsync)) {
      op->set({attr::columns, instructionColumns(op->type(), schedule)});
    } else if (op->is(Opcode::CopyOut)) {
      const Type& type = op->operand(arg::value)->type;
      const std::optional<Shape> box = warpBox(*type.layout, type.shape, contiguousAxis(*op), type.elementBytes());
      if (!box) TEGULA_UNREACHABLE("a copy out in a layout without boxes");
      schedule.setBox(*op, *box);
    } else if (op->has(attr::width) && op->hasAny(Reads | Writes)) {
      const Type& type = pointerOf(*op)->type;
      const int64_t run = runInRegisters(*type.layout, type.shape, int(op->get(attr::axis)));
      op->set({attr::width, std::min(op->get(attr::width), run)});
    } else if ((op->is(Opcode::Lt) || op->is(Opcode::Le) || op->is(Opcode::Div)) && op->type().isTile()) {
      if (const int64_t repeats = repeatsOf(op->result(), alignment)) op->set({attr::repeats, repeats});
      if (op->is(Opcode::Lt) && sharesLoopWithMma(*op) && !rolesOf(function)) op->set({attr::byDistance, 1});
    } else if (op->is(Opcode::For) || op->is(Opcode::If)) {
      std::vector<int64_t> repeats;
      for (const Value* result : op->results()) repeats.push_back(repeatsOf(result, alignment));
      if (std::ranges::count(repeats, 0) < std::ssize(repeats)) op->set({attr::resultRepeats, repeats});
    }
  }
}

}  // namespace tegula
