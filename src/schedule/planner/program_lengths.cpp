#include "schedule/planner/program_lengths.h"

#include <algorithm>
#include <unordered_map>

#include "analysis/tile_forms.h"
#include "schedule/common/loop_work.h"
#include "schedule/common/queries.h"
#include "schedule/guards/launch_terms.h"
#include "support/bits.h"

namespace tegula {
namespace {

constexpr int kMaxDepth = 200;  // bounds the recursion

// How a scalar changes from one program to the next. A mask counts as 0 or 1.
struct Trend {
  std::optional<Coordinate> along;
  bool rises = false, falls = false;  // some part of it does
  bool hasFloor = false;              // it is held up for the programs where it would be least
  bool isErratic = false;             // it also differs in ways that cannot be foreseen

  bool isFlat() const { return !along && !isErratic; }

  Trend operator-() const { return {along, falls, rises, false, isErratic}; }

  Trend operator+(const Trend& other) const {
    if (along && other.along && along != other.along) return {along, rises, falls, hasFloor, true};
    return {along ? along : other.along, rises || other.rises, falls || other.falls, hasFloor || other.hasFloor,
            isErratic || other.isErratic};
  }

  // Of any function of it.
  Trend scrambled() const { return {.isErratic = !isFlat()}; }
  Trend times(int64_t factor) const { return factor < 0 ? -*this : *this; }
};

// An id over a constant may only be counting larger tiles, of which the grid need not hold a whole number.
Trend risingAlong(Coordinate coordinate) {
  if (!coordinate.modulus && coordinate.divisor && !coordinate.divisor->value) coordinate.divisor.reset();
  return {coordinate, true};
}

std::optional<Size> sizeOf(Value* value) {
  if (const std::optional<int64_t> constant = constantInteger(value))
    return *constant > 0 && *constant <= INT32_MAX ? std::optional(Size{nullptr, *constant}) : std::nullopt;
  return isKnownAtLaunch(value) ? std::optional(Size{value}) : std::nullopt;
}

// What the op divides its first operand by.
std::optional<Size> divisorOf(const Op& op) {
  if (op.is(Opcode::Div)) return sizeOf(op.operand(1));
  const uint64_t count = op.is(Opcode::Shr) ? constantBits(op.operand(1)).value_or(32) : 32;
  return count < 31 ? std::optional(Size{nullptr, int64_t(1) << count}) : std::nullopt;
}

// What it takes the remainder by, as `x % n`, `x & (n - 1)` or `x - x // n * n`.
std::optional<Size> modulusOf(const Op& op) {
  if (op.is(Opcode::Rem)) return sizeOf(op.operand(1));
  if (op.is(Opcode::And)) {
    const int64_t mask = constantInteger(op.operand(1)).value_or(0);
    return mask > 0 && mask < INT32_MAX && isPowerOfTwo(mask + 1) ? std::optional(Size{nullptr, mask + 1})
                                                                  : std::nullopt;
  }
  const Op* product = op.is(Opcode::Sub) ? op.operand(1)->definedBy(Opcode::Mul) : nullptr;
  for (size_t side = 0; product && side < 2; ++side) {
    const Op* quotient = product->operand(side)->def();
    const std::optional<Size> size = quotient ? divisorOf(*quotient) : std::nullopt;
    if (size && quotient->operand(0) == op.operand(0) && size == sizeOf(product->operand(1 - side))) return size;
  }
  return std::nullopt;
}

std::optional<Coordinate> coordinateOf(const Value* value, int depth = 0) {
  const Op* op = value->def();
  if (!op || depth >= kMaxDepth || value->type.isPointer || !isInteger(value->type.dtype)) return std::nullopt;
  if (op->is(Opcode::ProgramId)) return Coordinate{int(op->get(attr::axis))};
  if (op->is(Opcode::Hint) || op->is(Opcode::Cast)) return coordinateOf(op->operand(0), depth + 1);
  const std::optional<Size> divisor = divisorOf(*op), modulus = modulusOf(*op);
  std::optional<Coordinate> part = divisor || modulus ? coordinateOf(op->operand(0), depth + 1) : std::nullopt;
  if (!part || part->modulus || (part->divisor && divisor)) return std::nullopt;
  return Coordinate{part->axis, divisor ? divisor : part->divisor, modulus};
}

class Trends {
 public:
  Trend of(Value* value) {
    if (const auto [known, isNew] = known_.try_emplace(value); !isNew) return known->second;  // flat within a cycle
    if (depth_ >= kMaxDepth) return {.isErratic = true};
    ++depth_;
    const Trend trend = derive(value);
    --depth_;
    return known_[value] = trend;
  }

