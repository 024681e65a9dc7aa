#include "schedule/plan/plan.h"

#include <algorithm>

#include "analysis/effects.h"

namespace tegula {

bool Turn::spansTrips() const {
  const Op* op = first;
  while (op && op != last) op = op->next();
  return op == nullptr;
}

const AccessPlan* Plan::find(const Op& access) const {
  const auto place = access.hasAny(Reads | Writes) ? places_.find(&access) : places_.end();
  return place == places_.end() ? nullptr : &accesses[place->second];
}

AccessPlan& Plan::add(Op& access, Transport transport, int slots) {
  const Type& pointers = pointerOf(access)->type;
  const std::string shape = pointers.isTile() ? join(pointers.shape, "x") + " x " : "";
  places_[&access] = accesses.size();
  return accesses.emplace_back(&access, format("$0 $1$2", access.opcode, shape, pointers.dtype), transport, slots);
}

void Plan::replace(const Op& access, Op& replacement) {
  of(access).op = &replacement;
  places_[&replacement] = places_.at(&access);
  for (Crossing& gate : gates) {
    for (Op** op : {&gate.earlier, &gate.later}) *op = *op == &access ? &replacement : *op;
  }
}

// Every gate of a load waits for every write that has a mark.
bool Plan::waitsAtGate(const Op& load, const Op& write) const {
  return !load.hasAny(Writes) && std::ranges::count(gates, &load, &Crossing::later) != 0 &&
         std::ranges::count(gates, &write, &Crossing::earlier) != 0;
}

void Plan::add(Op& dot, DotUnit unit) {
  const Type& a = dot.operand(arg::a)->type;
  places_[&dot] = dots.size();
  dots.push_back({&dot, format("dot $0x$1 x $2", join(dot.type().shape, "x"), a.shape.back(), a.dtype), unit});
}

LoopPlan& Plan::ofLoop(Op& loop) {
  const auto [place, isNew] = places_.try_emplace(&loop, loops.size());
  return isNew ? loops.emplace_back(&loop) : loops[place->second];
}

void Plan::replaceLoop(const Op& loop, Op& replacement) {
  const size_t place = places_.at(&loop);
  loops[place].op = &replacement;
  places_[&replacement] = place;
}

std::string tmaChoiceOf(const Op& access) {
  return format("$0-by-tma:$1", access.is(Opcode::Load) ? "load" : "store", access.origin);
}

bool Plan::hasProducer() const { return std::ranges::any_of(accesses, &AccessPlan::isProduced); }

int Plan::mostSlots() const { return accesses.empty() ? 0 : std::ranges::max(accesses, {}, &AccessPlan::slots).slots; }

}  // namespace tegula
