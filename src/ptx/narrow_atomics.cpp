// Atomics on integers of 8 and 16 bits, which no instruction has: a loop swaps the aligned pair of bytes that holds
// one.
#include "ptx/ops.h"
#include "support/bits.h"

namespace tegula::ptx {
namespace {

Reg updated(Writer& ptx, const Op& op, Reg old, const Regs& operands) {
  const std::string& kind = op.get(attr::kind);
  const Reg x = operands[0];
  if (op.is(Opcode::AtomicCas)) return select(ptx, compare(ptx, "eq", false, old, x), operands[1], old);
  if (kind == "xchg") return x;
  const std::string type = kind == "add" || kind == "min" || kind == "max" ? "s32" : "b32";
  return ptx.pure(Width::B32, "$0.$1 $d, $2, $3;", kind, type, old, x);
}

}  // namespace

// The first guess at the pair is zero, which is also what is left where the atomic does not run.
Reg updateNarrowInteger(Emitter& e, const Op& op, const std::string& order, Reg pointer, Reg runs,
                        const Regs& operands) {
  Writer& ptx = e.ptx;
  const DType dtype = op.type().dtype;
  const int64_t within = 2 - byteSize(dtype);
  const Reg pair = ptx.plain(bitAnd(ptx, pointer, constant(Width::B64, ~within)));
  const Reg distance = shift(ptx, bitAnd(ptx, truncate(ptx, pointer), word(within)), 3);
  const auto shifted = [&](const char* instruction, Reg x) {
    return distance.is(0) ? x : ptx.pure(Width::B32, "$0 $d, $1, $2;", instruction, x, distance);
  };
  const auto elementOf = [&](Reg half) { return e.packer.wrap(shifted("shr.u32", e.packer.fromHalf(half)), dtype); };

  const Reg found = ptx.fresh(Width::B16);
  const std::string again = ptx.newLabel();
  ptx.assign(found, constant(Width::B16, 0));
  ptx.effect("$0:", again);
  ptx.openScope();
  const Reg guess = ptx.fresh(Width::B16), missed = ptx.fresh(Width::Pred);
  ptx.assign(guess, found);
  const Reg old = elementOf(guess);
  const Reg change = bitAnd(ptx, bitXor(ptx, old, updated(ptx, op, old, operands)), word(lowMask(bitWidth(dtype))));
  const Reg next = e.packer.toHalf(bitXor(ptx, e.packer.fromHalf(guess), shifted("shl.b32", change)));
  ptx.effect("$0atom.$1.$2.global.cas.b16 $3, $4, $5, $6;", guard(runs), order, op.get(attr::scope), output(found),
             address(pair), guess, next);
  ptx.effect("setp.ne.b16 $0, $1, $2;", output(missed), found, guess);
  ptx.effect("@$0 bra $1;", missed, again);
  ptx.closeScope();
  return elementOf(ptx.rewritten(found));
}

}  // namespace tegula::ptx
