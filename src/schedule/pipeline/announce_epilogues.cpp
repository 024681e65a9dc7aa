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
#include "support/bits.h"

namespace tegula {
namespace {

// Multiply-adds of one multiprocessor: about 5 microseconds, in which DRAM can bring a large tile for each of them.
constexpr int64_t kLeadWork = 1 << 24;

struct Announcement {
  Op *load, *loop;
  int64_t trips;  // before the loop's end
};

// Of one trip. Zero unless the loop has dots of its own and nothing but those.
int64_t workOf(const Op& loop) {
  if (!loop.is(Opcode::For) || loop.get(attr::down) != 0 || hasInnerDots(loop)) return 0;
  int64_t work = 0;
  for (const Op* op : loop.region().walk()) {
    if (isDot(*op)) work += op->type().size() * op->operand(arg::a)->type.shape.back();
  }
  return work;
}

Values placeOf(const Op& load) {
  return maskOf(load) ? Values{pointerOf(load), maskOf(load)} : Values{pointerOf(load)};
}

bool isKnownBefore(const Op& load, const Op& loop) {
  return hasElementRegion(load) && std::ranges::all_of(dependenciesOf(placeOf(load)), [&](const Op* op) {
           return (op->hasAll(Pure) && op->regions().empty()) || op->contains(load) || precedes(*op, loop);
         });
}

std::vector<Announcement> chooseAnnouncements(const Function& function) {
  std::vector<Announcement> chosen;
  for (Op* loop : function.walk()) {
    const int64_t work = workOf(*loop);
    if (work == 0 || constantTrips(*loop).value_or(kLeadWork) < ceilDiv(kLeadWork, 4 * work)) continue;
    for (Op* op = loop->next(); op && !isLoop(*op); op = op->next()) {
      const bool isTile = op->is(Opcode::Load) && op->type().size() > 1 && isRemovable(*op);
      if (isTile && isKnownBefore(*op, *loop)) chosen.push_back({op, loop, ceilDiv(kLeadWork, work)});
    }
  }
  return chosen;
}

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

void announce(const Announcement& announcement, const Alignment& alignment) {
  const auto [load, loop, trips] = announcement;
  const Type& tile = load->type();
  const GlobalAccess access(*load, alignment);
  const int64_t width = std::min<int64_t>(alignment.along(pointerOf(*load), access.axis()).mostlyContiguous,
                                          kSectorBytes / tile.elementBytes());
  Builder builder = Builder::before(*load);
  Op& addresses = builder.op(Opcode::Prefetch, placeOf(*load));
  Op& prefetch = builder.op(Opcode::PrefetchTile, {isDue(*loop, trips)}, {},
                            {{attr::axis, access.axis()}, {attr::extents, tile.shape}, {attr::width, width}});
  addElementRegion(prefetch, addresses);
  addresses.erase();
  for (Value* input : std::span(prefetch.operands()).subspan(1)) computeBefore(input, *loop);
  prefetch.moveBefore(loop->region().yield());
}

}  // namespace

void announceEpilogues(Function& function, Schedule& schedule) {
  const std::vector<Announcement> chosen = chooseAnnouncements(function);
  if (chosen.empty()) return;
  const Alignment alignment(function);
  for (const Announcement& announcement : chosen) {
    schedule.note(*announcement.load, "prefetched to L2 under the last dots of the loop before it");
    announce(announcement, alignment);
  }
}

}  // namespace tegula
