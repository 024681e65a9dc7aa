// Turns each access through a tensor descriptor into one through pointers, whose mark asks the schedule for TMA.
//
//   %x = descriptor_load %base, %n, %stride, %offset   =>   %i = %offset + arange
//                                                           %x = load %base + %i * %stride, 0 <= %i < %n descriptor=1
#include <cmath>
#include <numeric>

#include "lang/kernel_builder.h"
#include "opt/passes.h"

namespace tegula {
namespace {

using lang::Binary;
using lang::KernelBuilder;

// To 10 bits of mantissa, with ties to even.
Value* roundToTf32(KernelBuilder& b, Value* x) {
  Value* bits = b.bitcast(x, {DType::U32});
  Value* raised = b.binary(Binary::Add, bits, 0xFFF);
  raised = b.binary(Binary::Add, raised, b.binary(Binary::And, b.binary(Binary::Shr, bits, 13), 1));
  Value* rounded = b.bitcast(b.binary(Binary::And, raised, int64_t(0xFFFFE000)), {DType::F32});
  return b.where(b.binary(Binary::Eq, x, x), rounded, x);
}

// Gives the results that stand for the op's.
Values buildAccess(Op& op) {
  KernelBuilder b(op);
  const auto [array, offsets] = DescriptorAccess(op);
  std::vector<int64_t> axes(offsets.size());
  std::iota(axes.begin(), axes.end(), 0);
  const auto [pointers, mask] = b.locate(array, offsets, axes);
  if (op.is(Opcode::DescriptorLoad)) {
    const lang::OptionalOperand fill = op.has(attr::padsWithNan) ? lang::OptionalOperand(double(NAN)) : std::nullopt;
    Value* block = b.load(pointers, mask, fill, "", "", false);
    return {op.has(attr::tf32) ? roundToTf32(b, block) : block};
  }
  if (op.is(Opcode::DescriptorStore)) {
    b.store(pointers, op.operand(arg::value), mask, "", "");
  } else {
    b.atomic(op.get(attr::kind), pointers, op.operand(arg::value), mask, "relaxed", "");
  }
  return {};
}

}  // namespace

void expandDescriptors(Function& function) {
  for (Op* op : function.walk()) {
    if (!op->hasAll(Composite) || !op->hasAny(Reads | Writes)) continue;
    const Op* earlier = op->previous();
    const Values results = buildAccess(*op);
    // The minimum or maximum of floats takes two atomics.
    for (Op* made = op->previous(); made != earlier; made = made->previous()) {
      if (made->hasAny(Reads | Writes)) made->set({attr::descriptor, int64_t(1)});
    }
    op->replaceWith(results);
  }
}

}  // namespace tegula
