#include "cpu/planner.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "cpu/ops.h"
#include "support/bits.h"

namespace tegula::cpu {
namespace {

// Beyond this, computing a value again is cheaper than fetching it from a distant cache.
constexpr size_t kMaxSharedBytes = 256 << 10;

int64_t workOf(const Op& op) {
  constexpr int64_t kOverhead = 32;
  if (op.is(Opcode::Dot)) return op.type().size() * (1 + op.operand(arg::a)->type.shape.back() / 8);
  int64_t elements = 0;
  for (const Value* value : op.operands()) elements = std::max(elements, value->type.size());
  for (const Value* value : op.results()) elements = std::max(elements, value->type.size());
  return kOverhead + elements;
}

Step stepFor(Planner& planner, const Op& op) {
  if (op.hasAny(Scheduled)) throw UserError(op.loc, "the cpu executor runs tile IR, but `$0` is scheduled", op.opcode);
  if (op.hasAny(Composite)) throw UserError(op.loc, "`$0` must be expanded before it can run", op.opcode);
  switch (op.opcode) {
    case Opcode::Const: return planConst(planner, op);
    case Opcode::Arange: return planArange(planner, op);
    case Opcode::ProgramId:
    case Opcode::NumPrograms: return planGridQuery(planner, op);
    case Opcode::Clock: return planClock(planner, op);
    case Opcode::Reshape:
    case Opcode::Bitcast:
    case Opcode::Hint: planner.alias(op.result(), planner.use(op.operand(0))); return {};
    case Opcode::Splat:
    case Opcode::Broadcast: return planBroadcast(planner, op);
    case Opcode::Permute: return planPermute(planner, op);
    case Opcode::Join: return planJoin(planner, op);
    case Opcode::Split: return planSplit(planner, op);
    case Opcode::Slice: return planSlice(planner, op);
    case Opcode::Concat: return planConcat(planner, op);
    case Opcode::Gather: return planGather(planner, op);
    case Opcode::Histogram: return planHistogram(planner, op);
    case Opcode::Load: return planLoad(planner, op);
    case Opcode::Store: return planStore(planner, op);
    case Opcode::Atomic: return planAtomic(planner, op);
    case Opcode::AtomicCas: return planAtomicCas(planner, op);
    case Opcode::Dot: return planDot(planner, op);
    case Opcode::Reduce: return planReduce(planner, op);
    case Opcode::Scan: return planScan(planner, op);
    case Opcode::Map: return planMap(planner, op);
    case Opcode::If: return planIf(planner, op);
    case Opcode::For: return planFor(planner, op);
    case Opcode::While: return planWhile(planner, op);
    case Opcode::Print: return planPrint(planner, op);
    case Opcode::Assert: return planAssert(planner, op);
    case Opcode::Libdevice: return planLibdevice(planner, op);
    case Opcode::Assume:
    case Opcode::AwaitLaunch:
    case Opcode::AdmitLaunch:
    case Opcode::Barrier: return {};  // one thread runs the whole program, in order
    case Opcode::Asm: throw UserError(op.loc, "the cpu executor cannot run inline PTX").help("use the `sim` executor");
    default: return planElementwise(planner, op);
  }
}

}  // namespace

Plan Planner::plan(const Function& function) {
  Planner planner(function);
  planner.plan_.name = function.name;
  for (const Value* parameter : function.parameters()) {
    planner.plan_.parameters.push_back({parameter->name, planner.define(parameter), parameter->type.isPointer});
  }
  planner.plan_.body = planner.block(function.body(), [](const Op&) { return Step(); });
  planner.placeBuffers();
  return std::move(planner.plan_);
}

Buffer Planner::use(const Value* value) {
  const Buffer buffer = buffers_[value->id()];
  lifetimes_[size_t(buffer)].last = clock_;
  return requests_.emplace_back(buffer);
}

Buffers Planner::use(std::span<Value* const> values) {
  Buffers buffers;
  for (const Value* value : values) buffers.push_back(use(value));
  return buffers;
}

Buffer Planner::define(const Value* value) { return buffers_[value->id()] = scratch(bytesOf(value->type)); }

Buffers Planner::define(std::span<Value* const> values) {
  Buffers buffers;
  for (const Value* value : values) buffers.push_back(define(value));
  return buffers;
}

Buffer Planner::scratch(size_t bytes) {
  lifetimes_.push_back({size_t(alignUp(int64_t(bytes), kBufferAlignment)), opStart_, clock_, inPrologue_});
  if (inPrologue_) sharedBytes_ += bytes;
  return requests_.emplace_back(Buffer(lifetimes_.size() - 1));
}

Buffer Planner::defineBound(const Value* value) { return buffers_[value->id()] = scratch(0); }

void Planner::alias(const Value* value, Buffer buffer) { buffers_[value->id()] = buffer; }

Steps Planner::block(const Block& block, const std::function<Step(const Op&)>& finish) {
  const int parentStart = opStart_;
  Steps steps{.work = 1};
  for (const Op* op = block.first(); op != block.last(); op = op->next()) planOp(*op, steps);

  inPrologue_ = false;
  opStart_ = ++clock_;
  if (Step step = finish(block.yield())) steps.list.push_back(std::move(step));
  opStart_ = parentStart;
  return steps;
}

bool Planner::belongsInPrologue(const Op& op) const {
  if (!op.hasAll(Pure) || op.is(Opcode::ProgramId) || !op.regions().empty()) return false;
  if (op.type().isTile() && sharedBytes_ + bytesOf(op.type()) > kMaxSharedBytes) return false;
  return std::ranges::all_of(op.operands(),
                             [&](const Value* value) { return lifetimes_[size_t(buffers_[value->id()])].isShared; });
}

void Planner::planOp(const Op& op, Steps& steps) {
  const int start = opStart_ = ++clock_;
  const size_t firstRequest = requests_.size();
  inPrologue_ = belongsInPrologue(op);
  Steps& home = inPrologue_ ? plan_.prologue : steps;
  if (Step step = stepFor(*this, op)) {
    home.list.push_back(std::move(step));
    home.work += workOf(op);
  }

  // A region may run again, so whatever it takes from outside lives through the whole op.
  for (const Buffer buffer : std::span(requests_).subspan(firstRequest)) {
    Lifetime& lifetime = lifetimes_[size_t(buffer)];
    if (lifetime.first <= start) lifetime.last = clock_;
  }
}

// A buffer takes the place of the latest to die that had its size, which is likely still in the cache.
void Planner::placeBuffers() {
  std::vector<size_t> byBirth(lifetimes_.size());
  std::iota(byBirth.begin(), byBirth.end(), 0);
  std::ranges::stable_sort(byBirth, {}, [&](size_t i) { return lifetimes_[i].first; });

  std::multimap<int, size_t> byDeath;
  std::map<size_t, std::vector<size_t>> vacantBySize;
  plan_.offsets.resize(lifetimes_.size());
  for (const size_t i : byBirth) {
    const Lifetime& lifetime = lifetimes_[i];
    for (auto dead = byDeath.begin(); dead != byDeath.end() && dead->first < lifetime.first;) {
      vacantBySize[lifetimes_[dead->second].bytes].push_back(plan_.offsets[dead->second]);
      dead = byDeath.erase(dead);
    }
    std::vector<size_t>& vacant = vacantBySize[lifetime.bytes];
    if (lifetime.isShared || vacant.empty()) {
      plan_.offsets[i] = std::exchange(plan_.arenaBytes, plan_.arenaBytes + lifetime.bytes);
    } else {
      plan_.offsets[i] = vacant.back();
      vacant.pop_back();
    }
    if (!lifetime.isShared) byDeath.emplace(lifetime.last, i);
  }
}

}  // namespace tegula::cpu
