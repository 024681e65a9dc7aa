// Dots: by FMA, by mma.sync and by wgmma.
#include <algorithm>

#include "layout/hardware.h"
#include "ptx/exchange.h"
#include "ptx/ops.h"
#include "ptx/padding.h"
#include "ptx/small_floats.h"
#include "support/bits.h"

namespace tegula::ptx {
namespace {

constexpr int kMostHoistedDescriptors = 8;

class Operand {
 public:
  Operand(const Op& dot, DotSide side)
      : value(dot.operand(int(side))),
        type(value->type),
        depth(depthAxis(side, type.shape)),
        across(side == DotSide::A ? depth - 1 : depth + 1),
        extent_(dot.has(attr::extents) ? dot.get(attr::extents).back() : type.shape[depth]),
        fromAccumulator_(accumulatorToOperand(side, dot.type().shape, type.shape)) {}

  // The element at `k` of the row or column that the accumulator's element `index` needs.
  uint32_t indexFor(uint32_t index, int64_t k) const { return fromAccumulator_(index) | indexAt(type.shape, depth, k); }

  int64_t depthOfStep() const { return kMmaDepthBytes / type.elementBytes(); }
  int64_t extent() const { return extent_; }  // along K, without the padding

  std::string suffix() const {
    switch (type.dtype) {
      case DType::F32: return "tf32";
      case DType::F8E4: return "e4m3";
      case DType::F8E5: return "e5m2";
      case DType::I8: return "s8";
      default: return toText(type.dtype);
    }
  }

  // The words of one instruction: each holds neighbours along K; an A has a second row, 8 below; then the second half,
  // which is whatever bit of K the layout has left in registers.
  Regs fragment(Emitter& e, uint32_t index, int64_t k) const {
    Bases within = bitsOf(indexAt(type.shape, depth, 4 / type.elementBytes() - 1));
    if (across < depth) within.push_back(indexAt(type.shape, across, 8));
    within.push_back(std::bit_floor(maskOf(type.layout->regs) & indexAt(type.shape, depth, depthOfStep() - 1)));
    return e.packer.pack(groupAt(e[value], *type.layout, indexFor(index, k), within), type.dtype);
  }

  const Value* value;
  const Type& type;
  const int depth, across;

 private:
  int64_t extent_;
  IndexMap fromAccumulator_;
};

// A tile in shared memory as wgmma is told of it.
class Descriptors {
 public:
  Descriptors(Emitter& e, const Operand& operand, const Layout& accumulator)
      : e_(e), operand_(operand), offsets_(byteOffsets(*operand.type.layout, operand.type.elementBytes())) {
    const Type& type = operand.type;
    const Slabs slabs = slabsOf(*type.layout, type.shape, type.elementBytes());
    isTransposed = slabs.axis != operand.depth;

    Bases groups = accumulator.warps;
    groups[0] = groups[1] = 0;  // the four warps of a group give the same descriptor
    for (uint32_t& basis : groups) basis = offsetOf(basis, 0) / 16;
    const Reg buffer = e.scalar(operand.value);
    const uint32_t nextSlab = xorOf(offsets_, indexAt(type.shape, slabs.axis, slabs.bytes / type.elementBytes()));
    low_ = add(e.ptx, shift(e.ptx, bitAnd(e.ptx, buffer.base(), word(0x3FFFF)), -4), e.warpPart(groups))
               .plus(buffer.offset / 16 + (int64_t(nextSlab / 16) << 16));
    const int64_t swizzle = 8 - log2Ceil(slabs.bytes);  // 1 for 128 bytes, 2 for 64, 3 for 32
    high_ = word(8 * slabs.bytes / 16 | swizzle << 30);
  }

  Reg at(uint32_t index, int64_t k, bool mayHoist) const {
    const Reg sum = low_.plus(offsetOf(index, k) / 16);
    if (mayHoist) return e_.ptx.pure(Width::B64, "mov.b64 $d, {$0, $1};", sum, high_);
    const Reg low = e_.ptx.fresh(Width::B32), descriptor = e_.ptx.fresh(Width::B64);
    e_.ptx.compute("add.s32 $0, $1, $2;", output(low), sum.base(), word(sum.offset));
    e_.ptx.compute("mov.b64 $0, {$1, $2};", output(descriptor), low, high_);
    return descriptor;
  }

  bool isTransposed;

 private:
  uint32_t offsetOf(uint32_t index, int64_t k) const { return xorOf(offsets_, operand_.indexFor(index, k)); }

