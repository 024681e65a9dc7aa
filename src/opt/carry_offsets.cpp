// Carries one scalar through a loop in place of a tile whose elements all advance alike.
//
//   for ... (%p = %first) {                 for ... (%offset = 0) {
//     load %p                         =>      load (addptr %first, splat %offset)
//     yield (addptr %p, splat %n)             yield (add %offset, cast %n : i64)
//   }                                       }
//
// Addresses then depend only on indices and scalars, so they can be computed in any layout and for any iteration.
// Pointers get an i64 offset and integers one of their own type, so that everything wraps as it did.
#include <unordered_map>

#include "analysis/flow.h"
#include "ir/builder.h"
#include "opt/passes.h"

namespace tegula {
namespace {

// The operand that an op adds a splat to, or subtracts one from; or the operand of a hint.
Value* advanced(const Op& op) {
  const auto isSplat = [&](size_t i) { return op.operand(i)->definedBy(Opcode::Splat) != nullptr; };
  if (op.is(Opcode::Hint)) return op.operand(0);
  if (!op.is(Opcode::AddPtr) && !op.is(Opcode::Add) && !op.is(Opcode::Sub)) return nullptr;
  if (isSplat(1)) return op.operand(0);
  return op.is(Opcode::Add) && isSplat(0) ? op.operand(1) : nullptr;
}

// The values between a carried tile and its next value, each after those that it comes from. Empty unless each of them
// is the tile plus one amount for all elements.
Values pathOf(const Carried& carried) {
  std::unordered_map<const Value*, bool> isDone{{carried.current(), true}};
  Values path, pending{carried.next()};
  while (!pending.empty()) {
    Value* value = pending.back();
    const auto [entry, isNew] = isDone.try_emplace(value, false);
    if (!isNew) {
      if (!entry->second) path.push_back(value);
      entry->second = true;
      pending.pop_back();
    } else if (value->definedBy(Opcode::If)) {
      for (Value* source : sourcesOf(*value)) pending.push_back(source);
    } else if (Value* source = value->def() ? advanced(*value->def()) : nullptr) {
      pending.push_back(source);
    } else {
      return {};
    }
  }
  return path;
}

// Computes, beside a value of the path, how far it is from the tile's initial value.
Value* offsetOf(const Value& value, const ValueMap& offsets, DType dtype) {
  Op& op = *value.def();
  if (op.is(Opcode::If)) {
    for (const Block* region : op.regions())
      region->yield().addOperand(offsets(region->yield().operand(value.index())));
    return op.addResult({dtype});
  }
  Value* source = advanced(op);
  if (op.is(Opcode::Hint)) return offsets(source);
  Builder builder = Builder::before(op);
  Value* amount = builder.cast(op.operand(source == op.operand(0) ? 1 : 0)->def()->operand(0), dtype);
  return builder.binary(op.is(Opcode::Sub) ? Opcode::Sub : Opcode::Add, offsets(source), amount);
}

void recompute(Value* tile, Value* initial, Value* offset) {
  Builder builder = Builder::afterDefinition(*tile);
  const Opcode opcode = tile->type.isPointer ? Opcode::AddPtr : Opcode::Add;
  tile->replaceWith(builder.binary(opcode, initial, builder.splat(offset, tile->type.shape)));
}

void carryOffset(const Carried& tile) {
  const Type type = tile.initial()->type;
  if (!type.isTile() || !(type.isPointer || isInteger(type.dtype)) || (!type.isPointer && type.dtype == DType::I1))
    return;
  const Values path = pathOf(tile);
  if (path.empty()) return;

  const DType dtype = type.isPointer ? DType::I64 : type.dtype;
  const Carried offset = addCarried(tile.loop, Builder::before(tile.loop).integer(dtype, 0));
  ValueMap offsets;
  offsets.set(tile.current(), offset.current());
  for (const Value* value : path) offsets.set(value, offsetOf(*value, offsets, dtype));
  offset.body().yield().setOperand(offset.index, offsets(tile.next()));

  const Values tiles = tile.arguments(), scalars = offset.arguments();
  for (size_t i = 0; i < tiles.size(); ++i) recompute(tiles[i], tile.initial(), scalars[i]);
  recompute(tile.result(), tile.initial(), offset.result());
  tile.remove();
}

}  // namespace

// Inner loops first: the result of one then advances the outer tile by a splat.
void carryOffsets(Function& function) {
  const std::vector<Op*> ops = function.walk();
  for (size_t i = ops.size(); i-- > 0;) {
    if (!isLoop(*ops[i])) continue;
    for (size_t index = ops[i]->results().size(); index-- > 0;) carryOffset({*ops[i], index});
  }
}

}  // namespace tegula