  // Of how long a loop runs, or how likely the dots of a branch are to.
  Trend ofWork(const Op& control) {
    if (control.is(Opcode::While)) return of(conditionsOf(control)[0]);
    if (control.is(Opcode::If)) return of(control.operand(arg::condition)).times(holdsDots(control.region(0)) ? 1 : -1);
    Value *start = control.operand(arg::start), *stop = control.operand(arg::stop);
    const Trend step = of(control.operand(arg::step)).scrambled();
    if (step.isFlat() && !(of(start) + of(stop)).isFlat() && cancel(start, stop)) return {};
    Trend span = (of(stop) + -of(start)).times(control.get(attr::down) != 0 ? -1 : 1) + step;
    span.hasFloor = of(control.get(attr::down) != 0 ? stop : start).hasFloor;
    return span;
  }

  static bool holdsDots(const Block& block) {
    return std::ranges::any_of(block.walk(), [](const Op* op) { return isDot(*op); });
  }

 private:
  // Whether their difference is the same in all programs.
  bool cancel(Value* a, Value* b) {
    Forms forms;
    const auto varies = [&](int atom) { return !forms.atoms[atom].value || !of(forms.atoms[atom].value).isFlat(); };
    return !(forms.of(a).value - forms.of(b).value).has(varies);
  }

  Trend ofAll(const Values& values) {
    Trend sum;
    for (Value* value : values) sum = sum + of(value);
    return sum;
  }

  Trend ofChoice(Value* condition, Value* a, Value* b) {
    const std::optional<int64_t> first = constantInteger(a), second = constantInteger(b);
    if (first && second) return of(condition).times(*first < *second ? -1 : 1);
    const bool isMask = a->type.dtype == DType::I1;
    if (isMask && (first || second)) return of(a) + of(b) + of(condition).times(first == 0 || second == 1 ? -1 : 1);
    Trend arms = of(a) + of(b);
    // As in `where(x > 0, x, 0)`.
    if (!arms.along || of(condition).along != arms.along) return arms + of(condition).scrambled();
    arms.hasFloor |= first == 0 || second == 0;
    arms.isErratic |= of(condition).isErratic;
    return arms;
  }

