// Gives the programs to the blocks in the plan's order, and adds the guards that this needs.
//
// In a persistent kernel each block loops over its share. Programs of one length keep their order, and those that grow
// or shrink along the grid are dealt out as deal.h says. Otherwise the ids are only permuted.
#include "analysis/dead_code.h"
#include "schedule/grid/deal.h"
#include "schedule/guards/launch_terms.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

constexpr int kSortedTogether = 8;  // values of the second id: few, so that what their programs share stays in L2
constexpr int64_t kMostBlocks = 1 << 16;

// Pairs are equally long only where the slope is steady, so otherwise more is left to sorting.
constexpr SortedEnd kSteadyEnd{2, 4}, kLevellingEnd{6, 8};

using Ids = std::array<Value*, 3>;

// Of the user's grid, or of the blocks that are launched.
Count special(Builder& b, Opcode opcode, int axis, bool ofBlocks) {
  Attrs attrs{{attr::axis, axis}};
  if (ofBlocks) attrs.emplace_back(attr::ofBlocks, 1);
  return {b, b.cast(b.value(opcode, {}, {DType::I32}, attrs), DType::U32)};
}
Count extentOf(Builder& b, int axis) { return special(b, Opcode::NumPrograms, axis, false); }
Count blockId(Builder& b, int axis) { return special(b, Opcode::ProgramId, axis, true); }

Ids replaceIds(Builder& b, const std::vector<Op*>& ops, Ids ids) {
  for (Value*& id : ids) id = b.cast(id, DType::I32);
  for (Op* op : ops) {
    if (op->is(Opcode::ProgramId)) op->result()->replaceWith(ids[op->get(attr::axis)]);
  }
  return ids;
}

// Only the first signal of a block counts, so it waits for the last of its programs.
void signalInLastProgram(const std::vector<Op*>& ops, const Op& programs) {
  for (Op* signal : ops) {
    if (!signal->is(Opcode::AdmitLaunch)) continue;
    Builder b = Builder::before(*signal);
    Value* next = b.binary(Opcode::Add, programs.region().argument(0), programs.operand(arg::step));
    Op& branch = b.op(Opcode::If, {b.binary(Opcode::Le, programs.operand(arg::stop), next)});
    for (int arm = 0; arm < 2; ++arm) Builder::atEnd(branch.addRegion(), b.loc).op(Opcode::Yield, {});
    signal->moveBefore(branch.region(0).yield());
  }
}

void guardGrid(LaunchTerms& terms, int axes) {
  LaunchTerms::Index count = terms.add({Term::Kind::NumPrograms, 0});
  for (const int axis : {1, 2}) {
    const LaunchTerms::Index extent = terms.add({Term::Kind::NumPrograms, axis});
    if (axis < axes) count = terms.combine(Term::Kind::Mul, count, extent, 32);
    if (axis >= axes) terms.guard(terms.combine(Term::Kind::Sub, terms.number(1, 32), extent, 32));
  }
  terms.guard(count);
  terms.guard(terms.combine(Term::Kind::Add, count, terms.number(kMostBlocks, 32), 32));
}

// That the coordinate cuts its axis into whole parts.
void guardParts(LaunchTerms& terms, const Coordinate& coordinate) {
  LaunchTerms::Index rest = terms.add({Term::Kind::NumPrograms, coordinate.axis});
  for (const std::optional<Size>& part : {coordinate.divisor, coordinate.modulus}) {
    if (!part) continue;
    const LaunchTerms::Index size = part->value ? terms.termOf(part->value) : terms.number(part->constant, 64);
    const LaunchTerms::Index one = terms.number(1, 64);
    TEGULA_CHECK(terms.guard(terms.combine(Term::Kind::Sub, size, one, 64)));
    const LaunchTerms::Index divisor = terms.combine(Term::Kind::Max, size, one, 64);
    const LaunchTerms::Index excess = terms.combine(Term::Kind::Rem, rest, divisor, 64);
    terms.guard(terms.combine(Term::Kind::Sub, terms.number(0, 64), excess, 64));
    rest = terms.combine(Term::Kind::Div, rest, divisor, 64);
  }
}

// Computes here a value that the launch knows.
Value* copyOf(Builder& b, Value* value, ValueMap& copies) {
  if (value->def() && !copies.has(value)) {
    for (Value* operand : value->def()->operands()) copyOf(b, operand, copies);
    b.clone(*value->def(), copies);
  }
  return copies(value);
}

// Takes the lowest digit off `number`. The last digit is all that is left, which saves a division.
Count takeDigit(Count& number, Count radix, bool isLast) {
  if (isLast) return number;
  const Count whole = number;
  number.value = (whole / radix).value;
  return whole - number * radix;
}

Ids idsInOrder(Count turn, int axes) {
  Value* zero = turn.number(0).value;
  Ids ids{zero, zero, zero};
  for (int axis = 0; axis < axes; ++axis)
    ids[axis] = takeDigit(turn, extentOf(turn.builder, axis), axis + 1 == axes).value;
  return ids;
}

