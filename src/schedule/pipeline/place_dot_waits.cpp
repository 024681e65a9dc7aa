// Waits for each asynchronous dot as late as is safe.
//
// A dot is retired before its result is used, before its buffers are written, and before any registers that a dot
// reads are written: ptxas serializes all dots otherwise. The release of a slot that it reads moves down to that wait.
// One that only hands its result to the next iteration stays in flight over the back edge, until that iteration's
// first dot has started.
//
//   for:                             for:
//     %r = dot_async %a, %b, %acc      %r = dot_async %a, %b, %acc {carried = 0}
//     ring_acquire              =>     dot_wait {pending = 1}
//     ring_release                     ring_release {keep = 1}
//     yield %r                         ring_acquire
//                                      yield %r
//                                    dot_wait {pending = 0}
//                                    ring_release {keep = 0}
//
// {carried} lets a dot work in the registers of that carried value, so that the back edge copies nothing.
#include <algorithm>
#include <unordered_set>

#include "ir/builder.h"
#include "schedule/common/buffers.h"
#include "schedule/common/queries.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

struct InFlight {
  Op* dot;
  Value* result;  // the dot's, or the carried value that it became
  bool isFromLastIteration = false;
  std::vector<Values> releases;  // the operands of each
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
      value = step->operand(arg::acc);
    } else if (step->hasAll(Pure | Elementwise) && std::ranges::count(step->operands(), carried.current()) != 0) {
      value = carried.current();
    } else {
      return;
    }
    reader = step;
  }
  const auto isHarmless = [&](const Op* user) { return user == reader || isDoneReadingBefore(user, *dots.back()); };
  if (carried.loop.is(Opcode::While) && carried.arguments()[0]->isUsed()) return;
  if (dots.empty() || !std::ranges::all_of(carried.current()->users(), isHarmless)) return;
  for (Op* dot : dots) dot->set({attr::carried, int64_t(carried.index)});
}

class WaitPlacer {
 public:
  WaitPlacer(Block& block, int64_t mostStagedBytes)
      : block_(block), ops_(block.ops()), mostStagedBytes_(mostStagedBytes) {
    for (const Op* op : ops_) {
      if (!op->is(Opcode::DotAsync)) continue;
      if (op->operand(arg::a)->type.isTile() && markWriters(op->operand(arg::a))) readersOfCarried_.insert(op);
      if (!startsFromZero(*op)) markWriters(op->operand(arg::acc));
    }
  }

  void run() {
    Op* loop = block_.parent() && mayEndInFlight(*block_.parent()) ? block_.parent() : nullptr;
    Queue trailing = loop ? walk({}, &block_.yield(), false) : Queue{};
    if (trailing.empty() || !std::ranges::all_of(trailing, [&](const InFlight& dot) { return mayStay(dot, *loop); })) {
      walk({}, nullptr, true);
      return;
    }
    for (InFlight& dot : trailing) dot = {dot.dot, carriedBy(*dot.dot), true, dot.releases};
    walk(trailing, &block_.yield(), true);
    retire(*loop->next(), trailing, trailing.size());
  }

 private:
  // The test of a `while` runs under the dots too.
  bool mayEndInFlight(const Op& loop) const {
    const auto isQuiet = [](const Op* op) { return op->hasAny(Control) || isRemovable(*op); };
    return isLoop(loop) && &block_ == &bodyOf(loop) &&
           (loop.is(Opcode::For) || std::ranges::all_of(loop.region(0).walk(), isQuiet));
  }

  static bool startsFromZero(const Op& dot) { return constantBits(dot.operand(arg::acc)) == 0; }

  // Shape ops and bitcasts only rename registers, so the write is further back. Returns whether it is the back edge.
  bool markWriters(const Value* value) {
    const Op* op = value->def();
    if (!op || op->is(Opcode::DotAsync)) return !op;
    writers_.insert(op);
    const bool sameWidth = op->is(Opcode::Cast) && op->operand(0)->type.elementBytes() == op->type().elementBytes();
    const bool mayRename = op->hasAny(Rearranges) || op->is(Opcode::Move) || op->has(attr::padding);
    if (!mayRename && !op->is(Opcode::Bitcast) && !op->is(Opcode::Hint) && !sameWidth) return false;
    return std::ranges::count_if(op->operands(), [&](const Value* operand) { return markWriters(operand); }) != 0;
  }

