// Gates, at which a producer and its consumers meet where one would otherwise get ahead of the other in global memory.
//
// Each thread keeps two ranges of bytes in registers, one round all that is marked as read and one round all that is
// marked as written. The threads of both roles compute them from the same scalars, so all decide alike at a gate.
#include <algorithm>

#include "ptx/conditional.h"
#include "ptx/ops.h"

namespace tegula::ptx {
namespace {

constexpr size_t kEnds = 4;  // the start and the stop of what is read, then of what is written

size_t startOf(const Op& op) { return op.has(attr::written) ? 2 : 0; }

// A range that starts after it stops meets no other, and gives way to the first that is marked.
void forget(Emitter& e) {
  for (size_t i = 0; i < kEnds; ++i) e.ptx.assign(e.marked[i], constant(Width::B64, i % 2 == 0 ? -1 : 0));
}

Reg isMet(Emitter& e, const Op& gate) {
  const Reg start = e.ptx.rewritten(e.marked[startOf(gate)]), stop = e.ptx.rewritten(e.marked[startOf(gate) + 1]);
  const Reg startsBefore = compare(e.ptx, "lt", false, start, e.scalar(gate.operand(arg::stop)));
  return bitAnd(e.ptx, startsBefore, compare(e.ptx, "lt", false, e.scalar(gate.operand(arg::start)), stop));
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
  e.marked = e.ptx.fresh(Width::B64, kEnds);
  forget(e);
}

void emitMark(Emitter& e, const Op& op) {
  rolesAround(op);
  for (const size_t end : {0, 1}) {
    const Reg known = e.marked[startOf(op) + end];
    e.ptx.assign(known, e.ptx.pure(Width::B64, "$0.u64 $d, $1, $2;", end == 0 ? "min" : "max", e.ptx.rewritten(known),
                                   e.scalar(op.operand(end))));
  }
}

// The barrier orders the ordinary accesses of the two roles. Before it, stores by TMA must have landed. Ordinary
// stores must have reached L2, where TMA reads, and the proxy fences order them with what TMA does afterwards.
void emitGate(Emitter& e, const Op& op) {
  const Op& roles = rolesAround(op);
  if (op.next()->is(Opcode::Gate)) return;  // the last of a row stands for all
  Reg isAnyMet = truth(false);
  for (const Op* gate = &op; gate && gate->is(Opcode::Gate); gate = gate->previous())
    isAnyMet = bitOr(e.ptx, isAnyMet, isMet(e, *gate));
  const Conditional ifMet(e.ptx, isAnyMet);
  e.ptx.effect("cp.async.bulk.wait_group 0;");
  e.ptx.effect("fence.acq_rel.gpu;");
  e.ptx.effect("fence.proxy.async.global;");
  meetOtherRole(e, roles);
  e.ptx.effect("fence.proxy.async.global;");
  forget(e);
}

}  // namespace tegula::ptx
