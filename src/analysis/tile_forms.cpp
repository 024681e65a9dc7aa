#include "analysis/tile_forms.h"

#include <algorithm>

#include "analysis/counters.h"
#include "analysis/flow.h"
#include "support/bits.h"

namespace tegula {
namespace {

// These bound the time and the stack that one access can take.
constexpr int kMaxDepth = 200, kMaxVisits = 5000, kMaxFollowed = 8;
constexpr size_t kMaxTerms = 32, kMaxDegree = 8;

bool isMask(const Type& type) { return !type.isPointer && type.dtype == DType::I1; }
bool isUniformInteger(const Type& type) { return !type.isPointer && isInteger(type.dtype) && type.size() == 1; }

template <class Item>
void addNew(std::vector<Item>& items, const std::vector<Item>& more) {
  for (const Item& item : more) {
    if (std::ranges::count(items, item) == 0) items.push_back(item);
  }
}

// A form with this value that rests on both operands.
Form combined(Form a, const Form& b, Polynomial value) {
  a.value = std::move(value);
  addNew(a.bounds, b.bounds);
  addNew(a.conditions, b.conditions);
  addNew(a.provisos, b.provisos);
  addNew(a.reliances, b.reliances);
  return a;
}

// Whether a number is a sum or a product of one that is loaded.
bool followsLoad(const Value* value, int depth = 0) {
  constexpr Opcode kFollowed[] = {Opcode::Add, Opcode::Sub, Opcode::Mul, Opcode::Shl, Opcode::Cast, Opcode::Hint};
  const Op* op = value->def();
  if (!op || op->hasAll(Reads)) return op != nullptr;
  return depth < kMaxFollowed && std::ranges::count(kFollowed, op->opcode) != 0 &&
         std::ranges::any_of(op->operands(), [&](const Value* operand) { return followsLoad(operand, depth + 1); });
}

// Whether a tile's `x & m` is `x % (m + 1)`, with room for the whole tile before it starts over.
bool isRemainder(const Op& conjunction) {
  const int64_t mask = constantInteger(conjunction.operand(1)).value_or(0), size = conjunction.type().size();
  return size > 1 && mask >= size - 1 && mask < INT64_MAX && isPowerOfTwo(mask + 1);
}

Obstacle obstacleAt(const Value& value) {
  if (value.type.isPointer) return {"its pointers do not come from one argument by steps that are known"};
  if (value.def() && value.def()->hasAll(Reads))
    return {"its indices or its mask are loaded from memory, element by element",
            "sort or gather the rows beforehand, so that a block is one origin plus tl.arange"};
  if (!value.def() || value.def()->hasAll(Control))
    return {"its indices or its mask change in a loop or a branch", kSpacingAdvice};
  if (isMask(value.type)) return {"its mask is not made of bounds joined by `&`", kMaskAdvice};
  return {format("its indices pass through `$0`, so they are not evenly spaced", value.def()->opcode), kSpacingAdvice};
}

}  // namespace

Form Forms::of(Value* value) {
  if (const auto known = found_.forms.find(value); known != found_.forms.end()) return known->second;
  if (++visits_ > kMaxVisits || depth_ >= kMaxDepth) return opaque(value);
  ++depth_;
  Form form = isMask(value->type) ? ofMask(value, false) : derive(value);
  --depth_;
  if (form.value.size() > kMaxTerms || form.value.degree() > kMaxDegree) form = opaque(value);
  return found_.forms[value] = form;
}

Form Forms::opaque(Value* value) {
  if (bases_ == Bases::Any && value->type.isPointer && value->type.size() == 1) return {.base = value};
  if (!isUniformInteger(value->type)) throw obstacleAt(*value);
  return isMask(value->type) ? Form{.conditions = {value}} : Form{atoms.scalar(value)};
}

Form Forms::exactly(Value* value, bool mayBeMeant) {
  Form form = of(value);
  const DType dtype = value->type.dtype;
  const std::optional<int> atom = form.value.asAtom();
  const Value* whole = atom && atoms[*atom].kind == Atom::Kind::Scalar ? atoms[*atom].value : nullptr;
  const bool needsNoRoom = bitWidth(dtype) < 64 ? whole && whole->type.dtype == dtype
                                                : whole && bitWidth(whole->type.dtype) < 64 && isSigned(dtype);
  if (!needsNoRoom) {
    found_.fits.push_back({form.value, dtype, mayBeMeant || !isSigned(dtype) || bitWidth(dtype) < 32});
    addNew(form.reliances, {{form.value, form.value}});
  }
  return form;
}

// One side of a comparison. A scalar of 64 bits may be the greatest or the least of all, to stand for no bound. It then
// compares with the other side, which must be a tile and fit, just as a less extreme one would.
Form Forms::ofBound(Value* value, Value* other) {
  const std::optional<int> atom = of(value).value.asAtom();
  Value* whole = atom && atoms[*atom].kind == Atom::Kind::Scalar ? atoms[*atom].value : nullptr;
  const bool isWide = whole && whole->type.dtype == value->type.dtype && bitWidth(whole->type.dtype) == 64;
  const bool maySaturate =
      isWide && (!isSigned(whole->type.dtype) || followsLoad(whole)) && of(other).value.has(atoms.isIndex());
  return maySaturate ? Form{atoms.add({Atom::Kind::Saturated, whole})} : exactly(value);
}

Form Forms::derive(Value* value) {
  if (!value->type.isPointer && !isInteger(value->type.dtype)) throw obstacleAt(*value);
  Op* owner = value->def() ? value->def() : value->block()->parent();
  if (!owner) return value->type.isPointer ? Form{.base = value} : opaque(value);
  const Op& op = *owner;
  if (op.is(Opcode::For)) {
    if (value->type.size() > 1 || !isSigned(op.operand(arg::start)->type.dtype)) return opaque(value);
    if (value != op.region().argument(0)) return ofCarried(value, *owner, value->index() - (value->def() ? 0 : 1));
    return {of(op.operand(arg::start)).value + of(op.operand(arg::step)).value * tripOf(op)};
  }
  if (op.is(Opcode::While) && value->type.size() == 1 && value->block() == &op.region(1) && risingCounterOf(op))
    return ofCarried(value, *owner, value->index());
  switch (op.opcode) {
    case Opcode::Const: return {*constantInteger(value)};
    case Opcode::Arange: return {atoms.index(op.type().shape, 0) + op.get(attr::start)};
    case Opcode::Splat: return of(op.operand(0));
    case Opcode::Broadcast:
    case Opcode::Reshape:
    case Opcode::Permute: {
      Form form = of(op.operand(0));
      form.value = rearrange(op, form.value);
      for (Polynomial& proviso : form.provisos) proviso = rearrange(op, proviso);
      rearrangeReliances(op, form);
      return form;
    }
    case Opcode::Add:
    case Opcode::Sub:
    case Opcode::Mul:
    case Opcode::Shl:
    case Opcode::AddPtr: return ofArithmetic(op);
    case Opcode::Cast: return ofCast(op);
    case Opcode::Bitcast:
      return op.type().isPointer && op.operand(0)->type.isPointer ? of(op.operand(0)) : opaque(value);
    case Opcode::Hint: return ofHint(op);
    case Opcode::And: return isRemainder(op) ? ofUnwrapped(op) : opaque(value);
    case Opcode::Rem:
    case Opcode::Min:
    case Opcode::Max:
    case Opcode::Select: return value->type.size() > 1 ? ofUnwrapped(op) : opaque(value);
    default: return opaque(value);
  }
}

Form Forms::ofArithmetic(const Op& op) {
  // No launch could tell whether such a scalar wraps. As an atom, it is whatever the kernel computes.
  const bool isNarrowScalar = isUniformInteger(op.type()) && bitWidth(op.type().dtype) < 64;
  if (isNarrowScalar && (scalars_ == Scalars::Whole || followsLoad(op.result()))) return opaque(op.result());
  const Form a = of(op.operand(0));
  if (op.is(Opcode::Shl)) {
    const std::optional<uint64_t> count = constantBits(op.operand(1));
    if (!count || *count >= bitWidth(op.type().dtype)) return opaque(op.result());
    return combined(a, {}, a.value * int64_t(uint64_t(1) << *count));
  }
  const bool isWidened = op.is(Opcode::AddPtr) && bitWidth(op.operand(arg::offset)->type.dtype) < 64;
  const Form b = isWidened ? exactly(op.operand(1)) : of(op.operand(1));
  switch (op.opcode) {
    case Opcode::Add: return combined(a, b, a.value + b.value);
    case Opcode::Sub: return combined(a, b, a.value - b.value);
    case Opcode::Mul: return combined(a, b, a.value * b.value);
    default: return combined(a, b, a.value + b.value * byteSize(op.type().dtype));
  }
}

Form Forms::ofCast(const Op& op) {
  Value* source = op.operand(0);
  if (!isInteger(source->type.dtype) || isMask(source->type)) return opaque(op.result());
  if (bitWidth(source->type.dtype) < bitWidth(op.type().dtype)) return exactly(source);
  if (op.type().size() == 1) return opaque(op.result());
  const Form form = of(source);
  found_.fits.push_back({form.value, op.type().dtype, true});
  return form;
}

Form Forms::ofHint(const Op& op) {
  if (bases_ == Bases::Any && op.type().isPointer && op.type().size() == 1) return opaque(op.result());
  const Form form = of(op.operand(0));
  if (!op.has(attr::multipleOf) || op.type().rank() > 1 || !form.provisos.empty()) return form;
  int64_t divisor = op.get(attr::multipleOf)[0];
  if (form.base && (form.base->def() || form.base->block()->parent())) return form;
  if (form.base) divisor = std::min<int64_t>(divisor & -divisor, op.function().divisorOf(form.base->index()));
  found_.promises.push_back({form.value - form.value.termsWith(atoms.isIndex()), divisor});
  return form;
}

// `x % n`, `x & (n - 1)`, `min(x, n)`, `max(x, n)` and `where(inside, x, n)` are x for the elements that are in range.
Form Forms::ofUnwrapped(const Op& op) {
  if (op.is(Opcode::Select)) {
    const Form inside = of(op.operand(0));
    Form x = of(op.operand(1));
    if (!inside.conditions.empty() || !x.value.has(atoms.isIndex())) throw obstacleAt(*op.result());
    addNew(x.provisos, inside.provisos);
    addNew(x.provisos, inside.bounds);
    return x;
  }
  Form x = exactly(op.operand(0), true), n = exactly(op.operand(1), true);
  if (!op.is(Opcode::Rem) && n.value.has(atoms.isIndex())) std::swap(x, n);
  if (n.value.has(atoms.isIndex())) throw obstacleAt(*op.result());
  if (op.is(Opcode::Rem)) addNew(x.provisos, {-x.value - 1, x.value - n.value});
  if (op.is(Opcode::And)) addNew(x.provisos, {-x.value - 1, x.value - n.value - 1});
  if (op.is(Opcode::Min)) addNew(x.provisos, {x.value - n.value - 1});
  if (op.is(Opcode::Max)) addNew(x.provisos, {n.value - x.value - 1});
  return combined(x, n, x.value);
}

Form Forms::ofMask(Value* mask, bool isNegated) {
  if (constantBits(mask) == (isNegated ? 0 : 1)) return {};
  if (mask->type.size() == 1 && !isNegated) return opaque(mask);
  if (!mask->def() || ++visits_ > kMaxVisits) throw obstacleAt(*mask);
  const Op& op = *mask->def();
  const auto operand = [&](size_t i) { return isNegated ? ofMask(op.operand(i), true) : of(op.operand(i)); };
  if (op.is(Opcode::Splat) || op.is(Opcode::Hint)) return operand(0);
  if (op.is(Opcode::Xor) && constantBits(op.operand(1)) == 1) return ofMask(op.operand(0), !isNegated);
  if (op.is(isNegated ? Opcode::Or : Opcode::And)) {
    const Form first = operand(0);
    return combined(first, operand(1), 0);
  }
  if (op.is(Opcode::Broadcast) || op.is(Opcode::Reshape) || op.is(Opcode::Permute)) {
    Form form = operand(0);
    for (Polynomial& bound : form.bounds) bound = rearrange(op, bound);
    for (Polynomial& proviso : form.provisos) proviso = rearrange(op, proviso);
    rearrangeReliances(op, form);
    return form;
  }
  if (!(op.is(Opcode::Lt) || op.is(Opcode::Le)) || !isInteger(op.operand(0)->type.dtype)) throw obstacleAt(*mask);
  const Form a = ofBound(op.operand(0), op.operand(1)), b = ofBound(op.operand(1), op.operand(0));
  const Polynomial bound = a.value - b.value - (op.is(Opcode::Le) ? 1 : 0);
  Form form = combined(a, b, 0);
  form.bounds = {isNegated ? -bound - 1 : bound};
  return form;
}

// A value that each trip advances alike. The step is found by following the body with the value as an unknown.
Form Forms::ofCarried(Value* value, Op& loop, size_t index) {
  const Carried carried{loop, index};
  Value* current = carried.current();
  const Form unknown = value->type.isPointer ? Form{.base = current} : opaque(current);
  const Found before = found_;
  found_.forms[current] = unknown;
  const Form next = of(carried.next());
  const Polynomial step = next.value - unknown.value;
  const bool isSteady = next.base == unknown.base && !atoms.variesIn(loop, step);
  const std::vector<Fit> fits(found_.fits.begin() + long(before.fits.size()), found_.fits.end());
  found_ = before;
  // What the step rests on must hold for every trip, so it may not depend on the unknown.
  if (!isSteady || std::ranges::any_of(fits, [&](const Fit& fit) { return atoms.variesIn(loop, fit.value); })) {
    return opaque(value);
  }
  found_.fits.insert(found_.fits.end(), fits.begin(), fits.end());
  Form form = of(carried.initial());
  if (!step.isZero()) form.value += step * (value == current ? tripOf(loop) : tripCountOf(loop));
  return form;
}

Polynomial Forms::tripOf(const Op& loop) {
  if (const std::optional<Counter> counter = risingCounterOf(loop)) {
    const Polynomial last = exactly(counter->stop).value - 1;
    found_.fits.push_back({last + counter->step, counter->stop->type.dtype});  // or the counter might wrap and go on
    return atoms.add({Atom::Kind::Trip,
                      loop.region(1).argument(counter->index),
                      {exactly(loop.operand(counter->index)).value, counter->step}});
  }
  return atoms.add({Atom::Kind::Trip,
                    loop.region().argument(0),
                    {exactly(loop.operand(arg::start)).value, exactly(loop.operand(arg::step)).value}});
}

Polynomial Forms::tripCountOf(const Op& loop) {
  const Polynomial start = exactly(loop.operand(arg::start)).value, stop = exactly(loop.operand(arg::stop)).value;
  const Polynomial step = exactly(loop.operand(arg::step)).value;
  found_.fits.push_back({stop + step, loop.operand(arg::start)->type.dtype});  // or the last step might wrap
  const int sign = loop.get(attr::down) != 0 ? -1 : 1;
  return atoms.add({Atom::Kind::TripCount, nullptr, {(stop - start) * sign, step * sign}});
}

void Forms::rearrangeReliances(const Op& op, Form& form) {
  for (Reliance& reliance : form.reliances) {
    try {
      if (reliance.placed) reliance.placed = rearrange(op, *reliance.placed);
    } catch (const Obstacle&) {
      reliance.placed = std::nullopt;
    }
  }
}

Polynomial Forms::rearrange(const Op& op, const Polynomial& polynomial) {
  const Shape &from = op.operand(0)->type.shape, &to = op.type().shape;
  if (op.is(Opcode::Broadcast) || !polynomial.has(atoms.isIndex())) return polynomial;
  if (op.is(Opcode::Reshape)) return reshape(from, to, polynomial);
  std::map<int, Polynomial> replacements;
  for (int axis = 0; axis < to.size(); ++axis) {
    const std::optional<int> old = atoms.index(from, int(op.get(attr::order)[axis])).asAtom();
    if (old) replacements[*old] = atoms.index(to, axis);
  }
  return polynomial.substitute(replacements);
}

// The two shapes fall into runs of axes that hold equally many elements. The polynomial may depend on a run's axes only
// through the position within the run.
Polynomial Forms::reshape(const Shape& from, const Shape& to, Polynomial polynomial) {
  std::map<int, Polynomial> replacements;
  for (int a = int(from.size()) - 1, b = int(to.size()) - 1; a >= 0; --a) {
    const std::optional<int> lowest = atoms.index(from, a).asAtom();
    if (!lowest) continue;
    Polynomial before = Polynomial::ofAtom(*lowest), after;
    std::map<int, Polynomial> higher;
    for (int64_t have = from[a], covered = 1; have != covered;) {
      if (covered < have) {
        after += atoms.index(to, b) * covered;
        covered *= to[b--];
      } else if (const std::optional<int> next = atoms.index(from, --a).asAtom()) {
        before += Polynomial::ofAtom(*next) * have;
        higher[*next] = 0;
        have *= from[a];
      }
    }
    const Polynomial flat = polynomial.substitute(higher);
    if (flat.substitute({{*lowest, before}}) != polynomial) throw Obstacle{"a reshape merges axes that lie apart"};
    polynomial = flat;
    replacements[*lowest] = after;
  }
  return polynomial.substitute(replacements);
}

}  // namespace tegula