  Value* carriedBy(const Op& dot) const { return Carried{*block_.parent(), size_t(dot.get(attr::carried))}.current(); }

  // ptxas lets other ops touch a dot's result only after a wait for all dots.
  bool isOnlyAccumulated(const InFlight& dot) const {
    const Op* reader = dot.dot->has(attr::carried) ? onlyUser(carriedBy(*dot.dot)) : nullptr;
    return reader && reader->is(Opcode::DotAsync);
  }

  bool mayStay(const InFlight& entry, const Op& loop) const {
    const Op& dot = *entry.dot;
    // Warps that refill their own ring would have to wait for all dots before they could.
    const bool refills = std::ranges::count(ops_, Opcode::RingAcquire, &Op::opcode) != 0;
    return dot.has(attr::carried) && (isOnlyAccumulated(entry) || !refills) && !readersOfCarried_.contains(&dot) &&
           std::ranges::none_of(buffersOf(dot), [&](const Value* buffer) { return loop.defines(*buffer); }) &&
           std::ranges::all_of(entry.releases, [](const Values& ring) { return ring[0]->type.slots > 1; });
  }

  // Whether the dot accumulates in registers that already hold its start.
  static bool worksInPlace(const Op& dot) {
    const Value* start = dot.operand(arg::acc);
    if (!start->def()) return dot.has(attr::carried);
    const Op* earlier = start->definedBy(Opcode::DotAsync);
    return earlier && onlyUser(start) && earlier->has(attr::carried) == dot.has(attr::carried);
  }

  bool disturbs(Op& op, const InFlight& dot) const {
    if (op.is(Opcode::Yield) || writers_.contains(&op)) return true;
    // Shared memory is quick to read, so what comes from there may as well have the registers of the dot's operand.
    if (op.is(Opcode::ReadShared) && !dot.isFromLastIteration && dot.dot->operand(arg::a)->type.isTile()) return true;
    if (op.is(Opcode::DotAsync)) {
      if (!startsFromZero(op) && !worksInPlace(op)) return true;
      const bool sameShape = op.operand(arg::a)->type.elementBytes() == dot.dot->operand(arg::a)->type.elementBytes() &&
                             op.get(attr::extents) == dot.dot->get(attr::extents);
      return op.operand(arg::a) == dot.result || (op.operand(arg::acc) == dot.result && !sameShape);
    }
    return std::ranges::any_of(withNested(op), [&](const Op* inner) {
      const bool refills = inner != &op && (inner->is(Opcode::RingWait) || inner->is(Opcode::WriteShared));
      return refills || inner->is(Opcode::DotAsync) || std::ranges::count(inner->operands(), dot.result) != 0;
    });
  }

  // A slot of the last iteration is held unless this is the first, and is older than any that this one waited for.
  static void retire(Op& before, const Queue& queue, size_t count) {
    Builder builder = Builder::before(before);
    Op& wait = builder.op(Opcode::DotWait, {}, {}, {{attr::pending, int64_t(queue.size() - count)}});
    for (const InFlight& dot : std::span(queue).first(count)) {
      for (Value* buffer : buffersOf(*dot.dot)) wait.addOperand(buffer);
      for (const Values& ring : dot.releases) {
        Op& release = builder.op(Opcode::RingRelease, ring);
        if (dot.isFromLastIteration)
          release.set({attr::keep, int64_t(dot.dot->block() == wait.block() && waitsBefore(wait, ring[0]))});
      }
    }
  }

  static bool waitsBefore(const Op& op, const Value* ring) {
    const Op* earlier = &op;
    while (earlier && !(earlier->is(Opcode::RingWait) && earlier->operand(0) == ring)) earlier = earlier->previous();
    return earlier != nullptr;
  }

