// Decides which loads are the producer's, and which accesses go through TMA.
//
// TMA takes all of a descriptor's accesses; the loads of a loop that feeds the tensor cores, and other loads that a dot
// reads as they are; and then the kernel's atomics and large stores. A producer runs the loads as far ahead as its
// rings allow, and a store drains while the program goes on, so each must be apart from every access that it could
// pass.
//
// The loads that TMA cannot serve, gathers above all, the producer copies by cp.async. The warps that compute then have
// no addresses to keep and no barrier in their loop. It takes a whole warpgroup to issue the copies fast enough.
#include <algorithm>
#include <functional>
#include <unordered_set>
#include <utility>

#include "layout/hardware.h"
#include "schedule/common/global_access.h"
#include "schedule/common/loop_work.h"
#include "schedule/common/queries.h"
#include "schedule/order/run_ahead.h"
#include "schedule/planner/planner.h"
#include "schedule/tma/windows.h"

namespace tegula {
namespace {

// Multiply-adds in a loop: about a microsecond of the tensor cores. Less cannot hide the rest of a program, which then
// needs many small blocks on its multiprocessor more than it needs a producer.
constexpr int64_t kLeastWork = 1 << 22;
constexpr int64_t kFewTrips = 4;
constexpr int64_t kMostCopiesOfThread = 32;  // in one load: their addresses must fit the producer's registers

std::optional<int64_t> mostTrips(const Op& loop, const Ranges& ranges) {
  if (!loop.is(Opcode::For)) return std::nullopt;
  if (const std::optional<int64_t> trips = constantTrips(loop)) return trips;
  const WideInt span = ranges.of(loop.operand(arg::stop)).high - ranges.of(loop.operand(arg::start)).low;
  const WideInt step = ranges.of(loop.operand(arg::step)).low;
  if (loop.get(attr::down) != 0 || step <= 0 || span > INT32_MAX) return std::nullopt;
  return int64_t((std::max<WideInt>(span, 0) + step - 1) / step);
}

// Whether a dot reads the tile as it is, or transposed.
bool feedsDot(const Value* tile) {
  return std::ranges::any_of(tile->users(), [&](const Op* user) {
    return user->is(Opcode::Permute) ? feedsDot(user->result())
                                     : user->is(Opcode::Dot) && user->operand(arg::acc) != tile;
  });
}

// The maps follow the kernel's own parameters. One map's room is left for their alignment and a persistent grid.
int64_t roomForMaps(const Function& function) {
  return (kMostParameterBytes - 8 * std::ssize(function.parameters())) / kTensorMapBytes - 1;
}

bool isDescriptors(const Op* access) { return access->has(attr::descriptor); }

class RolePlanner {
 public:
  RolePlanner(Function& function, Schedule& schedule)
      : schedule_(schedule),
        plan_(schedule.plan),
        ops_(function.walk()),
        loops_(function),
        ranges_(function),
        alignment_(function),
        ahead_(function, schedule),
        finder_(function, schedule.launch),
        spareMaps_(roomForMaps(function)) {}

  void run() {
    if (schedule_.considers("specialize-warps")) {
      std::vector<Op*> loads = wantedLoads();
      if (isFasterWithoutProducer(loads)) {
        for (const Op* load : std::exchange(loads, {}))
          schedule_.note(*load, "no TMA: with gates and a map to build, a producer would be slower than cp.async");
      }
      if (schedule_.considers("load-by-tma")) chooseTmaLoads(loads);
      if (schedule_.considers("load-by-producer")) chooseCopies(loads);
    }
    if (schedule_.considers("store-by-tma")) chooseTmaStores();
  }

 private:
  // A tile that other addresses come from is needed in registers, by whoever computes those.
  std::vector<Op*> wantedLoads() const {
    std::vector<Op*> loads = ops_;
    std::erase_if(loads, [&](const Op* op) {
      return !op->is(Opcode::Load) || !op->type().isTile() ||
             (!isDescriptors(op) && loops_.around(*op).dots.empty() && !feedsDot(op->result()));
    });
    Values places;
    for (const Op* load : loads) places.insert(places.end(), load->operands().begin(), load->operands().end());
    const std::vector<Op*> needed = dependenciesOf(places);
    const std::unordered_set<const Op*> sources(needed.begin(), needed.end());
    std::erase_if(loads, [&](const Op* load) { return sources.contains(load) && !feedsDot(load->result()); });
    return loads;
  }

