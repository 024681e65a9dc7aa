// Decides which accesses go through TMA, and makes them windows.
//
// These are the loads of a loop that feeds the tensor cores, other loads that a dot reads as they are, and then the
// kernel's large stores. A producer runs the loads as far ahead as its rings allow, and a store drains while the
// program goes on, so neither may share an argument with an access that it could overtake.
#include <algorithm>

#include "analysis/dead_code.h"
#include "analysis/effects.h"
#include "layout/hardware.h"
#include "schedule/global_access.h"
#include "schedule/passes.h"
#include "schedule/queries.h"
#include "schedule/windows.h"

namespace tegula {
namespace {

constexpr int64_t kLeastTileBytes = 128;  // TMA's alignment in shared memory
constexpr int64_t kLeastRowBytes = 16;
constexpr int64_t kLeastRows = 8;  // of a swizzle

bool feedsDot(const Value* tile) {
  return std::ranges::any_of(tile->users(), [&](const Op* user) {
    return user->is(Opcode::Permute) ? feedsDot(user->result()) : user->is(Opcode::Dot) && user->operand(2) != tile;
  });
}

bool isInDotLoop(const Op& op) {
  const Op* loop = op.parent();
  return loop && isInnermostFor(*loop) && std::ranges::count(op.block()->walk(), Opcode::Dot, &Op::opcode) != 0;
}

class WindowChooser {
 public:
  WindowChooser(Function& function, Schedule& schedule)
      : function_(function),
        schedule_(schedule),
        ops_(function.walk()),
        alignment_(function),
        roots_(function),
        finder_(function, schedule.plan) {}

  void chooseLoads() {
    std::vector<Op*> loads;
    for (Op* op : ops_) {
      const bool isLoad = op->is(Opcode::Load) && op->type().isTile();
      if (isLoad && (isInDotLoop(*op) || feedsDot(op->result())) && accepts(*op, loadObstacle(*op)))
        loads.push_back(op);
    }
    const auto runsAhead = [&](const Op* load) {
      return isInDotLoop(*load) && schedule_.stagesOf(*load->parent()) > 1;
    };
    if (std::ranges::any_of(loads, runsAhead)) convert(loads);
  }

  void chooseStores() {
    std::vector<Op*> stores;
    for (Op* op : ops_) {
      const bool isMatrix = op->is(Opcode::Store) && op->operand(0)->type.rank() == 2;
      if (isMatrix && accepts(*op, storeObstacle(*op))) stores.push_back(op);
    }
    convert(stores);
  }

 private:
  void convert(const std::vector<Op*>& accesses) {
    for (Op* access : accesses) {
      schedule_.note(*access, "uses TMA");
      finder_.convert(*access);
    }
    removeDeadCode(function_);
  }

  bool accepts(const Op& access, std::string obstacle) {
    if (obstacle.empty()) obstacle = finder_.obstacle(access);
    if (!obstacle.empty()) schedule_.note(access, "no TMA: " + obstacle);
    return obstacle.empty();
  }

  bool isOvertaken(const Op& access, unsigned by) const {
    return std::ranges::any_of(ops_, [&](const Op* other) {
      const bool conflicts =
          other != &access && other->hasAny(by) && roots_.mayShareArgument(pointerOf(*other), pointerOf(access));
      return conflicts || ordersMemory(*other);
    });
  }

  // The producer is a few threads that only compute scalars.
  bool producerCanRun(const Op* op) const {
    if (op->is(Opcode::Load)) return op->type().isScalar() && isRemovable(*op) && !isOvertaken(*op, Writes);
    return op->hasAny(Control) || (op->hasAll(Pure) && op->regions().empty() && !op->is(Opcode::Dot));
  }

  std::string loadObstacle(Op& load) const {
    const Type& type = load.type();
    const int axis = GlobalAccess(load, alignment_).axis();
    const int64_t rows = type.size() / type.shape[axis];
    if (std::ranges::count(type.shape, 1) < type.rank() - 2) return "the tile has more than two axes";
    if (type.size() * type.elementBytes() < kLeastTileBytes || (rows > 1 && rows < kLeastRows) ||
        type.shape[axis] * type.elementBytes() < kLeastRowBytes) {
      return "the tile is too small";
    }
    if (!isRemovable(load) || isOvertaken(load, Writes))
      return "it must stay in order with a store, an atomic or a barrier";
    const auto canRun = [&](const Op* op) { return producerCanRun(op); };
    return std::ranges::all_of(dependenciesOf(load), canRun)
               ? ""
               : "its address, or whether it runs, depends on a tile's values";
  }

  std::string storeObstacle(const Op& store) const {
    const Type& type = store.operand(1)->type;
    const Layout spread = accumulatorLayout(DotUnit::Mma, type.shape, schedule_.numWarps, true);
    if (!warpBox(spread, type.shape, GlobalAccess(store, alignment_).axis(), type.elementBytes()))
      return "the tile is too small";
    return isOvertaken(store, Reads | Writes) ? "it must stay in order with another access or a barrier" : "";
  }

  Function& function_;
  Schedule& schedule_;
  const std::vector<Op*> ops_;
  const Alignment alignment_;
  const PointerRoots roots_;
  WindowFinder finder_;
};

}  // namespace

void loadByTma(Function& function, Schedule& schedule) {
  const bool hasRoomForProducer = (schedule.numWarps + kWarpsPerGroup) * kWarpSize <= kMaxThreadsPerBlock;
  const bool hasDots = std::ranges::count(function.walk(), Opcode::Dot, &Op::opcode) != 0;
  if (schedule.target.hasTensorMaps && hasRoomForProducer && hasDots) WindowChooser(function, schedule).chooseLoads();
}

void storeByTma(Function& function, Schedule& schedule) {
  if (!schedule.plan.maps.empty()) WindowChooser(function, schedule).chooseStores();
}

}  // namespace tegula
