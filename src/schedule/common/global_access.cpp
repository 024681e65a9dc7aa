#include "schedule/common/global_access.h"

#include <algorithm>

#include "analysis/effects.h"
#include "layout/hardware.h"
#include "support/bits.h"

namespace tegula {
namespace {

constexpr int kIssueCost = 2;
constexpr int kPartialWriteCost = 2;

bool hasVectorForm(const Op& op, DType dtype) {
  if (op.is(Opcode::Atomic)) return op.get(attr::kind) == "add" && isFloat(dtype) && dtype != DType::F64;
  return !op.is(Opcode::AtomicCas);
}

}  // namespace

GlobalAccess::GlobalAccess(const Op& op, const Alignment& alignment)
    : shape_(pointerOf(op)->type.shape),
      elementBytes_(byteSize(pointerOf(op)->type.dtype)),
      isCopy_(op.is(Opcode::CopyAsync)),
      isAtomic_(op.is(Opcode::Atomic)),
      isStore_(op.is(Opcode::Store)) {
  const Value* pointers = pointerOf(op);
  std::tuple<int, int64_t, bool> best{};
  for (int axis = 0; axis < int(shape_.size()); ++axis) {
    const AxisFacts facts = alignment.along(pointers, axis);
    const int width = hasVectorForm(op, pointers->type.dtype) ? alignment.accessWidth(pointers, maskOf(op), axis) : 1;
    sameAddress_ |= indexAt(shape_, axis, facts.constant - 1);
    const std::tuple merit{width, facts.mostlyContiguous, shape_[axis] > facts.constant};
    if (op.has(attr::axis) ? axis != op.get(attr::axis) : merit < best) continue;
    best = merit;
    axis_ = axis;
    width_ = op.has(attr::width) ? int(op.get(attr::width)) : width;
    contiguous_ = facts.mostlyContiguous;
  }
}

void GlobalAccess::fitTo(const Target& target) {
  if (isAtomic_ && !target.hasVectorAtomics) width_ = std::min(width_, std::max(4 / elementBytes_, 1));
}

void GlobalAccess::recordIn(Op& op) const {
  op.set({attr::axis, axis_});
  op.set({attr::width, width_});
}

int GlobalAccess::widthIn(const Layout& layout) const {
  return int(std::min<int64_t>(width_, runInRegisters(layout, shape_, axis_)));
}

// A small tile is spread over all threads, which share the work on it. A copy leaves no work, so it stays wide.
Layout GlobalAccess::bestLayout(int numWarps) const {
  const int64_t perThread = std::max<int64_t>(elementCount(shape_) / (int64_t(numWarps) * kWarpSize), 1);
  return coalesced(shape_, axis_, isCopy_ ? width_ : int(std::min<int64_t>(width_, perThread)), numWarps);
}

int64_t GlobalAccess::cost(const Layout& layout) const {
  int sectors = 1, lines = 1;
  int64_t ofSector = int64_t(widthIn(layout)) * elementBytes_;  // the bytes that one instruction covers
  for (const uint32_t lane : layout.lanes) {
    if ((lane & ~sameAddress_) == 0) continue;
    const int64_t step = coordinateOf(shape_, axis_, lane);
    const int64_t distance = step > 0 && step < contiguous_ ? step * elementBytes_ : kLineBytes;
    if (distance >= kSectorBytes) sectors *= 2;
    if (distance < kSectorBytes) ofSector *= 2;
    if (distance >= kLineBytes) lines *= 2;
  }
  // L1 gathers a sector's parts for loads, but passes each part of a store on to L2.
  const bool splitsSectors = isStore_ && ofSector < kSectorBytes && contiguous_ * elementBytes_ >= kSectorBytes;
  const int forSectors = splitsSectors ? sectors * kPartialWriteCost : sectors / 2;
  return int64_t(layout.registerCount() / widthIn(layout)) * (kIssueCost + forSectors + lines);
}

Values addressOperandsOf(const Op& access) {
  return maskOf(access) ? Values{pointerOf(access), maskOf(access)} : Values{pointerOf(access)};
}

}  // namespace tegula