  // Whether the load is in a loop whose dots are worth a producer, with its buffers and registers.
  bool pays(const Op* load) const {
    const LoopWork& loop = loops_.around(*load);
    if (loop.dots.empty() || schedule_.stagesOf(*loop.op) < 2) return false;
    const std::optional<int64_t> trips = mostTrips(*loop.op, ranges_);
    return !trips || *trips > kFewTrips || *trips * loop.multiplyAdds() >= kLeastWork;
  }

  // Between two tiles, the tensor cores wait while both roles work out the gates' ranges and build their maps. That
  // costs more than TMA gains over the widest cp.async in the warps that compute.
  bool isFasterWithoutProducer(std::vector<Op*> loads) const {
    if (!schedule_.allows("pipeline-loops") || std::ranges::any_of(loads, isDescriptors)) return false;
    std::erase_if(loads, [&](const Op* load) { return !pays(load); });
    const auto isWidest = [&](const Op* load) {
      return copyBytes(*load) >= kWidestBytes && loops_.around(*load).isSteady();
    };
    const auto isCostly = [&](const Op* load) { return ahead_.needsGates(*load) && finder_.buildsMap(*load); };
    return std::ranges::all_of(loads, isWidest) && std::ranges::any_of(loads, isCostly);
  }

  void produce(Op& load, Transport transport) {
    const LoopWork& loop = loops_.around(load);
    ahead_.guardLoad(load);
    plan_.add(load, transport, loop.isSteady() ? std::max(schedule_.stagesOf(*loop.op), 1) : 1);
    schedule_.note(load, transport == Transport::Tma ? "uses TMA" : "the producer copies it by cp.async");
  }

  void chooseTmaLoads(std::vector<Op*> loads) {
    std::erase_if(loads, [&](const Op* load) {
      const std::optional<Obstacle> obstacle = sizeObstacle(*load);
      return !takesMap(*load, obstacle ? obstacle : ahead_.obstacle(*load, RunAhead::Producer::Warp));
    });
    if (std::ranges::none_of(loads, [&](const Op* load) { return pays(load); }))
      std::erase_if(loads, std::not_fn(isDescriptors));
    for (Op* load : loads) produce(*load, Transport::Tma);
  }

  void chooseCopies(std::vector<Op*> loads) {
    const bool fillsGroups = plan_.warps == kWarpsPerGroup || plan_.warps == 2 * kWarpsPerGroup;
    if (!fillsGroups || schedule_.maxRegisters > 0 ||
        std::ranges::count(plan_.dots, DotUnit::WarpgroupMma, &DotPlan::unit) == 0)
      return;
    std::erase_if(loads, [&](const Op* load) {
      return plan_.find(*load) || (!pays(load) && !feedsDot(load->result())) || !canCopy(*load) ||
             ahead_.obstacle(*load, RunAhead::Producer::Warpgroup);
    });
    std::unordered_set<const Op*> sources;
    std::erase_if(loads, [&](const Op* load) {
      const std::vector<Op*> needed = dependenciesOf(*load);
      if (std::ranges::any_of(needed, [&](const Op* op) { return plan_.isProduced(*op); })) return true;
      sources.insert(needed.begin(), needed.end());
      return false;
    });
    std::erase_if(loads, [&](const Op* load) { return sources.contains(load); });
    if (std::ranges::none_of(loads, [&](const Op* load) { return pays(load); })) return;
    for (Op* load : loads) produce(*load, Transport::ProducerCopy);
  }

  // Of each cp.async, or 0 where that cannot fill in what is masked off.
  int copyBytes(const Op& load) const {
    const Value* other = load.optionalOperand(arg::fill);
    return !other || constantBits(other) == 0 ? GlobalAccess(load, alignment_).width() * load.type().elementBytes() : 0;
  }

