// Makes moves and, once tiles have layouts, decides how each is done.
#include "schedule/prepare/moves.h"

#include <algorithm>
#include <map>

#include "analysis/dead_code.h"
#include "layout/hardware.h"
#include "schedule/common/queries.h"
#include "schedule/passes.h"
#include "support/bits.h"
#include "target/target.h"

namespace tegula {
namespace {

constexpr int64_t kAnywhere = -1;
constexpr int kMostSourceRegisters =
    256;  // of a converted source, of which those that the move leaves are never loaded

// For each position of the result, that of the source.
using Table = std::vector<int64_t>;

Table tableOf(const Walk& walk) {
  const auto paddedPosition = [](const Shape& shape, int64_t n) {
    int64_t position = 0;
    for (int axis = int(shape.size()); axis-- > 0; n /= shape[axis]) position |= indexAt(shape, axis, n % shape[axis]);
    return position;
  };
  const int64_t available = elementCount(walk.from);
  Table table(elementCount(padded(walk.to)), kAnywhere);
  for (int64_t n = 0, count = elementCount(walk.to); n < count; ++n) {
    int64_t source = walk.start + n * walk.step;
    if (walk.wraps) source %= available;
    if (0 <= source && source < available) table[paddedPosition(walk.to, n)] = paddedPosition(walk.from, source);
  }
  return table;
}

// The same table, as the kernel computes it.
Value* computedTable(Builder& b, const Walk& walk) {
  const Type type{DType::I32, {elementCount(padded(walk.to))}};
  const auto apply = [&](Opcode opcode, Value* x, int64_t n) { return b.binary(opcode, x, b.constant(type, n)); };
  // Takes a number apart into digits of the first radices, and reads those in the second.
  const auto recount = [&](Value* number, const Shape& taken, const Shape& read) {
    Value* sum = number;
    int64_t takenUnit = 1, readUnit = 1;
    for (size_t axis = taken.size(); axis-- > 1;) {
      takenUnit *= taken[axis];
      const int64_t gained = (read[axis] - taken[axis]) * readUnit;  // by each carry out of this digit
      if (gained != 0)
        sum = b.binary(Opcode::Add, sum, apply(Opcode::Mul, apply(Opcode::Div, number, takenUnit), gained));
      readUnit *= read[axis];
    }
    return sum;
  };
  Value* n = recount(b.value(Opcode::Arange, {}, type, {{attr::start, int64_t(0)}}), padded(walk.to), walk.to);
  n = apply(Opcode::Add, apply(Opcode::Mul, n, walk.step), walk.start);
  if (const int64_t available = elementCount(walk.from); walk.wraps && !isPowerOfTwo(available)) {
    n = b.select(apply(Opcode::Lt, n, available), n, apply(Opcode::Sub, n, available));  // a gather wraps at the others
  }
  return recount(n, walk.from, padded(walk.from));
}

// The bit of the source's position that is always this one of the result's, and all that changes with it; or 0.
int64_t imageOf(const Table& table, size_t bit) {
  int64_t image = 0;
  for (size_t i = 0; i < table.size(); ++i) {
    if ((i & bit) == 0 || table[i] == kAnywhere || table[i ^ bit] == kAnywhere) continue;
    const int64_t change = table[i] ^ table[i ^ bit];
    if (!isPowerOfTwo(change) || (image != 0 && change != image)) return 0;
    image = change;
  }
  for (size_t i = 0; i < table.size(); ++i) {
    if (table[i] != kAnywhere && ((table[i] & image) != 0) != ((i & bit) != 0)) return 0;
  }
  return image;
}

// Takes a bit out of the table, unless it makes a difference to more than `image`.
bool fold(Table& table, size_t bit, int64_t image) {
  Table folded(table.size(), kAnywhere);
  for (size_t i = 0; i < table.size(); ++i) {
    if (table[i] == kAnywhere) continue;
    int64_t& entry = folded[i & ~bit];
    if (entry != kAnywhere && entry != (table[i] & ~image)) return false;
    entry = table[i] & ~image;
  }
  table = std::move(folded);
  return true;
}

// In terms of the whole tiles' indices.
struct Bits {
  IndexMap kept;
  uint32_t picked = 0;
  Bases pieces;  // for each value of the picked bits

  Bits(Table table, const Shape& from, const Shape& to, int axis) {
    std::vector<int64_t> axes;
    for (int each = 0; each < to.size(); ++each) axes.push_back(each == axis ? -1 : each);
    kept = IndexMap::ofAxes(to, from, axes);
    Bases pickers;
    for (size_t bit = 1; bit < table.size(); bit *= 2) {
      const int64_t image = imageOf(table, bit);
      if (fold(table, bit, image)) {
        kept.images[std::countr_zero(indexAt(to, axis, int64_t(bit)))] = indexAt(from, axis, image);
      } else {
        pickers.push_back(bit);
      }
    }
    picked = indexAt(to, axis, maskOf(pickers));
    const int64_t any = std::ranges::max(table);
    for (uint32_t i = 0; i < 1u << pickers.size(); ++i) {
      const int64_t piece = table[xorOf(pickers, i)];
      pieces.push_back(indexAt(from, axis, piece == kAnywhere ? any : piece));
    }
  }

