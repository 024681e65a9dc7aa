// Decides which of the loads that are not the producer's run some trips early, and how they travel.
//
// Beside dots, or where the loop asks for stages, they go through a ring by cp.async. Without dots, they run one trip
// ahead into registers. That pays where threads meet, at a reduction or a scan: no load could otherwise start before
// they all have. A loop in which they never meet only waits for its loads, so it is unrolled until those are enough.
// A table that the addresses of a ring come from runs a further trip ahead, or the copies would wait for it.
//
// Where a branch leaves some trips with nothing to do, those are passed over, so that "ahead" counts trips that work.
#include <algorithm>

#include "schedule/common/global_access.h"
#include "schedule/common/loop_work.h"
#include "schedule/common/queries.h"
#include "schedule/order/early_loads.h"
#include "schedule/planner/planner.h"
#include "support/bits.h"

namespace tegula {
namespace {

// All for each thread. The registers that a reduction takes beyond these would cost it more in resident warps.
constexpr int64_t kMostBytes = 96, kMostBytesBesideDot = 192;
constexpr int64_t kEnoughBytes = 64;
constexpr int64_t kMostCopies = 4, kMostOps = 160;  // of an unrolled body
constexpr int64_t kMostTableEntries = 256;          // of which a thread may need one for each row that it copies

// Indices are cheap too, since only those that a load or a test needs are computed.
bool isBookkeeping(const Op* op) {
  const auto isIndices = [&](const Value* value) {
    const bool isComputed = op->hasAny(Control) || (op->hasAll(Pure) && op->regions().empty());
    return value->type.isScalar() || (isComputed && (value->type.isPointer || !isFloat(value->type.dtype)));
  };
  if (op->is(Opcode::Dot) || op->is(Opcode::Reduce)) return false;
  return op->hasAny(Control) || (isRemovable(*op) && std::ranges::all_of(op->results(), isIndices));
}

// The arm of the block's one branch that does all its work, if there is such an arm.
Block* busyArmOf(const Block& block) {
  const auto works = [](const Block& part) { return !std::ranges::all_of(part.walk(), isBookkeeping); };
  std::vector<Op*> busy = block.ops();
  std::erase_if(busy, [](Op* op) { return std::ranges::all_of(withNested(*op), isBookkeeping); });
  if (busy.size() != 1 || !busy[0]->is(Opcode::If) || works(busy[0]->region(0)) == works(busy[0]->region(1)))
    return nullptr;
  return &busy[0]->region(works(busy[0]->region(0)) ? 0 : 1);
}

class StagePlanner {
 public:
  StagePlanner(const LoopWork& work, const Alignment& alignment, Schedule& schedule)
      : work_(work),
        loop_(*work.op),
        alignment_(alignment),
        schedule_(schedule),
        plan_(schedule.plan),
        inside_(bodyOf(loop_).walk()),
        writes_(loop_, schedule) {
    for (Op* op : inside_) {
      if (op->is(Opcode::Load) && loopAround(*op) == &loop_) loads_.push_back(op);
    }
  }

  void run() {
    if (schedule_.target.hasAsyncCopy && schedule_.considers("pipeline-loops")) chooseCopies();
    const bool hasRing = std::ranges::any_of(loads_, [&](const Op* load) { return plan_.find(*load); });
    if (schedule_.considers("prefetch-loads")) hasRing ? chooseTables() : choosePrefetches();
    if (hasRing && !work_.dots.empty() && schedule_.considers("skip-trips")) chooseSkips();
  }

 private:
  // A load that others' addresses depend on runs with the slice as it is.
  std::vector<Op*> gather(TripSlice& slice, const std::function<bool(const Op&)>& isWanted) const {
    for (Op* load : loads_) {
      if (!plan_.find(*load) && writes_.allowsEarly(*load) && isWanted(*load))
        slice.add(*load, [&](const Op& op) { return writes_.allowsEarly(op); });
    }
    std::vector<Op*> loads = slice.loads();
    std::erase_if(loads, [&](const Op* load) { return slice.needs(*load); });
    return loads;
  }

  TripSlice plannedCopies() const {
    TripSlice copies(loop_, kCopyOperands);
    for (Op* load : loads_) {
      const AccessPlan* access = plan_.find(*load);
      if (access && access->transport != Transport::Tma) copies.add(*load);
    }
    return copies;
  }

