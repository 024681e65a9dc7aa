#include "schedule/sliding.h"

#include <algorithm>
#include <cmath>

#include "analysis/tile_forms.h"

namespace tegula {
namespace {

struct Axis {
  Polynomial stride;
  int64_t extent;

  auto coarseness() const { return std::pair(stride.degree(), std::abs(double(stride.terms().rbegin()->second))); }
};

bool divides(const Polynomial& divisor, Polynomial multiple) {
  multiple.takeMultiples(divisor);
  return multiple.isZero();
}

// A step of one row may also be a whole number of rows' lengths, so the coarsest axis that explains it counts.
bool isWholeTiles(const Polynomial& step, std::vector<Axis> axes) {
  std::erase_if(axes, [&](const Axis& axis) { return !divides(axis.stride, step); });
  const auto along = std::ranges::max_element(axes, {}, &Axis::coarseness);
  return along != axes.end() && divides(along->stride * along->extent, step);
}

bool movesByWholeTiles(Value* pointers, const Op& loop) {
  Forms forms;
  const Form address = forms.of(pointers);
  const auto varies = [&](const Polynomial& part) { return forms.atoms.variesIn(loop, part); };
  if (!address.provisos.empty()) return !varies(address.value) && std::ranges::none_of(address.provisos, varies);

  Polynomial offset;
  std::vector<Axis> axes;
  for (const auto& [indices, factor] : address.value.collect(forms.atoms.isIndex())) {
    if (indices.empty()) {
      offset = factor;
    } else if (indices.size() == 1 && !varies(factor)) {
      axes.push_back({factor, forms.atoms[indices[0]].extent});
    } else {
      return false;
    }
  }
  const auto steps = offset.collect([&](int atom) { return varies(Polynomial::ofAtom(atom)); });
  return std::ranges::all_of(steps,
                             [&](const auto& step) { return step.first.empty() || isWholeTiles(step.second, axes); });
}

bool slides(const Op& load, const Op& loop) {
  Value* pointers = load.operand(0);
  const auto writesBack = [&](const Op* user) { return user->hasAny(Writes) && loop.contains(*user); };
  const bool isEdge = load.intAttr("part") < 0;  // of an aligned row, which moves as its body does
  if (!pointers->type.isTile() || !loop.defines(*pointers) || isEdge) return false;
  try {
    return std::ranges::any_of(pointers->users(), writesBack) && !movesByWholeTiles(pointers, loop);
  } catch (const Obstacle&) {
    return true;
  }
}

}  // namespace

bool slidesInPlace(const Op& loop) {
  return std::ranges::any_of(loop.regions(), [&](const Block* region) {
    return std::ranges::any_of(region->walk(), [&](const Op* op) { return op->is(Opcode::Load) && slides(*op, loop); });
  });
}

}  // namespace tegula
