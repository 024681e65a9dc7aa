// Chooses which block runs which program, in a kernel with dots, whose loads a producer runs ahead.
//
// Where all programs take equally long, the kernel becomes persistent: each block loops over its share, so that one
// program's loads overlap the end of the one before. Where a loop grows with the program's first id, as causal
// attention's does, the hardware deals the programs out, and the longest go first.
#include <algorithm>

#include "analysis/dead_code.h"
#include "ir/inline_ptx.h"
#include "schedule/common/queries.h"
#include "schedule/guards/launch_terms.h"
#include "schedule/order/run_ahead.h"
#include "schedule/order/waits.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

constexpr int kSortedTogether = 8;  // values of the second id: few, so that what their programs share stays in L2
constexpr int64_t kMostBlocks = 1 << 16;

using Ids = std::array<Value*, 3>;

class Arithmetic {
 public:
  explicit Arithmetic(Builder builder) : builder(std::move(builder)) {}

  Value* number(int value) { return builder.integer(DType::U32, value); }
  Value* apply(Opcode opcode, Value* a, Value* b) { return builder.binary(opcode, a, b); }

  // Of the user's grid, or of the blocks that are launched.
  Value* special(Opcode opcode, int axis, bool ofBlocks) {
    Attrs attrs{{attr::axis, axis}};
    if (ofBlocks) attrs.emplace_back(attr::ofBlocks, 1);
    return builder.cast(builder.value(opcode, {}, {DType::I32}, attrs), DType::U32);
  }
  Value* extent(int axis) { return special(Opcode::NumPrograms, axis, false); }

  void replace(const std::vector<Op*>& ops, Ids ids) {
    for (Value*& id : ids) id = builder.cast(id, DType::I32);
    for (Op* op : ops) {
      if (op->is(Opcode::ProgramId)) op->result()->replaceWith(ids[op->get(attr::axis)]);
    }
  }

  Builder builder;
};

bool dependsOn(Value* value, const std::function<bool(const Op*)>& isSource) {
  return std::ranges::any_of(dependenciesOf({value}), isSource);
}

// A `while` may be waiting for an earlier program. A printed line, and inline PTX, take the block for the program.
bool countsOnItsBlock(const Op* op) {
  return op->is(Opcode::While) || op->is(Opcode::Print) || seesGrid(*op) ||
         (ordersMemory(*op) && op->hasAny(Reads) && loopAround(*op) && op->result()->isUsed());
}

// Only the first signal of a block counts, so it waits for the last of its programs.
void signalInLastProgram(const std::vector<Op*>& ops, const Op& programs) {
  for (Op* signal : ops) {
    if (!signal->is(Opcode::AdmitLaunch)) continue;
    Builder b = Builder::before(*signal);
    Value* next = b.binary(Opcode::Add, programs.region().argument(0), programs.operand(arg::step));
    Op& branch = b.op(Opcode::If, {b.binary(Opcode::Le, programs.operand(arg::stop), next)});
    for (int arm = 0; arm < 2; ++arm) Builder::atEnd(branch.addRegion(), b.loc).op(Opcode::Yield, {});
    signal->moveBefore(branch.region(0).yield());
  }
}

void guardGrid(const Function& function, LaunchPlan& plan, int axes) {
  const Ranges ranges(function);
  LaunchTerms terms(ranges, plan);
  LaunchTerms::Index count = terms.add({Term::Kind::NumPrograms, 0});
  for (const int axis : {1, 2}) {
    const LaunchTerms::Index extent = terms.add({Term::Kind::NumPrograms, axis});
    if (axis < axes) count = terms.combine(Term::Kind::Mul, count, extent, 32);
    if (axis >= axes) terms.guard(terms.combine(Term::Kind::Sub, terms.number(1, 32), extent, 32));
  }
  terms.guard(count);
  terms.guard(terms.combine(Term::Kind::Add, count, terms.number(kMostBlocks, 32), 32));
}

