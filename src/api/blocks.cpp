// Tensor descriptors and block pointers, which keep their values as tensors between two operations.
#include <algorithm>
#include <numeric>

#include "api/tracer.h"
#include "tegula/language.h"

namespace tegula::v1::language {
namespace {

lang::Operand of(in x) { return Tracer::operandOf(x); }
lang::Operands of(const operands& all) { return Tracer::operandsOf(all); }

void fill(block_parts& parts, const BlockedArray& array, const Values& offsets = {}) {
  parts.block = array.block;
  parts.scalars.push_back(Tracer::wrap(array.base));
  for (const Values* values : {&array.extents, &array.strides, &offsets}) {
    for (Value* value : *values) parts.scalars.push_back(Tracer::wrap(value));
  }
}

// The extents are group 0, the strides group 1, and the offsets group 2.
Values groupOf(const block_parts& parts, size_t group) {
  const size_t rank = parts.block.size();
  Values values;
  for (const tensor& x : std::span(parts.scalars).subspan(1 + group * rank, rank)) values.push_back(Tracer::valueOf(x));
  return values;
}

BlockedArray arrayOf(const block_parts& parts) {
  return {Tracer::valueOf(parts.scalars[0]), groupOf(parts, 0), groupOf(parts, 1), parts.block};
}

lang::Descriptor descriptorOf(const block_parts& parts) { return {arrayOf(parts), parts.padding}; }
lang::BlockPointer pointerOf(const block_parts& parts) { return {arrayOf(parts), groupOf(parts, 2)}; }

}  // namespace

// Only tensors can be chosen as the kernel runs, and the assignment may stand in a branch.
block_parts& block_parts::operator=(const block_parts& other) {
  if (this == &other) return *this;
  if (block != other.block || padding != other.padding) {
    const auto text = [](const block_parts& x) {
      return lang::describe(x.block) + (x.padding == "nan" ? " with NaN" : "");
    };
    throw UserError(Tracer::current().loc(), "a descriptor or block pointer of $0 cannot be assigned one of $1",
                    text(*this), text(other))
        .help("its block shape and padding are part of its type; use another variable");
  }
  std::ranges::copy(other.scalars, scalars.begin());
  return *this;
}

tensor_descriptor::tensor_descriptor(in base, const operands& extents, const operands& strides,
                                     const shape& block_shape, const std::string& padding_option) {
  fill(parts_,
       Tracer::at(base.where).makeDescriptor(of(base), of(extents), of(strides), block_shape, padding_option).array);
  parts_.padding = padding_option == "nan" ? "nan" : "zero";
}

tensor tensor_descriptor::load(const operands& offsets, place where) const {
  return Tracer::wrap(Tracer::at(where).descriptorLoad(descriptorOf(parts_), of(offsets)));
}

void tensor_descriptor::store(const operands& offsets, in value) const {
  Tracer::at(value.where).descriptorStore(descriptorOf(parts_), of(offsets), of(value));
}

void tensor_descriptor::update(const char* kind, const operands& offsets, in value) const {
  Tracer::at(value.where).descriptorAtomic(kind, descriptorOf(parts_), of(offsets), of(value));
}

tensor tensor_descriptor::gather(in x_offsets, in y_offset) const {
  return Tracer::wrap(Tracer::at(x_offsets.where).descriptorGather(descriptorOf(parts_), of(x_offsets), of(y_offset)));
}

void tensor_descriptor::scatter(in value, in x_offsets, in y_offset) const {
  Tracer::at(value.where).descriptorScatter(descriptorOf(parts_), of(value), of(x_offsets), of(y_offset));
}

block_pointer::block_pointer(in base, const operands& extents, const operands& strides, const operands& offsets,
                             const shape& block_shape) {
  std::vector<int64_t> anyOrder(block_shape.size());  // the compiler finds the true one from the strides
  std::iota(anyOrder.begin(), anyOrder.end(), 0);
  const lang::BlockPointer made =
      Tracer::at(base.where).makeBlockPointer(of(base), of(extents), of(strides), of(offsets), block_shape, anyOrder);
  fill(parts_, made.array, made.offsets);
}

block_pointer block_pointer::advance(const operands& offsets, place where) const {
  const Values moved = Tracer::at(where).advance(pointerOf(parts_), of(offsets)).offsets;
  block_pointer result = *this;
  std::ranges::transform(moved, result.parts_.scalars.end() - std::ssize(moved), Tracer::wrap);
  return result;
}

tensor block_pointer::load(const std::vector<int64_t>& boundary_check, const std::string& padding_option,
                           place where) const {
  return Tracer::wrap(Tracer::at(where).loadBlock(pointerOf(parts_), boundary_check, padding_option, "", "", false));
}

void block_pointer::store(in value, const std::vector<int64_t>& boundary_check) const {
  Tracer::at(value.where).storeBlock(pointerOf(parts_), of(value), boundary_check, "", "");
}

}  // namespace tegula::v1::language
