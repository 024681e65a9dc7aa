// Moves rows of any length and alignment in wide accesses, by choosing which thread takes which element.
//
// Where all tiles have one shape and meet only elementwise and in reductions, that choice is free. The range moves on
// by the few elements that lie before the first aligned address, so that each thread's neighbours are an aligned
// vector. Two vectors are left that no wide access can serve: the last, which wraps round to those first elements, and
// the one in which the mask ends. They are switched off, and their elements form a second, small tile: the edge.
//
//   index    0 1 2 | 3 4 5 6 | 7 8 9 10 | 11 12 13 14 | 15       in vectors of 4, with a mask that ends at 13
//   body           | 3 4 5 6 | 7 8 9 10 |  -  -  -  - | - - - -
//   edge                                  11 12 13 14   15 0 1 2
//
// Each op then runs on both tiles, and exactly the same bytes are accessed. A reduction first combines each vector,
// and puts the edge's two results in the places of those that are off, so that it needs no neutral element. A load
// that starts elsewhere in its vectors, a stray, is dealt out with the row but stays narrow.
//
// A sum of floats must not depend on where its row starts. With the edge's elements put back, the tile is the row
// turned round by a few places. Adding its upper half to its lower gives the row's own such sums, turned by as many.
// So it is halved until each thread has one vector, turned to a fixed place through shared memory, and only then
// summed.
#include <algorithm>
#include <unordered_set>

#include "analysis/dead_code.h"
#include "analysis/tile_forms.h"
#include "layout/hardware.h"
#include "schedule/common/global_access.h"
#include "schedule/common/queries.h"
#include "schedule/guards/launch_terms.h"
#include "schedule/passes.h"
#include "schedule/prepare/flatten_rows.h"
#include "schedule/prepare/row_shape.h"
#include "support/bits.h"

namespace tegula {
namespace {

constexpr int kNarrowestVector = 4;
constexpr const char* kAlike = "align-rows:alike";
constexpr int64_t kFewestElements = 8;  // for each thread, which gets one more
constexpr int kSparePassesOfCache = 4;

bool isAccess(const Op& op) {
  return (op.is(Opcode::Load) || op.is(Opcode::Store)) && op.operand(arg::pointer)->type.isTile();
}

// Whether it takes or gives a tile of this shape.
bool touches(const Op& op, const Shape& shape) {
  const auto hasShape = [&](const Value* value) { return value->type.shape == shape; };
  return std::ranges::any_of(op.operands(), hasShape) || std::ranges::any_of(op.results(), hasShape);
}

// The vectors that are off compute on whatever they hold, which the loops of a map might not survive.
bool ignoresPlaces(const Op& op) {
  if (isAccess(op)) return op.is(Opcode::Store) || isRemovable(op);
  if (op.is(Opcode::Reduce))
    return !roundsAsItCombines(op) || (op.region().ops().size() == 2 && op.region().first()->hasAll(Commutes));
  return op.is(Opcode::Arange) || op.is(Opcode::Splat) || op.hasAny(Control) ||
         (op.hasAll(Pure | Elementwise) && op.regions().empty());
}

// Whether `op` is `place`, or comes after it in the same block, or lies within such an op.
bool isReachedThrough(const Op& place, const Op& op) {
  const Op* holder = &op;
  while (holder && holder->block() != place.block()) holder = holder->parent();
  while (holder && holder != &place) holder = holder->previous();
  return holder != nullptr;
}

Op& firstPlaceWith(const Value& value) { return value.def() ? *value.def()->next() : *value.block()->first(); }

// The first op before which all of the shape's scalars are known.
Op& placeFor(const RowShape& shape, const Function& function) {
  Op* place = function.body().first();
  for (const Residue* residue : {&shape.start, &shape.end}) {
    for (const Residue::Addend& addend : residue->addends) {
      Op& own = firstPlaceWith(*addend.value);
      if (isReachedThrough(own, *place)) continue;
      if (!isReachedThrough(*place, own)) throw Obstacle{"its start and its end are computed in different branches"};
      place = &own;
    }
  }
  return *place;
}

// Makes `sum` take a row that is turned by `head` places, in an order that does not depend on that.
void sumInFixedOrder(Builder& b, Op& sum, Value* row, Value* head, int width, int threads) {
  while (row->type.size() > int64_t(width) * threads) {
    const int64_t half = row->type.size() / 2;
    Op& step = b.op(Opcode::Reduce, {b.reshape(row, {2, half})}, {row->type.withShape({half})}, {{attr::axis, 0}});
    ValueMap unchanged;
    Builder::cloneRegion(sum.region(), step, unchanged);
    row = step.result();
  }
  // Turning it on to a whole vector, less one, only adds to each index, so that few of them can wrap.
  const Type index{DType::I32, row->type.shape};
  Value* rest = b.binary(Opcode::Xor, head, b.integer(DType::I32, width - 1));
  Value* moved =
      b.binary(Opcode::Add, b.value(Opcode::Arange, {}, index, {{attr::start, 0}}), b.splat(rest, index.shape));
  Value* places = b.binary(Opcode::And, moved, b.constant(index, index.size() - 1));
  sum.setOperand(0, b.value(Opcode::Gather, {row, places}, row->type, {{attr::axis, 0}}));
}

class Aligner {
 public:
  // Only a reduction needs copies of the edge in all warps. Otherwise it is padded, so that no thread holds a copy.
  Aligner(int64_t extent, int width, int threads, bool reduces)
      : body_{extent}, edge_{reduces ? 2 * width : threads}, width_(width), threads_(threads), reduces_(reduces) {}

