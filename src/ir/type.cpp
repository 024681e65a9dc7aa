#include "ir/type.h"

#include "support/bits.h"
#include "support/error.h"

namespace tegula {
namespace {

struct DTypeRow {
  std::string_view name;
  int bits;
};

constexpr DTypeRow kDTypes[] = {{"i1", 1},   {"i8", 8},   {"i16", 16},  {"i32", 32}, {"i64", 64},
                                {"u8", 8},   {"u16", 16}, {"u32", 32},  {"u64", 64}, {"f8e4", 8},
                                {"f8e5", 8}, {"f16", 16}, {"bf16", 16}, {"f32", 32}, {"f64", 64}};

}  // namespace

int bitWidth(DType dtype) { return kDTypes[int(dtype)].bits; }
int byteSize(DType dtype) { return (bitWidth(dtype) + 7) / 8; }

DType integerType(int bits, bool isSigned) {
  if (bits == 1) return DType::I1;
  return DType(int(isSigned ? DType::I8 : DType::U8) + log2Ceil(bits / 8));
}

FloatFormat floatFormat(DType dtype) {
  switch (dtype) {
    case DType::F8E4: return kFloat8E4;
    case DType::F8E5: return kFloat8E5;
    case DType::F16: return kFloat16;
    case DType::BF16: return kBFloat16;
    case DType::F32: return kFloat32;
    default: TEGULA_UNREACHABLE("not a float of up to 32 bits");
  }
}

std::string toText(DType dtype) { return std::string(kDTypes[int(dtype)].name); }

std::optional<DType> dtypeNamed(std::string_view name) {
  for (size_t i = 0; i < std::size(kDTypes); ++i) {
    if (kDTypes[i].name == name) return DType(i);
  }
  return std::nullopt;
}

uint64_t floatBits(DType dtype, double value) {
  if (dtype == DType::F64) return std::bit_cast<uint64_t>(value);
  return encodeFloat(floatFormat(dtype), value, Rounding::NearestEven, isFloat8(dtype));
}

double floatValue(DType dtype, uint64_t bits) {
  return dtype == DType::F64 ? std::bit_cast<double>(bits) : decodeFloat(floatFormat(dtype), uint32_t(bits));
}

int64_t elementCount(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

bool Type::operator==(const Type& other) const {
  const bool sameLayout = layout == other.layout || (layout && other.layout && *layout == *other.layout);
  return dtype == other.dtype && isPointer == other.isPointer && slots == other.slots && shape == other.shape &&
         sameLayout;
}

Type Type::withLayout(const Layout& newLayout) const {
  return {dtype, shape, isPointer, slots, std::make_shared<const Layout>(newLayout)};
}

std::string toText(const Type& type) {
  std::string element = (type.isPointer ? "*" : "") + toText(type.dtype);
  if (type.isScalar()) return element;
  const std::string layout = type.layout ? " " + toText(*type.layout) : "";
  const std::string tile = format("$0 x $1$2", join(type.shape, "x"), element, layout);
  return type.isBuffer() ? format("buffer<$0 of $1>", type.slots, tile) : format("tile<$0>", tile);
}

}  // namespace tegula
