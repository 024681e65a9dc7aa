#include "schedule/tma/window_operands.h"

#include "ir/builder.h"

namespace tegula {
namespace {

// Computes polynomials, and what follows from them, just before an op.
class Scalars {
 public:
  Scalars(Op& place, Atoms& atoms) : b_(Builder::before(place)), atoms_(atoms) {}

  Values coordinates(const Window& window, const Shape& shape) {
    Values coordinates;
    for (const Window::Dimension& dimension : window.dimensions) coordinates.push_back(coordinate(dimension, shape));
    if (Value* isLive = condition(window)) {
      coordinates.back() = b_.select(isLive, coordinates.back(), b_.integer(DType::I32, kMaxMapExtent));
    }
    return coordinates;
  }

  // Whether the window stands for the access this time. Null if it always does.
  Value* validity(const Window& window, const Shape& shape) {
    return window.checks.empty() ? nullptr : validity(window, accessedOf(window, shape), nullptr);
  }

  struct Map {
    Value* map;
    Value* hasStrides;      // those of the access; null if it has none
    Value* endsWithChunks;  // null if it always does
  };

  // It is one that the hardware takes, whatever the values.
  Map buildMap(const Window& window) {
    const std::vector<Window::Built::Dimension>& dimensions = window.built->dimensions;
    Values extents, strides;
    Value* hasStrides = nullptr;
    for (const auto& [stride, bounds, mayStartBelow] : dimensions) {
      Value* extent = wide(kMaxMapExtent);
      for (const Polynomial& bound : bounds) extent = fold(Opcode::Min, compute(bound, DType::I64), extent);
      extents.push_back(b_.cast(apply(Opcode::Max, extent, 1), DType::I32));
      if (extents.size() == 1) continue;
      Value* bytes = compute(stride, DType::I64);
      Value* isTaken = b_.binary(Opcode::And, apply(Opcode::Ne, bytes, 0),
                                 apply(Opcode::Eq, apply(Opcode::And, bytes, ~TG_MOST_STRIDE), 0));
      strides.push_back(b_.select(isTaken, bytes, wide(kMapAlignment)));
      hasStrides = fold(Opcode::And, hasStrides, b_.binary(Opcode::Or, isTaken, apply(Opcode::Eq, extents.back(), 1)));
    }
    Value* excess = apply(Opcode::And, extents[0], kMapAlignment / window.map.elementBytes - 1);
    extents.insert(extents.end(), strides.begin(), strides.end());
    return {b_.value(Opcode::BuildMap, extents, {DType::I64}), hasStrides,
            window.built->maySplitChunk ? apply(Opcode::Eq, excess, 0) : nullptr};
  }

  // A tile of which nothing is accessed lies beyond all extents, so only the others ask anything of the map.
  WindowOperands ofBuilt(const Window& window, const Type& pointers, const Map& map) {
    const Accessed accessed = accessedOf(window, pointers.shape);
    Value *isLive = condition(window), *serves = map.hasStrides;
    if (accessed.isEmpty) isLive = fold(Opcode::And, isLive, apply(Opcode::Xor, accessed.isEmpty, 1));
    Values coordinates;
    for (const Window::Dimension& dimension : window.dimensions) {
      Value* origin = compute(dimension.origin, DType::I64);
      const int64_t last = kMaxMapExtent - pointers.shape[dimension.axis];
      const bool mayStartBelow = window.built->dimensions[coordinates.size()].mayStartBelow;
      serves = fold(Opcode::And, serves, apply(Opcode::Le, mayStartBelow ? origin : b_.cast(origin, DType::U64), last));
      Value* narrow = b_.cast(origin, DType::I32);
      coordinates.push_back(isLive ? b_.select(isLive, narrow, b_.integer(DType::I32, kMaxMapExtent)) : narrow);
    }
    if (map.endsWithChunks) {
      const int axis = window.dimensions[0].axis;
      Value* isWhole = apply(Opcode::Eq, accessed.spans[axis].second, pointers.shape[axis] - 1);
      serves = fold(Opcode::And, serves, b_.binary(Opcode::Or, map.endsWithChunks, isWhole));
    }
    Value* base = b_.reshape(window.built->base, {});
    Value* bytes = b_.value(Opcode::Bitcast, {base}, {DType::U8, {}, true});
    bytes = b_.value(Opcode::AddPtr, {bytes, compute(window.built->offset, DType::I64)}, bytes->type);
    return {b_.value(Opcode::Bitcast, {bytes}, pointers.element()), coordinates, map.map,
            validity(window, accessed, serves)};
  }