  // `ops` are all that touch the shape, in order. Without `turns`, only their sums change, to the order that they have
  // with it.
  void run(const std::vector<Op*>& ops, const RowShape& shape, Op& place, bool turns) {
    std::vector<Op*> earlier = ops;
    std::erase_if(earlier, [&](const Op* op) { return isReachedThrough(place, *op); });
    for (const Op* op : earlier) {
      if (!op->hasAll(Pure) || op->is(Opcode::Reduce) || !isReachedThrough(*op, place))
        throw Obstacle{"its start or its end changes while a tile is in use"};
    }
    for (Op* op : ops) {
      if (!roundsAsItCombines(*op)) continue;
      op->remove(attr::extents);
      op->remove(attr::fused);
      if (Builder b = Builder::before(*op); !turns)
        sumInFixedOrder(b, *op, op->operand(0), b.integer(DType::I32, 0), width_, threads_);
    }
    if (!turns) return;
    divide(Builder::before(place), shape);
    for (Op* op : earlier) op->moveBefore(place);
    mendsLoads_ =
        std::ranges::count(ops, Opcode::Load, &Op::opcode) < std::ranges::count(ops, Opcode::Reduce, &Op::opcode) &&
        std::ranges::any_of(ops, [](const Op* op) { return roundsAsItCombines(*op); });
    strays_ = shape.strays;
    for (Op* op : ops) rewrite(*op);
  }

 private:
  static Value* lowBitsOf(Builder& b, const Residue& residue) {
    Value* sum = b.integer(DType::I32, int32_t(residue.constant));
    for (auto [value, isNegated] : residue.addends) {
      if (value->type.isPointer) {
        Value* unit = b.integer(DType::U64, log2Ceil(byteSize(value->type.dtype)));
        value = b.binary(Opcode::Shr, b.value(Opcode::Bitcast, {value}, {DType::U64}), unit);
      }
      sum = b.binary(isNegated ? Opcode::Sub : Opcode::Add, sum, b.cast(value, DType::I32));
    }
    return sum;
  }

