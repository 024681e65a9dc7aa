#include "cpu/strided.h"

#include "cpu/ops.h"
#include "support/simd.h"

namespace tegula::cpu {
namespace {

template <class T>
void copyRow(T* __restrict to, const T* __restrict from, StridedCopy::Axis axis) {
  if (axis.toStride == 1 && axis.fromStride == 1) {
    for (int64_t i = 0; i < axis.extent; ++i) to[i] = from[i];
  } else if (axis.toStride == 1 && axis.fromStride == 0) {
    for (int64_t i = 0; i < axis.extent; ++i) to[i] = *from;
  } else {
    for (int64_t i = 0; i < axis.extent; ++i) to[i * axis.toStride] = from[i * axis.fromStride];
  }
}

template <class T>
void copyPlane(void* to, const void* from, const StridedCopy::Axis* axes) {
  const StridedCopy::Axis rows = axes[0], columns = axes[1];
  for (int64_t i = 0; i < rows.extent; ++i) {
    copyRow(static_cast<T*>(to) + i * rows.toStride, static_cast<const T*>(from) + i * rows.fromStride, columns);
  }
}

bool continues(const StridedCopy::Axis& outer, const StridedCopy::Axis& inner) {
  return outer.toStride == inner.toStride * inner.extent && outer.fromStride == inner.fromStride * inner.extent;
}

}  // namespace

StridedCopy::StridedCopy(const std::vector<Axis>& axes, int elementBytes)
    : elementBytes_(elementBytes),
      copyPlane_(withUnsigned(elementBytes, []<class T>(T) { return fastest<copyPlane<T>>(); })) {
  for (const Axis& axis : axes) {
    if (axis.extent == 1) continue;
    if (!axes_.empty() && continues(axes_.back(), axis)) {
      axes_.back() = {axes_.back().extent * axis.extent, axis.toStride, axis.fromStride};
    } else {
      axes_.push_back(axis);
    }
  }
  while (axes_.size() < 2) axes_.insert(axes_.begin(), {1, 0, 0});
}

void StridedCopy::copy(std::byte* to, const std::byte* from, size_t axis) const {
  if (axis + 2 == axes_.size()) return copyPlane_(to, from, &axes_[axis]);
  const auto [extent, toStride, fromStride] = axes_[axis];
  for (int64_t i = 0; i < extent; ++i) {
    copy(to + i * toStride * elementBytes_, from + i * fromStride * elementBytes_, axis + 1);
  }
}

}  // namespace tegula::cpu
