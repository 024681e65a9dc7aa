// Branches and loops. A value that leaves a region has fixed registers, which each way out assigns.
#include <algorithm>
#include <unordered_set>

#include "ptx/ops.h"
#include "support/bits.h"

namespace tegula::ptx {
namespace {

class Variables {
 public:
  Variables(Emitter& e, const Op& op) : e_(e), op_(op) {
    for (const Value* result : op.results()) {
      const DType dtype = heldAs(result->type);
      const size_t count = e.layoutOf(result).registerCount();
      e.variables[result] = isPacked(result) ? e.packer.freshWords(dtype, count) : e.ptx.fresh(widthOf(dtype), count);
      Regs& held = e.variables[result];
      for (size_t i = 0, repeats = repeatsOf(result); i < held.size(); ++i) held[i] = held[i & ~repeats];
    }
  }

  // All at once: a source may be another of the variables.
  void assign(const std::vector<Tile>& tiles) const {
    std::vector<std::pair<Reg, Reg>> moves;
    std::unordered_set<int> overwritten;
    for (const Value* result : op_.results()) {
      const Tile& tile = tiles[result->index()];
      const Regs sources = isPacked(result) ? e_.packer.pack(tile, result->type.dtype) : tile;
      for (size_t i = 0; i < sources.size(); ++i) {
        if ((i & repeatsOf(result)) != 0) continue;
        const Reg source = sources[i].isConstant() ? sources[i] : e_.ptx.plain(sources[i]);
        moves.emplace_back(e_.variables[result][i], source);
        overwritten.insert(e_.ptx.storageOf(moves.back().first));
      }
    }
    for (auto& [variable, source] : moves) {
      const int storage = e_.ptx.storageOf(source);
      if (storage == e_.ptx.storageOf(variable) || !overwritten.contains(storage)) continue;
      const Reg saved = e_.ptx.fresh(source.width);
      e_.ptx.assign(saved, source);
      source = saved;
    }
    for (const auto& [variable, source] : moves) e_.ptx.assign(variable, source);
  }

  void assignInitial() const {
    std::vector<Tile> initial;
    for (const Value* operand : std::span(op_.operands()).last(op_.results().size())) initial.push_back(e_[operand]);
    assign(initial);
  }

  // Makes the last of `values` stand for what the variables hold now.
  void bind(std::span<Value* const> values) const {
    for (const Value* result : op_.results()) {
      Regs held = e_.variables[result];
      for (size_t i = 0, repeats = repeatsOf(result); i < held.size(); ++i) {
        held[i] = (i & repeats) != 0 ? held[i & ~repeats] : e_.ptx.rewritten(held[i]);
      }
      if (isPacked(result)) held = e_.packer.unpack(held, result->type.dtype, e_.layoutOf(result).registerCount());
      e_.bind(values.last(op_.results().size())[result->index()], held);
    }
  }

 private:
  static bool isPacked(const Value* value) {
    const DType dtype = heldAs(value->type);
    return isFloat16(dtype) || (value->type.isTile() && dtype != DType::I1 && byteSize(dtype) < 4);
  }

  // The bits of a register's number that do not change what it holds.
  size_t repeatsOf(const Value* result) const {
    if (!op_.has(attr::resultRepeats) || isPacked(result)) return 0;
    return registerOf(e_.layoutOf(result), op_.get(attr::resultRepeats)[result->index()]);
  }

