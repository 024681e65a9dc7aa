// Reductions and scans. Both climb the bits of the axis, wherever the layout has them: in registers, lanes or warps.
#include <algorithm>
#include <utility>

#include "layout/partials.h"
#include "ptx/exchange.h"
#include "ptx/ops.h"
#include "ptx/padding.h"
#include "support/bits.h"

namespace tegula::ptx {
namespace {

constexpr size_t kChainBits = 3;
// With fewer, sharing rows out saves too little to pay for its extra step.
constexpr size_t kLeastSharedBits = 3, kLeastSharedShuffles = 16;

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
    return {transposed(tiles), *type.layout, axisMask(type.shape, int(op.get(attr::axis)))};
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

  // The region's one op, if it treats its two arguments alike.
  const Op* symmetricOp() const {
    const Block& region = op.region();
    const Op* only = region.first();
    const bool isOnly = only->next() == &region.yield() && region.yield().operands() == only->results();
    return isOnly && only->hasAll(Commutes) && std::ranges::is_permutation(only->operands(), region.arguments())
               ? only
               : nullptr;
  }

  // Two lanes get the same result, even where the order decides a tie.
  Tuple combineInOrder(const Tuple& own, const Tuple& peer, Reg peerIsFirst) const {
    if (symmetricOp()) return combine(own, peer);
    const Tuple first = choose(peerIsFirst, peer, own);
    return combine(first, choose(peerIsFirst, own, peer));
  }

  Tuple shuffled(std::string_view mode, Tuple own, Reg lane) const {
    for (Reg& element : own) element = e.shuffle(mode, element, lane);
    return own;
  }

  Tuple peerOf(const Tuple& own, int laneBit) const { return shuffled("bfly", own, word(1 << laneBit)); }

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
    Stage stage = withinWarps(fusesProducts() ? sumsOfProducts() : operands());
    if (stage.axis != 0) stage = withinWarps(acrossWarps(stage, reductionPartials(stage.layout, stage.axis)));
    bindResults(stage.tuples);
  }

 private:
  bool fusesProducts() const {
    const Op *product = op.operand(0)->definedBy(Opcode::Mul), *sum = symmetricOp(), *earlier = op.previous();
    // Dots and control flow may write over the factors' registers.
    const auto isHarmless = [](const Op& each) {
      return each.is(Opcode::DotWait) || each.is(Opcode::RingRelease) || !each.hasAny(Scheduled | Control);
    };
    while (earlier && earlier != product && isHarmless(*earlier)) earlier = earlier->previous();
    return op.get(attr::fused) != 0 && product && product == earlier && product->type().dtype == DType::F32 && sum &&
           sum->is(Opcode::Add) && !op.has(attr::extents);
  }

  // Sums the lowest bits of the axis that are in registers, by chains of FMAs.
  Stage sumsOfProducts() const {
    const Stage stage = operands();
    const Op& product = *op.operand(0)->def();
    Bases chained = bitsOf(stage.axis & maskOf(stage.layout.regs));
    chained.resize(std::min(chained.size(), kChainBits));
    Tuples sums;
    for (const uint32_t start : groupStarts(stage.layout, chained)) {
      const Regs a = groupAt(e[product.operand(0)], stage.layout, start, chained);
      const Regs b = groupAt(e[product.operand(1)], stage.layout, start, chained);
      Reg sum = stage.tuples[registerOf(stage.layout, start)][0];
      for (size_t i = 1; i < a.size(); ++i) sum = e.ptx.pure(Width::B32, "fma.rn.f32 $d, $0, $1, $2;", a[i], b[i], sum);
      sums.push_back({sum});
    }
    return stage.without(maskOf(chained), sums);
  }

  std::string reduxOperation() const {
    const Op* only = symmetricOp();
    if (!only || !e.target.hasWarpReduce || !isInteger(only->type().dtype) || bitWidth(only->type().dtype) != 32)
      return {};
    if (only->is(Opcode::And) || only->is(Opcode::Or) || only->is(Opcode::Xor)) return toText(only->opcode) + ".b32";
    if (!only->is(Opcode::Add) && !only->is(Opcode::Min) && !only->is(Opcode::Max)) return {};
    return format("$0.$1", only->opcode, suffixOf(only->type().dtype));
  }