 private:
  using Span = std::pair<Value*, Value*>;  // the least and the greatest

  // The positions that the bounds let through, along each axis.
  struct Accessed {
    std::vector<Span> spans;
    Value* isEmpty = nullptr;  // null if there are no bounds
  };

  Accessed accessedOf(const Window& window, const Shape& shape) {
    Accessed accessed;
    Value*& isEmpty = accessed.isEmpty;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto& [stride, firsts, limits] = window.axes[axis];
      Value *first = wide(0), *limit = wide(shape[axis]);
      for (const Polynomial& bound : firsts) first = fold(Opcode::Max, first, compute(bound, DType::I64));
      if (!firsts.empty()) isEmpty = fold(Opcode::Or, isEmpty, b_.binary(Opcode::Le, limit, first));
      for (const Polynomial& bound : limits) {
        isEmpty = fold(Opcode::Or, isEmpty, b_.binary(Opcode::Le, compute(bound, DType::I64), first));
        limit = fold(Opcode::Min, limit, compute(bound, DType::I64));
      }
      accessed.spans.emplace_back(first, apply(Opcode::Sub, limit, 1));
    }
    return accessed;
  }

  // `ofAccessed`, unless it is null, must hold too where any element is accessed.
  Value* validity(const Window& window, const Accessed& accessed, Value* ofAccessed) {
    Value* ofAll = nullptr;
    for (const Window::Check& check : window.checks) {
      Value*& holds = check.isOfAccessed ? ofAccessed : ofAll;
      holds = fold(Opcode::And, holds, fits(check.value, check.bits, check.isOfAccessed ? &accessed.spans : nullptr));
    }
    if (ofAccessed) ofAll = fold(Opcode::And, ofAll, fold(Opcode::Or, accessed.isEmpty, ofAccessed));
    Value* runs = nullptr;
    for (Value* mask : window.conditions) runs = fold(Opcode::And, runs, b_.reshape(mask, {}));
    return runs ? b_.binary(Opcode::Or, apply(Opcode::Xor, runs, 1), ofAll) : ofAll;
  }

  // At these positions along each axis, or else at all.
  Value* fits(const Polynomial& polynomial, int bits, const std::vector<Span>* positions) {
    const Polynomial indexed = polynomial.termsWith(atoms_.isIndex());
    if (Value* start = atoms_.asInt32(polynomial - indexed); start && indexed.asAtom() && !positions)
      return apply(Opcode::Le, b_.reshape(start, {}), INT32_MAX - (atoms_[*indexed.asAtom()].extent - 1));
    Value *least = nullptr, *greatest = nullptr;
    for (const auto& [indices, factor] : polynomial.collect(atoms_.isIndex())) {
      Value *low = compute(factor, DType::I64), *high = low;
      if (!indices.empty()) {
        const Atom& index = atoms_[indices[0]];
        const auto [first, last] = positions ? (*positions)[index.axis] : Span{wide(0), wide(index.extent - 1)};
        Value *atFirst = b_.binary(Opcode::Mul, first, low), *atLast = b_.binary(Opcode::Mul, last, low);
        const bool rises = factor.asNumber() > 0;
        low = rises ? atFirst : b_.binary(Opcode::Min, atFirst, atLast);
        high = rises ? atLast : b_.binary(Opcode::Max, atFirst, atLast);
      }
      least = fold(Opcode::Add, least, low);
      greatest = fold(Opcode::Add, greatest, high);
    }
    if (!least) return b_.integer(DType::I1, 1);
    const int64_t half = int64_t(1) << (bits - 1);
    const auto shifted = [&](Value* end) { return apply(Opcode::Add, end, half); };
    Value* both = b_.cast(b_.binary(Opcode::Or, shifted(least), shifted(greatest)), DType::U64);
    return apply(Opcode::Lt, both, 2 * half);
  }

  Value* wide(int64_t number) { return b_.integer(DType::I64, number); }