// A guard holds the grid to 1 along the later axes that the kernel does not ask about, which saves divisions.
void makePersistent(Function& function, int axes) {
  const std::vector<Op*> everything = function.walk(), top = function.body().ops();
  Arithmetic outside(Builder::before(function.body().yield()));
  outside.builder.loc = function.loc;
  Ids extents{};
  Value* count = extents[0] = outside.extent(0);
  for (int axis = 1; axis < axes; ++axis)
    count = outside.apply(Opcode::Mul, count, extents[axis] = outside.extent(axis));
  Op& loop = outside.builder.op(
      Opcode::For, {outside.special(Opcode::ProgramId, 0, true), count, outside.special(Opcode::NumPrograms, 0, true)});
  Block& body = loop.addRegion({count->type});

  Arithmetic inside(Builder::atEnd(body, function.loc));
  Ids ids{body.argument(0), inside.number(0), inside.number(0)};
  for (int axis = 1; axis < axes; ++axis) {
    ids[axis] = inside.apply(Opcode::Div, ids[axis - 1], extents[axis - 1]);
    ids[axis - 1] = inside.apply(Opcode::Sub, ids[axis - 1], inside.apply(Opcode::Mul, ids[axis], extents[axis - 1]));
  }
  inside.replace(everything, ids);
  for (Op* op : top) op->moveTo(body);
  Builder::atEnd(function.body(), function.loc).op(Opcode::Yield, {});
  signalInLastProgram(everything, loop);
}

// Within a band of rows of the grid, goes down the columns from the last.
void startLongestFirst(Function& function) {
  const std::vector<Op*> everything = function.walk();
  Arithmetic a(Builder::atStart(function.body(), function.loc));
  Value *columns = a.extent(0), *row = a.special(Opcode::ProgramId, 1, true);
  Value* rowInBand = a.apply(Opcode::Rem, row, a.number(kSortedTogether));
  Value* firstRow = a.apply(Opcode::Sub, row, rowInBand);
  Value* height = a.apply(Opcode::Min, a.apply(Opcode::Sub, a.extent(1), firstRow), a.number(kSortedTogether));
  Value* inBand = a.apply(Opcode::Add, a.apply(Opcode::Mul, rowInBand, columns), a.special(Opcode::ProgramId, 0, true));
  Value* lastColumn = a.apply(Opcode::Sub, columns, a.number(1));
  a.replace(everything, {a.apply(Opcode::Sub, lastColumn, a.apply(Opcode::Div, inBand, height)),
                         a.apply(Opcode::Add, firstRow, a.apply(Opcode::Rem, inBand, height)),
                         a.special(Opcode::ProgramId, 2, true)});
}

}  // namespace

void orderPrograms(Function& function, Schedule& schedule) {
  const std::vector<Op*> ops = function.walk();
  const bool hasDots = std::ranges::any_of(ops, [](const Op* op) { return isDot(*op); });
  if (!hasProducer(function) || !hasDots) return;
  if (const auto obstacle = std::ranges::find_if(ops, countsOnItsBlock); obstacle != ops.end()) {
    return schedule.note(**obstacle, "programs stay in the grid's order: this may depend on it");
  }

  const auto varies = [](const Op* op) { return op->is(Opcode::ProgramId) || op->hasAny(Reads); };
  const auto isFirstId = [](const Op* op) { return op->is(Opcode::ProgramId) && op->get(attr::axis) == 0; };
  const Op *uneven = nullptr, *growing = nullptr;
  for (Op* loop : ops) {
    if (!loop->is(Opcode::For)) continue;
    if (dependsOn(loop->operand(arg::start), varies) || dependsOn(loop->operand(arg::stop), varies)) uneven = loop;
    if (dependsOn(loop->operand(arg::stop), isFirstId) && !dependsOn(loop->operand(arg::start), varies)) growing = loop;
  }
  if (uneven) schedule.note(*uneven, "not persistent: the loop's length differs between programs");
  if (uneven && !growing) return;

  int axes = 1;
  for (const Op* op : ops) axes = std::max(axes, op->is(Opcode::ProgramId) ? int(op->get(attr::axis)) + 1 : 0);
  guardGrid(function, schedule.launch, growing ? 3 : axes);
  if (growing) {
    schedule.note(*growing, "the longest programs start first");
    startLongestFirst(function);
  } else {
    schedule.note(function.body().yield(), "persistent");
    makePersistent(function, axes);
    schedule.launch.residentBlocks = 1;
  }
  removeDeadCode(function);
}

}  // namespace tegula
