// Decides which accesses go through TMA, and makes them windows.
//
// These are all of a descriptor's; the loads of a loop that feeds the tensor cores, and other loads that a dot reads as
// they are; and then the kernel's atomics and large stores. A producer runs the loads as far ahead as its rings allow,
// and a store drains while the program goes on, so neither may share an argument with an access that it could overtake.
#include <algorithm>
#include <functional>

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

bool has(const std::vector<Op*>& ops, Opcode opcode) { return std::ranges::count(ops, opcode, &Op::opcode) != 0; }

bool isInDotLoop(const Op& op) {
  const Op* loop = op.parent();
  return loop && isInnermostFor(*loop) && has(op.block()->walk(), Opcode::Dot);
}

bool isDescriptors(const Op* access) { return access->hasAttr("descriptor"); }

// Whether the load has always arrived when `write` starts, and never runs again after it.
bool feeds(const Op& load, const Op& write) {
  const bool takesTile = write.is(Opcode::Store) || write.is(Opcode::Atomic);
  return takesTile && !shareLoop(load, write) && std::ranges::count(dependenciesOf({write.operand(1)}), &load) != 0;
}

bool loopEndsBefore(const Op& load, const Op& later) {
  return loopAround(load) && !shareLoop(load, later) && precedes(load, later);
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
    const bool hasRoomForProducer = (schedule_.numWarps + kWarpsPerGroup) * kWarpSize <= kMaxThreadsPerBlock;
    std::vector<Op*> loads;
    for (Op* op : ops_) {
      if (!op->is(Opcode::Load) || !op->type().isTile()) continue;
      if (!isDescriptors(op) && !isInDotLoop(*op) && !feedsDot(op->result())) continue;
      if (accepts(*op, hasRoomForProducer ? loadObstacle(*op) : "the block has no room for the warps that would load"))
        loads.push_back(op);
    }
    const auto runsAhead = [&](const Op* load) {
      return isInDotLoop(*load) && schedule_.stagesOf(*load->parent()) > 1;
    };
    if (std::ranges::none_of(loads, runsAhead)) std::erase_if(loads, std::not_fn(isDescriptors));
    convert(loads);
  }

  void chooseStores() {
    const bool loadsByTma = !schedule_.plan.maps.empty(), hasDots = has(ops_, Opcode::Dot);
    std::vector<Op*> stores;
    for (Op* op : ops_) {
      if ((!op->is(Opcode::Store) && !op->is(Opcode::Atomic)) || !op->operand(0)->type.isTile()) continue;
      const bool gains = op->is(Opcode::Atomic) || (hasDots && isLargeMatrix(*op));
      if ((isDescriptors(op) || (loadsByTma && gains)) && accepts(*op, sizeObstacle(*op))) stores.push_back(op);
    }
    // Those that remain are ordered among themselves, by insert-barriers.
    const std::vector<Op*> candidates = stores;
    std::erase_if(stores, [&](const Op* store) {
      const auto isInOrder = [&](const Op& other) {
        return std::ranges::count(candidates, &other) != 0 || (other.is(Opcode::LoadWindow) && feeds(other, *store));
      };
      if (!isOvertaken(*store, Reads | Writes, isInOrder)) return false;
      schedule_.note(*store, "no TMA: it must stay in order with another access or a barrier");
      return true;
    });
    convert(stores);
  }

  // The producer has time to spare, so it takes the stores' checks where it can, as assertions that are {checked}.
  void delegateChecks() {
    if (!has(ops_, Opcode::LoadWindow)) return;
    for (Op* store : ops_) {
      if (!store->is(Opcode::StoreWindow) || !store->hasAttr("checked")) continue;
      Op& check = Builder::before(*store).op(Opcode::Assert, {store->operands().back()}, {},
                                             {{"message", std::string()}, {"checked", 1}});
      if (std::ranges::all_of(dependenciesOf(check), [&](const Op* op) { return producerCanRun(op); })) {
        store->removeOperand(store->operands().size() - 1);
        store->setAttr({"checked", int64_t(0)});
      } else {
        check.erase();
      }
    }
  }

 private:
  void convert(const std::vector<Op*>& accesses) {
    for (Op* access : accesses) {
      schedule_.note(*access, "uses TMA");
      finder_.convert(*access);
    }
    if (!accesses.empty()) removeDeadCode(function_);
  }

  bool accepts(const Op& access, std::string obstacle) {
    if (obstacle.empty()) obstacle = finder_.obstacle(access);
    if (!obstacle.empty()) schedule_.note(access, "no TMA: " + obstacle);
    return obstacle.empty();
  }

  bool isOvertaken(const Op& access, unsigned by, const std::function<bool(const Op&)>& isInOrder = {}) const {
    return std::ranges::any_of(ops_, [&](const Op* other) {
      if (ordersMemory(*other)) return access.hasAny(Writes) || !loopEndsBefore(access, *other);
      if (other == &access || !other->hasAny(by)) return false;
      if (readsBack(*other, access, true) || readsBack(access, *other, other->is(Opcode::LoadWindow))) return true;
      return roots_.mayShareArgument(pointerOf(*other), pointerOf(access)) && !(isInOrder && isInOrder(*other));
    });
  }

  // Two arguments may be one array. Only the loads that a loop runs ahead take them to be apart.
  bool readsBack(const Op& write, const Op& read, bool runsAhead) const {
    if (!write.hasAny(Writes) || read.hasAny(Writes) || !precedes(write, read)) return false;
    const Op* loop = loopAround(read);
    return !runsAhead || !loop || loop != loopAround(write) || schedule_.stagesOf(*loop) < 2;
  }

  // The producer is a few threads that only compute scalars.
  bool producerCanRun(const Op* op) const {
    if (op->is(Opcode::Load)) return op->type().isScalar() && isRemovable(*op) && !isOvertaken(*op, Writes);
    if (op->is(Opcode::Dot) || op->is(Opcode::Gather) || op->is(Opcode::Move)) return false;
    return op->hasAny(Control) || (op->hasAll(Pure) && op->regions().empty());
  }

  std::string sizeObstacle(const Op& access) const {
    const Type& type = access.is(Opcode::Load) ? access.type() : access.operand(1)->type;
    const int axis = GlobalAccess(access, alignment_).axis();
    const int64_t rows = type.size() / type.shape[axis];
    if (std::ranges::count(type.shape, 1) < type.rank() - 2) return "the tile has more than two axes";
    if (type.size() * type.elementBytes() < kLeastTileBytes || (rows > 1 && rows < kLeastRows) ||
        type.shape[axis] * type.elementBytes() < kLeastRowBytes) {
      return "the tile is too small";
    }
    return "";
  }

  std::string loadObstacle(Op& load) const {
    if (std::string obstacle = sizeObstacle(load); !obstacle.empty()) return obstacle;
    if (!isRemovable(load) || isOvertaken(load, Writes, [&](const Op& write) { return feeds(load, write); }))
      return "it must stay in order with a store, an atomic or a barrier";
    const auto canRun = [&](const Op* op) { return producerCanRun(op); };
    return std::ranges::all_of(dependenciesOf(load), canRun)
               ? ""
               : "its address, or whether it runs, depends on a tile's values";
  }

  bool isLargeMatrix(const Op& store) const {
    const Type& type = store.operand(1)->type;
    if (type.rank() != 2 || std::ranges::count(type.shape, 1) != 0) return false;
    const Layout spread = accumulatorLayout(DotUnit::Mma, type.shape, schedule_.numWarps, true);
    return warpBox(spread, type.shape, GlobalAccess(store, alignment_).axis(), type.elementBytes()).has_value();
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
  const std::vector<Op*> ops = function.walk();
  if (schedule.target.hasTensorMaps && (has(ops, Opcode::Dot) || std::ranges::any_of(ops, isDescriptors)))
    WindowChooser(function, schedule).chooseLoads();
}

void storeByTma(Function& function, Schedule& schedule) {
  const bool isWanted = !schedule.plan.maps.empty() || std::ranges::any_of(function.walk(), isDescriptors);
  if (!schedule.target.hasTensorMaps || !isWanted) return;
  WindowChooser(function, schedule).chooseStores();
  if (std::ranges::any_of(function.walk(), [](const Op* op) { return op->hasAttr("checked"); }))
    WindowChooser(function, schedule).delegateChecks();
}

}  // namespace tegula
