// Reductions and scans. Both climb the bits of the axis, wherever the layout has them: in registers, lanes or warps.
#include <algorithm>

#include "layout/partials.h"
#include "ptx/exchange.h"
#include "ptx/ops.h"

namespace tegula::ptx {
namespace {

using Tuple = Regs;                 // one element of each operand
using Tuples = std::vector<Tuple>;  // by register number

// Between a list of tiles and a tile of tuples, either way.
std::vector<Regs> transposed(const std::vector<Regs>& rows) {
  std::vector<Regs> columns(rows[0].size());
  for (const Regs& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) columns[i].push_back(row[i]);
  }
  return columns;
}

// A tile of tuples, and the bits of its index that are still to be combined.
struct Stage {
  Tuples tuples;
  Layout layout;
  uint32_t axis;

  Stage without(uint32_t bits, Tuples combined) const {
    const IndexMap map = IndexMap::dropping(indexBits(layout), bits);
    return {std::move(combined), mapped(layout, map), map(axis)};
  }
};

class Combiner {
 public:
  Combiner(Emitter& e, const Op& op) : e(e), op(op) {}

  Stage operands() const {
    std::vector<Tile> tiles;
    for (const Value* operand : op.operands()) tiles.push_back(e[operand]);
    const Type& type = op.operand(0)->type;
    return {transposed(tiles), *type.layout, axisMask(type.shape, int(op.intAttr("axis")))};
  }

  void bindResults(const Tuples& tuples) const {
    const std::vector<Tile> tiles = transposed(tuples);
    for (size_t i = 0; i < tiles.size(); ++i) e.bind(op.result(i), tiles[i]);
  }

  Tuple combine(Tuple first, const Tuple& second) const {
    first.insert(first.end(), second.begin(), second.end());
    return e.call(op.region(), first);
  }

  Tuple choose(Reg predicate, const Tuple& ifTrue, Tuple ifFalse) const {
    for (size_t i = 0; i < ifFalse.size(); ++i) ifFalse[i] = select(e.ptx, predicate, ifTrue[i], ifFalse[i]);
    return ifFalse;
  }

  Tuple peerOf(Tuple own, int laneBit) const {
    for (Reg& element : own) element = e.shuffle("bfly", element, word(1 << laneBit));
    return own;
  }

  Stage acrossWarps(const Stage& stage, const Partials& partials) const {
    const auto tiles =
        exchange(e, e.scratchOf(op), transposed(stage.tuples), typesOf(op.operands()), partials.written, partials.read);
    return {transposed(tiles), partials.read, partials.partMask};
  }

  Emitter& e;
  const Op& op;
};

class Reducer : Combiner {
 public:
  using Combiner::Combiner;

  void run() const {
    Stage stage = withinWarps(operands());
    if (stage.axis != 0) stage = withinWarps(acrossWarps(stage, reductionPartials(stage.layout, stage.axis)));
    bindResults(stage.tuples);
  }

 private:
  // The region's one op, if it treats its two arguments alike.
  const Op* symmetricOp() const {
    const Block& region = op.region();
    const Op* only = region.first();
    const bool isOnly = only->next() == &region.yield() && region.yield().operands() == only->results();
    return isOnly && only->hasAll(Commutes) && std::ranges::is_permutation(only->operands(), region.arguments())
               ? only
               : nullptr;
  }

  std::string reduxOperation() const {
    const Op* only = symmetricOp();
    if (!only || !e.target.hasAsyncCopy || !isInteger(only->type().dtype) || bitWidth(only->type().dtype) != 32)
      return {};
    if (only->is(Opcode::And) || only->is(Opcode::Or) || only->is(Opcode::Xor)) return toText(only->opcode) + ".b32";
    if (!only->is(Opcode::Add) && !only->is(Opcode::Min) && !only->is(Opcode::Max)) return {};
    return format("$0.$1", only->opcode, suffixOf(only->type().dtype));
  }

  Tuple inRegisters(const Stage& stage, uint32_t index, uint32_t bits) const {
    if (bits == 0) return stage.tuples[registerOf(stage.layout, index)];
    const uint32_t top = std::bit_floor(bits);
    const Tuple low = inRegisters(stage, index, bits ^ top);
    return combine(low, inRegisters(stage, index | top, bits ^ top));
  }