  Emitter& e_;
  const Op& op_;
};

void branch(Emitter& e, Reg condition, const std::string& label) {
  e.ptx.effect("$0bra$1 $2;", guard(condition), e.divergentRegions > 0 ? "" : ".uni", label);
}

// What is hoisted out of an outer loop would hold registers all through the inner one. That is worth it only where the
// outer one has all the dots.
bool hoistsOutOf(const Op& loop) {
  const auto multiplies = [](const Op* op) { return op->is(Opcode::DotAsync) || op->is(Opcode::DotWarp); };
  const std::vector<Op*> inside = loop.regions().back()->walk();
  const bool hasDots = std::ranges::any_of(inside, multiplies);
  return std::ranges::none_of(inside, [&](const Op* op) {
    const bool repeats = op->is(Opcode::For) || op->is(Opcode::While);
    return repeats && (!hasDots || std::ranges::any_of(op->regions().back()->walk(), multiplies));
  });
}

// Whether the first arm passes a tile on, and the second only computes another.
bool mayAmend(const Op& op) {
  const auto computes = [](const Op* inner) {
    return inner->is(Opcode::Yield) || (inner->hasAll(Pure) && inner->hasAny(Elementwise | Rearranges)) ||
           inner->is(Opcode::Const) || inner->is(Opcode::Arange);
  };
  return op.results().size() == 1 && op.type().isTile() && !op.has(attr::resultRepeats) &&
         op.region(0).first() == &op.region(0).yield() && std::ranges::all_of(op.region(1).ops(), computes);
}

// The second arm works in the registers of the result. Otherwise ptxas may give the first arm a move for each element.
void emitAmendment(Emitter& e, const Op& op) {
  const Variables results(e, op);
  const Values& passed = op.region(0).yield().operands();
  const Tile original = e[passed[0]];
  const std::string end = e.ptx.newLabel();
  results.assign({original});
  branch(e, e.scalar(op.operand(arg::condition)), end);
  e.ptx.openScope();
  results.bind(passed);
  results.assign(e.emitBlock(op.region(1)));
  e.ptx.closeScope();
  e.ptx.effect("$0:", end);
  e.bind(passed[0], original);
  results.bind(op.results());
}

// The wait for the dots that the loop's last trip leaves in flight, or null.
const Op* waitAfter(const Op& loop) {
  const Op* next = loop.next()->is(Opcode::PassTurn) ? loop.next()->next() : loop.next();
  return next->is(Opcode::DotWait) ? next : nullptr;
}

// ptxas serializes the dots if a path on which none ran joins before their last wait, so that is also made here. A
// turn is passed first: ptxas would sink it below all the arithmetic that follows the wait.
void drain(Emitter& e, const Op& loop, Reg isEmpty) {
  const Op* wait = waitAfter(loop);
  if (!wait) return;
  if (loop.next() != wait) {
    emitOp(e, *loop.next());
    e.remainsIf[loop.next()] = isEmpty;
  }
  emitOp(e, *wait);
}

}  // namespace

void emitIf(Emitter& e, const Op& op) {
  if (op.has(attr::predicated)) return void(e.emitBlock(op.region(0)));  // its copies test the condition themselves
  if (mayAmend(op)) return emitAmendment(e, op);
  const Variables results(e, op);
  const std::string otherwise = e.ptx.newLabel(), end = e.ptx.newLabel();
  branch(e, negate(e.ptx, e.scalar(op.operand(arg::condition))), otherwise);
  for (const Block* region : op.regions()) {
    const bool isFirst = region == &op.region(0);
    e.ptx.openScope();
    results.assign(e.emitBlock(*region));
    if (isFirst) branch(e, truth(true), end);
    e.ptx.closeScope();
    e.ptx.effect("$0:", isFirst ? otherwise : end);
  }
  results.bind(op.results());
}

void emitFor(Emitter& e, const Op& op) {
  publishMapsBefore(e, op);
  const Reg start = e.scalar(op.operand(arg::start)), stop = e.scalar(op.operand(arg::stop)),
            step = e.scalar(op.operand(arg::step));
  const bool isDown = op.get(attr::down) != 0;
  auto isBefore = [&](Reg a, Reg b) { return compare(e.ptx, "lt", true, isDown ? b : a, isDown ? a : b); };
  // A longer step might overflow, so the index is tested before it, against a bound that is one step short.
  const bool stepsByOne = step.is(isDown ? -1 : 1);
  const Reg nearest =
      add(e.ptx, step, constant(step.width, int64_t(lowMask(bitsIn(step.width) - 1) + (isDown ? 0 : 1))));
  const Reg last = stepsByOne ? stop : subtract(e.ptx, select(e.ptx, isBefore(stop, nearest), nearest, stop), step);
  const Variables carried(e, op);
  carried.assignInitial();
  const Reg counter = e.ptx.fresh(start.width), isEmpty = negate(e.ptx, isBefore(start, stop));
  e.ptx.assign(counter, start);
  const std::string top = e.ptx.newLabel(), end = e.ptx.newLabel();

  e.ptx.openScope(hoistsOutOf(op));
  if (!isEmpty.is(0)) branch(e, isEmpty, end);
  e.ptx.effect("$0:", top);
  if (op.get(attr::unroll) <= 1) e.ptx.effect(".pragma \"nounroll\";");
  const int zeros = std::countr_zero(e.ptx.possibleBits(start) | e.ptx.possibleBits(step));
  const Reg index = e.ptx.knowing(e.ptx.rewritten(counter), ~lowMask(zeros));
  e.bind(op.region().argument(0), {index});
  carried.bind(op.region().arguments());
  carried.assign(e.emitBlock(op.region()));
  const Reg hasNext = isBefore(index, last);
  e.ptx.assign(counter, add(e.ptx, index, step));
  branch(e, stepsByOne ? isBefore(e.ptx.rewritten(counter), stop) : hasNext, top);
  acquireMapsAfter(e, op);
  drain(e, op, isEmpty);
  e.ptx.closeScope();
  e.ptx.effect("$0:", end);
  carried.bind(op.results());
}

// With dots in flight, the test is repeated at the end, so that only trips that ran lead to their wait.
void emitWhile(Emitter& e, const Op& op) {
  const Variables carried(e, op);
  carried.assignInitial();
  const auto holds = [&] {
    carried.bind(op.region(0).arguments());
    return e.emitBlock(op.region(0))[0][0];
  };
  const bool testsAtEnd = waitAfter(op) != nullptr;
  const Reg isEmpty = testsAtEnd ? negate(e.ptx, holds()) : truth(false);
  const std::string top = e.ptx.newLabel(), end = e.ptx.newLabel();
  e.ptx.openScope(hoistsOutOf(op));
  if (testsAtEnd) branch(e, isEmpty, end);
  e.ptx.effect("$0:", top);
  if (!testsAtEnd) branch(e, negate(e.ptx, holds()), end);
  carried.bind(op.region(1).arguments());
  carried.assign(e.emitBlock(op.region(1)));
  branch(e, testsAtEnd ? holds() : truth(true), top);
  drain(e, op, isEmpty);
  e.ptx.closeScope();
  e.ptx.effect("$0:", end);
  carried.bind(op.results());
}

void emitMap(Emitter& e, const Op& op) {
  std::vector<Tile> results(op.results().size());
  for (size_t i = 0; i < e[op.operand(0)].size(); ++i) {
    Regs arguments;
    for (const Value* operand : op.operands()) arguments.push_back(e[operand][i]);
    const Regs yielded = e.call(op.region(), arguments);
    for (size_t j = 0; j < yielded.size(); ++j) results[j].push_back(yielded[j]);
  }
  for (const Value* result : op.results()) e.bind(result, results[result->index()]);
}

}  // namespace tegula::ptx