  bool canCopy(const Op& load) const {
    const int bytes = copyBytes(load);
    return bytes >= kNarrowestCopyBytes &&
           load.type().size() * load.type().elementBytes() / bytes <= kMostCopiesOfThread * kWarpsPerGroup * kWarpSize;
  }

  void chooseTmaStores() {
    const bool isSpecialized = plan_.hasProducer();
    std::vector<Op*> stores;
    for (Op* op : ops_) {
      if ((!op->is(Opcode::Store) && !op->is(Opcode::Atomic)) || !op->operand(arg::pointer)->type.isTile()) continue;
      const bool gains = isSpecialized && (op->is(Opcode::Atomic) || (!plan_.dots.empty() && isLargeMatrix(*op)));
      if ((isDescriptors(op) || gains) && takesMap(*op, sizeObstacle(*op))) stores.push_back(op);
    }
    // Those that remain are ordered among themselves, by insert-barriers. So one that goes may take others with it.
    const auto isOvertaken = [&](const Op* store) { return !ahead_.mayDrain(*store, stores); };
    for (auto store = stores.end(); (store = std::ranges::find_if(stores, isOvertaken)) != stores.end();) {
      schedule_.note(**store, "no TMA: it must stay in order with another access or a barrier", kOrderAdvice);
      stores.erase(store);
    }
    for (Op* store : stores) {
      ahead_.guardStore(*store, stores);
      plan_.add(*store, Transport::Tma);
      schedule_.note(*store, "uses TMA");
    }
  }

  bool takesMap(const Op& access, std::optional<Obstacle> obstacle) {
    if (!obstacle && !schedule_.allows(tmaChoiceOf(access))) obstacle = {"a launch failed one of its guards"};
    if (!obstacle && spareMaps_ <= 0) obstacle = {"the kernel's parameters have no room for another tensor map"};
    if (!obstacle) obstacle = finder_.obstacle(access);
    if (!obstacle && !schedule_.allows("build-maps") && finder_.buildsMap(access))
      obstacle = {"the kernel may not build its tensor map", "that takes a ptxas or a driver of CUDA 12.8 or later"};
    if (!obstacle) --spareMaps_;
    if (obstacle) schedule_.note(access, "no TMA: " + obstacle->reason, obstacle->advice);
    return !obstacle;
  }

  std::optional<Obstacle> sizeObstacle(const Op& access) const {
    const Type& type = access.is(Opcode::Load) ? access.type() : access.operand(arg::value)->type;
    const int axis = GlobalAccess(access, alignment_).axis();
    const int64_t rows = type.size() / type.shape[axis];
    if (std::ranges::count(type.shape, 1) < type.rank() - 2) return Obstacle{"the tile has more than two axes"};
    if (type.size() * type.elementBytes() < kBoxAlignment || (rows > 1 && rows < kSwizzleRows) ||
        type.shape[axis] * type.elementBytes() < kMapAlignment) {
      return Obstacle{"the tile is too small", "use a block of at least 8 rows of 16 bytes"};
    }
    return std::nullopt;
  }

  bool isLargeMatrix(const Op& store) const {
    const Type& type = store.operand(arg::value)->type;
    if (type.rank() != 2 || std::ranges::count(type.shape, 1) != 0) return false;
    const Layout spread = accumulatorLayout(DotUnit::Mma, type.shape, plan_.warps, true);
    return warpBox(spread, type.shape, GlobalAccess(store, alignment_).axis(), type.elementBytes()).has_value();
  }

  Schedule& schedule_;
  Plan& plan_;
  const std::vector<Op*> ops_;
  const LoopWorks loops_;
  const Ranges ranges_;
  const Alignment alignment_;
  RunAhead ahead_;
  WindowFinder finder_;
  int64_t spareMaps_;
};

}  // namespace

void planRoles(Function& function, Schedule& schedule) {
  const bool isWanted = !schedule.plan.dots.empty() || std::ranges::any_of(function.walk(), isDescriptors);
  if (schedule.target.hasTensorMaps && isWanted) RolePlanner(function, schedule).run();
}

}  // namespace tegula
