#include "schedule/order/early_loads.h"

#include <algorithm>

#include "schedule/common/queries.h"
#include "schedule/order/waits.h"

namespace tegula {
namespace {

// Whether a `for` counts from `a` towards `b`.
Value* comesBefore(const Op& loop, Builder& builder, Value* a, Value* b) {
  const DType compared = integerType(bitWidth(a->type.dtype), true);
  if (loop.get(attr::down) != 0) std::swap(a, b);
  Value* low = builder.cast(a, compared);
  return builder.binary(Opcode::Lt, low, builder.cast(b, compared));
}

// A step of more than one may pass over the stop and wrap, even back into the range.
bool mayWrap(const Op& loop) {
  return loop.is(Opcode::For) && constantInteger(loop.operand(arg::step)) != (loop.get(attr::down) != 0 ? -1 : 1);
}

}  // namespace

TripSlice::TripSlice(Op& loop, size_t operands) : loop_(loop), operands_(operands) {}

const Op* TripSlice::add(Op& load, const std::function<bool(const Op&)>& canRunEarly) {
  Values needed(load.operands().begin(), load.operands().begin() + long(std::min(operands_, load.operands().size())));
  for (const Op* branch = load.parent(); branch != &loop_; branch = branch->parent())
    needed.push_back(branch->operand(arg::condition));
  if (loop_.is(Opcode::While)) needed.push_back(conditionsOf(loop_)[0]);
  if (const Op* obstacle = extend(std::move(needed), canRunEarly)) return obstacle;
  loads_.push_back(&load);
  for (const Op* holder = &load; holder != &loop_; holder = holder->parent()) holders_.insert(holder);
  return nullptr;
}

const Op* TripSlice::extend(Values pending, const std::function<bool(const Op&)>& canRunEarly) {
  std::unordered_set<const Value*> values;
  std::unordered_set<const Op*> ops;
  std::vector<size_t> carried;
  const auto need = [&](const Values& more) { pending.insert(pending.end(), more.begin(), more.end()); };
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (!loop_.defines(*value) || values_.contains(value) || !values.insert(value).second) continue;
    Op& op = value->def() ? *value->def() : *value->block()->parent();
    if (&op == &loop_) {
      const std::optional<Carried> variable = carriedAs(*value);
      if (!variable || std::ranges::count(carried_, variable->index) + std::ranges::count(carried, variable->index) > 0)
        continue;
      carried.push_back(variable->index);
      pending.push_back(variable->next());
      continue;
    }
    if (canRunEarly && !canRunEarly(op)) return &op;
    ops.insert(&op);
    need(conditionsOf(op));
    need(sourcesOf(*value));
    for (const Block* region : op.hasAny(Control) ? std::vector<Block*>{} : op.regions())
      need(region->yield().operands());
  }
  values_.merge(values);
  ops_.merge(ops);
  carried_.insert(carried_.end(), carried.begin(), carried.end());
  return nullptr;
}

std::vector<Op*> TripSlice::ops() const {
  std::vector<Op*> ops = withNested(loop_);
  std::erase_if(ops, [&](const Op* op) { return !needs(*op); });
  return ops;
}

bool TripSlice::isHarmless() const {
  return std::ranges::all_of(ops_, [](const Op* op) { return op->hasAll(Pure) && op->regions().empty(); });
}

Values TripSlice::firstState(Builder& builder) const {
  Values first;
  if (loop_.is(Opcode::For)) first.push_back(loop_.operand(arg::start));
  for (const size_t index : carried_) first.push_back(Carried{loop_, index}.initial());
  if (mayWrap(loop_)) first.push_back(builder.integer(DType::I1, 1));
  return first;
}

Values TripSlice::currentState() const {
  Values current;
  if (loop_.is(Opcode::For)) current.push_back(loop_.region().argument(0));
  for (const size_t index : carried_) current.push_back(Carried{loop_, index}.current());
  return current;
}

Values TripSlice::nextState(Builder& builder, const ValueMap& values) const {
  Values next;
  Value* counter = loop_.is(Opcode::For) ? values(loop_.region().argument(0)) : nullptr;
  if (counter) next.push_back(builder.binary(Opcode::Add, counter, loop_.operand(arg::step)));
  for (const size_t index : carried_) next.push_back(values(Carried{loop_, index}.next()));
  if (mayWrap(loop_)) next.push_back(comesBefore(loop_, builder, counter, next[0]));
  return next;
}

void TripSlice::stopUnless(Value* happens, Builder& builder, const Values& state, Values& next) const {
  if (mayWrap(loop_))
    next.back() = builder.binary(Opcode::And, happens, next.back());
  else
    next[0] = builder.select(happens, next[0], state[0]);
}

