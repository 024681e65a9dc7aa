// Gives each dot to the unit that the plan names, and puts in shared memory the operands that are read from there.
//
//   %k = load %p                   %k = load %p
//   %t = permute %k        =>      %buffer = alloc
//   %s = dot %q, %t, %z            write_shared %buffer, %k
//                                  %t = view %buffer
//                                  %s = dot_async %q, %t, %z
//
// A buffer keeps the order that its tile has in global memory where the unit can read that, so that the pipeliner
// can copy straight into it. The source of a gather is staged the same way.
//
// mma.sync takes its operands from registers. Where a loop has too few to keep one, that stays in a buffer too, and
// each trip reads it again.
#include <algorithm>
#include <map>
#include <numeric>

#include "analysis/dead_code.h"
#include "ir/builder.h"
#include "layout/hardware.h"
#include "schedule/common/buffers.h"
#include "schedule/common/global_access.h"
#include "schedule/common/queries.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

// A tile, as a permutation of the value that it was made from.
struct Source {
  Value* tile;
  std::vector<int64_t> order;

  explicit Source(Value* value) : tile(value), order(value->type.rank()) {
    std::iota(order.begin(), order.end(), 0);
    for (const Op* permute; (permute = tile->definedBy(Opcode::Permute)); tile = permute->operand(0)) {
      for (int64_t& axis : order) axis = permute->get(attr::order)[axis];
    }
  }

  bool isPermuted() const { return !std::ranges::is_sorted(order); }
};

bool isOutsideLoopOf(const Value& value, const Op& user) {
  return loopAround(user) && !loopAround(user)->defines(value);
}

bool isLoaded(const Value& tile) { return tile.definedBy(Opcode::Load) || tile.definedBy(Opcode::LoadWindow); }

class Stager {
 public:
  Stager(Function& function, const Schedule& schedule) : schedule_(schedule), alignment_(function) {}

  void stageDot(Op& dot) {
    if (dot.type().dtype == DType::F16) accumulateInFloat32(dot);
    dot.opcode = opcodeOf(dot);
    if (dot.is(Opcode::DotWarp)) return schedule_.target.hasAsyncCopy ? void() : stageLoaded(dot);
    for (const DotSide side : {DotSide::A, DotSide::B}) {
      Value* operand = dot.operand(int(side));
      if (dot.is(Opcode::DotScalar)) operand = widened(operand, dot);
      const Source source(operand);
      const int depth = int(source.order[depthAxis(side, operand->type.shape)]);
      const int natural = naturalAxis(source.tile);
      const bool readable = dot.is(Opcode::DotScalar) || natural == depth || canTranspose(source.tile->type, natural);
      if (dot.is(Opcode::DotAsync) && side == DotSide::A && staysInRegisters(source, readable, dot)) continue;
      dot.setOperand(int(side), stage(source, readable ? natural : depth, dot));
    }
  }

  // What the loop loads is also read only at its dot, or it would take the registers that have just been freed. Those
  // reads come first: they may have to wait, and ptxas moves no read down past a wait.
  void relieve(const DotPlan& plan) {
    Op& dot = *plan.op;
    stageLoaded(dot);
    for (const DotSide side : plan.sharedOperands) {
      Value* operand = dot.operand(int(side));
      const Source source(operand);
      const int depth = int(source.order[depthAxis(side, operand->type.shape)]), natural = naturalAxis(source.tile);
      readOperand(dot, int(side), stage(source, canTranspose(source.tile->type, natural) ? natural : depth, dot));
    }
  }

  void stageGather(Op& gather) {
    Value* source = gather.operand(arg::source);
    gather.opcode = Opcode::GatherShared;
    gather.setOperand(arg::source, write(source, rowMajor(source->type.shape), gather));
  }

 private:
  Opcode opcodeOf(const Op& dot) const {
    const DotUnit unit = schedule_.plan.ofDot(dot).unit;
    if (unit == DotUnit::Fma) return Opcode::DotScalar;
    return unit == DotUnit::WarpgroupMma ? Opcode::DotAsync : Opcode::DotWarp;
  }

