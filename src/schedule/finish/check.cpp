#include "schedule/finish/check.h"

#include <algorithm>

#include "analysis/effects.h"
#include "ir/index_map.h"
#include "ir/rules.h"
#include "ir/windows.h"
#include "layout/hardware.h"
#include "schedule/common/buffers.h"
#include "schedule/common/queries.h"
#include "schedule/common/scratch.h"
#include "support/bits.h"

namespace tegula {
namespace {

const Type& in(const Op& op, size_t i = 0) { return op.operand(i)->type; }

void requireAttr(const Op& op, AttrName name) {
  if (!op.has(name)) throw UserError(op.loc, "'$0' lacks its attribute '$1'", op.opcode, name);
}

void requireOfAttr(const Op& op, AttrName name, bool holds, std::string_view what) {
  if (!holds) throw UserError(op.loc, "attribute '$0' of '$1' must $2", name, op.opcode, what);
}

void requireLayout(const Op& op, std::string_view which, const Type& type, const Layout& wanted) {
  if (*type.layout == wanted) return;
  throw UserError(op.loc, "the $0 of '$1' must have the layout $2, not $3", which, op.opcode, wanted, *type.layout);
}

void checkExtents(const Op& op, const Shape& padded) {
  const std::vector<int64_t>& extents = op.get(attr::extents);
  requireOfAttr(op, attr::extents, !op.has(attr::extents) || std::ranges::equal(extents, padded, std::less_equal()),
                format("lie within [$0]", join(padded)));
}

void checkRearrangement(const Op& op) {
  if (in(op).isScalar() || op.type().isScalar()) return;
  requireLayout(op, "operand", in(op), mapped(*op.type().layout, sourceMap(op)));
}

void checkCombination(const Op& op) {
  const Type& tile = in(op);
  const uint32_t reduced = op.is(Opcode::Reduce) ? axisMask(tile.shape, int(op.get(attr::axis))) : 0;
  const Layout left = mapped(*tile.layout, IndexMap::dropping(indexBits(tile.shape), reduced));
  for (const Value* operand : op.operands()) requireLayout(op, "operands", operand->type, *tile.layout);
  for (const Value* result : op.results()) {
    if (result->type.isTile()) requireLayout(op, "results", result->type, left);
  }
  checkExtents(op, tile.shape);
}

void checkPrint(const Op& op) {
  Shape all;
  for (const Value* operand : op.operands())
    all.insert(all.end(), operand->type.shape.begin(), operand->type.shape.end());
  checkExtents(op, all);
}

void checkMove(const Op& op) {
  requireAttr(op, attr::sourceRegisters);
  const std::vector<int64_t>& registers = op.get(attr::sourceRegisters);
  const int wanted = op.type().layout->registerCount(), available = in(op).layout->registerCount();
  requireOfAttr(op, attr::sourceRegisters, registers.size() == wanted && std::ranges::max(registers) < available,
                format("be $0 numbers below $1", wanted, available));
}

void checkGatherShared(const Op& op) {
  requireLayout(op, "buffer", in(op), rowMajor(in(op).shape));
  requireLayout(op, "index", in(op, 1), *op.type().layout);
  const int64_t run = std::max<int64_t>(op.get(attr::run), 1);
  const bool fits = run <= op.type().layout->registerCount() && run * op.type().elementBytes() <= kWidestBytes;
  requireOfAttr(op, attr::run, isPowerOfTwo(run) && fits, "be a power of 2 of a thread's elements, within 16 bytes");
}

void checkWidth(const Op& op) {
  const Type& pointers = pointerOf(op)->type;
  const int64_t axis = op.get(attr::axis), width = op.has(attr::width) ? op.get(attr::width) : 1;
  const int64_t bytes = width * byteSize(pointers.dtype);
  if (op.is(Opcode::CopyAsync)) requireOfAttr(op, attr::width, bytes >= 4, "cover at least 4 bytes");
  if (!op.has(attr::width)) return;
  requireOfAttr(op, attr::axis, axis < pointers.rank(), "be an axis of its pointers");
  const int64_t run = runInRegisters(*pointers.layout, pointers.shape, int(axis));
  requireOfAttr(op, attr::width, isPowerOfTwo(width) && width <= run && bytes <= kWidestBytes,
                format("be a power of 2, within 16 bytes and the $0 neighbours that a thread holds", run));
  const bool addsFloats = op.get(attr::kind) == "add" && isFloat(pointers.dtype) && pointers.dtype != DType::F64;
  if (op.hasAll(Reads | Writes)) requireOfAttr(op, attr::width, width == 1 || addsFloats, "be 1 for this atomic");
}

void checkControl(const Op& op) {
  requireOfAttr(op, attr::resultRepeats,
                !op.has(attr::resultRepeats) || op.get(attr::resultRepeats).size() == op.results().size(),
                "have a number for each result");
  if (!op.has(attr::predicated)) return;
  const auto mayAlwaysRun = [](const Op* inner) {
    return inner->is(Opcode::CopyAsync) || inner->is(Opcode::Yield) || inner->hasAll(Pure);
  };
  const bool onlyCopies = std::ranges::all_of(op.region(0).ops(), mayAlwaysRun) && op.region(1).ops().size() == 1;
  require(op, onlyCopies && op.results().empty(), "to hold only copies and their operands, as it is predicated");
}

// Whether wgmma's descriptors and TMA's boxes can tell of it.
bool isSwizzled(const Type& buffer) {
  for (int axis = 0; axis < buffer.rank(); ++axis) {
    if (buffer.shape[axis] > 1 && *buffer.layout == swizzled(buffer.shape, axis, buffer.elementBytes())) return true;
  }
  return false;
}

void checkWarpgroupDot(const Op& op, const Layout& usual) {
  const Type& sum = op.type();
  require(op, std::equal(usual.warps.begin(), usual.warps.begin() + 2, sum.layout->warps.begin()),
          "an accumulator in which the four warps of a group take 16 rows each");
  requireAttr(op, attr::columns);
  const int64_t columns = op.get(attr::columns);
  requireOfAttr(op, attr::columns,
                isPowerOfTwo(columns) && columns <= sum.shape[1] &&
                    (indexAt(sum.shape, 1, columns - 1) & maskOf(sum.layout->warps)) == 0,
                "be a power of 2 of the columns that a warpgroup holds");
  for (const size_t i : {0, 1}) require(op, in(op, i).isTile() || isSwizzled(in(op, i)), "swizzled buffers");
  if (!op.has(attr::carried)) return;
  const Op* loop = op.parent();
  const size_t carried = op.get(attr::carried);
  requireOfAttr(op, attr::carried,
                loop && isLoop(*loop) && op.block() == &bodyOf(*loop) && carried < loop->results().size() &&
                    loop->result(carried)->type == sum,
                "number a value of its loop that has its type");
}

class Checker {
 public:
  Checker(const Function& function, const Target& target, const LaunchPlan& plan)
      : function_(function), target_(target), plan_(plan), roles_(rolesOf(function)) {}