  Emitter& e_;
  const Operand& operand_;
  Bases offsets_;
  Reg low_, high_;
};

// Hoisted descriptors that the uniform registers cannot hold take two of every thread's, and push other values out.
bool hasRoomToHoistDescriptors(const Block& block) {
  int64_t invariant = 0;
  for (const Op* op : block.ops()) {
    if (!op->is(Opcode::DotAsync)) continue;
    for (const DotSide side : {DotSide::A, DotSide::B}) {
      const Operand operand(*op, side);
      if (operand.type.isBuffer() && operand.value->block() != &block)
        invariant += ceilDiv(operand.extent(), operand.depthOfStep());
    }
  }
  return invariant <= kMostHoistedDescriptors;
}

// The accumulator's registers of one instruction that is `columns` wide. Where the tile is too small, some are 0.
Bases accumulatorBits(const Shape& shape, int64_t columns) {
  const int n = int(shape.size()) - 1;
  Bases within{indexAt(shape, n, 1), indexAt(shape, n - 1, 8)};
  for (int64_t column = 8; column < columns; column *= 2) within.push_back(indexAt(shape, n, column));
  return within;
}

// Adds the product of two fragments to a 16x8 accumulator, by the instructions that the target has. Their halves
// along K are two words of A and one of B each. The order along K is free, as long as both operands have the same.
class WarpMma {
 public:
  WarpMma(Emitter& e, const Op& dot, const Operand& a, const Operand& b)
      : e_(e), a_(a.type.dtype), b_(b.type.dtype), widens_(isFloat8(a_) && !e.target.hasFloat8) {
    const bool isDeep = e.target.hasDeepMma;
    rows_ = isDeep || isFloat(a_) ? 16 : 8;
    const int64_t depth = a.depthOfStep() / (widens_ ? 2 : 1) / (isDeep ? 1 : 2);
    instruction_ = format("mma.sync.aligned.m$0n8k$1.row.col.$2.$3.$4.$2", rows_, depth, suffixOf(dot.type().dtype),
                          widens_ ? "f16" : a.suffix(), widens_ ? "f16" : b.suffix());
  }

  Regs operator()(const Regs& a, const Regs& b, Regs sums) const {
    if (!widens_) return step(a, b, sums);
    for (const int byte : {0, 2}) sums = step(widened(a, byte, a_), widened(b, byte, b_), sums);
    return sums;
  }

 private:
  Regs widened(Regs words, int firstByte, DType dtype) const {
    for (Reg& each : words) each = widenFloat8Pair(e_, each, firstByte, dtype);
    return words;
  }

  Regs step(const Regs& a, const Regs& b, Regs sums) const {
    if (e_.target.hasDeepMma) return issue(a, b, sums);
    for (const size_t half : {0, 1}) {
      if (rows_ == 16) {
        sums = issue({a[2 * half], a[2 * half + 1]}, {b[half]}, sums);
        continue;
      }
      const Regs top = issue({a[2 * half]}, {b[half]}, {sums[0], sums[1]});
      const Regs bottom = issue({a[2 * half + 1]}, {b[half]}, {sums[2], sums[3]});
      sums = {top[0], top[1], bottom[0], bottom[1]};
    }
    return sums;
  }

  Regs issue(const Regs& a, const Regs& b, const Regs& sums) const {
    Regs next = e_.ptx.fresh(Width::B32, sums.size());
    e_.ptx.compute("$0 $1, $2, $3, $4;", instruction_, output(next), a, b, sums);
    return next;
  }