// The rank gives the slope's coordinate, and the group all the rest of the ids, in the grid's order.
Ids idsAsDealt(Count turn, Count programs, Count blocks, int axes, const Slope& slope) {
  Builder& b = turn.builder;
  const auto& [uneven, divisor, modulus] = slope.along;
  ValueMap copies;
  const auto copied = [&](const Size& size) {
    return size.value ? Count{b, b.cast(copyOf(b, size.value, copies), DType::U32)} : turn.number(size.constant);
  };
  const Count one = turn.number(1), below = divisor ? copied(*divisor) : one;
  const Count upper = divisor ? extentOf(b, uneven) / below : extentOf(b, uneven);
  const Count ranks = modulus ? copied(*modulus) : upper;
  auto [group, rank] = placeOfTurn(turn, programs, blocks, ranks, slope.levelsOff ? kLevellingEnd : kSteadyEnd);

  int digits = axes - 1 + (divisor ? 1 : 0) + (modulus ? 1 : 0);
  const auto next = [&, &rest = group](Count radix) { return takeDigit(rest, radix, --digits == 0); };
  Value* zero = turn.number(0).value;
  Ids ids{zero, zero, zero};
  for (int axis = 0; axis < axes; ++axis) {
    if (axis != uneven) {
      ids[axis] = next(extentOf(b, axis)).value;
      continue;
    }
    const Count low = divisor ? next(below) : Count{b, zero}, own = slope.rises ? ranks - one - rank : rank;
    const Count high = modulus ? next(upper / ranks) * ranks + own : own;
    ids[axis] = (divisor ? high * below + low : high).value;
  }
  return ids;
}

// The loop's index is the turn, which is all that the ids depend on: pair-blocks works out a neighbour's from it.
Ids makePersistent(Function& function, const GridPlan& grid) {
  const std::vector<Op*> everything = function.walk(), top = function.body().ops();
  Builder outside = Builder::before(function.body().yield());
  outside.loc = function.loc;
  Count programs = extentOf(outside, 0);
  for (int axis = 1; axis < grid.axes; ++axis) programs.value = (programs * extentOf(outside, axis)).value;
  Op& loop = outside.op(
      Opcode::For, {blockId(outside, 0).value, programs.value, special(outside, Opcode::NumPrograms, 0, true).value});
  Block& body = loop.addRegion({programs.value->type});

  Builder inside = Builder::atEnd(body, function.loc);
  const Count turn{inside, body.argument(0)}, blocks{inside, loop.operand(arg::step)};
  const Ids ids = replaceIds(inside, everything,
                             grid.slope ? idsAsDealt(turn, {inside, programs.value}, blocks, grid.axes, *grid.slope)
                                        : idsInOrder(turn, grid.axes));
  for (Op* op : top) op->moveTo(body);
  Builder::atEnd(function.body(), function.loc).op(Opcode::Yield, {});
  signalInLastProgram(everything, loop);
  return ids;
}

// The hardware starts blocks in the grid's order. Along a later axis they are sorted already, if perhaps the wrong way
// round. Along the first, this goes down the columns of a band of rows.
void startLongestFirst(Function& function, const Slope& slope) {
  const std::vector<Op*> everything = function.walk();
  Builder b = Builder::atStart(function.body(), function.loc);
  std::array<Count, 3> ids{blockId(b, 0), blockId(b, 1), blockId(b, 2)};
  const int axis = slope.along.axis;
  if (axis == 0) {
    const Count band = ids[1].number(kSortedTogether), rowInBand = ids[1] % band, firstRow = ids[1] - rowInBand;
    const Count height = (extentOf(b, 1) - firstRow).apply(Opcode::Min, band);
    const Count inBand = rowInBand * extentOf(b, 0) + ids[0];
    ids[0].value = (inBand / height).value;
    ids[1].value = (firstRow + inBand % height).value;
  }
  const Count one = ids[0].number(1);
  if (slope.rises) ids[axis].value = (extentOf(b, axis) - one - ids[axis]).value;
  replaceIds(b, everything, {ids[0].value, ids[1].value, ids[2].value});
}

}  // namespace

void orderPrograms(Function& function, Schedule& schedule) {
  GridPlan& grid = schedule.plan.grid;
  if (grid.order == GridOrder::AsLaunched) return;
  const Ranges ranges(function);
  LaunchTerms terms(ranges, schedule.launch);
  guardGrid(terms, grid.axes);
  if (grid.order == GridOrder::LongestFirst) {
    startLongestFirst(function, grid.slope.value());
  } else {
    if (grid.slope) guardParts(terms, grid.slope->along);
    const Ids ids = makePersistent(function, grid);
    if (grid.relaysIds()) grid.relayedIds.assign(ids.begin(), ids.begin() + grid.axes);
    schedule.launch.residentBlocks = 1;
  }
  removeDeadCode(function);
}

}  // namespace tegula
