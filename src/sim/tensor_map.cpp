#include "sim/tensor_map.h"

#include <algorithm>
#include <cstring>

#include "support/error.h"

namespace tegula::sim {
namespace {

constexpr std::string_view kElementNames[] = {"u8",  "u16", "u32", "s32", "u64", "s64",
                                              "f16", "f32", "f32", "f64", "bf16"};

[[noreturn]] void refuse(std::string_view complaint) {
  throw UserError(ErrorKind::Launch, nullptr, format("invalid tensor map: $0", complaint));
}

}  // namespace

Type TensorLayout::type() const { return typeNamed(kElementNames[element]).value_or(kB32); }

std::string TensorLayout::complaint() const {
  if (rank() > kMostTensorDimensions) return format("it has $0 dimensions, not 1 to 5", rank());
  if (element >= std::size(kElementNames)) return format("the simulator does not know element type $0", int(element));
  if (interleave != 0) return "the simulator does not know interleaved layouts";
  if (swizzle > 3) return format("there is no swizzle mode $0", int(swizzle));
  if (base % 16 != 0) return "its base is no multiple of 16 bytes";
  if (fillWithNan != 0 && !type().isFloat()) return "only floats can be filled with NaN";
  for (int i = 0; i < rank(); ++i) {
    if (extents[i] == 0 || extents[i] > uint64_t(1) << 32) return format("extent $0 is not from 1 to 2^32", extents[i]);
    if (box[i] == 0 || box[i] > 256) return format("box size $0 is not from 1 to 256", box[i]);
    if (steps[i] != 1) return "the simulator knows only element strides of 1";
    if (i > 0 && (strides[i - 1] % 16 != 0 || strides[i - 1] >> 40 != 0)) {
      return format("stride $0 is no multiple of 16 bytes below 2^40", strides[i - 1]);
    }
  }
  const int rowBytes = int(box[0]) * type().bytes();
  if (rowBytes % 16 != 0) return format("the box's rows have $0 bytes, which is no multiple of 16", rowBytes);
  if (swizzle != 0 && rowBytes != swizzleBytes()) {
    return format("the box's rows have $0 bytes, and must fill the swizzle's $1", rowBytes, swizzleBytes());
  }
  return {};
}

TensorMap encodeTensorMap(const TensorMapSpec& spec) {
  const size_t rank = spec.extents.size();
  if (rank == 0 || rank > kMostTensorDimensions) refuse(format("it has $0 dimensions, not 1 to 5", rank));
  if (spec.box.size() != rank || spec.strides.size() + 1 != rank) {
    refuse(format("$0 dimensions need $0 box sizes and $1 strides", rank, rank - 1));
  }
  const int width = spec.swizzleBytes;
  if (width != 0 && width != 32 && width != 64 && width != 128) refuse("a swizzle spans 32, 64 or 128 bytes");

  TensorLayout layout;
  std::memset(&layout, 0, sizeof layout);
  layout.base = spec.base;
  std::copy(spec.extents.begin(), spec.extents.end(), layout.extents.begin());
  std::copy(spec.strides.begin(), spec.strides.end(), layout.strides.begin());
  std::copy(spec.box.begin(), spec.box.end(), layout.box.begin());
  layout.steps.fill(1);
  layout.lastDimension = uint8_t(rank - 1);
  layout.element = uint8_t(int(spec.element) + (spec.element >= MapElement::F64));  // PTX has f32.ftz before f64
  layout.swizzle = uint8_t(log2Ceil(width / 16));
  layout.fillWithNan = spec.fillWithNan;
  if (const std::string complaint = layout.complaint(); !complaint.empty()) refuse(complaint);
  TensorMap map = {};
  std::memcpy(map.data(), &layout, sizeof layout);
  return map;
}

}  // namespace tegula::sim