  void divide(Builder b, const RowShape& shape) {
    const int64_t extent = body_[0], vectors = extent / width_, inTwo = 2 * int64_t(width_);
    const auto number = [&](int64_t value) { return b.integer(DType::I32, value); };
    const auto range = [&](const Shape& of) {
      return b.value(Opcode::Arange, {}, {DType::I32, of}, {{attr::start, 0}});
    };
    const auto with = [&](Opcode opcode, Value* a, Value* scalar) {
      return b.binary(opcode, a, b.splat(scalar, a->type.shape));
    };
    Value* head = head_ =
        with(Opcode::And, with(Opcode::Sub, number(0), lowBitsOf(b, shape.start)), number(width_ - 1));
    Value* tail = with(Opcode::And, with(Opcode::Sub, lowBitsOf(b, shape.end), head), number(extent - width_));
    tail = with(Opcode::Min, tail, number(extent - inTwo));  // any other vector will do, if it ends in the last
    bodyIndex_ = with(Opcode::Add, range(body_), head);

    Value* inEdge = range(edge_);
    Value* moved = b.select(with(Opcode::Lt, inEdge, number(width_)), b.splat(tail, edge_),
                            b.splat(number(extent - inTwo), edge_));
    edgeIndex_ = with(Opcode::And, with(Opcode::Add, b.binary(Opcode::Add, inEdge, moved), head), number(extent - 1));

    edgeMask_ = with(Opcode::Lt, inEdge, number(inTwo));

    Value* firsts = with(Opcode::Mul, range({vectors}), number(width_));
    isOn_ = {with(Opcode::Ne, firsts, tail), with(Opcode::Lt, range({vectors}), number(vectors - 1))};
    isOn_[1]->def()->set({attr::padding, 1});  // so that it is constant in all registers but the last
    Value* both = b.reshape(b.binary(Opcode::And, isOn_[0], isOn_[1]), {vectors, 1});
    bodyMask_ = b.reshape(b.broadcast(both, {vectors, width_}), body_);
  }

  void rewrite(Op& op) {
    op.remove(attr::extents);  // it no longer fills whole registers
    op.remove(attr::padding);
    if (op.is(Opcode::Arange)) return rewriteRange(op);
    if (op.is(Opcode::Hint)) return op.replaceWith(op.operand(0));  // what it promises of runs no longer holds
    if (op.is(Opcode::Reduce)) return roundsAsItCombines(op) ? rewriteSum(op) : rewriteReduction(op);
    if (op.hasAny(Control)) return rewriteControl(op);
    Builder b = Builder::after(op);
    Op& copy = b.clone(op, edges_);
    for (Value* result : copy.results()) result->type.shape = edge_;
    if (!isAccess(op)) {
      if (areWhole(op.operands())) whole_.insert(op.results().begin(), op.results().end());
      return;
    }
    addMask(op, bodyMask_);
    if (!reduces_) addMask(copy, edgeMask_);
    if (std::ranges::count(strays_, &op) != 0) return loadAcrossVectors(op);
    const DType dtype = op.operand(arg::pointer)->type.dtype;
    op.set({attr::axis, 0});
    op.set({attr::width, vectorBytes(dtype, width_) / byteSize(dtype)});
    // The {part} names the pointers, and is negative for the edge. Barriers need not order what cannot overlap.
    op.set({attr::rowPart, op.operand(arg::pointer)->id() + 1});
    copy.set({attr::rowPart, -op.get(attr::rowPart)});
    if (mendsLoads_ && op.is(Opcode::Load)) mend(Builder::after(copy), op.result());
  }

  // Putting the edge back once, as it is loaded, spares each reduction from doing so.
  void mend(Builder b, Value* loaded) {
    const std::vector<Op*> users = loaded->users();
    Value* mended = withEdge(b, loaded);
    for (Op* user : users)
      user->setOperand(std::ranges::find(user->operands(), loaded) - user->operands().begin(), mended);
    edges_.set(mended, edges_(loaded));
    whole_.insert(mended);
  }

