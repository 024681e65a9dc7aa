// Gates, at which a producer and its consumers meet where one would otherwise get ahead of the other in global memory.
//
// Each lane keeps one range of bytes in registers. The even lanes of a warp take the marks of what is read, in turn,
// and the odd lanes those of what is written. So 16 marks of a kind leave out all that lies between them, and later
// ones widen those ranges. The warps of both roles compute them from the same scalars, so all decide alike at a gate.
#include <algorithm>

#include "ptx/conditional.h"
#include "ptx/ops.h"

namespace tegula::ptx {
namespace {

// The lowest bit of the turn is the lane's kind. Its highest bits count, and are zero where the next mark goes.
enum Variable { kStart, kStop, kTurn };
constexpr int kCountShift = 28;

Reg kindOf(const Op& op) { return word(op.has(attr::written) ? 1 : 0); }

Reg isOfKind(Emitter& e, Reg turn, const Op& op) {
  return compare(e.ptx, "eq", false, bitAnd(e.ptx, turn, word(1)), kindOf(op));
}

// A range that starts after it stops meets no other, and gives way to the first that is marked.
void forget(Emitter& e) {
  e.ptx.assign(e.marked[kStart], constant(Width::B64, -1));
  e.ptx.assign(e.marked[kStop], constant(Width::B64, 0));
}

Reg isMet(Emitter& e, const Op& gate) {
  const Reg start = e.ptx.rewritten(e.marked[kStart]), stop = e.ptx.rewritten(e.marked[kStop]);
  const Reg startsBefore = compare(e.ptx, "lt", false, start, e.scalar(gate.operand(arg::stop)));
  const Reg stopsAfter = compare(e.ptx, "lt", false, e.scalar(gate.operand(arg::start)), stop);
  return bitAnd(e.ptx, bitAnd(e.ptx, isOfKind(e, e.ptx.rewritten(e.marked[kTurn]), gate), startsBefore), stopsAfter);
}

const Op& rolesAround(const Op& op) {
  const Op* roles = &op;
  while (roles->parent()) roles = roles->parent();
  if (!roles->is(Opcode::Roles)) throw UserError(op.loc, "a `$0` must be within the kernel's roles", op.opcode);
  return *roles;
}

}  // namespace

void openGates(Emitter& e, const Op& roles) {
  const auto isGating = [](const Op* op) { return op->is(Opcode::Gate) || op->is(Opcode::Mark); };
  if (std::ranges::none_of(roles.function().walk(), isGating)) return;
  e.marked = {e.ptx.fresh(Width::B64), e.ptx.fresh(Width::B64), e.ptx.fresh(Width::B32)};
  const Reg count = shift(e.ptx, shift(e.ptx, e.threadId(), -1), kCountShift);
  e.ptx.assign(e.marked[kTurn], bitOr(e.ptx, count, bitAnd(e.ptx, e.threadId(), word(1))));
  forget(e);
}

void emitMark(Emitter& e, const Op& op) {
  rolesAround(op);
  const Reg turn = e.ptx.rewritten(e.marked[kTurn]), takesIt = compare(e.ptx, "eq", false, turn, kindOf(op));
  for (const size_t end : {kStart, kStop}) {
    const Reg known = e.ptx.rewritten(e.marked[end]), now = e.scalar(op.operand(end));
    const Reg widens =
        end == kStart ? compare(e.ptx, "lt", false, now, known) : compare(e.ptx, "lt", false, known, now);
    e.ptx.assign(e.marked[end], select(e.ptx, bitAnd(e.ptx, takesIt, widens), now, known));
  }
  e.ptx.assign(e.marked[kTurn], select(e.ptx, isOfKind(e, turn, op), turn.plus(1 << kCountShift), turn));
}

// The barrier orders the ordinary accesses of the two roles. Before it, stores by TMA must have landed. Ordinary
// stores must have reached L2, where TMA reads, and the proxy fences order them with what TMA does afterwards.
void emitGate(Emitter& e, const Op& op) {
  const Op& roles = rolesAround(op);
  if (op.next()->is(Opcode::Gate)) return;  // the last of a row stands for all
  Reg isAnyMet = truth(false);
  for (const Op* gate = &op; gate && gate->is(Opcode::Gate); gate = gate->previous())
    isAnyMet = bitOr(e.ptx, isAnyMet, isMet(e, *gate));
  const Reg isMetInWarp = e.ptx.fresh(Width::Pred);
  e.ptx.effect("vote.sync.any.pred $0, $1, -1;", output(isMetInWarp), e.ptx.plain(isAnyMet));
  const Conditional ifMet(e.ptx, isMetInWarp);
  e.ptx.effect("cp.async.bulk.wait_group 0;");
  e.ptx.effect("fence.acq_rel.gpu;");
  e.ptx.effect("fence.proxy.async.global;");
  meetOtherRole(e, roles);
  e.ptx.effect("fence.proxy.async.global;");
  forget(e);
}

}  // namespace tegula::ptx