  void run() {
    const int warps = plan_.threads / kWarpSize;
    if (roles_) {
      checkRoles(*roles_);
    } else if (plan_.threads % kWarpSize != 0 || !isPowerOfTwo(warps)) {
      throw UserError(function_.loc, "the launch plan's $0 threads are not a power of 2 of warps", plan_.threads);
    }
    for (const Op* op : function_.walk()) {
      warps_ = roles_ ? int(roles_->get(attr::warps)[isInProducer(*op) ? 1 : 0]) : warps;
      // A producer for TMA has no tile of more than one element, and those are laid out for a warpgroup.
      if (isInProducer(*op) && !roles_->has(attr::copied)) warps_ = kWarpsPerGroup;
      for (const Value* result : op->results()) checkType(*op, result->type);
      checkOp(*op);
      checkScratch(*op);
    }
  }

 private:
  void checkRoles(const Op& op) const {
    requireAttr(op, attr::warps);
    const std::vector<int64_t>& warps = op.get(attr::warps);
    requireOfAttr(op, attr::warps,
                  warps.size() == 2 && std::ranges::all_of(warps, isPowerOfTwo) &&
                      (warps[0] + warps[1]) * kWarpSize == plan_.threads,
                  format("be two powers of 2 that make up the launch plan's $0 threads", plan_.threads));
    const std::vector<int64_t>& registers = op.get(attr::registers);
    const auto isGrantable = [](int64_t count) { return count % 8 == 0; };
    requireOfAttr(op, attr::registers,
                  !op.has(attr::registers) || (registers.size() == 2 && std::ranges::all_of(registers, isGrantable)),
                  "be two multiples of 8");
  }

