// Copies by TMA, and element by element where the check of a window fails.
#include <functional>
#include <optional>

#include "analysis/flow.h"
#include "ir/windows.h"
#include "layout/hardware.h"
#include "ptx/built_maps.h"
#include "ptx/conditional.h"
#include "ptx/exchange.h"
#include "ptx/ops.h"

namespace tegula::ptx {
namespace {

// Of the box that starts at element `index` of a tile, moved by what `warps` gives this warp.
Regs coordinatesOf(Emitter& e, const Op& op, const Shape& shape, uint32_t index, const Bases& warps) {
  Regs coordinates;
  for (const int64_t axis : op.get(attr::axes)) {
    Reg coordinate = e.scalar(op.operandsFrom(arg::coordinates)[coordinates.size()]);
    if (axis >= 0) {
      Bases along = warps;
      for (uint32_t& basis : along) basis = coordinateOf(shape, int(axis), basis);
      coordinate = add(e.ptx, coordinate, e.warpPart(along)).plus(coordinateOf(shape, int(axis), index));
    }
    coordinates.push_back(e.ptx.plain(coordinate));
  }
  for (const Reg coordinate : builtMapOf(op) ? pointerCoordinates(e, op) : Regs{})
    coordinates.push_back(e.ptx.plain(coordinate));
  return coordinates;
}

uint32_t indexMaskOf(const Shape& box, const Shape& shape) {
  uint32_t mask = 0;
  for (int axis = 0; axis < int(shape.size()); ++axis) mask |= indexAt(shape, axis, box[axis] - 1);
  return mask;
}

Shape boxOf(const Emitter& e, const Op& copy, const Shape& tile) {
  Shape box(tile.size(), 1);
  const Op* built = builtMapOf(copy);
  for (size_t dimension = 0; const int64_t axis : copy.get(attr::axes)) {
    if (axis >= 0)
      box[axis] = built ? built->get(attr::boxExtents)[dimension] : e.plan.maps[copy.get(attr::map)].box[dimension];
    ++dimension;
  }
  return box;
}

// The first element of each box that a copy in brings.
Bases boxStarts(const Emitter& e, const Op& copy, const Shape& tile) {
  const Shape box = boxOf(e, copy, tile), &kept = copy.has(attr::kept) ? copy.get(attr::kept) : tile;
  Bases starts{0};
  for (int axis = int(tile.size()); axis-- > 0;) {
    const size_t count = starts.size();
    for (int64_t at = box[axis]; at < kept[axis]; at += box[axis]) {
      for (size_t i = 0; i < count; ++i) starts.push_back(starts[i] | indexAt(tile, axis, at));
    }
  }
  return starts;
}

Reg isBlockOfPair(Emitter& e, int64_t rank) {
  return compare(e.ptx, "eq", false, e.ptx.pure(Width::B32, "mov.u32 $d, %cluster_ctarank;"), word(rank));
}

// Whether TMA does what the pointers would.
Reg isValid(const Emitter& e, const Op& copy) {
  return copy.regions().empty() ? truth(true) : e.scalar(validityOf(copy));
}

// Each of so many threads takes its share of the numbers below `count`.
void shareOut(Emitter& e, int threads, int64_t count, const std::function<void(Reg number, Reg exists)>& use) {
  const Reg counter = e.ptx.fresh(Width::B32), own = bitAnd(e.ptx, e.threadId(), word(threads - 1));
  const std::string again = e.ptx.newLabel();
  e.ptx.assign(counter, word(0));
  e.ptx.effect("$0:", again);
  e.ptx.effect(".pragma \"nounroll\";");
  e.ptx.openScope();
  const Reg done = e.ptx.rewritten(counter), number = add(e.ptx, done, own);
  use(number, count < threads ? compare(e.ptx, "lt", false, own, word(count)) : truth(true));
  e.ptx.assign(counter, done.plus(threads));
  e.ptx.effect("$0bra.uni $1;", guard(compare(e.ptx, "lt", false, e.ptx.rewritten(counter), word(count))), again);
  e.ptx.closeScope();
}

void copyInByThreads(Emitter& e, const Op& op, const Bases& offsets, Reg barrier) {
  const Type& slot = op.operand(arg::buffer)->type;
  const Shape& kept = op.has(attr::kept) ? op.get(attr::kept) : slot.shape;
  shareOut(e, e.threads, slot.size(), [&](Reg index, Reg isKept) {
    for (int axis = 0; axis < slot.rank(); ++axis) {
      if (kept[axis] == slot.shape[axis]) continue;
      const Reg along = bitAnd(e.ptx, index, word(axisMask(slot.shape, axis)));
      isKept = bitAnd(e.ptx, isKept, compare(e.ptx, "lt", false, along, word(indexAt(slot.shape, axis, kept[axis]))));
    }
    moveElement(e, op, add(e.ptx, e.scalar(op.operand(arg::buffer)), e.linear(index, offsets)), index, isKept);
  });
  e.ptx.effect("fence.proxy.async.shared::cta;");
  e.ptx.effect("$0mbarrier.complete_tx.relaxed.cta.shared::cta.b64 $1, $2;",
               guard(bitAnd(e.ptx, e.elect(), isFirstWarp(e))), address(barrier),
               elementCount(kept) * slot.elementBytes());
}

// The warp's two buffers.
Reg stagingOf(Emitter& e, const Op& copyOut) {
  return add(e.ptx, e.scalar(copyOut.operand(arg::buffer)), multiply(e.ptx, e.warpId(), word(2 * kWarpBoxBytes)));
}

// The loop before a copy out, if the copy's map can be built across it. The map must be described by then, and the
// buffers free, which those that last throughout the roles are.
const Op* loopThatHidesMapOf(const Op& op) {
  const Op* map = op.is(Opcode::CopyOut) ? builtMapOf(op) : nullptr;
  if (!map || op.has(attr::box) || map->result()->users().size() != 1) return nullptr;
  const Op *buffer = op.operand(arg::buffer)->definedBy(Opcode::Alloc), *outermost = &op, *loop = op.previous();
  while (outermost->parent()) outermost = outermost->parent();
  if (!buffer || buffer->parent() || !outermost->is(Opcode::Roles)) return nullptr;
  while (loop && loop != map && !isLoop(*loop)) loop = loop->previous();
  if (!loop || !loop->is(Opcode::For)) return nullptr;
  return std::ranges::count(loop->region().walk(), Opcode::CopyOut, &Op::opcode) == 0 ? loop : nullptr;
}

std::vector<const Op*> copiesHiddenBy(const Op& loop) {
  std::vector<const Op*> copies;
  for (const Op* op = loop.next(); op && !isLoop(*op); op = op->next()) {
    if (loopThatHidesMapOf(*op) == &loop) copies.push_back(op);
  }
  return copies;
}

void acquireMapOnce(Emitter& e, const Op& map) {
  const Conditional ifStale(e.ptx, isStale(e, map));
  acquireMaps(e, {&map});
  e.ptx.effect("bar.warp.sync -1;");
}

// Each warp sends its own elements, a box at a time, through two buffers of its own. So no warp waits for another.
class BoxSender {
 public:
  BoxSender(Emitter& e, const Op& copy)
      : e_(e),
        copy_(copy),
        type_(copy.operand(arg::value)->type),
        layout_(*type_.layout),
        box_(boxOf(e, copy, type_.shape)),
        inBox_(indexMaskOf(box_, type_.shape)),
        within_(bitsOf(maskOf(layout_.regs) & inBox_)),
        starts_(groupStarts(layout_, within_)),
        staging_(stagingOf(e, copy)),
        isOwner_(compare(e.ptx, "eq", false, bitAnd(e.ptx, e.warpId(), word(copyMask(layout_) / kWarpSize)), word(0))) {
    const int axis = int(copy.get(attr::axes)[0]);
    staged_ = elementCount(box_) == box_[axis] ? rowMajor(box_) : swizzled(box_, axis, type_.elementBytes());
  }

