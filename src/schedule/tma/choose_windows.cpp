// Decides which accesses go through TMA, and makes them windows.
//
// These are all of a descriptor's; the loads of a loop that feeds the tensor cores, and other loads that a dot reads as
// they are; and then the kernel's atomics and large stores. A producer runs the loads as far ahead as its rings allow,
// and a store drains while the program goes on, so each must be apart from every access that it could pass.
#include <algorithm>
#include <functional>

#include "analysis/dead_code.h"
#include "layout/hardware.h"
#include "schedule/common/global_access.h"
#include "schedule/common/queries.h"
#include "schedule/order/run_ahead.h"
#include "schedule/passes.h"
#include "schedule/tma/windows.h"

namespace tegula {
namespace {

constexpr int64_t kLeastTileBytes = 128;  // TMA's alignment in shared memory
constexpr int64_t kLeastRowBytes = 16;
constexpr int64_t kLeastRows = 8;  // of a swizzle
constexpr int kMostParameterBytes = 32764, kMapBytes = 128;

// The maps follow the kernel's own parameters. One map's room is left for their alignment and a persistent grid.
int64_t roomForMaps(const Function& function, const LaunchPlan& plan) {
  return (kMostParameterBytes - 8 * std::ssize(function.parameters())) / kMapBytes - 1 - std::ssize(plan.maps);
}

bool has(const std::vector<Op*>& ops, Opcode opcode) { return std::ranges::count(ops, opcode, &Op::opcode) != 0; }

bool isDescriptors(const Op* access) { return access->has(attr::descriptor); }

std::string choiceOf(const Op& access) {
  return format("$0-by-tma:$1", access.is(Opcode::Load) ? "load" : "store", access.origin);
}

class WindowChooser {
 public:
  WindowChooser(Function& function, Schedule& schedule)
      : function_(function),
        schedule_(schedule),
        ops_(function.walk()),
        alignment_(function),
        ahead_(function, schedule),
        finder_(function, schedule.launch),
        spareMaps_(roomForMaps(function, schedule.launch)) {}

  void chooseLoads() {
    std::vector<Op*> loads;
    for (Op* op : ops_) {
      if (!op->is(Opcode::Load) || !op->type().isTile()) continue;
      if (!isDescriptors(op) && !isInDotLoop(*op) && !feedsDot(op->result())) continue;
      if (accepts(*op, loadObstacle(*op))) loads.push_back(op);
    }
    if (std::ranges::none_of(loads, [&](const Op* load) { return ahead_.pays(*load); }))
      std::erase_if(loads, std::not_fn(isDescriptors));
    for (const Op* load : loads) ahead_.guardLoad(*load);
    convert(loads);
  }

  void chooseStores() {
    const bool isSpecialized = hasProducer(function_), hasDots = has(ops_, Opcode::Dot);
    std::vector<Op*> stores;
    for (Op* op : ops_) {
      if ((!op->is(Opcode::Store) && !op->is(Opcode::Atomic)) || !op->operand(arg::pointer)->type.isTile()) continue;
      const bool gains = op->is(Opcode::Atomic) || (hasDots && isLargeMatrix(*op));
      if ((isDescriptors(op) || (isSpecialized && gains)) && accepts(*op, sizeObstacle(*op))) stores.push_back(op);
    }
    // Those that remain are ordered among themselves, by insert-barriers. So one that goes may take others with it.
    const auto isOvertaken = [&](const Op* store) { return !ahead_.mayDrain(*store, stores); };
    for (auto store = stores.end(); (store = std::ranges::find_if(stores, isOvertaken)) != stores.end();) {
      schedule_.note(**store, "no TMA: it must stay in order with another access or a barrier", kOrderAdvice);
      stores.erase(store);
    }
    for (const Op* store : stores) ahead_.guardStore(*store, stores);
    convert(stores);
  }

 private:
  void convert(const std::vector<Op*>& accesses) {
    for (Op* access : accesses) {
      schedule_.note(*access, "uses TMA");
      const std::string choice = choiceOf(*access);
      finder_.convert(*access);
      schedule_.launch.attribute(choice);
    }
    if (!accesses.empty()) removeDeadCode(function_);
  }

  bool accepts(const Op& access, std::optional<Obstacle> obstacle) {
    if (!obstacle && !schedule_.allows(choiceOf(access))) obstacle = {"a launch failed one of its guards"};
    if (!obstacle && spareMaps_ <= 0) obstacle = {"the kernel's parameters have no room for another tensor map"};
    if (!obstacle) obstacle = finder_.obstacle(access);
    if (!obstacle) --spareMaps_;
    if (obstacle) schedule_.note(access, "no TMA: " + obstacle->reason, obstacle->advice);
    return !obstacle;
  }

  std::optional<Obstacle> sizeObstacle(const Op& access) const {
    const Type& type = access.is(Opcode::Load) ? access.type() : access.operand(arg::value)->type;
    const int axis = GlobalAccess(access, alignment_).axis();
    const int64_t rows = type.size() / type.shape[axis];
    if (std::ranges::count(type.shape, 1) < type.rank() - 2) return Obstacle{"the tile has more than two axes"};
    if (type.size() * type.elementBytes() < kLeastTileBytes || (rows > 1 && rows < kLeastRows) ||
        type.shape[axis] * type.elementBytes() < kLeastRowBytes) {
      return Obstacle{"the tile is too small", "use a block of at least 8 rows of 16 bytes"};
    }
    return std::nullopt;
  }

  std::optional<Obstacle> loadObstacle(const Op& load) const {
    const std::optional<Obstacle> obstacle = sizeObstacle(load);
    return obstacle ? obstacle : ahead_.obstacle(load, RunAhead::Producer::Warp);
  }

  bool isLargeMatrix(const Op& store) const {
    const Type& type = store.operand(arg::value)->type;
    if (type.rank() != 2 || std::ranges::count(type.shape, 1) != 0) return false;
    const Layout spread = accumulatorLayout(DotUnit::Mma, type.shape, schedule_.numWarps, true);
    return warpBox(spread, type.shape, GlobalAccess(store, alignment_).axis(), type.elementBytes()).has_value();
  }

  Function& function_;
  Schedule& schedule_;
  const std::vector<Op*> ops_;
  const Alignment alignment_;
  RunAhead ahead_;
  WindowFinder finder_;
  int64_t spareMaps_;
};

}  // namespace

void loadByTma(Function& function, Schedule& schedule) {
  const std::vector<Op*> ops = function.walk();
  if (schedule.target.hasTensorMaps && (has(ops, Opcode::Dot) || std::ranges::any_of(ops, isDescriptors)))
    WindowChooser(function, schedule).chooseLoads();
}

void storeByTma(Function& function, Schedule& schedule) {
  const bool isWanted = hasProducer(function) || std::ranges::any_of(function.walk(), isDescriptors);
  if (schedule.target.hasTensorMaps && isWanted) WindowChooser(function, schedule).chooseStores();
}

}  // namespace tegula