  Tuple inRegisters(const Stage& stage, uint32_t index, uint32_t bits) const {
    if (bits == 0) return stage.tuples[registerOf(stage.layout, index)];
    const uint32_t top = std::bit_floor(bits);
    const Tuple low = inRegisters(stage, index, bits ^ top);
    const bool skips =
        stage.layout == *op.operand(0)->type.layout && isPadding(op, op.operand(0)->type.shape, index | top);
    return skips ? low : combine(low, inRegisters(stage, index | top, bits ^ top));
  }

  // With many rows, each step leaves half of them to the peer, and in the end each is fetched from the lane that has
  // it.
  Tuples sharedOut(const Tuples& rows, const std::vector<int>& laneBits) const {
    Tuples kept = rows;
    Bases owners;  // for each of a row's low bits, that of the lanes which keep it
    for (const int bit : laneBits) {
      const Reg isSecond = e.threadBit(bit);
      if (kept.size() == 1) {
        kept[0] = combineInOrder(kept[0], peerOf(kept[0], bit), isSecond);
        continue;
      }
      for (size_t i = 0; i < kept.size(); i += 2) {
        const Tuple own = choose(isSecond, kept[i + 1], kept[i]), given = choose(isSecond, kept[i], kept[i + 1]);
        kept[i / 2] = combineInOrder(own, peerOf(given, bit), isSecond);
      }
      kept.resize(kept.size() / 2);
      owners.push_back(1u << bit);
    }
    Bases others = bitsOf(kWarpSize - 1);
    for (uint32_t& basis : others) basis &= ~maskOf(owners);
    Tuples totals;
    for (uint32_t row = 0; row < rows.size(); ++row) {
      const Reg owner = bitXor(e.ptx, e.threadPart(others), word(xorOf(owners, row & lowMask(int(owners.size())))));
      for (Reg& element : totals.emplace_back(kept[row >> owners.size()])) element = e.shuffle("idx", element, owner);
    }
    return totals;
  }

  Tuples inLanes(Tuples rows, const Stage& stage) const {
    std::vector<int> laneBits;
    for (int bit = 0; bit < int(stage.layout.lanes.size()); ++bit) {
      if ((stage.layout.lanes[bit] & stage.axis) != 0) laneBits.push_back(bit);
    }
    const std::string operation = laneBits.size() == stage.layout.lanes.size() ? reduxOperation() : "";
    if (operation.empty() && laneBits.size() >= kLeastSharedBits &&
        rows.size() * laneBits.size() >= kLeastSharedShuffles)
      return sharedOut(rows, laneBits);
    for (Tuple& own : rows) {
      if (operation.empty()) {
        for (const int bit : laneBits) own = combineInOrder(own, peerOf(own, bit), e.threadBit(bit));
      } else {
        const Reg part = std::exchange(own[0], e.ptx.fresh(Width::B32));
        e.ptx.compute("redux.sync.$0 $1, $2, -1;", operation, output(own[0]), part);
      }
    }
    return rows;
  }

  Stage withinWarps(const Stage& stage) const {
    const uint32_t registerBits = stage.axis & maskOf(stage.layout.regs);
    Tuples rows;
    for (const uint32_t start : groupStarts(stage.layout, bitsOf(registerBits))) {
      rows.push_back(inRegisters(stage, start, registerBits));
    }
    return stage.without(stage.axis & ~maskOf(stage.layout.warps), inLanes(rows, stage));
  }
};

// Scans the lowest run of the axis that lies in registers or in lanes, then the totals of those runs, and puts the
// second result before the first. A prefix is a tuple followed by a predicate that says whether it holds anything.
class Scanner : Combiner {
 public:
  using Combiner::Combiner;

  void run() const {
    Tuples results = prefixes(operands(), true);
    for (Tuple& result : results) result.pop_back();
    bindResults(results);
  }

 private:
  bool isReversed() const { return op.get(attr::reverse) != 0; }

  static Tuple asPrefix(Tuple tuple, bool exists) {
    tuple.push_back(truth(exists));
    return tuple;
  }