  void sendByTma() const {
    const bool reduces = copy_.has(attr::kind);
    const Op* built = builtMapOf(copy_);
    std::optional<Reg> map;
    for (int64_t part = 0; part < std::ssize(starts_); ++part) {
      if (!sends(part)) continue;
      // An earlier store may have gone to the same place, so that must have landed, not just been read.
      if (part != 1) e_.ptx.effect(part == 0 ? "cp.async.bulk.wait_group 0;" : "cp.async.bulk.wait_group.read 1;");
      if (part != 1) e_.ptx.effect("bar.warp.sync -1;");
      if (part == 0 && built) {
        loopThatHidesMapOf(copy_) ? acquireMapOnce(e_, *built) : buildMapsOnce(e_, {built}, staging_, truth(true));
        map = builtMapAddress(e_, *built);
      }
      const Reg buffer = stage(part);
      e_.ptx.effect("fence.proxy.async.shared::cta;");
      const Regs coordinates = coordinatesOf(e_, copy_, type_.shape, starts_[part], layout_.warps);
      e_.ptx.effect("$0cp$1.async.bulk.tensor.$2d.global.shared::cta$3.bulk_group [$4, $5], $6;",
                    guard(bitAnd(e_.ptx, e_.elect(true), isOwner_)), reduces ? ".reduce" : "", coordinates.size(),
                    reduces ? "." + copy_.get(attr::kind) : "", map ? *map : mapAddress(e_, copy_.get(attr::map)),
                    coordinates, address(buffer));
      e_.ptx.effect("cp.async.bulk.commit_group;");
    }
  }