  explicit Bits(const Op& move)
      : kept{{move.get(attr::kept).begin(), move.get(attr::kept).end()},
             indexBits(move.operand(arg::source)->type.shape)},
        picked(move.get(attr::picked)),
        pieces(move.get(attr::pieces).begin(), move.get(attr::pieces).end()) {}

  Attrs attrs() const {
    const auto list = [](const Bases& bases) { return std::vector<int64_t>(bases.begin(), bases.end()); };
    return {{attr::kept, list(kept.images)}, {attr::picked, int64_t(picked)}, {attr::pieces, list(pieces)}};
  }

  uint32_t sourceOf(uint32_t index) const { return kept(index) | pieces[registerOf({.regs = bitsOf(picked)}, index)]; }
};

// How many of a thread's first registers hold what were neighbours in the source, and can be loaded at once.
int64_t runOf(const Bits& bits, const Type& result) {
  uint32_t run = 1;
  for (const uint32_t bit : result.layout->regs) {
    if (bit == run && bits.kept(bit) == bit && 2 * run * result.elementBytes() <= kWidestBytes) run *= 2;
  }
  return run;
}

class MovePlacer {
 public:
  void place(Op& move) {
    const Bits bits(move);
    const Layout &to = *move.type().layout, needed = mapped(to, bits.kept);
    const bool picksRegisters = (bits.picked & ~maskOf(to.regs)) == 0;
    if (!picksRegisters ||
        (needed != *move.operand(arg::source)->type.layout && needed.registerCount() > kMostSourceRegisters)) {
      const Attrs attrs{{attr::axis, move.get(attr::axis)}, {attr::run, runOf(bits, move.type())}};
      Value* buffer = inShared(move);
      move.replaceWith(
          Builder::before(move).value(Opcode::GatherShared, {buffer, move.operand(arg::index)}, move.type(), attrs));
      return;
    }
    std::vector<int64_t> registers;
    for (int reg = 0; reg < to.registerCount(); ++reg) {
      registers.push_back(registerOf(needed, bits.sourceOf(xorOf(to.regs, reg))));
    }
    move.replaceWith(Builder::before(move).value(Opcode::Move, {inLayout(move, needed)}, move.type(),
                                                 {{attr::sourceRegisters, registers}}));
  }

 private:
  // The moves of one block share what they make of a source.
  Value* known(const Op& move, const Layout& layout) {
    if (*move.operand(arg::source)->type.layout == layout) return move.operand(arg::source);
    for (Value* version : versions_[move.operand(arg::source)->id()]) {
      if (version->block() == move.block() && *version->type.layout == layout) return version;
    }
    return nullptr;
  }

  Value* inLayout(Op& move, const Layout& layout) {
    if (Value* version = known(move, layout)) return version;
    Value* source = move.operand(arg::source);
    return versions_[source->id()].emplace_back(
        Builder::before(move).value(Opcode::Convert, {source}, source->type.withLayout(layout)));
  }

  Value* inShared(Op& move) {
    Value* source = move.operand(arg::source);
    Type type = source->type.withLayout(rowMajor(source->type.shape));
    if (Value* version = known(move, *type.layout)) return version;
    type.slots = 1;
    Builder builder = Builder::before(move);
    Value* buffer = builder.value(Opcode::Alloc, {}, type);
    builder.op(Opcode::WriteShared, {buffer, source});
    return versions_[source->id()].emplace_back(buffer);
  }

  std::map<int, Values> versions_;  // by source
};

}  // namespace

Shape padded(Shape shape) {
  for (int64_t& extent : shape) extent = int64_t(1) << log2Ceil(extent);
  return shape;
}

Value* moveAlong(Builder& builder, Value* tile, int axis, const Walk& walk) {
  const Table table = tableOf(walk);
  const Shape from = tile->type.shape;
  Shape to = from, line(from.size(), 1);
  line[axis] = to[axis] = int64_t(table.size());
  if (const Op* splat = tile->definedBy(Opcode::Splat)) return builder.splat(splat->operand(0), to);
  if (from[axis] == 1) return builder.broadcast(tile, to);
  const Bits bits(table, from, to, axis);
  if (from == to && bits.kept == IndexMap::identity(indexBits(to))) return tile;

  Value* index = builder.broadcast(builder.reshape(computedTable(builder, walk), line), to);
  Attrs attrs = bits.attrs();
  attrs.emplace_back(attr::axis, int64_t(axis));
  return builder.value(Opcode::Move, {tile, index}, tile->type.withShape(to), attrs);
}

IndexMap likelySourceMap(const Op& move) {
  const Bits bits(move);
  IndexMap map = bits.kept;
  const Bases left = bitsOf(uint32_t(lowMask(map.targetBits)) & ~maskOf(map.images)), picked = bitsOf(bits.picked);
  for (size_t i = 0; i < std::min(left.size(), picked.size()); ++i) map.images[std::countr_zero(picked[i])] = left[i];
  return map;
}

// A move is free where its elements stay in their threads. Otherwise its source is converted so that they do, or, if
// threads would each pick another piece, it is a gather through shared memory.
void placeMoves(Function& function, Schedule&) {
  std::vector<Op*> moves = function.walk();
  std::erase_if(moves, [](const Op* op) { return !op->is(Opcode::Move); });
  MovePlacer placer;
  for (Op* move : moves) placer.place(*move);
  if (!moves.empty()) removeDeadCode(function);
}

}  // namespace tegula