  // Hands a release to the latest dot that still reads the slot.
  static bool postpone(const Op& release, Queue& queue) {
    const auto reader = std::find_if(queue.rbegin(), queue.rend(), [&](const InFlight& dot) {
      return !dot.isFromLastIteration &&
             std::ranges::find_first_of(release.operands(), buffersOf(*dot.dot)) != release.operands().end();
    });
    if (reader != queue.rend()) reader->releases.push_back(release.operands());
    return reader != queue.rend();
  }

  // Whether the op stages yet another operand, when those of the dots in flight already take much shared memory.
  bool overfills(const Op& op, const Queue& queue) const {
    if (!op.is(Opcode::Alloc) || queue.size() < 2) return false;
    std::unordered_set<const Value*> held;
    int64_t bytes = bufferBytes(op.result());
    for (const InFlight& dot : queue) {
      for (const Value* buffer : buffersOf(*dot.dot)) {
        const bool isStaged = buffer->definedBy(Opcode::Alloc) && buffer->block() == &block_;
        if (isStaged && held.insert(buffer).second) bytes += bufferBytes(buffer);
      }
    }
    return bytes > mostStagedBytes_;
  }

  // How many of the oldest must be retired before `op`.
  size_t countToRetire(Op& op, const Queue& queue) const {
    if (overfills(op, queue)) return queue.size();
    const auto inherited = std::ranges::count(queue, true, &InFlight::isFromLastIteration);
    const auto isDisturbed = [&](const InFlight& dot) { return disturbs(op, dot); };
    const auto isChained = [&](const InFlight& dot) { return isOnlyAccumulated(dot); };
    const bool mayLeaveSome = std::all_of(queue.begin(), queue.begin() + inherited, isChained);
    if (const size_t count = queue.rend() - std::find_if(queue.rbegin(), queue.rend(), isDisturbed); count > 0) {
      const bool isPlain = !op.is(Opcode::DotAsync) && op.regions().size() <= (op.hasAny(Control) ? 0 : 1);
      return mayLeaveSome && isPlain ? std::max<size_t>(count, inherited) : queue.size();
    }
    const bool awaitsDot =
        size_t(inherited) == queue.size() && !op.is(Opcode::RingAcquire) && !op.is(Opcode::RingRelease);
    if (inherited == 0 || awaitsDot || (!mayLeaveSome && (op.is(Opcode::DotAsync) || isOfScalars(op)))) return 0;
    return mayLeaveSome ? inherited : queue.size();
  }

  // Returns what is in flight on reaching `end`.
  Queue walk(Queue queue, const Op* end, bool inserts) const {
    for (Op* op : ops_) {
      if (op == end) break;
      const size_t count = countToRetire(*op, queue);
      if (count > 0 && inserts) retire(*op, queue, count);
      queue.erase(queue.begin(), queue.begin() + int(count));
      if (op->is(Opcode::DotAsync)) queue.push_back({op, op->result()});
      if (op->is(Opcode::RingRelease) && postpone(*op, queue) && inserts) op->erase();
    }
    return queue;
  }

  Block& block_;
  const std::vector<Op*> ops_;
  const int64_t mostStagedBytes_;
  std::unordered_set<const Op*> writers_;           // of registers that a dot reads
  std::unordered_set<const Op*> readersOfCarried_;  // dots whose A the back edge writes
};

}  // namespace

void placeDotWaits(Function& function, Schedule& schedule) {
  std::vector<Block*> blocks;
  for (Op* op : function.walk()) {
    for (size_t i = 0; isLoop(*op) && i < op->results().size(); ++i) markCarried({*op, i});
    if (op->is(Opcode::DotAsync) && std::ranges::count(blocks, op->block()) == 0) blocks.push_back(op->block());
  }
  for (Block* block : blocks) WaitPlacer(*block, schedule.target.sharedBytesPerBlock / 2).run();
}

}  // namespace tegula