  bool areWhole(const Values& values) const {
    return std::ranges::all_of(values,
                               [&](const Value* value) { return value->type.isScalar() || whole_.contains(value); });
  }

  // Each thread loads its own vectors, one element at a time. Left to choose, the load would draw the whole row through
  // shared memory into a layout in which it is coalesced.
  void loadAcrossVectors(Op& load) {
    const Shape vectors{body_[0] / width_, width_};
    for (size_t i = 0; i < load.operands().size(); ++i)
      load.setOperand(i, Builder::before(load).reshape(load.operand(i), vectors));
    load.set({attr::axis, 0});
    Op& row = Builder::after(load).op(Opcode::Reshape, {}, {load.type()});
    edges_.set(row.result(), edges_(load.result()));
    load.result()->replaceWith(row.result());
    load.result()->type.shape = vectors;
    row.addOperand(load.result());
  }

  void rewriteRange(Op& op) {
    Builder b = Builder::before(op);
    const auto from = [&](Value* index) {
      return op.get(attr::start) == 0 ? index
                                      : b.binary(Opcode::Add, index, b.constant(index->type, op.get(attr::start)));
    };
    Value* body = from(bodyIndex_);
    edges_.set(body, from(edgeIndex_));
    op.replaceWith(body);
  }

  static void addMask(Op& access, Value* mask) {
    const size_t at = access.is(Opcode::Load) ? 1 : 2;
    if (!access.optionalOperand(at)) return access.addOperand(mask);
    access.setOperand(at, Builder::before(access).binary(Opcode::And, access.operand(at), mask));
  }

  void rewriteControl(Op& op) {
    if (op.is(Opcode::Yield)) {
      const size_t firstEdge = op.parent()->results().size() - edgeCount(op);
      for (size_t i = 0, next = firstEdge; i < firstEdge; ++i) {
        if (op.operand(i)->type.shape == body_) op.setOperand(next++, edges_(op.operand(i)));
      }
      return;
    }
    for (Value* result : Values(op.results())) {
      if (result->type.shape != body_) continue;
      if (op.is(Opcode::If)) {
        edges_.set(result, op.addResult(result->type.withShape(edge_)));
        for (const Block* region : op.regions()) region->yield().addOperand(edgeIndex_);  // until its turn comes
        continue;
      }
      const Carried body{op, size_t(result->index())}, edge = addCarried(op, edges_(body.initial()));
      edges_.set(result, edge.result());
      for (size_t i = 0; i < op.regions().size(); ++i) edges_.set(body.arguments()[i], edge.arguments()[i]);
    }
  }

  size_t edgeCount(const Op& yield) const {
    return std::ranges::count(yield.operands(), body_, [](const Value* value) { return value->type.shape; });
  }

  Values reduceVectors(Builder& b, const Op& op, const Values& tiles) const {
    const int64_t vectors = tiles[0]->type.size() / width_;
    Values rows;
    for (Value* tile : tiles) rows.push_back(b.reshape(tile, {vectors, width_}));
    ValueMap unchanged;
    Op& copy = b.clone(op, unchanged);
    copy.setOperands(rows);
    copy.set({attr::axis, 1});
    for (Value* result : copy.results()) result->type.shape = {vectors};
    return copy.results();
  }

  void rewriteReduction(Op& op) {
    if (areWhole(op.operands())) return;
    Builder b = Builder::before(op);
    Values partials = reduceVectors(b, op, op.operands());
    const Values ofEdge = reduceVectors(b, op, edges_(op.operands()));
    for (size_t i = 0; i < partials.size(); ++i) {
      const Type single = ofEdge[i]->type.withShape({1});
      const Op& pair = b.op(Opcode::Split, {b.reshape(ofEdge[i], {1, 2})}, {single, single});
      for (const size_t j : {0, 1})
        partials[i] = b.select(isOn_[j], partials[i], b.broadcast(pair.result(j), partials[i]->type.shape));
    }
    op.setOperands(partials);
  }