  void chooseCopies() {
    const int stages = schedule_.stagesOf(loop_);
    const std::optional<int64_t> trips = loop_.is(Opcode::For) ? constantTrips(loop_) : std::nullopt;
    const int slots = int(std::min<int64_t>(stages, trips.value_or(kMostStages)));
    if (slots < 2 || (!loop_.has(attr::stages) && work_.dots.empty())) return;
    const TripSlice byProducer = plannedCopies();
    TripSlice slice(loop_, kCopyOperands);
    const std::vector<Op*> loads = gather(slice, [&](const Op& load) {
      return load.type().isTile() && !byProducer.needs(load) &&
             GlobalAccess(load, alignment_).width() * load.type().elementBytes() >= kNarrowestCopyBytes;
    });
    if (loads.empty()) return;
    writes_.guard(slice);
    for (Op* load : loads) plan_.add(*load, Transport::Copy, slots).tripsAhead = std::min(slots, stages - 1);
    schedule_.note(loop_, format("pipelined by cp.async, in $0 stages", slots));
  }

  void chooseTables() {
    const TripSlice copies = plannedCopies();
    TripSlice tables(loop_, kLoadOperands);
    for (Op* load : loads_) {
      if (!copies.needs(*load) || load->parent() != &loop_ || load->type().size() > kMostTableEntries) continue;
      if (!plan_.find(*load) && writes_.allowsEarly(*load)) tables.add(*load, isHarmless);
    }
    prefetch(tables, tables.loads(), 1, "its table of addresses is loaded a further trip ahead");
  }

  void choosePrefetches() {
    const bool hasDot = !work_.dots.empty();
    const bool onlyReads = std::ranges::none_of(inside_, [](const Op* op) { return op->hasAny(Writes); });
    if (plan_.hasProducer() || (hasDot ? schedule_.target.hasAsyncCopy : !onlyReads)) return;

    int64_t bytes = 0;
    TripSlice slice(loop_, kLoadOperands);
    const std::vector<Op*> loads = gather(slice, [&](const Op& load) {
      if (!load.type().isTile()) return bytes > 0;  // or the trip would still wait for memory
      bytes += ceilDiv(load.type().size(), schedule_.launch.threads) * load.type().elementBytes();
      return bytes <= (hasDot ? kMostBytesBesideDot : kMostBytes);
    });
    if (loads.empty()) return;
    const bool threadsMeet = std::ranges::any_of(inside_, threadsMeetAt);
    const bool isInLine = std::ranges::all_of(loads, [&](const Op* load) { return load->parent() == &loop_; });
    if (!slice.isHarmless() && (threadsMeet || !isInLine)) return;
    const int copies = threadsMeet ? 1 : chooseUnrolling(bytes);
    // ptxas gathers the loads of an unrolled body by itself, but not out of branches.
    if (threadsMeet || !isInLine)
      prefetch(slice, loads, copies,
               copies > 1 ? "loads run several iterations ahead, into registers"
                          : "loads run one iteration ahead, into registers");
  }

  void prefetch(const TripSlice& slice, const std::vector<Op*>& loads, int trips, const char* note) {
    if (loads.empty()) return;
    writes_.guard(slice);
    for (Op* load : loads) plan_.add(*load, Transport::Registers).tripsAhead = trips;
    schedule_.note(loop_, note);
  }

  int chooseUnrolling(int64_t bytes) {
    const int64_t copies = std::min({kEnoughBytes / bytes, kMostCopies, kMostOps / std::ssize(inside_)});
    if (copies < 2 || !loop_.is(Opcode::For) || loop_.has(attr::unroll)) return 1;
    return plan_.ofLoop(loop_).copies = int(copies);
  }

  void chooseSkips() {
    const bool canSearch = loop_.is(Opcode::For) ? constantInteger(loop_.operand(arg::step)).has_value()
                                                 : std::ranges::all_of(loop_.region(0).walk(), isBookkeeping);
    if (!canSearch || !busyArmOf(bodyOf(loop_))) return;
    for (Block* arm = busyArmOf(bodyOf(loop_)); arm; arm = busyArmOf(*arm)) plan_.ofLoop(loop_).busyArms.push_back(arm);
    schedule_.note(loop_, "it passes over the trips that have no work");
  }

  static bool isHarmless(const Op& op) { return op.hasAll(Pure) && op.regions().empty() && !op.is(Opcode::Dot); }

  const LoopWork& work_;
  Op& loop_;
  const Alignment& alignment_;
  Schedule& schedule_;
  Plan& plan_;
  const std::vector<Op*> inside_;
  std::vector<Op*> loads_;  // but not those of inner loops
  LoopWrites writes_;
};

}  // namespace

void planStages(Function& function, Schedule& schedule) {
  const LoopWorks loops(function);
  std::optional<Alignment> alignment;
  for (const LoopWork& loop : loops.all()) {
    if (!loop.isSteady() || schedule.stagesOf(*loop.op) < 2 || (schedule.keepsThreads && mayDiverge(*loop.op)))
      continue;
    if (!alignment) alignment.emplace(function);
    StagePlanner(loop, *alignment, schedule).run();
  }
}

}  // namespace tegula
