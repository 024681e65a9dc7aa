// Gives every tile a layout, once.
//
// Dots fix the layouts of their operands and results, and accesses to global memory prefer theirs. Tiles that meet in
// elementwise ops or are carried round a loop share one variable. Wherever else two layouts meet, they may differ at
// the cost of a conversion, which counts more the deeper in loops it is.
//
// A layout decides the order of a sum, so one that the schedule already knows for a sum is fixed too.
#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "analysis/dead_code.h"
#include "analysis/effects.h"
#include "ir/index_map.h"
#include "layout/conversion.h"
#include "layout/hardware.h"
#include "schedule/common/buffers.h"
#include "schedule/common/global_access.h"
#include "schedule/common/loop_work.h"
#include "schedule/common/queries.h"
#include "schedule/layouts/layout_problem.h"
#include "schedule/layouts/recompute.h"
#include "schedule/passes.h"
#include "schedule/prepare/moves.h"

namespace tegula {
namespace {

using Port = LayoutProblem::Port;
using Variable = LayoutProblem::Variable;

constexpr double kTripsPerLoop = 16;

double frequencyOf(const Block& block) {
  double frequency = 1;
  for (const Op* op = block.parent(); op; op = op->parent()) frequency *= isLoop(*op) ? kTripsPerLoop : 1;
  return frequency;
}

DotUnit unitOf(const Op& dot) {
  if (dot.is(Opcode::DotAsync)) return DotUnit::WarpgroupMma;
  return dot.is(Opcode::DotWarp) ? DotUnit::Mma : DotUnit::Fma;
}

// Warps would each take one stretch of an axis, and the last one its padding. Where they take turns along it instead,
// the padding is in the same registers of all, which are never computed.
Layout withPaddingInRegisters(Layout accumulator, const Op& dot) {
  const Shape& shape = dot.type().shape;
  const int rank = int(shape.size());
  for (const int axis : {rank - 2, rank - 1}) {
    const int64_t extent = dot.get(attr::extents)[axis], fragment = axis == rank - 1 ? 8 : 16;
    const int parts = std::popcount(maskOf(accumulator.warps) & axisMask(shape, axis));
    int64_t step = std::max(fragment, (extent & -extent) >> parts);
    for (uint32_t& warp : accumulator.warps) {
      if ((warp & axisMask(shape, axis)) != 0) warp = indexAt(shape, axis, std::exchange(step, 2 * step));
    }
  }
  return distributed(accumulator.lanes, accumulator.warps, indexBits(shape));
}

// How far apart along K, as an element's size, the lanes of a fragment are. The order along K is free where both
// operands are in registers, so tf32 can take that of 16-bit floats, in which a dot's result is an A as it is.
int fragmentBytes(const Op& dot) {
  const Type& a = dot.operand(arg::a)->type;
  const bool isChained =
      dot.is(Opcode::DotWarp) && a.dtype == DType::F32 &&
      std::ranges::any_of(dependenciesOf({dot.operand(arg::a)}), [](const Op* op) { return isDot(*op); });
  return isChained ? 2 : a.elementBytes();
}

// There is only one way to combine two elements.
bool hasOrder(const Op& op) { return roundsAsItCombines(op) && op.operand(0)->type.shape[op.get(attr::axis)] > 2; }

bool sumsProducts(const Op& op) {
  return op.get(attr::fused) != 0 && op.operands().size() == 1 && op.operand(0)->definedBy(Opcode::Mul);
}

class Assigner {
 public:
  Assigner(Function& function, Schedule& schedule)
      : function_(function),
        sumLayouts_(schedule.sumLayouts),
        target_(schedule.target),
        numWarps_(schedule.plan.warps),
        alignment_(function),
        recomputation_(function),
        problem_(schedule.sharedWrite()),
        variables_(function.valueCount(), -1) {}

  void run() {
    const std::vector<Op*> ops = function_.walk();
    severalDots_ = std::ranges::count_if(ops, [](const Op* op) { return isDot(*op); }) > 1;
    for (Op* op : ops) {
      if (isInProducer(*op)) numWarps_ = kWarpsPerGroup;  // its ops come last
      if (op->results().empty() || !recomputation_.isRecomputed(op->result())) describe(*op);
    }
    problem_.solve();
    for (const auto& [value, port] : definitions_) value->type = value->type.withLayout(problem_.layoutOf(port));
    for (const auto& [op, index, port] : uses_) {
      const Layout layout = problem_.layoutOf(port);
      op->setOperand(index, sumsProducts(*op) ? productBefore(*op, layout)
                                              : recomputation_.inLayout(op->operand(index), layout, *op));
      if (hasOrder(*op)) sumLayouts_.try_emplace(op->origin, layout);
    }
  }