  Tuple joined(const Tuple& first, const Tuple& second) const {
    if (first.back().is(0) || second.back().is(0)) return first.back().is(0) ? second : first;
    const Tuple both = asPrefix(combine({first.begin(), first.end() - 1}, {second.begin(), second.end() - 1}), true);
    return choose(first.back(), choose(second.back(), both, first), second);
  }

  static uint32_t lowestRun(uint32_t axis, const Bases& holders) {
    const uint32_t elsewhere = axis & ~maskOf(holders);
    return axis & ((elsewhere & -elsewhere) - 1);
  }

  Tuples prefixes(const Stage& stage, bool isInclusive) const {
    Tuples local;
    for (const Tuple& tuple : stage.tuples) local.push_back(asPrefix(tuple, isInclusive));
    if (stage.axis == 0) return local;

    const uint32_t inRegisters = lowestRun(stage.axis, stage.layout.regs);
    const uint32_t inLanes = lowestRun(stage.axis, stage.layout.lanes);
    Tuples outer;
    if (inRegisters != 0) {
      outer = prefixes(stage.without(inRegisters, scanRegisters(stage, inRegisters, local)), false);
    } else {
      outer =
          inLanes != 0 ? prefixes(stage.without(inLanes, scanLanes(stage, inLanes, local)), false) : scanWarps(stage);
    }
    const IndexMap toOuter = IndexMap::dropping(int(stage.layout.regs.size()), registerOf(stage.layout, inRegisters));
    for (size_t i = 0; i < local.size(); ++i) local[i] = joined(outer[toOuter(i)], local[i]);
    return local;
  }

  // These two put what comes earlier in the run before each of `local`, and return the runs' totals.
  Tuples scanRegisters(const Stage& stage, uint32_t run, Tuples& local) const {
    const Bases bits = bitsOf(run);
    Tuples totals;
    for (const uint32_t start : groupStarts(stage.layout, bits)) {
      Tuple total;
      for (uint32_t i = 0; i < 1u << bits.size(); ++i) {
        const int reg = registerOf(stage.layout, start | (xorOf(bits, i) ^ (isReversed() ? run : 0)));
        if (i > 0) local[reg] = joined(asPrefix(total, true), local[reg]);
        total = i > 0 ? combine(total, stage.tuples[reg]) : stage.tuples[reg];
      }
      totals.push_back(total);
    }
    return totals;
  }

  Tuples scanLanes(const Stage& stage, uint32_t run, Tuples& local) const {
    const Bases& lanes = stage.layout.lanes;
    const auto inOrder = std::ranges::search(lanes, bitsOf(run));
    if (isCrowded() && !inOrder.empty())
      return shiftLanes(stage.tuples, int(inOrder.begin() - lanes.begin()), int(inOrder.size()), local);
    Tuples totals = stage.tuples;
    for (const uint32_t bit : bitsOf(run)) {
      const int laneBit = int(std::ranges::find(lanes, bit) - lanes.begin());
      const Reg isLater = bitXor(e.ptx, e.threadBit(laneBit), truth(isReversed()));
      for (size_t i = 0; i < totals.size(); ++i) {
        const Tuple peer = peerOf(totals[i], laneBit);
        local[i] = choose(isLater, joined(asPrefix(peer, true), local[i]), local[i]);
        totals[i] = combineInOrder(totals[i], peer, isLater);
      }
    }
    return totals;
  }

  // The same where the run is `bits` bits of the lane's number, from `lowest` up. It takes two more shuffles, but holds
  // one tuple for each row where a butterfly holds two, and half as many predicates.
  Tuples shiftLanes(Tuples rows, int lowest, int bits, Tuples& local) const {
    const uint32_t run = lowMask(bits) << lowest;
    const Reg lane = e.threadPart(bitsOf(kWarpSize - 1));
    const Reg place = bitXor(e.ptx, bitAnd(e.ptx, lane, word(run)), word(isReversed() ? run : 0));
    const Reg last = bitXor(e.ptx, bitAnd(e.ptx, lane, word(~run)), word(isReversed() ? 0 : run));
    const auto reaches = [&](int distance) { return compare(e.ptx, "ge", false, place, word(distance)); };
    const auto earlierBy = [&](int distance, const Tuple& own) {
      return shuffled(isReversed() ? "down" : "up", own, word(distance));
    };
    for (size_t i = 0; i < rows.size(); ++i) {
      Tuple& own = rows[i];
      for (int distance = 1 << lowest; (distance & run) != 0; distance *= 2)
        own = choose(reaches(distance), combine(earlierBy(distance, own), own), own);
      Tuple earlier = earlierBy(1 << lowest, own);
      earlier.push_back(reaches(1 << lowest));
      local[i] = local[i].back().is(0) ? earlier : asPrefix(own, true);
      own = shuffled("idx", own, last);
    }
    return rows;
  }

