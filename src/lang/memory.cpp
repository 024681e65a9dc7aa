// Loads, stores and atomics.
#include <algorithm>

#include "lang/kernel_builder.h"

namespace tegula::lang {
namespace {

DType storedType(const Value* pointer) { return pointer->type.dtype == DType::I1 ? DType::I8 : pointer->type.dtype; }

// The value that a pointer was derived from by moving and rearranging it.
const Value* originOf(const Value* pointer) {
  for (;;) {
    const Op* def = pointer->def();
    const Op* loop = def ? def : pointer->block()->parent();
    if (def && (def->is(Opcode::AddPtr) || def->is(Opcode::Hint) || def->hasAny(Rearranges))) {
      pointer = def->operand(0);
    } else if (loop && loop->is(Opcode::For)) {
      pointer = loop->operand(pointer->index() + (def ? 3 : 2));
    } else if (loop && loop->is(Opcode::While)) {
      pointer = loop->operand(pointer->index());
    } else {
      return pointer;
    }
  }
}

Attrs accessAttrs(const std::string& cache, const std::string& eviction) {
  Attrs attrs;
  if (!cache.empty()) attrs.emplace_back(attr::cache, cache.substr(1));
  if (!eviction.empty()) attrs.emplace_back(attr::evict, eviction.substr(eviction.find('_') + 1));
  return attrs;
}

Values withMask(Values operands, Value* mask) {
  if (mask) operands.push_back(mask);
  return operands;
}

bool hasAtomic(std::string_view kind, DType dtype) {
  if (kind == "xchg") return true;
  if (kind == "and" || kind == "or" || kind == "xor") return isInteger(dtype);
  return !isFloat8(dtype) && !(kind == "add" && dtype == DType::I1);
}

}  // namespace

Value* KernelBuilder::checkPointer(std::string_view what, const Operand& pointer, bool writes) {
  if (!pointer.isPointer()) fail("$0 takes a pointer, not $1", what, describe(pointer));
  if (writes && !readOnly_.empty()) {
    const Value* origin = originOf(pointer.value());
    if (std::find(readOnly_.begin(), readOnly_.end(), origin) != readOnly_.end()) {
      fail("$0 cannot write through `$1`, which is annotated tl.const", what, origin->name);
    }
  }
  return pointer.value();
}

// Broadcasts an operand to the pointer's shape, which it may not enlarge.
Value* KernelBuilder::fitPointer(std::string_view what, std::string_view role, Value* x, const Shape& shape) {
  const Shape& own = x->type.shape;
  const auto stretches = [](int64_t from, int64_t to) { return from == to || from == 1; };
  if (own.size() > shape.size() || !std::equal(own.rbegin(), own.rend(), shape.rbegin(), stretches)) {
    fail("$0: the $1 has shape $2, which does not broadcast to $3", what, role, describe(own),
         shape.empty() ? "a scalar pointer" : "the pointer's " + describe(shape));
  }
  return stretch(x, shape);
}

// Null if every element is accessed.
Value* KernelBuilder::memoryMask(std::string_view what, const OptionalOperand& mask, const Shape& shape) {
  if (!mask || (mask->isConstant() && mask->real() != 0)) return nullptr;
  return fitPointer(what, "mask", booleans(format("the mask of $0", what), *mask), shape);
}

Value* KernelBuilder::load(const Operand& pointer, const OptionalOperand& mask, const OptionalOperand& other,
                           const std::string& cache, const std::string& eviction, bool isVolatile) {
  Value* address = checkPointer("tl.load", pointer, false);
  checkOption("tl.load", "cache_modifier", cache, {".ca", ".cg", ".cs", ".cv"});
  checkOption("tl.load", "eviction_policy", eviction, {"evict_first", "evict_last"});
  if (other && !mask) fail("tl.load has `other` but no `mask` to say where it applies");
  if (other) requireNumber("the `other` of tl.load", *other);
  if (!address->type.isScalar()) {
    address = stretch(address, commonShape("tl.load", {address, mask.value_or(true), other.value_or(0)}));
  }

  const Type type{storedType(address), address->type.shape};
  Values operands = withMask({address}, memoryMask("tl.load", mask, type.shape));
  if (other && operands.size() > 1) {
    operands.push_back(fitPointer("tl.load", "`other`", convert(*other, type.dtype), type.shape));
  }
  Attrs attrs = accessAttrs(cache, eviction);
  if (isVolatile) attrs.emplace_back(attr::isVolatile, int64_t(1));
  return convert(ir().value(Opcode::Load, operands, type, attrs), address->type.dtype);
}

// A boolean in memory is a byte: whether the value is not zero, or else the value as an int8.
Value* KernelBuilder::asStored(std::string_view what, const Operand& x, const Value* pointer, bool testsForZero) {
  Operand value = x;
  if (testsForZero && pointer->type.dtype == DType::I1) {
    value = x.isConstant() ? Operand(x.real() != 0) : convertElement(what, x, {DType::I1});
  }
  return fitPointer(what, "value", convertElement(what, value, {storedType(pointer)}), pointer->type.shape);
}

void KernelBuilder::store(const Operand& pointer, const Operand& x, const OptionalOperand& mask,
                          const std::string& cache, const std::string& eviction) {
  Value* address = checkPointer("tl.store", pointer, true);
  checkOption("tl.store", "cache_modifier", cache, {".wb", ".cg", ".cs", ".wt"});
  checkOption("tl.store", "eviction_policy", eviction, {"evict_first", "evict_last"});
  const Shape& shape = address->type.shape;
  Value* stored = asStored("tl.store", x, address, !hasOlderTypes);
  const Values operands = withMask({address, stored}, memoryMask("tl.store", mask, shape));
  ir().op(Opcode::Store, operands, {}, accessAttrs(cache, eviction));
}

// The first of `orders` is the default.
Attrs KernelBuilder::atomicOrdering(std::string_view what, const std::string& order, const std::string& scope,
                                    std::initializer_list<std::string_view> orders) const {
  checkOption(what, "sem", order, orders);
  checkOption(what, "scope", scope, {"gpu", "cta", "sys"});
  return {{attr::ordering, order.empty() ? std::string(*orders.begin()) : order},
          {attr::scope, scope.empty() ? "gpu" : scope}};
}

Value* KernelBuilder::atomic(const std::string& kind, const Operand& pointer, const Operand& x,
                             const OptionalOperand& mask, const std::string& order, const std::string& scope) {
  const std::string what = "tl.atomic_" + kind;
  Value* address = checkPointer(what, pointer, true);
  const Type type{address->type.dtype, address->type.shape};
  Attrs attrs = atomicOrdering(what, order, scope);
  if (!hasAtomic(kind, type.dtype)) fail("$0 does not support $1", what, describe(type.dtype));
  Value* operand = fitPointer(what, "value", convertElement(what, x, type.element()), type.shape);
  Value* live = memoryMask(what, mask, type.shape);
  if (isFloat(type.dtype) && bitWidth(type.dtype) >= 32 && (kind == "min" || kind == "max")) {
    return floatAtomicExtreme(kind == "max", address, operand, live, attrs);
  }
  attrs.emplace_back(attr::kind, kind);
  const bool takesBits = type.dtype == DType::I1 || (kind == "xchg" && bitWidth(type.dtype) < 32);
  if (takesBits) return updateBits(Opcode::Atomic, address, {operand}, live, attrs);
  return ir().value(Opcode::Atomic, withMask({address, operand}, live), type, attrs);
}

// The atomic on integers of the same size, for the types on which the IR has none.
Value* KernelBuilder::updateBits(Opcode opcode, Value* pointer, const Values& operands, Value* mask,
                                 const Attrs& attrs) {
  const DType dtype = pointer->type.dtype, bits = integerType(8 * byteSize(dtype), false);
  Values all{reinterpret(pointer, Type::pointerTo(bits))};
  for (Value* x : operands) all.push_back(dtype == DType::I1 ? convert(x, bits) : reinterpret(x, {bits}));
  Value* old = ir().value(opcode, withMask(all, mask), all[1]->type, attrs);
  return dtype == DType::I1 ? convert(old, dtype) : reinterpret(old, {dtype});
}

// Floats with a clear sign bit order as signed integers do, and the others in the reverse of unsigned order.
Value* KernelBuilder::floatAtomicExtreme(bool isMax, Value* pointer, Value* x, Value* mask, const Attrs& ordering) {
  const int bits = bitWidth(x->type.dtype);
  Value* isNegative = compare(Binary::Lt, reinterpret(x, {integerType(bits, true)}), 0);
  const auto update = [&](bool negatives) {
    const DType integer = integerType(bits, !negatives);
    Value* lanes = negatives ? isNegative : invert(isNegative);
    if (mask) lanes = ir().binary(Opcode::And, lanes, mask);
    Attrs attrs = ordering;
    attrs.emplace_back(attr::kind, std::string(isMax != negatives ? "max" : "min"));
    const Values operands{reinterpret(pointer, Type::pointerTo(integer)), reinterpret(x, {integer}), lanes};
    return reinterpret(ir().value(Opcode::Atomic, operands, operands[1]->type, attrs), x->type.element());
  };
  Value* oldOfPositives = update(false);
  return ir().select(isNegative, update(true), oldOfPositives);
}

Value* KernelBuilder::atomicCas(const Operand& pointer, const Operand& expected, const Operand& x,
                                const std::string& order, const std::string& scope) {
  const std::string_view what = "tl.atomic_cas";
  Value* address = checkPointer(what, pointer, true);
  const Type type{address->type.dtype, address->type.shape};
  const Attrs attrs = atomicOrdering(what, order, scope);
  // Converting a tensor could make unequal values compare equal.
  const auto operand = [&](std::string_view role, const Operand& written) {
    const Operand given = withSignednessOf(type, written);
    if (!given.isConstant() && given.type().element() != type.element()) {
      fail("$0: `$1` is $2, but the pointer is to $3", what, role, describe(given), describe(type.dtype));
    }
    return fitPointer(what, role, given.isConstant() ? constant(what, given, type.dtype) : given.value(), type.shape);
  };
  const Values operands{address, operand("cmp", expected), operand("val", x)};
  if (byteSize(type.dtype) == 1)
    return updateBits(Opcode::AtomicCas, address, {operands[1], operands[2]}, nullptr, attrs);
  return ir().value(Opcode::AtomicCas, operands, type, attrs);
}

Value* KernelBuilder::atomicLoad(const Operand& pointer, const OptionalOperand& mask, const std::string& order,
                                 const std::string& scope) {
  const std::string_view what = "tl.atomic_load";
  Value* address = checkPointer(what, pointer, false);
  const Type type{storedType(address), address->type.shape};
  Attrs attrs = atomicOrdering(what, order, scope, {"acquire", "relaxed"});
  attrs.emplace_back(attr::kind, std::string("load"));
  const Values operands{address, ir().constant(type, 0)};
  Value* loaded = ir().value(Opcode::Atomic, withMask(operands, memoryMask(what, mask, type.shape)), type, attrs);
  return convert(loaded, address->type.dtype);
}

void KernelBuilder::atomicStore(const Operand& pointer, const Operand& x, const OptionalOperand& mask,
                                const std::string& order, const std::string& scope) {
  const std::string_view what = "tl.atomic_store";
  Value* address = checkPointer(what, pointer, true);
  Attrs attrs = atomicOrdering(what, order, scope, {"release", "relaxed"});
  attrs.emplace_back(attr::kind, std::string("store"));
  Value* stored = asStored(what, x, address, true);
  ir().value(Opcode::Atomic, withMask({address, stored}, memoryMask(what, mask, stored->type.shape)), stored->type,
             attrs);
}

Value* KernelBuilder::clock() { return ir().value(Opcode::Clock, {}, {DType::I64}); }
void KernelBuilder::barrier() { ir().op(Opcode::Barrier, {}); }
void KernelBuilder::awaitLaunch() { ir().op(Opcode::AwaitLaunch, {}); }
void KernelBuilder::admitLaunch() { ir().op(Opcode::AdmitLaunch, {}); }

}  // namespace tegula::lang
