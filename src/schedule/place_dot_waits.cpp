// Waits for each asynchronous dot as late as is safe.
//
// A dot is retired before its result is used, before its buffers are written or released, and before any registers
// that a dot reads are written: ptxas serializes all dots otherwise. One that only hands its result to the next
// iteration stays in flight over the back edge, until that iteration's first dot has started.
//
//   for:                             for:
//     %r = dot_async %a, %b, %acc      %r = dot_async %a, %b, %acc {carried = 0}
//     ring_acquire              =>     dot_wait {pending = 1}
//     ring_release                     ring_release    // the last iteration's slot
//     yield %r                         ring_acquire
//                                      yield %r
//                                    dot_wait {pending = 0}
//                                    ring_release
//
// {carried} lets a dot work in the registers of that carried value, so that the back edge copies nothing.
#include <algorithm>
#include <unordered_set>

#include "ir/builder.h"
#include "schedule/passes.h"
#include "schedule/queries.h"

namespace tegula {
namespace {

struct InFlight {
  Op* dot;
  Value* result;  // the dot's, or the carried value that it became
  bool isFromLastIteration = false;
};
using Queue = std::vector<InFlight>;  // oldest first

Op* onlyUser(const Value* value) {
  const bool isOnly = value->users().size() == 1 && value->users()[0]->block() == value->block();
  return isOnly ? value->users()[0] : nullptr;
}

Values buffersOf(const Op& dot) {
  Values buffers;
  for (Value* operand : dot.operands()) {
    if (operand->type.isBuffer()) buffers.push_back(allocationOf(operand));
  }
  return buffers;
}

// Whether the op has made its results anew from what it reads, before `dot` starts.
bool isDoneReadingBefore(const Op* reader, const Op& dot) {
  const bool converts = reader->is(Opcode::Cast) && isFloat(reader->operand(0)->type.dtype);
  if (!converts && !reader->is(Opcode::Mul) && !reader->is(Opcode::WriteShared)) return false;
  if (reader->is(Opcode::Mul) && !isFloat(reader->type().dtype)) return false;
  while (reader && reader != &dot) reader = reader->next();
  return reader != nullptr;
}

// Marks the dots on a carried value's way round the loop, where nothing else sees the steps of that way.
void markCarried(const Carried& carried) {
  std::vector<Op*> dots;
  const Op* reader = &carried.body().yield();
  for (const Value* value = carried.next(); value != carried.current();) {
    Op* step = value->def();
    if (!step || onlyUser(value) != reader || value->type != carried.current()->type) return;
    if (step->is(Opcode::DotAsync)) {
      dots.push_back(step);
      value = step->operand(2);
    } else if (step->hasAll(Pure | Elementwise) && std::ranges::count(step->operands(), carried.current()) != 0) {
      value = carried.current();
    } else {
      return;
    }
    reader = step;
  }
  const auto isHarmless = [&](const Op* user) { return user == reader || isDoneReadingBefore(user, *dots.back()); };
  if (dots.empty() || !std::ranges::all_of(carried.current()->users(), isHarmless)) return;
  for (Op* dot : dots) dot->setAttr({"carried", int64_t(carried.index)});
}

class WaitPlacer {
 public:
  explicit WaitPlacer(Block& block) : block_(block), ops_(block.ops()) {
    for (const Op* op : ops_) {
      if (!op->is(Opcode::DotAsync)) continue;
      if (op->operand(0)->type.isTile() && markWriters(op->operand(0))) readersOfCarried_.insert(op);
      if (!startsFromZero(*op)) markWriters(op->operand(2));
    }
  }

  void run() {
    Op* loop = block_.parent() && block_.parent()->is(Opcode::For) ? block_.parent() : nullptr;
    Op* release = block_.yield().previous();
    if (release && !release->is(Opcode::RingRelease)) release = nullptr;
    Op* end = release ? release : &block_.yield();

    const Queue trailing = loop ? walk({}, end, false) : Queue{};
    if (trailing.empty() || !std::ranges::all_of(trailing, [&](const InFlight& dot) { return mayStay(dot, *loop); })) {
      walk({}, nullptr, true);
      return;
    }
    Queue inherited;
    for (const InFlight& dot : trailing)
      inherited.push_back({dot.dot, block_.argument(dot.dot->intAttr("carried") + 1), true});
    Queue left = walk(inherited, end, true);

    Builder after = Builder::after(*loop);
    retire(after, left, left.size());
    if (!release) return;
    after.op(Opcode::RingRelease, release->operands());
    release->moveBefore(**std::ranges::find(ops_, Opcode::RingAcquire, &Op::opcode));
  }

 private:
  static bool startsFromZero(const Op& dot) { return constantBits(dot.operand(2)) == 0; }

