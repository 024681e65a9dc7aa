// Derives barriers and proxy fences from what ops do to memory.
//
// It follows the accesses made since the last barrier, and puts one before any op whose access could race with them.
// Accesses to a ring's slots are kept apart by the ring's protocol, so among themselves only its steps race: a wait
// with the reads after it, and a release with the acquire after it.
#include <algorithm>
#include <unordered_set>
#include <utility>

#include "analysis/effects.h"
#include "ir/builder.h"
#include "ir/inline_ptx.h"
#include "schedule/common/buffers.h"
#include "schedule/common/queries.h"
#include "schedule/order/copies_out.h"
#include "schedule/order/global_order.h"
#include "schedule/order/releases.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

struct SharedUse {
  enum class Kind { Read, Write, Landed, Released, Acquired };

  Kind kind;
  int64_t begin, end;
  const Value* ring = nullptr;

  bool operator==(const SharedUse&) const = default;
  bool writes() const { return kind != Kind::Read && kind != Kind::Released; }
};

bool race(const SharedUse& earlier, const SharedUse& later) {
  using enum SharedUse::Kind;
  if (earlier.end <= later.begin || later.end <= earlier.begin) return false;
  if (!earlier.ring || earlier.ring != later.ring) return earlier.writes() || later.writes();
  return (earlier.kind == Landed && later.kind == Read) || (earlier.kind == Released && later.kind == Acquired);
}

std::vector<SharedUse> sharedUses(const Op& op) {
  using enum SharedUse::Kind;
  if (op.has(attr::scratch))
    return {{Write, op.get(attr::scratch)[0], op.get(attr::scratch)[0] + op.get(attr::scratch)[1]}};
  if (!op.operands().empty() && op.operand(0)->definedBy(Opcode::Ring)) return {};  // mbarriers order these
  SharedUse::Kind kind = Read;
  switch (op.opcode) {
    case Opcode::Slot:
    case Opcode::View:
    case Opcode::CopyAsync:
    case Opcode::RingPublish: return {};
    case Opcode::WriteShared: kind = Write; break;
    case Opcode::RingWait: kind = Landed; break;
    case Opcode::RingRelease: kind = Released; break;
    case Opcode::RingAcquire: kind = Acquired; break;
    default: break;
  }
  std::vector<SharedUse> uses;
  for (Value* operand : op.operands()) {
    if (!operand->type.isBuffer()) continue;
    const Value* buffer = allocationOf(operand);
    const int64_t offset = buffer->def()->get(attr::offset);
    uses.push_back({kind, offset, offset + bufferBytes(buffer), buffer->type.slots > 1 ? buffer : nullptr});
  }
  return uses;
}

// These end an access that began earlier, so they have nothing to wait for.
bool onlyCompletes(const Op& op) {
  return op.is(Opcode::RingWait) || op.is(Opcode::RingRelease) || op.is(Opcode::DotWait);
}

struct GlobalUse {
  const Op* op;
  size_t kind;                 // see GlobalOrder::kindOf
  const Op* across = nullptr;  // the outermost loop that has begun another trip since
};

struct Unsynchronized {
  std::vector<SharedUse> shared;
  std::vector<GlobalUse> global;
  bool hasInlinePtx = false;  // that touches memory

  // Rings take turns at the same bytes. A later access is outside one of any two, so two stand for any number.
  void add(const SharedUse& use) {
    const auto isAlike = [&](const SharedUse& other) {
      return other.kind == use.kind && other.begin == use.begin && other.end == use.end;
    };
    if (std::ranges::count(shared, use) == 0 && std::ranges::count_if(shared, isAlike) < 2) shared.push_back(use);
  }

  // A later access only asks whether some pointer or mask differs from its own, so two of each stand for any number.
  void add(const GlobalUse& use) {
    const auto isAlike = [&](const GlobalUse& other) { return other.kind == use.kind && other.across == use.across; };
    const auto first = std::ranges::find_if(global, isAlike);
    const auto bringsSecond = [&](const auto& feature) {
      const auto differs = [&](const GlobalUse& other) { return feature(*other.op) != feature(*first->op); };
      return differs(use) &&
             std::ranges::none_of(global, [&](const GlobalUse& other) { return isAlike(other) && differs(other); });
    };
    if (first == global.end() || bringsSecond(pointerOf) || bringsSecond([](const Op& op) { return maskOf(op); }))
      global.push_back(use);
  }

  void merge(const Unsynchronized& other) {
    for (const SharedUse& use : other.shared) add(use);
    for (const GlobalUse& use : other.global) add(use);
    hasInlinePtx |= other.hasInlinePtx;
  }
};

class BarrierPlacer {
 public:
  BarrierPlacer(const Function& function, GlobalOrder& order)
      : order_(order),
        threadsMayPart_(std::ranges::any_of(function.walk(), [](const Op* op) { return differsByThread(*op); })) {}

  void visit(const Block& block, Unsynchronized& state) {
    for (Op* op : block.ops()) {
      if (isLoop(*op) || op->is(Opcode::If)) {
        visitControl(*op, state);
      } else if (op->is(Opcode::Roles)) {
        Unsynchronized ofProducer;
        visit(op->region(0), state);
        if (op->has(attr::copied)) visit(op->region(1), ofProducer);
      } else if (op->is(Opcode::CopyOut)) {  // whose buffer is its own: see copies_out.h for global memory
        if (racesInGlobal(*op, state)) synchronize(*op, state);
      } else {
        visitPlain(*op, state);
      }
    }
  }

