#include "ptx/emit.h"

#include <algorithm>
#include <cctype>

#include "ptx/built_maps.h"
#include "ptx/failure_record.h"
#include "ptx/ops.h"
#include "ptx/version.h"
#include "support/bits.h"

namespace tegula {
namespace ptx {
namespace {

std::string gridName(int64_t axis) { return format("__tegula_grid_$0", axis); }

void emitSpecialRegister(Emitter& e, const Op& op, const char* name) {
  const int64_t axis = op.get(attr::axis);
  const bool isPassed = e.plan.residentBlocks > 0 && op.get(attr::ofBlocks) == 0;
  const Reg value = isPassed ? e.ptx.pure(Width::B32, "ld.param.b32 $d, [$0];", gridName(axis))
                             : e.ptx.pure(Width::B32, "mov.u32 $d, %$0.$1;", name, std::string(1, "xyz"[axis]));
  e.bind(op.result(), {e.ptx.knowing(value, lowMask(31))});
}

void emitSlot(Emitter& e, const Op& op) {
  const Reg offset = multiply(e.ptx, e.scalar(op.operand(arg::index)), word(slotBytes(*op.operand(arg::buffer))));
  e.bind(op.result(), {add(e.ptx, e.scalar(op.operand(arg::buffer)), offset)});
}

// On older GPUs launches never overlap, so there is nothing to do.
void controlLaunches(Emitter& e, const char* action) {
  if (e.target.hasDependentLaunch) e.ptx.effect("griddepcontrol.$0;", action);
}

std::string parameterName(const Value* parameter) { return format("__tegula_parameter_$0", parameter->index()); }

void loadParameters(Emitter& e, const Function& function) {
  for (const Value* parameter : function.parameters()) {
    const DType dtype = heldAs(parameter->type);
    const Regs words = e.packer.freshWords(dtype, 1);
    e.ptx.compute("ld.param.b$0 $1, [$2];", 8 * byteSize(dtype), output(words[0]), parameterName(parameter));
    const uint64_t zeros = lowMask(std::countr_zero(unsigned(function.divisorOf(parameter->index()))));
    e.bind(parameter, {e.ptx.knowing(e.packer.unpack(words, dtype, 1)[0], ~zeros)});
  }
}

std::string signature(const Function& function, const LaunchPlan& plan) {
  std::vector<std::string> parameters;
  for (const Value* parameter : function.parameters()) {
    const Type& type = parameter->type;
    const std::string kind = type.isPointer ? "u64 .ptr .global .align 1" : format("b$0", 8 * type.elementBytes());
    parameters.push_back(format("\n  .param .$0 $1", kind, parameterName(parameter)));
  }
  for (size_t i = 0; i < plan.maps.size(); ++i)
    parameters.push_back(format("\n  .param .align 64 .b8 $0[128]", mapName(int64_t(i))));
  for (int axis = 0; plan.residentBlocks > 0 && axis < 3; ++axis)
    parameters.push_back("\n  .param .b32 " + gridName(axis));
  return join(parameters, ",");
}

}  // namespace

void emitOp(Emitter& e, const Op& op) {
  switch (op.opcode) {
    case Opcode::Const: return e.bind(op.result(), {constantOf(heldAs(op.type()), op.get(attr::bits))});
    case Opcode::Arange: return emitArange(e, op);
    case Opcode::ProgramId: return emitSpecialRegister(e, op, "ctaid");
    case Opcode::NumPrograms: return emitSpecialRegister(e, op, "nctaid");
    // clang-format off
    case Opcode::Splat: case Opcode::Broadcast: case Opcode::Reshape: case Opcode::Permute: case Opcode::Join:
    case Opcode::Split:
      return emitRearrange(e, op);
    case Opcode::Add: case Opcode::Sub: case Opcode::Mul: case Opcode::Div: case Opcode::Rem: case Opcode::MulHigh:
    case Opcode::And: case Opcode::Or: case Opcode::Xor: case Opcode::Shl: case Opcode::Shr: case Opcode::Min:
    case Opcode::Max: case Opcode::Abs: case Opcode::Neg: case Opcode::Fma: case Opcode::DivExact:
    case Opcode::SqrtExact: case Opcode::Round: case Opcode::DivFast: case Opcode::SqrtFast: case Opcode::RsqrtFast:
    case Opcode::Exp2Fast: case Opcode::Log2Fast: case Opcode::Eq: case Opcode::Ne: case Opcode::Le:
    case Opcode::Select: case Opcode::AddPtr:
      return emitArithmetic(e, op);
    // clang-format on
    case Opcode::Lt: return op.has(attr::padding) ? emitPaddingTest(e, op) : emitArithmetic(e, op);
    case Opcode::Move: return emitMove(e, op);
    case Opcode::Cast: return emitCast(e, op);
    case Opcode::Bitcast: return emitBitcast(e, op);
    case Opcode::Hint:
    case Opcode::View: return e.bind(op.result(), e[op.operand(0)]);
    case Opcode::Load: return emitLoad(e, op);
    case Opcode::Store: return emitStore(e, op);
    case Opcode::Atomic:
    case Opcode::AtomicCas: return emitAtomic(e, op);
    case Opcode::Clock: return emitClock(e, op);
    case Opcode::Barrier: return e.barrier();
    case Opcode::AwaitLaunch: return controlLaunches(e, "wait");
    case Opcode::AdmitLaunch: return controlLaunches(e, "launch_dependents");
    case Opcode::Reduce: return emitReduce(e, op);
    case Opcode::Scan: return emitScan(e, op);
    case Opcode::Map: return emitMap(e, op);
    case Opcode::Histogram: return emitHistogram(e, op);
    case Opcode::If: return emitIf(e, op);
    case Opcode::For: return emitFor(e, op);
    case Opcode::While: return emitWhile(e, op);
    case Opcode::Print: return emitPrint(e, op);
    case Opcode::Assert: return emitAssert(e, op);
    case Opcode::Asm: return emitAsm(e, op);
    case Opcode::Convert: return emitConvert(e, op);
    case Opcode::Alloc: return e.bind(op.result(), {e.sharedAddress(op.get(attr::offset))});
    case Opcode::Slot: return emitSlot(e, op);
    case Opcode::ReadShared: return emitReadShared(e, op);
    case Opcode::WriteShared: return emitWriteShared(e, op);
    case Opcode::GatherShared: return emitGather(e, op);
    case Opcode::Prefetch: return emitPrefetch(e, op);
    case Opcode::PrefetchTile: return emitPrefetchTile(e, op);
    case Opcode::CopyAsync: return emitCopyAsync(e, op);
    case Opcode::BuildMap: return emitBuildMap(e, op);
    case Opcode::CopyIn: return emitCopyIn(e, op);
    case Opcode::CopyOut: return emitCopyOut(e, op);
    case Opcode::CopyOutWait: return e.ptx.effect("cp.async.bulk.wait_group$0 0;", op.has(attr::landed) ? "" : ".read");
    case Opcode::Roles: return emitRoles(e, op);
    case Opcode::Mark: return emitMark(e, op);
    case Opcode::Gate: return emitGate(e, op);
    case Opcode::TakeTurn:
    case Opcode::PassTurn: return emitTurn(e, op);
    case Opcode::Ring: return emitRing(e, op);
    case Opcode::RingAcquire: return emitRingAcquire(e, op);
    case Opcode::RingPublish: return emitRingPublish(e, op);
    case Opcode::RingWait: return emitRingWait(e, op);
    case Opcode::RingRelease: return emitRingRelease(e, op);
    case Opcode::DotScalar: return emitDotScalar(e, op);
    case Opcode::DotWarp: return emitDotWarp(e, op);
    case Opcode::DotAsync: return emitDotAsync(e, op);
    case Opcode::DotWait: return e.ptx.effect("wgmma.wait_group.sync.aligned $0;", op.get(attr::pending));
    case Opcode::ProxyFence:
      return e.ptx.effect("fence.proxy.async.$0;", op.has(attr::ofGlobal) ? "global" : "shared::cta");
    case Opcode::Fence: return e.ptx.effect("fence.acq_rel.gpu;");
    case Opcode::Assume:
    case Opcode::Yield: return;
    case Opcode::DescriptorLoad:
    case Opcode::DescriptorStore:
    case Opcode::DescriptorAtomic:
    case Opcode::DotScaled:
    case Opcode::LoadWindow:
    case Opcode::StoreWindow:
    case Opcode::Slice:
    case Opcode::Concat:
    case Opcode::Dot:
    case Opcode::Gather:
    case Opcode::Libdevice: throw UserError(op.loc, "`$0` must be scheduled before it can become PTX", op.opcode);
  }
}

}  // namespace ptx

std::string entryName(const Function& function) {
  std::string name = function.name;
  std::ranges::replace_if(
      name, [](unsigned char letter) { return letter > 127 || std::isalnum(letter) == 0; }, '_');
  constexpr std::string_view kReserved[] = {"WARP_SZ", "function_name", "inlined_at", "vprintf"};
  const bool isTaken =
      name.starts_with("__tegula") || name == kAssertFunction || std::ranges::count(kReserved, name) != 0;
  return isTaken || name.size() < 2 || std::isdigit(name[0]) != 0 ? "kernel_" + name : name;
}

std::string emitPtx(const Function& function, const Target& target, const LaunchPlan& plan, int maxRegisters) {
  ptx::Emitter emitter(function, target, plan);
  if (plan.sharedBytes > 0) emitter.declare(format(".extern .shared .align 1024 .b8 $0[];", ptx::kSharedSymbol));
  ptx::loadParameters(emitter, function);
  ptx::emitWithMaps(emitter, function.body());
  emitter.ptx.effect("ret;");

  const auto [body, files] = emitter.ptx.finish();
  std::string limit = maxRegisters > 0 ? format(".maxnreg $0\n", maxRegisters) : "";
  if (plan.pairsBlocks) limit += ".explicitcluster\n.reqnctapercluster 2, 1, 1\n";
  return format(".version $0\n.target $1\n.address_size 64\n\n$2\n\n.visible .entry $3($4)\n.reqntid $5\n$6{\n$7}\n$8",
                ptx::leastVersion(body, target), target.ptxName, join(emitter.declarations, "\n"), plan.entry,
                ptx::signature(function, plan), plan.threads, limit, body, files);
}

}  // namespace tegula