Value* TripSlice::happens(Builder& builder, const Values& state) const {
  if (loop_.is(Opcode::For)) {
    Value* isBeforeStop = comesBefore(loop_, builder, state[0], loop_.operand(arg::stop));
    return mayWrap(loop_) ? builder.binary(Opcode::And, isBeforeStop, state.back()) : isBeforeStop;
  }
  ValueMap values = valuesFor(loop_.region(0), state);
  cloneOps(loop_.region(0), builder, values, nullptr);
  return values(conditionsOf(loop_)[0]);
}

ValueMap TripSlice::clone(Builder& builder, const Values& state, const Visitor& visit) const {
  ValueMap values = valuesFor(bodyOf(loop_), state);
  cloneOps(bodyOf(loop_), builder, values, visit);
  return values;
}

ValueMap TripSlice::cloneFlat(Builder& builder, const Values& state) const {
  ValueMap values = valuesFor(bodyOf(loop_), state);
  for (const Op* op : bodyOf(loop_).walk()) {
    if (needs(*op)) builder.clone(*op, values);
  }
  return values;
}

ValueMap TripSlice::valuesFor(const Block& region, const Values& state) const {
  ValueMap values;
  const size_t first = loop_.is(Opcode::For) ? 1 : 0;
  if (first > 0) values.set(region.argument(0), state[0]);
  for (size_t i = 0; i < carried_.size(); ++i) values.set(region.argument(first + carried_[i]), state[first + i]);
  return values;
}

// A branch or an inner loop keeps all its results. Those that the slice does not need are zero, and dead.
void TripSlice::cloneOps(const Block& block, Builder& builder, ValueMap& values, const Visitor& visit) const {
  const auto copies = [&](Builder& b, const Values& originals) {
    Values found;
    for (Value* value : originals) {
      const bool isKnown = !loop_.defines(*value) || values_.contains(value);
      found.push_back(isKnown ? values(value) : b.constant(value->type, 0));
    }
    return found;
  };
  for (Op* op : block.ops()) {
    const bool isVisited = visit && holders_.contains(op);
    if (isVisited && op->is(Opcode::Load)) visit(*op, builder, values);
    if (!op->hasAny(Control)) {
      if (needs(*op)) builder.clone(*op, values);
    } else if (isVisited || needs(*op)) {
      Op& copy = builder.op(op->opcode, copies(builder, op->operands()), typesOf(op->results()), op->attrs());
      copy.origin = op->origin;
      for (const Value* result : op->results()) values.set(result, copy.result(result->index()));
      for (const Block* region : op->regions()) {
        Builder inside = Builder::atEnd(copy.addRegion(typesOf(region->arguments())), op->loc);
        for (const Value* each : region->arguments()) values.set(each, inside.block().argument(each->index()));
        cloneOps(*region, inside, values, visit);
        inside.op(Opcode::Yield, copies(inside, region->yield().operands()));
      }
    }
  }
}

LoopWrites::LoopWrites(Op& loop, Schedule& schedule) : plan_(schedule.plan), overlaps_(schedule.overlaps()) {
  for (const Op* op : withNested(loop)) {
    const auto isAlike = [&](const Op* other) {
      return std::ranges::equal(overlaps_.parametersOf(*op), overlaps_.parametersOf(*other));
    };
    if (ordersMemory(*op)) fences_.push_back(op);
    if (op->hasAny(Writes) && std::ranges::none_of(writes_, isAlike)) writes_.push_back(op);
  }
}

const Op* LoopWrites::obstacleTo(const Op& load) const {
  for (const Op* fence : fences_) {
    if (!mayRunAhead(load, *fence, overlaps_)) return fence;
  }
  const auto write = std::ranges::find_if(writes_, [&](const Op* op) { return !overlaps_.canSeparate(load, *op); });
  return write == writes_.end() ? nullptr : *write;
}

bool LoopWrites::allowsEarly(const Op& op) const {
  if (op.hasAny(Control)) return true;  // a slice takes only what it needs from within
  if (!isRemovable(op) || op.is(Opcode::Dot) || op.is(Opcode::Gather) || op.hasAny(Scheduled)) return false;
  return !op.is(Opcode::Load) || (!plan_.isProduced(op) && !obstacleTo(op));
}

void LoopWrites::guard(const TripSlice& slice) {
  for (const std::vector<Op*>& ops : {slice.loads(), slice.ops()}) {
    for (const Op* op : ops) {
      for (const Op* write : op->is(Opcode::Load) ? writes_ : std::vector<const Op*>{}) overlaps_.separate(*op, *write);
    }
  }
}

}  // namespace tegula