  void rewriteSum(Op& op) {
    Builder b = Builder::before(op);
    sumInFixedOrder(b, op, areWhole(op.operands()) ? op.operand(0) : withEdge(b, op.operand(0)), head_, width_,
                    threads_);
  }

  // The body, with the edge's elements in the vectors that are off.
  Value* withEdge(Builder& b, Value* body) const {
    const Shape vectors{body_[0] / width_, width_};
    Value* row = b.reshape(body, vectors);
    Value* spread = b.value(Opcode::Reshape, {edges_(body)}, row->type.withShape({2, width_}), {{attr::spread, 1}});
    Value* pairs = b.value(Opcode::Permute, {spread}, row->type.withShape({width_, 2}),
                           {{attr::order, std::vector<int64_t>{1, 0}}});
    const Op& edge = b.op(Opcode::Split, {pairs}, Types(2, row->type.withShape({width_})));
    for (const size_t j : {0, 1}) {
      row = b.select(b.broadcast(b.reshape(isOn_[j], {vectors[0], 1}), vectors), row,
                     b.broadcast(b.reshape(edge.result(j), {1, width_}), vectors));
    }
    return b.reshape(row, body_);
  }

  const Shape body_, edge_;
  const int width_, threads_;
  const bool reduces_;
  Value *head_ = nullptr, *bodyIndex_ = nullptr, *edgeIndex_ = nullptr, *bodyMask_ = nullptr, *edgeMask_ = nullptr;
  std::array<Value*, 2> isOn_{};  // for each vector: that it is not the edge's first, and not its second
  ValueMap edges_;
  bool mendsLoads_ = false;
  std::unordered_set<const Value*> whole_;  // bodies that are right in the vectors that are off, too
  std::vector<Op*> strays_;
};

// One of the largest accesses, if they are long enough, and it would move a row one element at a time.
const Op* narrowAccessOf(const Function& function, int threads) {
  std::vector<Op*> accesses = function.walk();
  if (std::ranges::any_of(
          accesses, [](Op* op) { return op->is(Opcode::Dot) || op->hasAny(Scheduled) || op->has(attr::descriptor); }))
    return nullptr;
  std::erase_if(accesses, [](const Op* op) { return !isAccess(*op); });
  int64_t length = kFewestElements * threads;
  for (const Op* op : accesses) length = std::max(length, op->operand(arg::pointer)->type.size());
  std::erase_if(accesses,
                [&](const Op* op) { return std::ranges::max(op->operand(arg::pointer)->type.shape) != length; });
  if (accesses.empty()) return nullptr;
  const Alignment alignment(function);
  const auto found = std::ranges::find(accesses, 1, [&](const Op* op) { return GlobalAccess(*op, alignment).width(); });
  return found == accesses.end() ? nullptr : *found;
}

// A warp's load of a stray spans `width` times the cache lines that it needs. L1 is about ten times as fast as a
// multiprocessor's share of memory, so it has the time for a few such passes over the bytes that become wide. Whole
// words reach the speed of memory one at a time, so they gain nothing to pay with. A store would send each part of a
// sector to L2.
bool bearsStrays(const std::vector<Op*>& accesses, const std::vector<Op*>& strays, int width,
                 const Alignment& alignment) {
  int spare = 0;
  for (const Op* access : accesses) {
    const int bytes = byteSize(access->operand(arg::pointer)->type.dtype);
    if (std::ranges::count(strays, access) != 0) {
      if (access->is(Opcode::Store)) return false;
      spare -= width * bytes;
    } else if (bytes < 4 && GlobalAccess(*access, alignment).width() == 1) {
      spare += kSparePassesOfCache * bytes;
    }
  }
  return spare >= 0;
}

void guardAlike(const RowShape& shape, int width, const Function& function, LaunchPlan& plan) {
  using enum Term::Kind;
  if (shape.alike.empty()) return;
  const Ranges ranges(function);
  LaunchTerms terms(ranges, plan);
  for (const auto& [a, b] : shape.alike) {
    const int bits = 8 * a->type.elementBytes();
    const auto first = terms.add({Argument, a->index(), 0, bits}), second = terms.add({Argument, b->index(), 0, bits});
    const auto modulus = terms.number(a->type.isPointer ? vectorBytes(a->type.dtype, width) : width, 64);
    const auto rest = terms.combine(Rem, terms.combine(Sub, first, second, 64), modulus, 64);
    terms.guard(rest);
    terms.guard(terms.combine(Sub, terms.number(0, 64), rest, 64));
  }
}

}  // namespace

void alignRows(Function& function, Schedule& schedule) {
  const Op* narrow = narrowAccessOf(function, schedule.launch.threads);
  const auto asksForTma = [](const Op* op) { return op->has(attr::descriptor); };
  if (!narrow || (schedule.target.hasTensorMaps && std::ranges::any_of(function.walk(), asksForTma))) return;
  const Shape shape{narrow->operand(arg::pointer)->type.size()};
  std::vector<Op*> ops = function.walk();
  const auto hasMoreAxes = [](const Op* op) { return !op->results().empty() && op->type().rank() > 1; };
  if (std::ranges::any_of(ops, hasMoreAxes) && flattenRows(function, shape[0])) ops = function.walk();
  if (narrow->operand(arg::pointer)->type.shape != shape) return;
  std::erase_if(ops, [&](const Op* op) { return !touches(*op, shape); });
  std::vector<Op*> accesses = ops;
  std::erase_if(accesses, [](const Op* op) { return !isAccess(*op); });

  int width = 1;
  for (const Op* op : accesses) width = std::max(width, kWidestBytes / byteSize(op->operand(arg::pointer)->type.dtype));
  width = int(std::min<int64_t>(width, shape[0] / schedule.launch.threads));
  if (width < kNarrowestVector) return;
  try {
    if (const auto other = std::ranges::find_if_not(ops, [](const Op* op) { return ignoresPlaces(*op); });
        other != ops.end())
      throw Obstacle{format("`$0` keeps the elements in their places", (*other)->opcode)};
    const Alignment alignment(function);
    const RowShape rows = describeRows(accesses, width, alignment);
    if (!bearsStrays(accesses, rows.strays, width, alignment))
      throw Obstacle{"the accesses may start at different places in their vectors"};
    const bool turns = rows.alike.empty() || schedule.allows(kAlike);
    const bool reduces = std::ranges::count(ops, Opcode::Reduce, &Op::opcode) != 0;
    Aligner(shape[0], width, schedule.launch.threads, reduces).run(ops, rows, placeFor(rows, function), turns);
    for (const Op* op : ops) {
      if (roundsAsItCombines(*op))  // so that neighbouring lanes read neighbouring banks
        schedule.sumLayouts.try_emplace(op->origin, coalesced(op->operand(0)->type.shape, 0, 1, schedule.plan.warps));
    }
    if (!turns) throw Obstacle{"a launch has started its accesses at different places in their vectors"};
    guardAlike(rows, width, function, schedule.launch);
    schedule.launch.attribute(kAlike);
    schedule.note(*narrow, format("the row moves in aligned vectors of $0", width));
    schedule.plan.rewrites.push_back({narrow, format("row: in aligned vectors of $0", width)});
    for (const Op* stray : rows.strays)
      schedule.note(*stray, "it loads one element at a time, since it may start elsewhere in a vector than the row");
    removeDeadCode(function);
  } catch (const Obstacle& obstacle) {
    schedule.note(*narrow, "the row moves one element at a time: " + obstacle.reason);
  }
}

}  // namespace tegula