  Trend derive(Value* value) {
    Op* op = value->def() ? value->def() : value->block()->parent();
    if (!op) return {};
    if (op->is(Opcode::If)) return ofChoice(op->operand(arg::condition), sourcesOf(*value)[0], sourcesOf(*value)[1]);
    if (op->is(Opcode::For) && value == op->region().argument(0)) return of(op->operand(arg::start));
    if (isLoop(*op)) return ofAll(sourcesOf(*value)) + (value->def() ? ofAll(conditionsOf(*op)).scrambled() : Trend{});
    if (const std::optional<Coordinate> coordinate = coordinateOf(value)) return risingAlong(*coordinate);
    if (!op->hasAll(Pure) && !(op->is(Opcode::Load) && isRemovable(*op))) return {.isErratic = true};
    const auto in = [&](size_t i) { return of(op->operand(i)); };
    const auto constant = [&](size_t i) { return constantInteger(op->operand(i)); };
    switch (op->opcode) {
      case Opcode::Hint:
      case Opcode::Cast: return in(0);
      case Opcode::Add:
      case Opcode::Min: return in(0) + in(1);
      case Opcode::Max: {
        Trend greater = in(0) + in(1);
        greater.hasFloor |= greater.along.has_value();
        return greater;
      }
      case Opcode::Sub: return in(0) + -in(1);
      case Opcode::Lt:
      case Opcode::Le: return in(1) + -in(0);
      case Opcode::Select: return ofChoice(op->operand(0), op->operand(1), op->operand(2));
      case Opcode::Mul: return in(0).times(constant(1).value_or(1)) + in(1).times(constant(0).value_or(1));
      case Opcode::Div:
      case Opcode::Shl:
      case Opcode::Shr: return in(0).times(constant(1).value_or(1)) + in(1).scrambled();
      case Opcode::And:
      case Opcode::Or:
        if (op->type().dtype == DType::I1) return in(0) + in(1);
        if (op->is(Opcode::And) && constant(1).value_or(0) < 0) return in(0);  // rounds down
        break;
      case Opcode::Xor:
        if (op->type().dtype == DType::I1 && constant(1)) return -in(0);
        break;
      case Opcode::Eq:
      case Opcode::Ne:
        // A loop that can be left carries a code, which is 0 until then.
        if (constant(1) == 0 && !sourcesOf(*op->operand(0)).empty()) return in(0).times(op->is(Opcode::Eq) ? -1 : 1);
        break;
      default: break;
    }
    return ofAll(op->operands()).scrambled();
  }

  std::unordered_map<const Value*, Trend> known_;
  int depth_ = 0;
};

bool dependsOn(Value* value, Opcode opcode, std::optional<int> axis = std::nullopt) {
  return std::ranges::any_of(dependenciesOf({value}),
                             [&](const Op* op) { return op->is(opcode) && (!axis || op->get(attr::axis) == *axis); });
}

// Such a kernel deals out its own work, and knows best in which order.
bool takesTurnsOverGrid(const Op& loop, Trends& trends) {
  if (!loop.is(Opcode::For)) return dependsOn(conditionsOf(loop)[0], Opcode::NumPrograms);
  return !trends.of(loop.operand(arg::start)).isFlat() &&
         (hasInnerDots(loop) || dependsOn(loop.operand(arg::step), Opcode::NumPrograms));
}

// Where a table gives each program its length, later ones tend to be longer, as under a causal mask.
bool mayGrowByTable(const Op& loop, Trends& trends) {
  return loop.is(Opcode::For) && trends.of(loop.operand(arg::start)).isFlat() &&
         dependsOn(loop.operand(arg::stop), Opcode::ProgramId, 0);
}

}  // namespace

ProgramLengths findProgramLengths(const Function& function) {
  ProgramLengths lengths;
  Trends trends;
  bool mayLeaveEarly = false, mayGrow = false, isSlopeSure = false;
  for (const Op* op : function.walk()) {
    const bool skipsDots = op->is(Opcode::If) && Trends::holdsDots(op->region(0)) != Trends::holdsDots(op->region(1));
    if (!isLoop(*op) && !skipsDots) continue;
    const Trend work = trends.ofWork(*op);
    if (work.isFlat()) continue;
    if (skipsDots && !loopAround(*op)) {
      mayLeaveEarly = true;
      continue;
    }
    if (!lengths.uneven) lengths.uneven = op;
    if (takesTurnsOverGrid(*op, trends)) {
      lengths.isPredictable = false;
      continue;
    }
    mayGrow |= mayGrowByTable(*op, trends);
    if (work.isErratic || (lengths.slope && work.along != lengths.slope->along)) lengths.isPredictable = false;
    // Where both ends of a loop move, the programs are shorter at whichever end of the grid one is held back.
    const bool isSure = work.rises != work.falls;
    if (!work.along || (lengths.slope && (isSlopeSure || !isSure))) continue;
    lengths.slope = {*work.along, isSure ? work.rises : work.hasFloor || !op->is(Opcode::For), !isSure};
    isSlopeSure = isSure;
  }
  if (mayLeaveEarly) lengths.isPredictable = false;
  if (!lengths.slope && mayGrow) lengths.slope = Slope{};
  return lengths;
}

}  // namespace tegula