 private:
  // Where inline PTX sends threads different ways, they may never all reach a barrier. Each keeps its own order there.
  void visitControl(Op& op, Unsynchronized& state) {
    const bool diverges = threadsMayPart_ && !isDivergent_ && mayDiverge(op);
    if (diverges && std::ranges::any_of(withNested(op), [&](const Op* inner) { return racesInGlobal(*inner, state); }))
      synchronize(op, state);
    isDivergent_ |= diverges;
    if (isLoop(op)) {
      visitLoop(op, state);
    } else {
      Unsynchronized other = state;
      visit(op.region(0), state);
      visit(op.region(1), other);
      state.merge(other);
    }
    isDivergent_ &= !diverges;
  }

  // The barriers that the loop needs for itself come first. What raced with the code before it waits outside.
  void visitLoop(Op& loop, Unsynchronized& state) {
    auto iterate = [&](Unsynchronized from) {
      Unsynchronized exits;
      for (const Block* region : loop.regions()) {
        visit(*region, from);
        exits.merge(from);
      }
      return exits;
    };
    if (settled_.insert(&loop).second) {
      auto again = [&](Unsynchronized last) {
        if (order_.isOverPrograms(loop)) last.global.clear();
        for (GlobalUse& use : last.global) use.across = &loop;
        return iterate(last);
      };
      // The first round only finds what an iteration leaves: a barrier that this calls for may make its own needless.
      const Unsynchronized first = iterate({});
      for (Op* barrier : std::exchange(placed_[&loop], {})) barrier->erase();
      again(again(first));
    }
    const bool wasProbing = std::exchange(isProbing_, true), hadRace = std::exchange(sawRace_, false);
    Unsynchronized exits = iterate(state);
    isProbing_ = wasProbing;
    if (std::exchange(sawRace_, hadRace)) {
      synchronize(loop, state);
      if (!isProbing_) exits = iterate(state);
    }
    state.merge(exits);
  }

  void visitPlain(Op& op, Unsynchronized& state) {
    std::vector<SharedUse> uses = sharedUses(op);
    if (!onlyCompletes(op) && (racesInShared(uses, state) || racesInGlobal(op, state))) synchronize(op, state);

    // An op with scratch writes it, passes a barrier of its own, and reads it.
    const bool hasScratch = op.has(attr::scratch);
    if (hasScratch) uses[0].kind = SharedUse::Kind::Read;
    if (hasScratch || op.is(Opcode::Barrier)) state = {};
    for (const SharedUse& use : uses) state.add(use);
    if (op.hasAny(Reads | Writes) && !hasScratch) state.add(GlobalUse{&op, order_.kindOf(op)});
    state.hasInlinePtx |= touchesMemory(op);
  }

  void synchronize(Op& before, Unsynchronized& state) {
    sawRace_ = true;
    if (isProbing_) return;
    placed_[loopAround(before)].push_back(&Builder::before(before).op(Opcode::Barrier, {}));
    state = {};
  }

  static bool racesInShared(const std::vector<SharedUse>& uses, const Unsynchronized& state) {
    return std::ranges::any_of(uses, [&](const SharedUse& later) {
      return std::ranges::any_of(state.shared, [&](const SharedUse& earlier) { return race(earlier, later); });
    });
  }

  // Two pieces of inline PTX are left in the order that the PTX ISA gives them.
  bool racesInGlobal(const Op& op, const Unsynchronized& state) const {
    if (isDivergent_) return false;
    if (op.has(attr::quiet) && std::ranges::count(state.shared, SharedUse::Kind::Landed, &SharedUse::kind) != 0)
      return true;  // its release covers the copies that other threads have waited for
    if (touchesMemory(op)) return !state.global.empty();
    if (!op.hasAny(Reads | Writes) || op.is(Opcode::CopyOut)) return false;
    return state.hasInlinePtx || std::ranges::any_of(state.global, [&](const GlobalUse& earlier) {
             return order_.needsBarrier(*earlier.op, op, earlier.across);
           });
  }

  GlobalOrder& order_;
  const bool threadsMayPart_;
  std::unordered_set<const Op*> settled_;
  std::unordered_map<const Op*, std::vector<Op*>> placed_;  // by innermost loop
  bool isProbing_ = false, sawRace_ = false, isDivergent_ = false;
};

// Each writer fences, and the barrier that follows carries that to the readers. What cp.async writes is fenced by
// whoever waits for it.
void fenceWritesForDots(const Function& function) {
  std::unordered_set<const Value*> readByDots;
  const std::vector<Op*> ops = function.walk();
  for (const Op* op : ops) {
    for (Value* operand : op->operands()) {
      if (op->is(Opcode::DotAsync) && operand->type.isBuffer()) readByDots.insert(allocationOf(operand));
    }
  }
  const auto isReadByDots = [&](const Value* buffer) { return readByDots.contains(buffer); };
  for (Op* op : ops) {
    const Op* ring = op->is(Opcode::RingWait) ? op->operand(0)->definedBy(Opcode::Ring) : nullptr;
    const bool endsCopies = op->is(Opcode::RingWait) && (!ring || ring->has(attr::copied));
    if ((op->is(Opcode::WriteShared) || endsCopies) && std::ranges::any_of(op->operands(), isReadByDots))
      Builder::after(*op).op(Opcode::ProxyFence, {});
  }
}

}  // namespace

void insertBarriers(Function& function, Schedule& schedule) {
  fenceWritesForDots(function);
  GlobalOrder order(function, schedule);
  const Block& consumer = rolesOf(function) ? rolesOf(function)->region(0) : function.body();
  for (const Release& release : chooseReleases(consumer, order)) placeRelease(release);
  for (const CopyOrder& chosen : chooseCopyOrders(consumer, order, schedule.plan)) placeCopyOrder(chosen);
  Unsynchronized state;
  BarrierPlacer(function, order).visit(function.body(), state);
}

}  // namespace tegula