  // Where no copy reaches shared memory by itself, a load's registers are then soon free for the next.
  void stageLoaded(Op& dot) {
    Values buffers;
    for (const DotSide side : {DotSide::A, DotSide::B}) {
      const Source source(dot.operand(int(side)));
      const bool isStreamed = isLoaded(*source.tile) && !isOutsideLoopOf(*source.tile, dot);
      buffers.push_back(isStreamed && loopAround(dot) ? stage(source, naturalAxis(source.tile), dot) : nullptr);
    }
    for (size_t i = 0; i < buffers.size(); ++i) {
      if (buffers[i]) readOperand(dot, i, buffers[i]);
    }
  }

  static void readOperand(Op& dot, size_t index, Value* buffer) {
    dot.setOperand(index, Builder::before(dot).value(Opcode::ReadShared, {buffer}, dot.operand(index)->type));
  }

  static void accumulateInFloat32(Op& dot) {
    dot.setOperand(arg::acc, Builder::before(dot).cast(dot.operand(arg::acc), DType::F32));
    const Type narrow = dot.type();
    dot.result()->type = narrow.withDType(DType::F32);
    Op& cast = Builder::after(dot).op(Opcode::Cast, {}, {narrow});
    dot.result()->replaceWith(cast.result());
    cast.addOperand(dot.result());
  }

  // In the accumulator's type, with no more precision than the tensor cores would have read. A bf16 is widened as it is
  // read, which takes only a shift.
  static Value* widened(Value* operand, Op& dot) {
    if (operand->type.dtype == DType::BF16) return operand;
    Builder builder = Builder::before(dot);
    if (operand->type.dtype != DType::F32 || dot.get(attr::tf32) == 0) return builder.cast(operand, dot.type().dtype);
    const Type bits = operand->type.withDType(DType::U32);
    Value* kept = builder.binary(Opcode::And, builder.value(Opcode::Bitcast, {operand}, bits),
                                 builder.constant(bits, 0xFFFFE000));
    return builder.value(Opcode::Bitcast, {kept}, operand->type);
  }

  int naturalAxis(const Value* tile) const {
    if (const Op* window = tile->definedBy(Opcode::LoadWindow)) return contiguousAxis(*window);
    const Op* load = tile->definedBy(Opcode::Load);
    return load ? GlobalAccess(*load, alignment_).axis() : tile->type.rank() - 1;
  }

  static bool canTranspose(const Type& type, int axis) {
    return type.elementBytes() == 2 && type.shape[axis] * 2 >= kMmaDepthBytes;
  }

  // A computed A is used from where it is. One that a loop keeps would hold registers throughout, and ptxas 13.0 is
  // known to give those away while they are live. One that a loop carries makes it serialize the dots.
  static bool staysInRegisters(const Source& source, bool readable, const Op& dot) {
    if (!source.tile->def() || isOutsideLoopOf(*source.tile, dot)) return false;
    return isLoaded(*source.tile) ? !readable : !source.isPermuted();
  }

  Value* stage(const Source& source, int axis, Op& user) {
    const Type& type = source.tile->type;
    Value*& buffer = buffers_[{source.tile->id(), axis}];
    if (!buffer) buffer = write(source.tile, swizzled(type.shape, axis, type.elementBytes()), user);
    return source.isPermuted() ? viewOf(Builder::before(user), buffer, source.order) : buffer;
  }

  // As late as can be without entering a loop or a branch, so that the loads before it overlap.
  static Value* write(Value* tile, const Layout& layout, Op& user) {
    Builder builder = Builder::before(ancestorIn(*tile->block(), user));
    builder.loc = user.loc;
    Type type = tile->type.withLayout(layout);
    type.slots = 1;
    Value* buffer = builder.value(Opcode::Alloc, {}, type);
    builder.op(Opcode::WriteShared, {buffer, tile});
    return buffer;
  }

  const Schedule& schedule_;
  const Alignment alignment_;
  std::map<std::pair<int, int>, Value*> buffers_;  // by tile and axis
};

}  // namespace

void stageOperands(Function& function, Schedule& schedule) {
  Stager stager(function, schedule);
  for (Op* op : function.walk()) {
    if (op->is(Opcode::Dot)) stager.stageDot(*op);
    if (op->is(Opcode::Gather)) stager.stageGather(*op);
  }
  for (const DotPlan& dot : schedule.plan.dots) {
    if (dot.isCrowded && dot.op->block()) stager.relieve(dot);
  }
  removeDeadCode(function);
}

}  // namespace tegula