  Tuple inLanes(Tuple own, const Stage& stage) const {
    const Bases& lanes = stage.layout.lanes;
    const auto isReduced = [&](uint32_t basis) { return (basis & stage.axis) != 0; };
    if (const std::string operation = reduxOperation(); !operation.empty() && std::ranges::all_of(lanes, isReduced)) {
      const Reg total = e.ptx.fresh(Width::B32);
      e.ptx.compute("redux.sync.$0 $1, $2, -1;", operation, output(total), own[0]);
      return {total};
    }
    for (int bit = 0; bit < int(lanes.size()); ++bit) {
      if (!isReduced(lanes[bit])) continue;
      const Tuple peer = peerOf(own, bit);
      // Both lanes must get the same result even where the order decides a tie.
      const Reg swaps = symmetricOp() ? truth(false) : e.threadBit(bit);
      const Tuple first = choose(swaps, peer, own);
      own = combine(first, choose(swaps, own, peer));
    }
    return own;
  }

  Stage withinWarps(const Stage& stage) const {
    const uint32_t registerBits = stage.axis & maskOf(stage.layout.regs);
    Tuples totals;
    for (const uint32_t start : groupStarts(stage.layout, bitsOf(registerBits))) {
      totals.push_back(inLanes(inRegisters(stage, start, registerBits), stage));
    }
    return stage.without(stage.axis & ~maskOf(stage.layout.warps), totals);
  }
};

// On the way up, each bit of the axis combines two halves. On the way down, the later half adds the earlier one to
// the prefix of both. A prefix is a tuple followed by a predicate that says whether anything came before at all.
class Scanner : Combiner {
 public:
  using Combiner::Combiner;

  void run() const {
    const Stage stage = operands();
    Tuples results = prefixes(stage);
    for (size_t i = 0; i < results.size(); ++i) results[i] = after(results[i], stage.tuples[i]);
    bindResults(results);
  }

 private:
  bool isReversed() const { return op.intAttr("reverse") != 0; }

  Tuple after(Tuple prefix, const Tuple& element) const {
    const Reg exists = prefix.back();
    prefix.pop_back();
    return exists.is(0) ? element : choose(exists, combine(prefix, element), element);
  }

  Tuple extended(const Tuple& prefix, const Tuple& element) const {
    Tuple longer = after(prefix, element);
    longer.push_back(truth(true));
    return longer;
  }

  Tuples prefixes(const Stage& stage) const {
    const uint32_t bit = stage.axis & -stage.axis;
    if ((bit & maskOf(stage.layout.regs)) != 0) return throughRegisters(stage, bit);
    if ((bit & maskOf(stage.layout.lanes)) != 0) return throughLanes(stage, bit);
    if (bit != 0) return throughWarps(stage);
    Tuple nothing;
    for (const Reg element : stage.tuples[0]) nothing.push_back(constant(element.width, 0));
    nothing.push_back(truth(false));
    return Tuples(stage.tuples.size(), nothing);
  }

  Tuples throughRegisters(const Stage& stage, uint32_t bit) const {
    const int step = registerOf(stage.layout, bit);
    std::vector<int> earlier;
    Tuples totals;
    for (const uint32_t start : groupStarts(stage.layout, {bit})) {
      earlier.push_back(registerOf(stage.layout, isReversed() ? start | bit : start));
      totals.push_back(combine(stage.tuples[earlier.back()], stage.tuples[earlier.back() ^ step]));
    }
    const Tuples outer = prefixes(stage.without(bit, totals));
    Tuples result(stage.tuples.size());
    for (size_t i = 0; i < outer.size(); ++i) {
      result[earlier[i]] = outer[i];
      result[earlier[i] ^ step] = extended(outer[i], stage.tuples[earlier[i]]);
    }
    return result;
  }

  Tuples throughLanes(const Stage& stage, uint32_t bit) const {
    const int laneBit = int(std::ranges::find(stage.layout.lanes, bit) - stage.layout.lanes.begin());
    const Reg isLater = bitXor(e.ptx, e.threadBit(laneBit), truth(isReversed()));
    Tuples peers, totals;
    for (const Tuple& own : stage.tuples) {
      const Tuple& peer = peers.emplace_back(peerOf(own, laneBit));
      const Tuple first = choose(isLater, peer, own);
      totals.push_back(combine(first, choose(isLater, own, peer)));
    }
    Tuples result = prefixes(stage.without(bit, totals));
    for (size_t i = 0; i < result.size(); ++i) result[i] = choose(isLater, extended(result[i], peers[i]), result[i]);
    return result;
  }

  // Every thread scans all the warps' totals, and keeps its own prefix.
  Tuples throughWarps(const Stage& stage) const {
    const Stage all = acrossWarps(stage, scanPartials(stage.layout, stage.axis));
    std::vector<Tile> tiles = transposed(prefixes(all));
    for (Tile& tile : tiles) tile = moveWithinWarps(e, tile, all.layout, stage.layout);
    return transposed(tiles);
  }
};

}  // namespace

void emitReduce(Emitter& e, const Op& op) { Reducer(e, op).run(); }
void emitScan(Emitter& e, const Op& op) { Scanner(e, op).run(); }

}  // namespace tegula::ptx
