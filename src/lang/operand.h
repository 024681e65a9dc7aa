// What an operation of the language takes: a run-time value, or a constant that has no fixed type yet.
#pragma once

#include "ir/composites.h"
#include "ir/ir.h"

namespace tegula::lang {

// Holds every int64 and every uint64.
using WideInt = __int128;

// In the order of promotion.
enum class NumberKind : uint8_t { Bool, Integer, Float };

NumberKind kindOf(DType dtype);
WideInt lowestOf(DType integer);
WideInt highestOf(DType integer);

class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor): `builder.binary(Binary::Add, x, 1)` should read as the source does
  Operand(Value* value) : value_(value) {}
  Operand(bool flag) : kind_(NumberKind::Bool), integer_(flag) {}
  Operand(int number) : integer_(number) {}
  Operand(int64_t number) : integer_(number) {}
  Operand(uint64_t number) : integer_(number) {}
  Operand(WideInt number) : integer_(number) {}
  Operand(double number) : kind_(NumberKind::Float), real_(number) {}
  // NOLINTEND(google-explicit-constructor)

  bool isConstant() const { return value_ == nullptr; }
  Value* value() const { return value_; }
  bool isPointer() const { return value_ && value_->type.isPointer; }
  NumberKind kind() const { return value_ ? kindOf(value_->type.dtype) : kind_; }
  const Shape& shape() const;

  // A constant's own type is the first of int32, uint32, int64 and uint64 that holds it; or fp32, unless only fp64 can.
  DType dtype() const;
  Type type() const { return value_ ? value_->type : Type{dtype()}; }

  // Of constants.
  WideInt integer() const { return integer_; }
  double real() const { return kind_ == NumberKind::Float ? real_ : double(integer_); }
  bool fits(DType integer) const { return integer_ >= lowestOf(integer) && integer_ <= highestOf(integer); }

 private:
  Value* value_ = nullptr;
  NumberKind kind_ = NumberKind::Integer;
  WideInt integer_ = 0;
  double real_ = 0;
};

using Operands = std::vector<Operand>;
using OptionalOperand = std::optional<Operand>;

// Types as a kernel's author writes them: "int32", "[16, 64]", "pointer<fp16>[16, 64]".
std::string describe(DType dtype);
std::string describe(const Shape& shape);
std::string describe(const Type& type);
// A value's type, or a constant's digits.
std::string describe(const Operand& operand);
// The same, where it matters which of the two it is: "a run-time int32", "7".
std::string describeInFull(const Operand& operand);
// "fp16[16, 64]"
std::string describeBlocks(const BlockedArray& array);

}  // namespace tegula::lang