  void checkType(const Op& op, const Type& type) const {
    if (type.isScalar()) return;
    if (!type.layout) throw UserError(op.loc, "in scheduled IR, a tile needs a layout");
    require(op, std::ranges::all_of(type.shape, isPowerOfTwo), "extents that are powers of 2");
    if (type.isTile() && type.layout->warps.size() != log2Ceil(warps_))
      throw UserError(op.loc, "the layout of $0 is not for the $1 warps that run this", type, warps_);
  }

  void checkOp(const Op& op) const {
    using enum Opcode;
    if (op.hasAll(Rearranges) && !op.is(Slice) && !op.is(Concat)) return checkRearrangement(op);
    if (op.hasAny(Reads | Writes) && op.hasAll(Elementwise)) return checkWidth(op);
    if (isDot(op)) return checkDot(op);
    switch (op.opcode) {
      case Reduce:
      case Scan: return checkCombination(op);
      case Histogram: return requireLayout(op, "mask", op.operands().back()->type, *in(op).layout);
      case Print: return checkPrint(op);
      case If:
      case For: return checkControl(op);
      case Lt:
        return require(op, !op.has(attr::padding) || (in(op).dtype == DType::I32 && constantBits(op.operand(1))),
                       "an i32 and a constant, to tell padding");
      case Move: return checkMove(op);
      case View: return requireLayout(op, "operand", in(op), mapped(*op.type().layout, sourceMap(op)));
      case GatherShared: return checkGatherShared(op);
      case CopyAsync: requireFeature(op, target_.hasAsyncCopy); return checkWidth(op);
      case BuildMap: return checkBuildMap(op);
      case CopyIn: return checkCopyIn(op);
      case CopyOut: return checkCopyOut(op);
      case Roles: return require(op, &op == roles_, "to be the kernel's last op");
      case Ring: require(op, roles_ && !op.parent(), "to stand before the kernel's roles"); [[fallthrough]];
      case Alloc:
        requireAttr(op, attr::offset);
        requireOfAttr(op, attr::slotBytes, op.get(attr::slotBytes) % sharedAlignment(op.type()) == 0,
                      format("be a multiple of $0", sharedAlignment(op.type())));
        return checkPlace(op, attr::offset, op.get(attr::offset), bufferBytes(op.result()), sharedAlignment(op.type()));
      case RingRelease: return requireOfAttr(op, attr::keep, op.get(attr::keep) < in(op).slots, "be below its slots");
      default: return;
    }
  }

  void requireFeature(const Op& op, bool has) const {
    if (!has) throw UserError(op.loc, "$0 has no instruction for this '$1'", target_.name, op.opcode);
  }

  void checkPlace(const Op& op, AttrName name, int64_t offset, int64_t bytes, int64_t alignment) const {
    requireOfAttr(op, name, offset % alignment == 0, format("start at a multiple of $0", alignment));
    if (offset + bytes <= plan_.sharedBytes) return;
    throw UserError(op.loc, "this ends at byte $0 of shared memory, but the launch plan has only $1", offset + bytes,
                    plan_.sharedBytes)
        .help("raise shared_bytes in the comment that ends the file");
  }