  // Shape ops and bitcasts only rename registers, so the write is further back. Returns whether it is the back edge.
  bool markWriters(const Value* value) {
    const Op* op = value->def();
    if (!op || op->is(Opcode::DotAsync)) return !op;
    writers_.insert(op);
    const bool sameWidth = op->is(Opcode::Cast) && op->operand(0)->type.elementBytes() == op->type().elementBytes();
    if (!op->hasAny(Rearranges) && !op->is(Opcode::Bitcast) && !op->is(Opcode::Hint) && !sameWidth) return false;
    return std::ranges::count_if(op->operands(), [&](const Value* operand) { return markWriters(operand); }) != 0;
  }

  bool mayStay(const InFlight& entry, const Op& loop) const {
    const Op& dot = *entry.dot;
    if (!dot.hasAttr("carried")) return false;
    // ptxas lets other ops touch an accumulator only where no wait but one for all dots has retired it.
    const Op* reader = onlyUser(block_.argument(dot.intAttr("carried") + 1));
    return reader && reader->is(Opcode::DotAsync) && !readersOfCarried_.contains(&dot) &&
           std::ranges::none_of(buffersOf(dot), [&](const Value* buffer) { return loop.defines(*buffer); });
  }

  // Whether the dot accumulates in registers that already hold its start.
  static bool worksInPlace(const Op& dot) {
    const Value* start = dot.operand(2);
    if (!start->def()) return dot.hasAttr("carried");
    const Op* earlier = start->definedBy(Opcode::DotAsync);
    return earlier && onlyUser(start) && earlier->hasAttr("carried") == dot.hasAttr("carried");
  }

  bool disturbs(Op& op, const InFlight& dot) const {
    if (op.is(Opcode::Yield) || isLoop(op) || writers_.contains(&op)) return true;
    if (op.is(Opcode::RingAcquire)) return dot.isFromLastIteration;
    if (op.is(Opcode::DotAsync)) {
      if (!startsFromZero(op) && !worksInPlace(op)) return true;
      const bool sameShape = op.operand(0)->type.elementBytes() == dot.dot->operand(0)->type.elementBytes();
      return op.operand(0) == dot.result || (op.operand(2) == dot.result && !sameShape);
    }
    const Values buffers = buffersOf(*dot.dot);
    return std::ranges::any_of(withNested(op), [&](const Op* inner) {
      const bool frees = inner->is(Opcode::RingRelease) || inner->is(Opcode::WriteShared);
      return inner->is(Opcode::DotAsync) || std::ranges::any_of(inner->operands(), [&](Value* operand) {
               return operand == dot.result || (frees && std::ranges::count(buffers, operand) != 0);
             });
    });
  }

  static void retire(Builder& builder, Queue& queue, size_t count) {
    Values buffers;
    for (size_t i = 0; i < count; ++i) {
      for (Value* buffer : buffersOf(*queue[i].dot)) {
        if (std::ranges::count(buffers, buffer) == 0) buffers.push_back(buffer);
      }
    }
    builder.op(Opcode::DotWait, buffers, {}, {{"pending", int64_t(queue.size() - count)}});
  }

  // Returns what is in flight on reaching `end`.
  Queue walk(Queue queue, const Op* end, bool inserts) const {
    for (Op* op : ops_) {
      if (op == end) break;
      size_t count = queue.size();
      while (count > 0 && !mustRetire(*op, queue[count - 1])) --count;
      // ptxas lets a result be read only after a wait for all.
      if (count > 0 && !op->is(Opcode::RingAcquire) && !followsDot(*op, queue[count - 1])) count = queue.size();
      if (Builder builder = Builder::before(*op); count > 0 && inserts) retire(builder, queue, count);
      queue.erase(queue.begin(), queue.begin() + int(count));
      if (op->is(Opcode::DotAsync)) queue.push_back({op, op->result()});
    }
    return queue;
  }

  // Nothing stays in flight for more than one trip round the loop.
  bool followsDot(Op& op, const InFlight& dot) const {
    return dot.isFromLastIteration && op.previous() && op.previous()->is(Opcode::DotAsync) && !disturbs(op, dot);
  }

  bool mustRetire(Op& op, const InFlight& dot) const { return disturbs(op, dot) || followsDot(op, dot); }

  Block& block_;
  const std::vector<Op*> ops_;
  std::unordered_set<const Op*> writers_;           // of registers that a dot reads
  std::unordered_set<const Op*> readersOfCarried_;  // dots whose A the back edge writes
};

}  // namespace

void placeDotWaits(Function& function, Schedule&) {
  std::vector<Block*> blocks;
  for (Op* op : function.walk()) {
    for (size_t i = 0; op->is(Opcode::For) && i < op->results().size(); ++i) markCarried({*op, i});
    if (op->is(Opcode::DotAsync) && std::ranges::count(blocks, op->block()) == 0) blocks.push_back(op->block());
  }
  for (Block* block : blocks) WaitPlacer(*block).run();
}

}  // namespace tegula