 private:
  // Tied, a tile shares the port's variable. Loose, it has its own, and may be converted there.
  enum class Bond { Tied, Loose };

  Port freePort(const Type& type) {
    const int64_t perThread = type.size() / (int64_t(numWarps_) * kWarpSize);
    const int width = int(std::clamp<int64_t>(perThread, 1, 4));
    return problem_.portOf(problem_.addFree(coalesced({type.size()}, 0, width, numWarps_)));
  }

  void link(const Port& port, const Value* tile) {
    problem_.link(port, variables_[tile->id()], tile->type.elementBytes(), frequencyOf(*tile->block()));
  }

  void define(Value* value, const Port& port, Bond bond) {
    if (!value->type.isTile()) return;
    definitions_.emplace_back(value, port);
    variables_[value->id()] = bond == Bond::Tied ? port.variable : freePort(value->type).variable;
    if (bond == Bond::Loose) link(port, value);
  }

  void use(Op& op, size_t index, const Port& port, Bond bond) {
    const Value* value = op.operand(index);
    if (!value->type.isTile()) return;
    uses_.emplace_back(&op, index, port);
    if (recomputation_.isRecomputed(value)) {
      for (const auto& [tile, map] : recomputation_.inputsOf(value)) link({port.variable, port.map.then(map)}, tile);
    } else if (bond == Bond::Tied) {
      problem_.unite(port.variable, variables_[value->id()]);
    } else {
      link(port, value);
    }
  }

  void useAll(Op& op, const Port& port, Bond bond) {
    for (size_t i = 0; i < op.operands().size(); ++i) use(op, i, port, bond);
  }

  void defineAll(Op& op, const Port& port, Bond bond) {
    for (Value* result : op.results()) define(result, port, bond);
  }

  // The emitter fuses a product into its sum only where the two are neighbours, and that must not vary.
  Value* productBefore(Op& sum, const Layout& layout) {
    const Op& product = *sum.operand(0)->def();
    Value* first = recomputation_.inLayout(product.operand(0), layout, sum);
    Value* second = recomputation_.inLayout(product.operand(1), layout, sum);
    Builder builder = Builder::before(sum);
    builder.loc = product.loc;
    return builder.binary(Opcode::Mul, first, second);
  }

  void describe(Op& op) {
    if (op.hasAny(Control)) return describeControl(op);
    if (isDot(op)) return describeDot(op);
    const auto firstTile = std::ranges::find_if(op.operands(), [](const Value* value) { return value->type.isTile(); });
    if (firstTile == op.operands().end()) return;
    if (op.is(Opcode::CopyOut)) return describeCopyOut(op);
    if (op.is(Opcode::Move)) return describeMove(op);
    if (op.hasAny(Reads | Writes)) return describeAccess(op);

    if (op.has(attr::spread)) {
      const Port port = problem_.portOf(problem_.addFixed(coalesced({op.type().size()}, 0, 1, numWarps_)));
      useAll(op, port, Bond::Loose);
      defineAll(op, port, Bond::Loose);
    } else if (op.is(Opcode::Print)) {
      for (size_t i = 0; i < op.operands().size(); ++i) use(op, i, freePort(op.operand(i)->type), Bond::Tied);
    } else if (op.hasAny(Rearranges) && !op.is(Opcode::Reshape)) {
      const Port port = freePort(op.type());
      useAll(op, {port.variable, sourceMap(op)}, Bond::Loose);
      defineAll(op, port, Bond::Tied);
    } else {
      const Type& type = (*firstTile)->type;
      const auto known = hasOrder(op) ? sumLayouts_.find(op.origin) : sumLayouts_.end();
      const Bond bond = known == sumLayouts_.end() ? Bond::Tied : Bond::Loose;
      const Port port = bond == Bond::Tied ? freePort(type) : problem_.portOf(problem_.addFixed(known->second));
      useAll(op, port, bond);
      if (op.is(Opcode::Reduce)) {
        const uint32_t reduced = axisMask(type.shape, int(op.get(attr::axis)));
        defineAll(op, {port.variable, IndexMap::dropping(indexBits(type.shape), reduced)}, Bond::Loose);
      } else {
        defineAll(op, op.is(Opcode::Histogram) ? freePort(op.type()) : port, bond);
      }
    }
  }

  void describeControl(Op& op) {
    if (op.is(Opcode::Yield)) {
      for (size_t i = 0; i < op.operands().size(); ++i) {
        if (!op.operand(i)->type.isTile()) continue;
        use(op, i, problem_.portOf(variables_[op.parent()->result(i)->id()]), Bond::Tied);
      }
      return;
    }
    const size_t count = op.results().size();
    for (size_t i = 0; i < count; ++i) {
      if (!op.result(i)->type.isTile()) continue;
      const Port port = freePort(op.result(i)->type);
      define(op.result(i), port, Bond::Tied);
      if (!isLoop(op)) continue;
      use(op, op.operands().size() - count + i, port, Bond::Loose);
      for (const Block* region : op.regions()) {
        define(region->argument(region->arguments().size() - count + i), port, Bond::Tied);
      }
    }
  }

