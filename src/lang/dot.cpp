// Matrix products, and the precisions that are made of several.
#include <algorithm>

#include "lang/kernel_builder.h"
#include "support/bits.h"

namespace tegula::lang {
namespace {

constexpr int64_t kFloat8TermsPerInstruction = 32;

Value* rawDot(Builder ir, Value* a, Value* b, Value* acc, bool isTf32) {
  return ir.value(Opcode::Dot, {a, b, acc}, acc->type, isTf32 ? Attrs{{"tf32", int64_t(1)}} : Attrs{});
}

// The IR has one batch axis at most.
Value* mergeBatches(Builder ir, Value* x) {
  const Shape& shape = x->type.shape;
  if (shape.size() <= 3) return x;
  const int64_t rows = shape[shape.size() - 2], columns = shape.back();
  return ir.reshape(x, {x->type.size() / (rows * columns), rows, columns});
}

// The first and the second half of `x` along an axis.
Values halves(KernelBuilder& builder, Value* x, int axis) {
  Shape shape = x->type.shape;
  shape[axis] /= 2;
  shape.insert(shape.begin() + axis, 2);
  std::vector<int64_t> order;
  for (int each = 0; each < shape.size(); ++each) {
    if (each != axis) order.push_back(each);
  }
  order.push_back(axis);
  return builder.split(builder.permute(builder.reshape(x, shape), order));
}

}  // namespace

void KernelBuilder::checkDotShapes(const Shape& a, const Shape& b) const {
  const std::string refusal = format("tl.dot cannot multiply $0 by $1", describe(a), describe(b));
  if (a.size() < 2 || a.size() != b.size()) failWithHelp("both need the same rank, of 2 or more", refusal);
  if (!std::equal(a.begin(), a.end() - 2, b.begin())) failWithHelp("the batch extents must be equal", refusal);
  if (a.back() == b[b.size() - 2]) return;
  failWithHelp(a.back() == b.back() ? "transpose the second operand with .T" : "", refusal);
}

DType KernelBuilder::dotResultType(DType a, DType b, const OptionalOperand& acc, DType out) const {
  if (a != b && !(isFloat8(a) && isFloat8(b))) {
    failWithHelp("convert one of them with .to()",
                 format("tl.dot needs one dtype on both sides, not $0 and $1", describe(a), describe(b)));
  }
  if (isInteger(a) && a != DType::I8) fail("tl.dot does not support $0; the only integer type is int8", describe(a));
  if (a == DType::I8) return DType::I32;
  if (out == DType::BF16) failWithHelp("convert the fp32 result with .to()", "tl.dot cannot accumulate in bf16");
  if (a == DType::F64) return a;
  if (a == DType::F32 || a == DType::BF16) return DType::F32;
  if (out != DType::F32 && out != DType::F16) {
    fail("tl.dot of $0 gives fp32 or fp16, not $1", describe(a), describe(out));
  }
  return acc && acc->dtype() == DType::F16 ? DType::F16 : out;
}

Value* KernelBuilder::dot(const Operand& a, const Operand& b, const OptionalOperand& acc, const std::string& precision,
                          std::optional<int64_t> maxImpreciseTerms, const Type& out) {
  requireNumber("tl.dot", a);
  requireNumber("tl.dot", b);
  checkOption("tl.dot", "input_precision", precision, {"tf32", "tf32x3", "ieee", "bf16x3", "bf16x6"});
  checkDotShapes(a.shape(), b.shape());
  Type type{dotResultType(a.dtype(), b.dtype(), acc, out.dtype), a.shape()};
  type.shape.back() = b.shape().back();
  checkShape("tl.dot", type.shape);
  if (acc && acc->type() != type) fail("tl.dot gives $0, but its accumulator is $1", describe(type), describe(*acc));

  Value* left = mergeBatches(ir(), a.value());
  Value* right = mergeBatches(ir(), b.value());
  Value* sum = mergeBatches(ir(), acc ? acc->value() : ir().constant(type, 0));
  const bool isSingle = a.dtype() == DType::F32;
  if (isFloat8(a.dtype()) && maxImpreciseTerms && type.dtype == DType::F32) {
    if (*maxImpreciseTerms < 0 || *maxImpreciseTerms > a.shape().back()) {
      fail("tl.dot: max_num_imprecise_acc is $0, outside 0 to K = $1", *maxImpreciseTerms, a.shape().back());
    }
    sum = chunkedDot(left, right, sum, std::max(*maxImpreciseTerms, kFloat8TermsPerInstruction));
  } else if (isSingle && precision == "tf32x3") {
    sum = splitDot(left, right, sum, DType::F32, 2);
  } else if (isSingle && precision.starts_with("bf16")) {
    sum = splitDot(left, right, sum, DType::BF16, precision == "bf16x3" ? 2 : 3);
  } else {
    sum = rawDot(ir(), left, right, sum, isSingle && precision != "ieee");
  }
  return ir().reshape(sum, type.shape);
}

// Writes each side as a sum of ever smaller pieces (tf32 ones if `piece` is f32), and adds up the products that matter.
Value* KernelBuilder::splitDot(Value* a, Value* b, Value* acc, DType piece, int pieces) {
  const auto roundToTf32 = [&](Value* x) {
    Value* bits = reinterpret(x, {DType::U32});
    bits = ir().binary(Opcode::Add, bits, like(bits, 0x1000));
    Value* rounded = reinterpret(ir().binary(Opcode::And, bits, like(bits, ~0x1FFF)), {DType::F32});
    return ir().select(ir().binary(Opcode::Eq, x, x), rounded, x);
  };
  const auto split = [&](Value* rest) {
    Values parts;
    while (parts.size() + 1 < pieces) {
      parts.push_back(piece == DType::F32 ? roundToTf32(rest) : convert(rest, piece));
      rest = ir().binary(Opcode::Sub, rest, convert(parts.back(), DType::F32));
    }
    parts.push_back(convert(rest, piece));
    return parts;
  };
  const Values as = split(a), bs = split(b);

  Value* zero = like(acc, 0);
  Value* small = zero;
  for (int order = pieces - 1; order > 0; --order) {
    for (int i = 0; i <= order; ++i) small = rawDot(ir(), as[order - i], bs[i], small, piece == DType::F32);
  }
  // The tail of an infinity is NaN. The product of the heads has the right answer there.
  small = ir().select(ir().binary(Opcode::Eq, small, small), small, zero);
  return ir().binary(Opcode::Add, rawDot(ir(), as[0], bs[0], small, piece == DType::F32), acc);
}

// Lets the tensor core sum at most `chunk` terms before a true addition, which no pass folds into an fp8 dot.
Value* KernelBuilder::chunkedDot(Value* a, Value* b, Value* acc, int64_t chunk) {
  const int rank = a->type.rank();
  if (a->type.shape.back() <= chunk) return ir().binary(Opcode::Add, acc, rawDot(ir(), a, b, like(acc, 0), false));
  const Values as = halves(*this, a, rank - 1), bs = halves(*this, b, rank - 2);
  return chunkedDot(as[1], bs[1], chunkedDot(as[0], bs[0], acc, chunk), chunk);
}

}  // namespace tegula::lang