  Value* coordinate(const Window::Dimension& dimension, const Shape& shape) {
    if (!dimension.isClamped && dimension.shift == 0) return compute(dimension.origin, DType::I32);
    Value* wide = compute(dimension.origin, DType::I64);
    if (dimension.isClamped) wide = apply(Opcode::Min, apply(Opcode::Max, wide, -shape[dimension.axis]), kMaxMapExtent);
    if (dimension.shift > 0) wide = apply(Opcode::Shr, wide, dimension.shift);
    Value* narrow = b_.cast(wide, DType::I32);
    return dimension.keptBits > 0 ? apply(Opcode::And, narrow, (int64_t(1) << dimension.keptBits) - 1) : narrow;
  }

  // Null if there is none.
  Value* condition(const Window& window) {
    Value* all = nullptr;
    for (Value* mask : window.conditions) all = fold(Opcode::And, all, b_.reshape(mask, {}));
    for (const Polynomial& sign : window.signs) {
      Value* number = compute(sign, DType::I64);
      all = fold(Opcode::And, all, b_.binary(Opcode::Le, b_.integer(DType::I64, 0), number));
    }
    return all;
  }

  // Modulo the width of `dtype`.
  Value* compute(const Polynomial& polynomial, DType dtype) {
    const Polynomial shorter = atoms_.withLoopIndices(polynomial);
    for (const auto& [known, value] : computed_) {
      if (known == shorter && value->type.dtype == dtype) return value;
    }
    Value* sum = nullptr;
    for (const auto& [atoms, coefficient] : shorter.terms()) {
      Value* product = nullptr;
      for (const int atom : atoms) product = fold(Opcode::Mul, product, b_.cast(valueOf(atom), dtype));
      if (!product || coefficient != 1) product = fold(Opcode::Mul, product, b_.integer(dtype, coefficient));
      sum = fold(Opcode::Add, sum, product);
    }
    return computed_.emplace_back(shorter, sum ? sum : b_.integer(dtype, 0)).second;
  }

  Value* valueOf(int atom) {
    if (!atomValues_.contains(atom)) atomValues_.emplace(atom, computeAtom(atoms_[atom]));
    return atomValues_.at(atom);
  }

  Value* computeAtom(const Atom& atom) {
    const auto quotient = [&](const Polynomial& a, const Polynomial& b) {
      Value* dividend = compute(a, DType::I64);
      return b_.binary(Opcode::Div, dividend, compute(b, DType::I64));
    };
    switch (atom.kind) {
      case Atom::Kind::Scalar: return b_.reshape(atom.value, {});
      case Atom::Kind::Trip: return quotient(atoms_.scalar(atom.value) - atom.operands[0], atom.operands[1]);
      case Atom::Kind::TripCount:
        return apply(Opcode::Max, quotient(atom.operands[0] + atom.operands[1] - 1, atom.operands[1]), 0);
      case Atom::Kind::Clamp: {
        Value* least = b_.integer(DType::I64, atom.extent);
        for (const Polynomial& operand : atom.operands) least = fold(Opcode::Min, compute(operand, DType::I64), least);
        return apply(Opcode::Max, least, 0);
      }
      case Atom::Kind::Saturated: {
        Value* below = apply(Opcode::Min, b_.reshape(atom.value, {}), kFarthest);
        return isSigned(below->type.dtype) ? apply(Opcode::Max, below, -kFarthest) : below;
      }
      case Atom::Kind::Index: break;
    }
    TEGULA_UNREACHABLE("a coordinate depends on a tile's index");
  }

  Value* fold(Opcode opcode, Value* soFar, Value* next) { return soFar ? b_.binary(opcode, soFar, next) : next; }
  Value* apply(Opcode opcode, Value* a, int64_t b) { return b_.binary(opcode, a, b_.integer(a->type.dtype, b)); }

  Builder b_;
  Atoms& atoms_;
  std::map<int, Value*> atomValues_;
  std::vector<std::pair<Polynomial, Value*>> computed_;
};

}  // namespace

WindowOperands computeOperands(const Window& window, Op& access, Atoms& atoms) {
  Scalars scalars(access, atoms);
  const Shape& shape = access.operand(arg::pointer)->type.shape;
  if (!window.built) {
    return {.pointer = access.function().parameters()[window.map.parameter],
            .coordinates = scalars.coordinates(window, shape),
            .isValid = scalars.validity(window, shape)};
  }
  const Scalars::Map map = Scalars(window.built->loop ? *window.built->loop : access, atoms).buildMap(window);
  return scalars.ofBuilt(window, access.operand(arg::pointer)->type, map);
}

}  // namespace tegula
