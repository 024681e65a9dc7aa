#include "schedule/grid/neighbours.h"

#include <algorithm>

#include "analysis/dead_code.h"
#include "schedule/common/queries.h"

namespace tegula {

bool isOneBox(const Op& copy, const LaunchPlan& plan) {
  const std::vector<int>& box = plan.maps[copy.get(attr::map)].box;
  const Shape& copied = copy.has(attr::kept) ? copy.get(attr::kept) : copy.operand(arg::buffer)->type.shape;
  return elementCount(Shape(box.begin(), box.end())) >= elementCount(copied);
}

ProgramLoop::ProgramLoop(const Block& role) {
  for (Op* op : role.ops()) {
    if (op->is(Opcode::For)) loop_ = op;
  }
}

ProgramLoop::Recipe ProgramLoop::recipeOf(Op& copy) const {
  Op& holder = ancestorIn(loop_->region(), copy);
  const std::span<Value* const> coordinates = copy.operandsFrom(arg::coordinates);
  Recipe recipe{&holder, inputsOf(Values(coordinates.begin(), coordinates.end()), holder), loop_->region().ops()};
  const std::vector<Op*> needed = dependenciesOf(recipe.inputs);
  std::erase_if(recipe.slice, [&](const Op* each) { return std::ranges::count(needed, each) == 0; });
  return recipe;
}

bool ProgramLoop::canCompare(Op& copy) const {
  const Recipe recipe = recipeOf(copy);
  const auto isComparable = [](const Value* input) {
    return input->type.isScalar() && !input->type.isPointer && !isFloat(input->type.dtype);
  };
  return std::ranges::all_of(recipe.inputs, isComparable) &&
         std::ranges::all_of(recipe.slice, [](const Op* each) { return isRemovable(*each); });
}

bool ProgramLoop::runsAlike(const Op& op) const {
  for (const Op* around = op.parent(); around != loop_; around = around->parent()) {
    const auto differs = [&](Value* bound) { return dependsOnProgram(bound); };
    if (!around->is(Opcode::For) || std::ranges::any_of(std::span(around->operands()).first(3), differs)) return false;
  }
  return op.parent() != loop_;
}

bool ProgramLoop::dependsOnProgram(Value* value) const {
  return std::ranges::count(dependenciesOf({value}), loop_) != 0;
}

// What `holder` takes from the program in order to compute these values.
Values ProgramLoop::inputsOf(const Values& values, const Op& holder) const {
  Values inputs;
  const auto consider = [&](Value* value) {
    if (!holder.defines(*value) && dependsOnProgram(value) && std::ranges::count(inputs, value) == 0)
      inputs.push_back(value);
  };
  std::ranges::for_each(values, consider);
  for (const Op* op : dependenciesOf(values)) {
    if (!holder.contains(*op)) continue;
    std::ranges::for_each(op->operands(), consider);
    for (const Block* region : op->regions()) std::ranges::for_each(region->yield().operands(), consider);
  }
  return inputs;
}

}  // namespace tegula