  // The fences keep these writes in order with those of TMA, before and after.
  void sendByThreads() const {
    e_.ptx.effect("cp.async.bulk.wait_group 0;");
    fenceWarp();
    const Bases offsets = byteOffsets(staged_, type_.elementBytes());
    for (int64_t part = 0; part < std::ssize(starts_); ++part) {
      if (!sends(part)) continue;
      const Reg buffer = stage(part), first = e_.warpPart(layout_.warps).plus(starts_[part]);
      e_.ptx.effect("bar.warp.sync -1;");
      shareOut(e_, kWarpSize, elementCount(box_), [&](Reg number, Reg exists) {
        moveElement(e_, copy_, add(e_.ptx, buffer, e_.linear(number, offsets)),
                    add(e_.ptx, first, e_.linear(number, bitsOf(inBox_))), bitAnd(e_.ptx, exists, isOwner_));
      });
    }
    fenceWarp();
  }

 private:
  bool sends(int64_t part) const { return !copy_.has(attr::box) || copy_.get(attr::box) == part; }

  void fenceWarp() const {
    e_.ptx.effect("fence.proxy.async;");
    e_.ptx.effect("bar.warp.sync -1;");
  }

  // Returns the buffer.
  Reg stage(int64_t part) const {
    Layout ofWarp = mapped(layout_, IndexMap::dropping(indexBits(layout_), ~inBox_));
    ofWarp.warps.clear();
    const Reg buffer = staging_.plus(part % 2 * kWarpBoxBytes);
    SharedTile(e_, buffer, staged_, ofWarp, heldAs(type_), e_.sharedWrite())
        .write(groupAt(e_[copy_.operand(arg::value)], layout_, starts_[part], within_));
    return buffer;
  }