  void describeDot(Op& dot) {
    const Shape& shape = dot.type().shape;
    Layout accumulator = accumulatorLayout(unitOf(dot), shape, numWarps_, severalDots_);
    if (dot.is(Opcode::DotWarp) && dot.has(attr::extents)) accumulator = withPaddingInRegisters(accumulator, dot);
    const int bytes = fragmentBytes(dot);
    for (const DotSide side : {DotSide::A, DotSide::B}) {
      const Type& type = dot.operand(int(side))->type;
      if (!type.isTile()) continue;
      const Layout operand = operandLayout(unitOf(dot), side, accumulator, shape, type.shape, bytes);
      use(dot, int(side), problem_.portOf(problem_.addFixed(operand)), Bond::Loose);
    }
    const Port port = problem_.portOf(problem_.addFixed(accumulator));
    use(dot, 2, port, Bond::Loose);
    defineAll(dot, port, Bond::Loose);
  }

  // Any two layouts will do, but some make it free.
  void describeMove(Op& move) {
    const Port source = freePort(move.operand(arg::source)->type), result = freePort(move.type());
    use(move, 0, source, Bond::Tied);
    use(move, 1, result, Bond::Tied);
    defineAll(move, result, Bond::Tied);
    problem_.link({result.variable, likelySourceMap(move)}, source.variable, move.type().elementBytes(),
                  frequencyOf(*move.block()));
  }

  void describeCopyOut(Op& op) {
    const Type type = op.operand(arg::value)->type;
    auto cost = [type, axis = contiguousAxis(op)](const Layout& layout) {
      return warpBox(layout, type.shape, axis, type.elementBytes()) ? 0 : std::numeric_limits<double>::infinity();
    };
    const Layout spread = boxedLayout(type.shape, contiguousAxis(op), type.elementBytes(), numWarps_);
    use(op, 2, problem_.portOf(problem_.addPreferring(spread, cost)), Bond::Loose);
  }

  // A producer's rings live as long as the kernel. Where they leave no room to convert what is loaded between two loops
  // of dots, narrow loads once for each tile cost less than the loss of a stage or of a second block.
  bool wouldCostStage(const Op& access, const Layout& best) const {
    const Op *roles = rolesOf(function_), *loop = loopAround(access);
    if (!roles || !access.is(Opcode::Load) || isInProducer(access) || (loop && !hasInnerDots(*loop))) return false;
    const Type& tile = access.type();
    if (tile.rank() != 2 || std::ranges::min(tile.shape) < 16) return false;
    int64_t used = 0;
    for (const Op* op = roles->previous(); op; op = op->previous())
      used += op->is(Opcode::Alloc) || op->is(Opcode::Ring) ? bufferBytes(op->result()) : 0;
    const Layout summed = accumulatorLayout(DotUnit::Mma, tile.shape, numWarps_, true);
    const int room = used <= sharedBytesFor(2, target_) ? sharedBytesFor(2, target_) : target_.sharedBytesPerBlock;
    return used + planConversion(best, summed, tile.elementBytes(), Transfer::Write).scratchBytes > room;
  }

  void describeAccess(Op& op) {
    GlobalAccess access(op, alignment_);
    access.fitTo(target_);
    const Layout best = access.bestLayout(numWarps_);
    const double weight = wouldCostStage(op, best) ? 0 : frequencyOf(*op.block());
    auto cost = [access, weight](const Layout& layout) { return weight * double(access.cost(layout)); };
    const Port port =
        problem_.portOf(op.is(Opcode::CopyAsync) ? problem_.addFixed(best) : problem_.addPreferring(best, cost));
    useAll(op, port, Bond::Loose);
    defineAll(op, port, Bond::Loose);
    access.recordIn(op);
  }

  Function& function_;
  SumLayouts& sumLayouts_;
  const Target& target_;
  int numWarps_;
  const Alignment alignment_;
  Recomputation recomputation_;
  LayoutProblem problem_;
  bool severalDots_ = false;
  std::vector<Variable> variables_;  // by value id
  std::vector<std::pair<Value*, Port>> definitions_;
  std::vector<std::tuple<Op*, size_t, Port>> uses_;
};

}  // namespace

void assignLayouts(Function& function, Schedule& schedule) {
  Assigner(function, schedule).run();
  removeDeadCode(function);
}

}  // namespace tegula
