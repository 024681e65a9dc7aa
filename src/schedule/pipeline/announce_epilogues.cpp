// Asks L2, some trips before a loop of dots ends, for the tiles that are loaded after it: a residual, a bias, or the C
// of `C += A @ B`.
//
//   for k:                      for k:
//     dot                =>       dot
//   %c = load %p                  prefetch_tile (k is the trip at which it is due) the elements of %p
//                               %c = load %p
//
// The tensor cores stand idle while such a load waits for DRAM, and there are no registers to load it any sooner. If L2
// were asked before the loop, the loop's own operands would push the tile out again.
#include <algorithm>

#include "analysis/effects.h"
#include "schedule/common/global_access.h"
#include "schedule/common/queries.h"
#include "schedule/passes.h"
#include "schedule/tma/element_region.h"

namespace tegula {
namespace {

void computeBefore(Value* value, Op& loop) {
  Op* op = value->def();
  if (!op || !precedes(loop, *op)) return;
  for (Value* operand : op->operands()) computeBefore(operand, loop);
  op->moveBefore(loop);
}

// It is only a hint, so nothing depends on whether this arithmetic wraps.
Value* isDue(Op& loop, int64_t trips) {
  Builder outside = Builder::before(loop), inside = Builder::before(loop.region().yield());
  Value* step = loop.operand(arg::step);
  const int bits = bitWidth(step->type.dtype);
  const auto asSigned = [&](Value* value) { return outside.cast(value, integerType(bits, true)); };
  Value* lead = outside.binary(Opcode::Mul, step, outside.integer(step->type.dtype, trips));
  Value* due = outside.binary(Opcode::Max, asSigned(outside.binary(Opcode::Sub, loop.operand(arg::stop), lead)),
                              asSigned(loop.operand(arg::start)));
  const auto asUnsigned = [&](Value* value) { return inside.cast(value, integerType(bits, false)); };
  Value* index = asUnsigned(loop.region().argument(0));
  Value* since = inside.binary(Opcode::Sub, index, asUnsigned(due));
  return inside.binary(Opcode::Lt, since, asUnsigned(step));
}

void announce(const PrefetchPlan& plan, const Alignment& alignment) {
  const auto [load, loop, trips] = plan;
  const Type& tile = load->type();
  const GlobalAccess access(*load, alignment);
  const int64_t width = std::min<int64_t>(alignment.along(pointerOf(*load), access.axis()).mostlyContiguous,
                                          kSectorBytes / tile.elementBytes());
  Builder builder = Builder::before(*load);
  Op& addresses = builder.op(Opcode::Prefetch, addressOperandsOf(*load));
  Op& prefetch = builder.op(Opcode::PrefetchTile, {isDue(*loop, trips)}, {},
                            {{attr::axis, access.axis()}, {attr::extents, tile.shape}, {attr::width, width}});
  addElementRegion(prefetch, addresses);
  addresses.erase();
  for (Value* input : std::span(prefetch.operands()).subspan(1)) computeBefore(input, *loop);
  prefetch.moveBefore(loop->region().yield());
}

}  // namespace

void announceEpilogues(Function& function, Schedule& schedule) {
  std::optional<Alignment> alignment;
  for (const PrefetchPlan& prefetch : schedule.plan.prefetches) {
    if (prefetch.loop) announce(prefetch, alignment ? *alignment : alignment.emplace(function));
  }
}

}  // namespace tegula
