// Shape ops. Layouts were chosen so that each thread has what it needs, so these only rename registers.
#include <algorithm>

#include "ir/index_map.h"
#include "ptx/ops.h"

namespace tegula::ptx {

void emitArange(Emitter& e, const Op& op) {
  Tile tile = e.coordinates(*op.type().layout, op.type().shape, 0);
  for (Reg& element : tile) element = element.plus(op.intAttr("start"));
  e.bind(op.result(), tile);
}

void emitRearrange(Emitter& e, const Op& op) {
  const Layout &from = e.layoutOf(op.operand(0)), &to = e.layoutOf(op.result());
  const IndexMap source = sourceMap(op);
  const Bases threads = threadBases(to);
  const size_t joiningThreadBit = std::ranges::find(threads, 1) - threads.begin();

  for (const Value* result : op.results()) {
    Tile tile;
    for (const uint32_t index : groupStarts(to, {})) {
      const int reg = registerOf(from, source(index) | result->index());
      if (!op.is(Opcode::Join)) {
        tile.push_back(e[op.operand(0)][reg]);
      } else if (joiningThreadBit == threads.size()) {
        tile.push_back(e[op.operand(index & 1)][reg]);
      } else {
        tile.push_back(select(e.ptx, e.threadBit(int(joiningThreadBit)), e[op.operand(1)][reg], e[op.operand(0)][reg]));
      }
    }
    e.bind(result, tile);
  }
}

}  // namespace tegula::ptx
