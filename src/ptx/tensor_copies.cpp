// Copies by TMA.
#include "layout/hardware.h"
#include "ptx/exchange.h"
#include "ptx/ops.h"

namespace tegula::ptx {
namespace {

constexpr size_t kFirstCoordinate = 3;

// Of the box that starts at element `index` of a tile, moved by what `warps` gives this warp.
Regs coordinatesOf(Emitter& e, const Op& op, const Shape& shape, uint32_t index, const Bases& warps) {
  Regs coordinates;
  for (const int64_t axis : op.listAttr("axes")) {
    Reg coordinate = e.scalar(op.operand(kFirstCoordinate + coordinates.size()));
    if (axis >= 0) {
      Bases along = warps;
      for (uint32_t& basis : along) basis = coordinateOf(shape, int(axis), basis);
      coordinate = add(e.ptx, coordinate, e.warpPart(along)).plus(coordinateOf(shape, int(axis), index));
    }
    coordinates.push_back(e.ptx.plain(coordinate));
  }
  return coordinates;
}

uint32_t indexMaskOf(const Shape& box, const Shape& shape) {
  uint32_t mask = 0;
  for (int axis = 0; axis < int(shape.size()); ++axis) mask |= indexAt(shape, axis, box[axis] - 1);
  return mask;
}

Shape boxOf(const Emitter& e, const Op& copy, const Shape& tile) {
  Shape box(tile.size(), 1);
  for (size_t dimension = 0; const int64_t axis : copy.listAttr("axes")) {
    if (axis >= 0) box[axis] = e.plan.maps[copy.intAttr("map")].box[dimension];
    ++dimension;
  }
  return box;
}

// The first element of each box that a copy in brings.
Bases boxStarts(const Emitter& e, const Op& copy, const Shape& tile) {
  const Shape box = boxOf(e, copy, tile), &kept = copy.hasAttr("kept") ? copy.listAttr("kept") : tile;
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

}  // namespace

std::string mapName(int64_t map) { return format("__tegula_map_$0", map); }

Reg mapAddress(Emitter& e, int64_t map) {
  return e.ptx.pure(Width::B64, "cvta.param.u64 $d, $0;", e.ptx.pure(Width::B64, "mov.b64 $d, $0;", mapName(map)));
}

void emitCopyIn(Emitter& e, const Op& op) {
  checkWindow(e, op);
  const Type& slot = op.operand(1)->type;
  const Bases offsets = byteOffsets(*slot.layout, slot.elementBytes());
  const Reg barrier = fullBarrier(e, op.operand(2)), isElected = bitAnd(e.ptx, e.elect(), isFirstWarp(e));
  const bool multicasts = op.hasAttr("multicast");
  const std::string pattern = format(
      "$$0cp.async.bulk.tensor.$$1d.shared::cluster.global.mbarrier::complete_tx::bytes$0 $$2, [$$3, $$4], $$5$1;",
      multicasts ? ".multicast::cluster" : "", multicasts ? ", 3" : "");
  for (int i = 0; const uint32_t index : boxStarts(e, op, slot.shape)) {
    const Regs coordinates = coordinatesOf(e, op, slot.shape, index, {});
    const Reg issues = multicasts ? bitAnd(e.ptx, isElected, isBlockOfPair(e, i++ % 2)) : isElected;
    e.ptx.effect(pattern, guard(issues), coordinates.size(),
                 address(e.scalar(op.operand(1)).plus(xorOf(offsets, index))), mapAddress(e, op.intAttr("map")),
                 coordinates, address(barrier));
  }
}

// Each warp sends its own elements, a box at a time, through two buffers of its own. So no warp waits for another.
void emitCopyOut(Emitter& e, const Op& op) {
  checkWindow(e, op);
  const Type& type = op.operand(2)->type;
  const Layout& layout = *type.layout;
  const int axis = int(op.listAttr("axes")[0]);
  const std::optional<Shape> box = warpBox(layout, type.shape, axis, type.elementBytes());
  if (!box) TEGULA_UNREACHABLE("a copy out in a layout without boxes");
  const uint32_t inBox = indexMaskOf(*box, type.shape);
  Layout ofWarp = mapped(layout, IndexMap::dropping(indexBits(layout), ~inBox));
  ofWarp.warps.clear();
  const Bases within = bitsOf(maskOf(layout.regs) & inBox);
  const Reg staging = add(e.ptx, e.scalar(op.operand(1)), multiply(e.ptx, e.warpId(), word(2 * kWarpBoxBytes)));
  const Reg isOwner =
      compare(e.ptx, "eq", false, bitAnd(e.ptx, e.warpId(), word(copyMask(layout) / kWarpSize)), word(0));
  const Layout staged = elementCount(*box) == (*box)[axis] ? rowMajor(*box) : swizzled(*box, axis, type.elementBytes());
  const bool reduces = op.hasAttr("kind");

  const Bases starts = groupStarts(layout, within);
  for (int64_t sent = 0; sent < std::ssize(starts); ++sent) {
    if (op.hasAttr("part") && op.intAttr("part") != sent) continue;
    const uint32_t start = starts[sent];
    // An earlier store may have gone to the same place, so that must have landed, not just been read.
    if (sent != 1) e.ptx.effect(sent == 0 ? "cp.async.bulk.wait_group 0;" : "cp.async.bulk.wait_group.read 1;");
    if (sent != 1) e.ptx.effect("bar.warp.sync -1;");
    const Reg buffer = staging.plus(sent % 2 * kWarpBoxBytes);
    SharedTile(e, buffer, staged, ofWarp, heldAs(type), e.sharedWrite())
        .write(groupAt(e[op.operand(2)], layout, start, within));
    e.ptx.effect("fence.proxy.async.shared::cta;");
    const Regs coordinates = coordinatesOf(e, op, type.shape, start, layout.warps);
    e.ptx.effect("$0cp$1.async.bulk.tensor.$2d.global.shared::cta$3.bulk_group [$4, $5], $6;",
                 guard(bitAnd(e.ptx, e.elect(true), isOwner)), reduces ? ".reduce" : "", coordinates.size(),
                 reduces ? "." + op.textAttr("kind") : "", mapAddress(e, op.intAttr("map")), coordinates,
                 address(buffer));
    e.ptx.effect("cp.async.bulk.commit_group;");
  }
}

}  // namespace tegula::ptx
