#include "schedule/passes.h"

#include <algorithm>

#include "ir/ir.h"

namespace tegula {

int blocksWithin(int sharedBytes, const Target& target) {
  constexpr int kMostBlocks = 4;
  int blocks = kMostBlocks;
  while (blocks > 1 && sharedBytes > sharedBytesFor(blocks, target)) --blocks;
  return blocks;
}

bool Schedule::considers(std::string_view choice) {
  pass = choice;
  return allows(std::string(choice));
}

int Schedule::stagesOf(const Op& loop) const {
  return int(std::min<int64_t>(loop.has(attr::stages) ? loop.get(attr::stages) : numStages, stageLimit));
}

void Schedule::note(const Op& op, std::string text, std::string advice) {
  launch.remarks.push_back(
      {std::string(pass), op.loc ? op.loc->file : "", op.loc ? op.loc->line : 0, std::move(text), std::move(advice)});
}

void Schedule::setBox(const Op& window, const Shape& box) {
  TensorMapPlan& map = launch.maps[window.get(attr::map)];
  for (const int64_t axis : window.get(attr::axes)) map.box.push_back(axis < 0 ? 1 : int(box[axis]));
  const int rowBytes = map.box[0] * map.elementBytes;
  map.swizzleBytes = elementCount(box) > map.box[0] && rowBytes > 16 ? rowBytes : 0;
}

}  // namespace tegula
