// Matrix products. Each element of the result is a chain of fused multiply-adds along K, in order.
#include <cmath>
#include <cstring>

#include "cpu/ops.h"
#include "ir/evaluate.h"
#include "support/simd.h"

namespace tegula::cpu {
namespace {

struct Extents {
  int64_t m, n, k;
};

template <class T>
T multiplyAdd(T a, T b, T sum) {
  if constexpr (std::is_integral_v<T>) {
    return a * b + sum;
  } else {
    return std::fma(a, b, sum);
  }
}

// Keeps a block of the result in registers for the whole of K.
template <class T, int rows, int columns>
void multiplyBlock(T* __restrict to, const T* a, const T* b, const T* acc, Extents size) {
  T sums[rows][columns];
#pragma GCC unroll 4
  for (int i = 0; i < rows; ++i) {
#pragma GCC unroll 16
    for (int j = 0; j < columns; ++j) sums[i][j] = acc[i * size.n + j];
  }
  for (int64_t k = 0; k < size.k; ++k) {
#pragma GCC unroll 4
    for (int i = 0; i < rows; ++i) {
#pragma GCC unroll 16
      for (int j = 0; j < columns; ++j) sums[i][j] = multiplyAdd(a[i * size.k + k], b[k * size.n + j], sums[i][j]);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < rows; ++i) {
#pragma GCC unroll 16
    for (int j = 0; j < columns; ++j) to[i * size.n + j] = sums[i][j];
  }
}

template <class T, int columns>
void multiplyColumns(T* to, const T* a, const T* b, const T* acc, Extents size) {
  int64_t i = 0;
  for (; i + 4 <= size.m; i += 4) {
    multiplyBlock<T, 4, columns>(to + i * size.n, a + i * size.k, b, acc + i * size.n, size);
  }
  for (; i < size.m; ++i) multiplyBlock<T, 1, columns>(to + i * size.n, a + i * size.k, b, acc + i * size.n, size);
}

template <class T>
void multiply(void* result, const void* const* operands, int64_t batches, Extents size) {
  constexpr int kWidth = 64 / sizeof(T);
  for (int64_t batch = 0; batch < batches; ++batch) {
    T* to = static_cast<T*>(result) + batch * size.m * size.n;
    const T* a = static_cast<const T*>(operands[0]) + batch * size.m * size.k;
    const T* b = static_cast<const T*>(operands[1]) + batch * size.k * size.n;
    const T* acc = static_cast<const T*>(operands[2]) + batch * size.m * size.n;
    int64_t j = 0;
    for (; j + kWidth <= size.n; j += kWidth) multiplyColumns<T, kWidth>(to + j, a, b + j, acc + j, size);
    for (; j < size.n; ++j) multiplyColumns<T, 1>(to + j, a, b + j, acc + j, size);
  }
}

void truncateToTf32(void* result, const void* const* operands, size_t count) {
  auto* __restrict to = static_cast<uint32_t*>(result);
  const auto* __restrict from = static_cast<const uint32_t*>(operands[0]);
  for (size_t i = 0; i < count; ++i) to[i] = from[i] & ~uint32_t(0x1FFF);
}

// A conversion on the way into or out of the product, or none.
struct Conversion {
  ArrayKernel kernel;
  Buffer from, to;
  size_t count;

  void operator()(Frame& frame) const {
    const void* operand = frame.at(from);
    if (kernel) kernel(frame.at(to), &operand, count);
  }
};

}  // namespace

Step planDot(Planner& planner, const Op& op) {
  const Type& type = op.type();
  const DType wide = type.dtype == DType::F16 ? DType::F32 : type.dtype;
  const Extents size{type.shape[type.rank() - 2], type.shape.back(), op.operand(0)->type.shape.back()};
  const auto convertible = [&](ArrayKernel kernel, const Value* value, Buffer buffer) {
    const auto count = size_t(value->type.size());
    return Conversion{kernel, buffer, kernel ? planner.scratch(count * byteSize(wide)) : buffer, count};
  };

  std::array<Conversion, 3> operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    const DType dtype = op.operand(i)->type.dtype;
    ArrayKernel kernel = dtype == wide ? ArrayKernel() : castKernel(dtype, wide);
    if (i < 2 && dtype == DType::F32 && op.intAttr("tf32") != 0) kernel = {fastest<truncateToTf32>()};
    operands[i] = convertible(kernel, op.operand(i), planner.use(op.operand(i)));
  }
  const ArrayKernel narrow = type.dtype == wide ? ArrayKernel() : castKernel(wide, type.dtype);
  Conversion result = convertible(narrow, op.result(), planner.define(op.result()));
  std::swap(result.from, result.to);

  const auto product = wide == DType::F32   ? fastest<multiply<float>>()
                       : wide == DType::F64 ? fastest<multiply<double>>()
                                            : fastest<multiply<uint32_t>>();
  return [=, batches = type.size() / (size.m * size.n)](Frame& frame) {
    for (const Conversion& operand : operands) operand(frame);
    const void* wideOperands[] = {frame.at(operands[0].to), frame.at(operands[1].to), frame.at(operands[2].to)};
    product(frame.at(result.from), wideOperands, batches, size);
    result(frame);
  };
}

}  // namespace tegula::cpu