  // Whether a thread's part of the operands and all the warps' totals are more than its registers hold. That decides
  // the order of a sum, so it goes by the layout alone, which all variants share.
  bool isCrowded() const {
    const Type& type = op.operand(0)->type;
    const Partials partials = scanPartials(*type.layout, axisMask(type.shape, int(op.get(attr::axis))));
    int words = 0;
    for (const Value* operand : op.operands()) words += int(ceilDiv(byteSize(heldAs(operand->type)), 4));
    const int threads = kWarpSize << type.layout->warps.size();
    const int available = std::min(kRegistersPerMultiprocessor / threads, kRegisterNames);
    return partials.crossWarps() && words * (type.layout->registerCount() + partials.read.registerCount()) > available;
  }

  // Every thread scans all the warps' totals, and keeps its own prefix.
  Tuples scanWarps(const Stage& stage) const {
    const Partials partials = scanPartials(stage.layout, stage.axis);
    Stage all = isCrowded() ? scanInTurn(stage, withPartsInLanes(partials)) : scanAtOnce(stage, partials);
    std::vector<Tile> tiles = transposed(all.tuples);
    for (Tile& tile : tiles) tile = moveWithinWarps(e, tile, all.layout, stage.layout);
    return transposed(tiles);
  }

  Stage scanAtOnce(const Stage& stage, const Partials& partials) const {
    Stage all = acrossWarps(stage, partials);
    all.tuples = prefixes(all, false);
    return all;
  }

  // Reads one total for each lane at a time, and at once drops the prefixes that are other warps'.
  Stage scanInTurn(const Stage& stage, const Partials& partials) const {
    const Layout& read = partials.read;
    std::vector<SharedTile> readers =
        publish(e, e.scratchOf(op), transposed(stage.tuples), typesOf(op.operands()), partials.written, read);
    const uint32_t inLanes = partials.partMask & maskOf(read.lanes), inTurn = partials.partMask & ~inLanes;
    const uint32_t ofWarp = inTurn & maskOf(stage.layout.warps);
    Bases warpParts = stage.layout.warps;
    for (uint32_t& basis : warpParts) basis &= ofWarp;
    Layout kept = read;
    std::erase_if(kept.regs, [&](uint32_t basis) { return (basis & ofWarp) != 0; });
    for (size_t i = 0; i < warpParts.size(); ++i) kept.warps[i] |= warpParts[i];

    const Bases turns = bitsOf(inTurn), columns = groupStarts(read, turns);
    Tuples earlier(columns.size()), results(kept.registerCount());
    for (uint32_t turn = 0; turn < 1u << turns.size(); ++turn) {
      const uint32_t part = xorOf(turns, turn) ^ (isReversed() ? inTurn : 0);
      const Reg isOwn = compare(e.ptx, "eq", false, e.warpPart(warpParts), word(part & ofWarp));
      for (size_t i = 0; i < columns.size(); ++i) {
        Tuple own;
        for (SharedTile& reader : readers) own.push_back(reader.at(columns[i] | part));
        Tuples local{asPrefix(own, false)};
        const Tuple total = asPrefix(scanLanes({{own}, read, inLanes}, inLanes, local)[0], true);
        const Tuple prefix = turn == 0 ? local[0] : joined(earlier[i], local[0]);
        earlier[i] = turn == 0 ? total : joined(earlier[i], total);
        Tuple& result = results[registerOf(kept, columns[i] | part)];
        result = result.empty() ? prefix : choose(isOwn, prefix, result);
      }
    }
    return {results, kept, partials.partMask & ~ofWarp};
  }
};

}  // namespace

void emitReduce(Emitter& e, const Op& op) { Reducer(e, op).run(); }
void emitScan(Emitter& e, const Op& op) { Scanner(e, op).run(); }

}  // namespace tegula::ptx
