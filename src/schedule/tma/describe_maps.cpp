// Takes the maps that the kernel builds out of the launch plan, where the passes so far have settled their boxes.
//
//   %m = build_map %rows, %columns, %stride {map = 1}    =>    %m = build_map ... {box = [64, 128], element = "u16",
//   ...} copy_in ..., %m {built = 1, map = 1}                       copy_in ..., %m {built = 1}
#include "ir/windows.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

bool isBuilt(const TensorMapPlan& map) { return map.parameter < 0; }

void describe(Op& build, const TensorMapPlan& map) {
  build.set({attr::boxExtents, std::vector<int64_t>(map.box.begin(), map.box.end())});
  build.set({attr::element, std::string(kMapElements[int(map.element())].name)});
  if (map.swizzleBytes > 0) build.set({attr::swizzle, map.swizzleBytes});
  if (map.fillsWithNan) build.set({attr::fillsWithNan, 1});
}

}  // namespace

void describeMaps(Function& function, Schedule& schedule) {
  std::vector<TensorMapPlan>& maps = schedule.launch.maps;
  std::vector<int64_t> numbers;  // among those that stay
  for (int64_t kept = 0; const TensorMapPlan& map : maps) numbers.push_back(isBuilt(map) ? -1 : kept++);
  for (Op* op : function.walk()) {
    if (!op->has(attr::map)) continue;
    const int64_t old = op->get(attr::map);
    if (op->is(Opcode::BuildMap)) describe(*op, maps[old]);
    numbers[old] < 0 ? op->remove(attr::map) : op->set({attr::map, numbers[old]});
  }
  std::erase_if(maps, isBuilt);
}

}  // namespace tegula