  void checkScratch(const Op& op) const {
    const int64_t needed = scratchBytes(op, target_.hasStoreMatrix ? Transfer::Write : Transfer::WriteWithoutMatrices);
    const std::vector<int64_t>& scratch = op.get(attr::scratch);
    if (needed == 0) return requireOfAttr(op, attr::scratch, !op.has(attr::scratch), "be left out, as it needs none");
    requireOfAttr(op, attr::scratch, scratch.size() == 2 && scratch[1] >= needed,
                  format("be an offset and a size of at least $0", needed));
    checkPlace(op, attr::scratch, scratch[0], scratch[1], kLeastSharedAlignment);
  }

  void checkDot(const Op& op) const {
    const Type &a = in(op), &sum = op.type();
    Shape extents = sum.shape;
    extents.push_back(a.shape.back());
    checkExtents(op, extents);
    if (op.is(Opcode::DotScalar)) return;

    const DotUnit unit = op.is(Opcode::DotAsync) ? DotUnit::WarpgroupMma : DotUnit::Mma;
    const int64_t steps = a.shape.back() * a.elementBytes() / kMmaDepthBytes;
    require(op, steps > 0, "at least 32 bytes along K");
    requireOfAttr(op, attr::step, op.get(attr::step) < steps, format("be below $0", steps));
    if (unit == DotUnit::WarpgroupMma) {
      requireFeature(op, target_.hasWarpgroupMma);
      require(op, warps_ >= kWarpsPerGroup && sum.rank() == 2 && sum.shape[0] >= 64 && sum.shape[1] >= 8,
              "at least 4 warps, 64 rows and 8 columns");
    }
    const Layout usual = accumulatorLayout(unit, sum.shape, warps_, true);
    const uint32_t inFragment = indexAt(sum.shape, sum.rank() - 1, 1) | indexAt(sum.shape, sum.rank() - 2, 8);
    require(op, sum.layout->lanes == usual.lanes && (maskOf(sum.layout->warps) & inFragment) == 0,
            "an accumulator that is laid out in fragments of 16 by 8");
    // Both tiles of tf32 may have K in the order of 16-bit floats.
    const bool mayBePaired = unit == DotUnit::Mma && a.dtype == DType::F32;
    const int bytes = mayBePaired && (maskOf(a.layout->regs) & 1) != 0 ? 2 : a.elementBytes();
    for (const DotSide side : {DotSide::A, DotSide::B}) {
      const Type& operand = in(op, int(side));
      if (!operand.isTile()) continue;
      requireLayout(op, side == DotSide::A ? "first operand" : "second operand", operand,
                    operandLayout(unit, side, *sum.layout, sum.shape, operand.shape, bytes));
    }
    if (unit == DotUnit::WarpgroupMma) checkWarpgroupDot(op, usual);
  }

  // Its rooms take turns as the slots of one ring do, and belong to the warps of one role.
  void checkBuildMap(const Op& op) const {
    for (const AttrName name : {AttrName(attr::boxExtents), AttrName(attr::element)}) requireAttr(op, name);
    const size_t rank = op.get(attr::boxExtents).size();
    requireOfAttr(op, attr::boxExtents, 2 * rank - 1 == op.operands().size() && rank + 2 <= kMaxMapRank,
                  "have a number for each of at most 3 extents");
    requireOfAttr(op, attr::swizzle, !op.has(attr::swizzle) || isPowerOfTwo(op.get(attr::swizzle)), "be a power of 2");
    require(op, !roles_ || roles_->contains(op), "to stand in one of the kernel's roles");
    const std::vector<Op*>& users = op.result()->users();
    for (const Op* user : users) {
      require(*user, builtMapOf(*user) == &op && !user->has(attr::multicast) && !user->has(attr::box),
              "to be a whole copy by one block, to use a built map");
      require(*user, user->optionalOperand(arg::ring) == users[0]->optionalOperand(arg::ring),
              "the same ring as the other copies of its map");
    }
  }

