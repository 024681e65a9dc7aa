// The types of IR values.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "layout/layout.h"
#include "support/floats.h"

namespace tegula {

// Integers carry their signedness, and an op's meaning follows its operands' type. I1 is unsigned.
enum class DType : uint8_t { I1, I8, I16, I32, I64, U8, U16, U32, U64, F8E4, F8E5, F16, BF16, F32, F64 };

int bitWidth(DType dtype);
int byteSize(DType dtype);  // in memory, where I1 takes a byte
inline bool isFloat(DType dtype) { return dtype >= DType::F8E4; }
inline bool isInteger(DType dtype) { return dtype < DType::F8E4; }
inline bool isSigned(DType dtype) { return dtype >= DType::I8 && dtype <= DType::I64; }
inline bool isFloat8(DType dtype) { return dtype == DType::F8E4 || dtype == DType::F8E5; }
DType integerType(int bits, bool isSigned);
FloatFormat floatFormat(DType dtype);  // of any float but F64

std::string toText(DType dtype);  // "i1", "u32", "f8e4", "bf16"
std::optional<DType> dtypeNamed(std::string_view name);

// Conversions between a float's bits, zero-extended, and its value. Encoding rounds to nearest even.
uint64_t floatBits(DType dtype, double value);
double floatValue(DType dtype, uint64_t bits);

int64_t elementCount(const Shape& shape);

// A scalar (no shape) or a tile, of numbers or of pointers to global memory; or a buffer in shared memory.
struct Type {
  DType dtype = DType::I32;  // what a pointer points to
  Shape shape;
  bool isPointer = false;
  int slots = 0;                         // above 0: a buffer that holds this many tiles
  std::shared_ptr<const Layout> layout;  // of tiles and buffers, once they are scheduled

  static Type pointerTo(DType dtype, Shape shape = {}) { return {dtype, std::move(shape), true}; }

  bool operator==(const Type& other) const;

  int rank() const { return int(shape.size()); }
  bool isScalar() const { return shape.empty(); }
  bool isBuffer() const { return slots > 0; }
  bool isTile() const { return !isScalar() && !isBuffer(); }
  int64_t size() const { return elementCount(shape); }
  int elementBytes() const { return isPointer ? 8 : byteSize(dtype); }

  Type element() const { return {dtype, {}, isPointer}; }
  Type withShape(Shape newShape) const { return {dtype, std::move(newShape), isPointer}; }
  Type withDType(DType number) const { return {number, shape, false, slots, layout}; }
  Type withLayout(const Layout& newLayout) const;
};

// "f32", "*f16", "tile<128x64 x *f16>", "tile<128 x i32 {regs ...}>", "buffer<3 of 128x64 x f16 {offsets ...}>".
std::string toText(const Type& type);

}  // namespace tegula