  Emitter& e_;
  const DType a_, b_;
  const bool widens_;  // fp8 to f16, which is exact
  int rows_;
  std::string instruction_;
};

// How many columns a wgmma computes from this element of the accumulator on: it leaves out what padding it can.
int64_t wgmmaColumns(const Op& dot, uint32_t index) {
  const Shape& shape = dot.type().shape;
  if (isPadding(dot, shape, index & ~indexAt(shape, 0, 63) & axisMask(shape, 0))) return 0;
  const int64_t end = alignUp(trueExtent(dot, shape, 1), isFloat(dot.type().dtype) ? 8 : 16);
  return std::clamp<int64_t>(end - coordinateOf(shape, 1, index), 0, dot.get(attr::columns));
}

// The registers that a wgmma updates, holding the start unless that is zero. Those that it leaves out are constants.
Tile accumulatorRegisters(Emitter& e, const Op& dot, bool startsFromZero) {
  const Value* start = dot.operand(arg::acc);
  const Op* earlier = start->definedBy(Opcode::DotAsync);
  Tile registers;
  if (dot.has(attr::carried)) {
    registers = e.variables.at(dot.parent()->result(dot.get(attr::carried)));
  } else if (earlier && start->users().size() == 1 && earlier->block() == dot.block()) {
    registers = e[start];
  } else {
    registers = e.ptx.fresh(Width::B32, e[start].size());
  }
  for (size_t i = 0; i < registers.size(); ++i) {
    if (wgmmaColumns(dot, xorOf(dot.type().layout->regs, i)) == 0) {
      registers[i] = word(0);
    } else if (!startsFromZero) {
      e.ptx.assign(registers[i], e[start][i]);
    }
  }
  return registers;
}

std::string wgmmaOptions(DType dtype, const std::optional<Descriptors>& a, const Descriptors& b) {
  if (isInteger(dtype)) return "";
  if (!isFloat16(dtype)) return ", 1, 1";
  return a ? format(", 1, 1, $0, $1", int(a->isTransposed), int(b.isTransposed))
           : format(", 1, 1, $0", int(b.isTransposed));
}

}  // namespace

void emitDotScalar(Emitter& e, const Op& op) {
  const Layout& layout = *op.type().layout;
  const Operand a(op, DotSide::A), b(op, DotSide::B);
  auto reader = [&](const Operand& operand, DotSide side) {
    const Type& type = operand.type;
    const Layout needed = operandLayout(DotUnit::Fma, side, layout, op.type().shape, type.shape, type.elementBytes());
    return SharedTile(e, e.scalar(operand.value), *type.layout, needed, type.dtype, Transfer::Read);
  };
  SharedTile left = reader(a, DotSide::A), right = reader(b, DotSide::B);
  const std::string instruction = isFloat(op.type().dtype) ? "fma.rn." + toText(op.type().dtype) : "mad.lo.s32";
  const Bases indices = groupStarts(layout, {});
  Tile sums = e[op.operand(arg::acc)];
  for (int64_t k = 0; k < a.extent(); ++k) {
    for (size_t i = 0; i < sums.size(); ++i) {
      const Reg x = convertNumber(e, left.at(a.indexFor(indices[i], k)), a.type.dtype, op.type().dtype);
      const Reg y = convertNumber(e, right.at(b.indexFor(indices[i], k)), b.type.dtype, op.type().dtype);
      sums[i] = e.ptx.pure(sums[i].width, "$0 $d, $1, $2, $3;", instruction, x, y, sums[i]);
    }
  }
  e.bind(op.result(), sums);
}

void emitDotWarp(Emitter& e, const Op& op) {
  const Layout& layout = *op.type().layout;
  const Operand a(op, DotSide::A), b(op, DotSide::B);
  const WarpMma mma(e, op, a, b);
  const Bases within = accumulatorBits(op.type().shape, 8);
  Tile sums = e[op.operand(arg::acc)];
  for (int64_t k = 0; k < a.extent(); k += a.depthOfStep()) {
    if (op.has(attr::step) && k != op.get(attr::step) * a.depthOfStep()) continue;
    for (const uint32_t start : groupStarts(layout, within)) {
      if (isPadding(op, op.type().shape, start)) continue;
      const Regs left = a.fragment(e, start, k), right = b.fragment(e, start, k);
      setGroup(sums, layout, start, within, mma(left, right, groupAt(sums, layout, start, within)));
    }
  }
  e.bind(op.result(), sums);
}

void emitDotAsync(Emitter& e, const Op& op) {
  const Layout& layout = *op.type().layout;
  const Shape& shape = op.type().shape;
  const Operand a(op, DotSide::A), b(op, DotSide::B);
  const Bases within = accumulatorBits(shape, op.get(attr::columns));
  const bool startsFromZero = constantBits(op.operand(arg::acc)) == 0;
  Tile sums = accumulatorRegisters(e, op, startsFromZero);

  std::optional<Descriptors> left;
  if (a.type.isBuffer()) left.emplace(e, a, layout);
  const Descriptors right(e, b, layout);
  if (!e.hoistsDescriptors.contains(op.block()))
    e.hoistsDescriptors[op.block()] = hasRoomToHoistDescriptors(*op.block());
  const bool mayHoist = e.hoistsDescriptors[op.block()];

  // No register that a wgmma reads may be written after the fence.
  std::vector<std::vector<Arg>> steps;
  for (int64_t k = 0; k < a.extent(); k += a.depthOfStep()) {
    for (const uint32_t start : groupStarts(layout, within)) {
      const int64_t columns = wgmmaColumns(op, start);
      if (columns == 0) continue;
      Regs updated = groupAt(sums, layout, start, within);
      updated.resize(columns / 2);
      Regs operand = left ? Regs{left->at(start, k, mayHoist)} : a.fragment(e, start, k);
      for (Reg& held : operand) held = e.ptx.plain(held);
      steps.push_back({updated, oneOrVector(operand), right.at(start, k, mayHoist),
                       e.ptx.plain(truth(k > 0 || !startsFromZero)), columns});
    }
  }
  const std::string pattern =
      format("wgmma.mma_async.sync.aligned.m64n$$4k$0.$1.$2.$3 $$0, $$1, $$2, $$3$4;", a.depthOfStep(),
             suffixOf(op.type().dtype), a.suffix(), b.suffix(), wgmmaOptions(a.type.dtype, left, right));
  e.ptx.effect("wgmma.fence.sync.aligned;");
  for (const std::vector<Arg>& step : steps) e.ptx.emit(pattern, step, true);
  e.ptx.effect("wgmma.commit_group.sync.aligned;");
  for (Reg& sum : sums) sum = sum.isConstant() ? sum : e.ptx.rewritten(sum);
  e.bind(op.result(), sums);
}

}  // namespace tegula::ptx