  Emitter& e_;
  const Op& copy_;
  const Type& type_;
  const Layout& layout_;
  const Shape box_;
  const uint32_t inBox_;
  const Bases within_, starts_;
  const Reg staging_, isOwner_;
  Layout staged_;
};

}  // namespace

std::string mapName(int64_t map) { return format("__tegula_map_$0", map); }

Reg mapAddress(Emitter& e, int64_t map) {
  return e.ptx.pure(Width::B64, "cvta.param.u64 $d, $0;", e.ptx.pure(Width::B64, "mov.b64 $d, $0;", mapName(map)));
}

void emitCopyIn(Emitter& e, const Op& op) {
  checkWindow(e, op);
  const Type& slot = op.operand(arg::buffer)->type;
  const Bases offsets = byteOffsets(*slot.layout, slot.elementBytes());
  const Reg barrier = fullBarrier(e, op.operand(arg::ring));
  // The slot is the producer's by now, so maps can pass through it, unless other warps are moving elements there.
  const Op* built = builtMapOf(op);
  const Reg staging = e.scalar(op.operand(arg::buffer));
  if (built && e.threads == kWarpSize) {
    buildMapsOnce(e, mapsDueAt(op), staging, truth(true));
  } else if (built) {
    buildMapsOnce(e, {built}, staging, bitAnd(e.ptx, isFirstWarp(e), isValid(e, op)));
  }
  if (!op.regions().empty()) {
    const Conditional ifInvalid(e.ptx, negate(e.ptx, isValid(e, op)));
    copyInByThreads(e, op, offsets, barrier);
  }
  const std::optional<Reg> map = built ? std::optional(builtMapAddress(e, *built)) : std::nullopt;
  const Reg isElected = bitAnd(e.ptx, bitAnd(e.ptx, e.elect(), isFirstWarp(e)), isValid(e, op));
  const bool multicasts = op.has(attr::multicast);
  const std::string pattern = format(
      "$$0cp.async.bulk.tensor.$$1d.shared::cluster.global.mbarrier::complete_tx::bytes$0 $$2, [$$3, $$4], $$5$1;",
      multicasts ? ".multicast::cluster" : "", multicasts ? ", 3" : "");
  for (int i = 0; const uint32_t index : boxStarts(e, op, slot.shape)) {
    const Regs coordinates = coordinatesOf(e, op, slot.shape, index, {});
    const Reg issues = multicasts ? bitAnd(e.ptx, isElected, isBlockOfPair(e, i++ % 2)) : isElected;
    e.ptx.effect(pattern, guard(issues), coordinates.size(),
                 address(e.scalar(op.operand(arg::buffer)).plus(xorOf(offsets, index))),
                 map ? *map : mapAddress(e, op.get(attr::map)), coordinates, address(barrier));
  }
}

void emitPrefetchTile(Emitter& e, const Op& op) {
  const Shape& shape = op.get(attr::extents);
  const uint32_t skipped = indexAt(shape, int(op.get(attr::axis)), op.get(attr::width) - 1);
  const Bases asked = bitsOf(uint32_t(elementCount(shape) - 1) & ~skipped);
  const Conditional ifDue(e.ptx, e.scalar(op.operand(arg::condition)));
  shareOut(e, e.threads, int64_t(1) << asked.size(), [&](Reg number, Reg exists) {
    Regs arguments{e.linear(number, asked)};
    for (const Value* input : std::span(op.operands()).subspan(1)) arguments.push_back(e.scalar(input));
    const Regs found = e.call(op.region(), arguments);
    e.ptx.effect("$0prefetch.global.L2 $1;", guard(bitAnd(e.ptx, exists, found[1])), address(found[0]));
  });
}

void publishMapsBefore(Emitter& e, const Op& loop) {
  for (const Op* copy : copiesHiddenBy(loop)) {
    const Conditional ifStale(e.ptx, isStale(e, *builtMapOf(*copy)));
    e.ptx.effect("cp.async.bulk.wait_group.read 0;");  // the map is drafted in the stores' buffer
    e.ptx.effect("bar.warp.sync -1;");
    publishMaps(e, {builtMapOf(*copy)}, stagingOf(e, *copy));
  }
}

void acquireMapsAfter(Emitter& e, const Op& loop) {
  for (const Op* copy : copiesHiddenBy(loop)) acquireMapOnce(e, *builtMapOf(*copy));
}

void emitCopyOut(Emitter& e, const Op& op) {
  checkWindow(e, op);
  const BoxSender sender(e, op);
  if (op.regions().empty()) return sender.sendByTma();
  {
    const Conditional ifValid(e.ptx, isValid(e, op), Conditional::Heat::Warm);
    sender.sendByTma();
  }
  const Conditional ifInvalid(e.ptx, negate(e.ptx, isValid(e, op)));
  sender.sendByThreads();
}

}  // namespace tegula::ptx