  // The box of the op's map, by dimension.
  Shape checkedMap(const Op& op, const Type& tile) const {
    if (const Op* built = builtMapOf(op)) {
      require(op, tile.elementBytes() == elementOf(*built).bytes, "the elements of its map");
      return built->get(attr::boxExtents);
    }
    if (op.get(attr::map) >= std::ssize(plan_.maps))
      throw UserError(op.loc, "the launch plan has no map $0", op.get(attr::map));
    const TensorMapPlan& map = plan_.maps[op.get(attr::map)];
    require(
        op,
        op.operand(arg::pointer) == function_.parameters()[map.parameter] && tile.elementBytes() == map.elementBytes,
        "the pointer and the elements of its map");
    return {map.box.begin(), map.box.end()};
  }

  // What one copy of the op's map moves of the tile.
  Shape checkedBox(const Op& op, const Type& tile) const {
    requireFeature(op, target_.hasTensorMaps);
    const Shape ofMap = checkedMap(op, tile);
    const std::vector<int64_t>& axes = op.get(attr::axes);
    requireOfAttr(op, attr::axes, axes.size() == ofMap.size() && axes[0] >= 0 && std::ranges::max(axes) < tile.rank(),
                  format("name an axis of its tile, or -1, for each of its map's $0 dimensions", ofMap.size()));
    Shape box(tile.rank(), 1);
    for (size_t i = 0; i < axes.size(); ++i) {
      if (axes[i] >= 0) box[axes[i]] = ofMap[i];
    }
    const auto isWhole = [&](int64_t extent) {
      return isPowerOfTwo(extent) || (op.has(attr::kept) && extent % 8 == 0);
    };
    require(op, std::ranges::all_of(box, isWhole) && std::ranges::equal(box, tile.shape, std::less_equal()),
            "a tile that is made of its map's boxes");
    return box;
  }

  void checkCopyIn(const Op& op) const {
    const Type& slot = in(op, 1);
    const Shape box = checkedBox(op, slot), &kept = op.has(attr::kept) ? op.get(attr::kept) : slot.shape;
    const auto isMultiple = [](int64_t extent, int64_t ofBox) { return extent % ofBox == 0; };
    requireOfAttr(op, attr::kept,
                  std::ranges::equal(kept, slot.shape, std::less_equal()) && std::ranges::equal(kept, box, isMultiple),
                  "be whole boxes within its slot");
    const int axis = contiguousAxis(op);
    const bool isRow = slot.size() == slot.shape[axis];
    requireLayout(op, "slot", slot, isRow ? rowMajor(slot.shape) : swizzled(slot.shape, axis, slot.elementBytes()));
    require(op, !op.has(attr::multicast) || plan_.pairsBlocks, "a launch plan that pairs blocks, to multicast");
  }

  void checkCopyOut(const Op& op) const {
    const Type& tile = in(op, 2);
    const Shape box = checkedBox(op, tile);
    require(op, warpBox(*tile.layout, tile.shape, contiguousAxis(op), tile.elementBytes()) == box,
            "a layout in which each warp holds whole boxes of its map");
    require(op, bufferBytes(op.operand(arg::buffer)) >= 2 * kWarpBoxBytes * warps_,
            "a staging buffer of 4096 bytes for each warp");
  }

  const Function& function_;
  const Target& target_;
  const LaunchPlan& plan_;
  const Op* roles_;
  int warps_ = 0;  // that run the op at hand
};

}  // namespace

void checkSchedule(const Function& function, const Target& target, const LaunchPlan& plan) {
  Checker(function, target, plan).run();
}

}  // namespace tegula
