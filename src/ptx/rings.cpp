// Warp roles, and the rings between them.
//
// A ring that the same warps fill and drain counts groups of copies. One between roles has two mbarriers for each slot:
// `full`, which the producer and its copies complete, and `empty`, at which each consumer warp arrives.
#include <algorithm>

#include "ptx/built_maps.h"
#include "ptx/ops.h"

namespace tegula::ptx {
namespace {

constexpr int kSlotBytes = 16;
constexpr int kEmptyOffset = 8;
constexpr int kConsumersBarrier = 1, kFirstTurnBarrier = 2, kProducerBarrier = 4, kGateBarrier = 5;  // 0 is the block's

// The variables of a ring, of which each role has its own: where its next wait is, and how many slots it holds.
enum Cursor { kSlot, kPhase, kHeld, kCursorCount };

class Ring {
 public:
  Ring(Emitter& e, const Value* ring)
      : ptx_(e.ptx), base_(e.scalar(ring)), slots_(ring->type.slots), cursors_(e.variables.at(ring)) {}

  Reg get(Cursor cursor) const { return cursor == kSlot && slots_ == 1 ? word(0) : ptx_.rewritten(cursors_[cursor]); }
  void set(Cursor cursor, Reg value) const { ptx_.assign(cursors_[cursor], value); }
  Reg full(Reg slot) const { return add(ptx_, base_, multiply(ptx_, slot, word(kSlotBytes))); }
  Reg empty(Reg slot) const { return full(slot).plus(kEmptyOffset); }
  Reg emptyIn(Reg block, Reg slot) const {
    const Reg base = ptx_.pure(Width::B32, "mapa.shared::cluster.u32 $d, $0, $1;", base_, block);
    return add(ptx_, base, multiply(ptx_, slot, word(kSlotBytes))).plus(kEmptyOffset);
  }

  Reg nextFull() const { return full(get(kSlot)); }

  Reg slotBefore(int64_t steps) const {
    const Reg slot = get(kSlot);
    return select(ptx_, compare(ptx_, "lt", false, slot, word(steps)), slot.plus(slots_), slot).plus(-steps);
  }

  // Returns the slot.
  Reg waitFor(Reg barrier, Reg phase) const {
    const Reg done = ptx_.fresh(Width::Pred), slot = ptx_.fresh(Width::B32);
    const std::string again = ptx_.newLabel();
    ptx_.assign(slot, get(kSlot));
    ptx_.effect("$0:", again);
    ptx_.effect("mbarrier.try_wait.parity.shared::cta.b64 $0, $1, $2;", output(done), address(barrier), phase);
    ptx_.effect("@!$0 bra $1;", done, again);
    return slots_ == 1 ? word(0) : slot;
  }

  // On the first lap, the wait for the phase before a barrier's first passes at once.
  Reg waitUntilEmpty() const { return waitFor(empty(get(kSlot)), bitXor(ptx_, get(kPhase), word(1))); }

  void advance() const {
    const Reg next = get(kSlot).plus(1), wraps = compare(ptx_, "eq", false, next, word(slots_));
    set(kSlot, select(ptx_, wraps, word(0), next));
    set(kPhase, bitXor(ptx_, get(kPhase), select(ptx_, wraps, word(1), word(0))));
  }

 private:
  Writer& ptx_;
  const Reg base_;
  const int slots_;
  const Regs cursors_;
};

// Only one warp of a producer is at work, unless it copies by cp.async.
int producingWarps(const Op& roles) { return roles.has(attr::copied) ? int(roles.get(attr::warps)[1]) : 1; }

// One thread does it all, under one branch: ptxas would give each guarded instruction its own.
void initializeRings(Emitter& e, const Op& roles) {
  const std::string done = e.ptx.newLabel();
  e.ptx.effect("$0bra $1;", guard(compare(e.ptx, "ne", false, e.threadId(), word(0))), done);
  e.ptx.openScope();
  for (const Op* ring = roles.block()->first(); ring != &roles; ring = ring->next()) {
    for (int64_t slot = 0; ring->is(Opcode::Ring) && slot < ring->type().slots; ++slot) {
      const Reg full = e.scalar(ring->result()).plus(slot * kSlotBytes);
      e.ptx.effect("mbarrier.init.shared::cta.b64 $0, $1;", address(full),
                   producingWarps(roles) * (ring->has(attr::copied) ? 1 + kWarpSize : 1));
      e.ptx.effect("mbarrier.init.shared::cta.b64 $0, $1;", address(full.plus(kEmptyOffset)),
                   e.threads / kWarpSize * (ring->has(attr::paired) ? 2 : 1));
    }
  }
  for (size_t map = 0; map < e.plan.maps.size(); ++map)
    e.ptx.effect("prefetch.tensormap [$0];", mapAddress(e, int64_t(map)));
  e.ptx.effect("fence.mbarrier_init.release.cluster;");
  e.ptx.closeScope();
  e.ptx.effect("$0:", done);
}

// In registers of the role's own, or one that a producer spills would be spilt for the consumers too.
void startCursors(Emitter& e, const Op& roles) {
  for (const Op* op = roles.block()->first(); op != &roles; op = op->next()) {
    if (!op->is(Opcode::Ring)) continue;
    for (const Reg cursor : e.variables[op->result()] = e.ptx.fresh(Width::B32, kCursorCount))
      e.ptx.assign(cursor, word(0));
  }
}

// No memory is ordered here: the mbarriers have a fence of their own, and a release would cost a GPU-wide one.
void meetOtherBlock(Emitter& e) {
  if (!e.plan.pairsBlocks) return;
  e.ptx.effect("barrier.cluster.arrive.relaxed;");
  e.ptx.effect("barrier.cluster.wait;");
}

// An arrival that finds its block gone fails the launch, so a producer stays until the other block's last ones are in.
void outliveArrivals(Emitter& e, const Op& roles) {
  for (const Op* op = roles.block()->first(); op != &roles; op = op->next()) {
    if (!op->is(Opcode::Ring) || !op->has(attr::paired)) continue;
    const Ring ring(e, op->result());
    for (int slot = 0; slot < op->type().slots; ++slot) {
      ring.waitUntilEmpty();
      ring.advance();
    }
  }
}

bool crossesRoles(const Op& op) { return op.operand(0)->definedBy(Opcode::Ring) != nullptr; }

// Then the producer's threads may write to a slot themselves, which its arrival must follow.
bool mayFillByThreads(const Value* ring) {
  return !hasCopies(*ring->def()) ||
         std::ranges::any_of(ring->users(), [](const Op* user) { return !user->regions().empty(); });
}

// With no wait for a ring since, whose loop would end the basic block.
bool followsArithmetic(const Op& op) {
  for (const Op* last = op.previous(); last && !last->is(Opcode::RingWait); last = last->previous()) {
    if (!last->results().empty() && last->type().isTile() && !last->hasAny(Rearranges)) return true;
  }
  return false;
}

}  // namespace

Reg isFirstWarp(Emitter& e) {
  return e.threads == kWarpSize ? truth(true) : compare(e.ptx, "eq", false, e.warpId(), word(0));
}

Reg fullBarrier(Emitter& e, const Value* ring) { return Ring(e, ring).nextFull(); }

void meetOtherRole(Emitter& e, const Op& roles) {
  e.ptx.effect("barrier.sync $0, $1;", kGateBarrier, (roles.get(attr::warps)[0] + producingWarps(roles)) * kWarpSize);
}

// The slots from the cursor on were last filled in the lap before. A whole lap leaves the cursor in the other phase.
void awaitFills(Emitter& e, const Value* barriers) {
  const Ring ring(e, barriers);
  for (int slot = 0; slot < barriers->type.slots; ++slot) {
    ring.waitFor(ring.nextFull(), bitXor(e.ptx, ring.get(kPhase), word(1)));
    ring.advance();
  }
  ring.set(kPhase, bitXor(e.ptx, ring.get(kPhase), word(1)));
}

void emitRing(Emitter& e, const Op& op) { e.bind(op.result(), {e.sharedAddress(op.get(attr::offset))}); }

void emitRingAcquire(Emitter& e, const Op& op) {
  if (!crossesRoles(op)) return;  // the barrier derived from it does the work
  const Ring ring(e, op.operand(0));
  e.bind(op.result(), {ring.waitUntilEmpty()});
  // Every warp arrives, so that none can fall a whole lap behind.
  const Reg bytes = select(e.ptx, isFirstWarp(e), word(op.operand(0)->def()->get(attr::bytes)), word(0));
  e.ptx.effect(mayFillByThreads(op.operand(0)) ? "$0mbarrier.expect_tx.relaxed.cta.shared::cta.b64 $1, $2;"
                                               : "$0mbarrier.arrive.expect_tx.shared::cta.b64 _, $1, $2;",
               guard(e.elect()), address(ring.nextFull()), number(bytes));
}

void emitRingPublish(Emitter& e, const Op& op) {
  if (!crossesRoles(op)) return e.ptx.effect("cp.async.commit_group;");
  const Ring ring(e, op.operand(0));
  if (mayFillByThreads(op.operand(0)))
    e.ptx.effect("$0mbarrier.arrive.shared::cta.b64 _, $1;", guard(e.elect(true)), address(ring.nextFull()));
  if (op.operand(0)->def()->has(attr::copied))
    e.ptx.effect("cp.async.mbarrier.arrive.noinc.shared::cta.b64 $0;", address(ring.nextFull()));
  ring.advance();
}

void emitRingWait(Emitter& e, const Op& op) {
  if (!crossesRoles(op)) return e.ptx.effect("cp.async.wait_group $0;", op.get(attr::pending));
  const Ring ring(e, op.operand(0));
  e.bind(op.result(), {ring.waitFor(ring.nextFull(), ring.get(kPhase))});
  ring.advance();
  ring.set(kHeld, ring.get(kHeld).plus(1));
}

void emitRingRelease(Emitter& e, const Op& op) {
  if (!crossesRoles(op)) return;
  const Ring ring(e, op.operand(0));
  const Reg frees =
      op.has(attr::keep) ? compare(e.ptx, "lt", false, word(op.get(attr::keep)), ring.get(kHeld)) : truth(true);
  const Reg arrives = bitAnd(e.ptx, e.elect(true), frees), slot = ring.slotBefore(op.get(attr::keep) + 1);
  e.ptx.effect("$0mbarrier.arrive.shared::cta.b64 _, $1;", guard(arrives), address(ring.empty(slot)));
  if (op.operand(0)->def()->has(attr::paired)) {
    e.ptx.effect("$0mbarrier.arrive.shared::cluster.b64 _, $1;", guard(arrives),
                 address(ring.emptyIn(e.scalar(op.operands().back()), slot)));
  }
  ring.set(kHeld, subtract(e.ptx, ring.get(kHeld), select(e.ptx, frees, word(1), word(0))));
}

// The consumers are the block's first warps, so their layouts need not know of the others.
void emitRoles(Emitter& e, const Op& op) {
  const std::vector<int64_t>& registers = op.get(attr::registers);
  const int consumers = e.threads / kWarpSize;
  const std::string producer = e.ptx.newLabel(), end = e.ptx.newLabel();
  initializeRings(e, op);
  e.barrier();
  meetOtherBlock(e);
  e.ptx.effect("$0bra.uni $1;", guard(compare(e.ptx, "le", false, word(consumers), e.warpInBlock())), producer);

  e.ptx.openScope();
  e.enterRole(0, consumers, kConsumersBarrier);
  if (!registers.empty()) e.ptx.effect("setmaxnreg.inc.sync.aligned.u32 $0;", registers[0]);
  startCursors(e, op);
  openGates(e, op);
  emitWithMaps(e, op.region(0));
  e.ptx.effect("bra.uni $0;", end);
  e.ptx.closeScope();

  e.ptx.effect("$0:", producer);
  e.ptx.openScope();
  if (!registers.empty()) e.ptx.effect("setmaxnreg.dec.sync.aligned.u32 $0;", registers[1]);
  if (producingWarps(op) < op.get(attr::warps)[1])
    e.ptx.effect("$0bra.uni $1;", guard(compare(e.ptx, "ne", false, e.warpInBlock(), word(consumers))), end);
  e.enterRole(consumers, producingWarps(op), kProducerBarrier);
  startCursors(e, op);
  openGates(e, op);
  emitWithMaps(e, op.region(1));
  if (op.has(attr::copied)) e.ptx.effect("cp.async.wait_all;");
  outliveArrivals(e, op);
  e.ptx.closeScope();
  e.ptx.effect("$0:", end);
}

// Each warpgroup waits at a barrier of its own, at which the other arrives. With {group}, only that one acts.
void emitTurn(Emitter& e, const Op& op) {
  const Reg group = shift(e.ptx, e.warpId(), -2);
  Reg acts = e.remainsIf.contains(&op) ? e.remainsIf.at(&op) : truth(true);
  if (op.has(attr::group)) acts = bitAnd(e.ptx, acts, compare(e.ptx, "eq", false, group, word(op.get(attr::group))));
  const bool takes = op.is(Opcode::TakeTurn);
  const Reg barrier = bitXor(e.ptx, group, word(takes ? 0 : 1)).plus(kFirstTurnBarrier);
  // ptxas would move the barrier above all the arithmetic of its basic block. A loop that never repeats is one of its
  // own.
  const bool standsAlone = takes && op.next()->is(Opcode::DotAsync) && followsArithmetic(op);
  const std::string again = standsAlone ? e.ptx.newLabel() : "";
  if (standsAlone) e.ptx.effect("$0:", again);
  e.ptx.effect("$0bar.$1 $2, $3;", guard(acts), takes ? "sync" : "arrive", barrier, e.threads);
  if (standsAlone) e.ptx.effect("$0bra.uni $1;", guard(compare(e.ptx, "eq", false, e.warpInBlock(), word(-1))), again);
}

}  // namespace tegula::ptx
