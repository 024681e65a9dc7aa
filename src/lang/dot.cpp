// Matrix products, and the precisions that are made of several.
#include <algorithm>

#include "lang/kernel_builder.h"
#include "support/bits.h"

namespace tegula::lang {
namespace {

constexpr int64_t kFloat8TermsPerInstruction = 32;

Value* rawDot(Builder ir, Value* a, Value* b, Value* acc, bool isTf32) {
  return ir.value(Opcode::Dot, {a, b, acc}, acc->type, isTf32 ? Attrs{{attr::tf32, int64_t(1)}} : Attrs{});
}

// The IR has one batch axis at most.
Value* mergeBatches(Builder ir, Value* x) {
  const Shape& shape = x->type.shape;
  if (shape.size() <= 3) return x;
  const int64_t rows = shape[shape.size() - 2], columns = shape.back();
  return ir.reshape(x, {x->type.size() / (rows * columns), rows, columns});
}

// The first and the second half of `x` along an axis. The first is a power of two long.
Values halves(KernelBuilder& builder, Value* x, int axis) {
  Shape shape = x->type.shape;
  if (const auto first = int64_t(std::bit_floor(uint64_t(shape[axis]))); first != shape[axis]) {
    Value* head = builder.slice(x, axis, 0, 1, first);
    return {head, builder.slice(x, axis, first, 1, shape[axis] - first)};
  }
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

void KernelBuilder::checkDotShapes(std::string_view what, const Shape& a, const Shape& b) const {
  const std::string refusal = format("$0 cannot multiply $1 by $2", what, describe(a), describe(b));
  if (a.size() < 2 || a.size() != b.size()) failWithHelp("both need the same rank, of 2 or more", refusal);
  if (!std::equal(a.begin(), a.end() - 2, b.begin())) failWithHelp("the batch extents must be equal", refusal);
  if (a.back() == b[b.size() - 2]) return;
  failWithHelp(a.back() == b.back() ? "transpose the second operand with .T" : "", refusal);
}

// Tensor cores mix the kinds of fp8, and of 8-bit integers. Other pairs meet in the narrowest float that holds both.
Values KernelBuilder::dotOperands(const Operand& a, const Operand& b) {
  for (const DType dtype : {a.dtype(), b.dtype()}) {
    if (isFloat(dtype) || bitWidth(dtype) == 8) continue;
    failWithHelp("convert it with .to()",
                 format("tl.dot does not support $0; its integer types are int8 and uint8", describe(dtype)));
  }
  const auto [narrow, wide] = std::minmax({a.dtype(), b.dtype()});
  if (narrow == wide || isInteger(wide) || (isFloat8(narrow) && isFloat8(wide))) return {a.value(), b.value()};
  const DType common = isFloat8(wide) ? DType::F16 : narrow == DType::F16 && wide == DType::BF16 ? DType::F32 : wide;
  Value* first = convert(a, common);
  return {first, convert(b, common)};
}

DType KernelBuilder::dotResultType(DType operands, const OptionalOperand& acc, DType out) const {
  if (isInteger(operands)) return DType::I32;
  if (operands == DType::F64) return operands;
  if (out == DType::BF16 || (acc && acc->dtype() == DType::BF16)) return DType::BF16;
  if (operands == DType::F32 || operands == DType::BF16) return DType::F32;
  if (out != DType::F32 && out != DType::F16) {
    fail("tl.dot of $0 gives fp32, fp16 or bf16, not $1", describe(operands), describe(out));
  }
  return acc && acc->dtype() == DType::F16 ? DType::F16 : out;
}

Type KernelBuilder::dotType(std::string_view what, const Shape& a, const Shape& b, DType operands,
                            const OptionalOperand& acc, DType out) const {
  Type type{dotResultType(operands, acc, out), a};
  type.shape.back() = b.back();
  checkShape(what, type.shape);
  if (acc && acc->type() != type) fail("$0 gives $1, but its accumulator is $2", what, describe(type), describe(*acc));
  return type;
}

Value* KernelBuilder::dot(const Operand& a, const Operand& b, const OptionalOperand& acc, const std::string& precision,
                          std::optional<int64_t> maxImpreciseTerms, const Type& out) {
  requireNumber("tl.dot", a);
  requireNumber("tl.dot", b);
  checkOption("tl.dot", "input_precision", precision, {"tf32", "tf32x3", "ieee", "bf16x3", "bf16x6"});
  checkDotShapes("tl.dot", a.shape(), b.shape());
  const Values operands = dotOperands(a, b);
  const DType dtype = operands[0]->type.dtype;
  const Type type = dotType("tl.dot", a.shape(), b.shape(), dtype, acc, out.dtype);

  Value* left = mergeBatches(ir(), operands[0]);
  Value* right = mergeBatches(ir(), operands[1]);
  Value* sum = mergeBatches(ir(), acc ? acc->value() : ir().constant(type, 0));
  if (type.dtype == DType::BF16) sum = convert(sum, DType::F32);
  const bool isSingle = dtype == DType::F32;
  if (isSingle && a.dtype() != dtype && b.dtype() != dtype) {
    sum = rawDot(ir(), left, right, sum, true);  // tf32 holds every fp16 and every bf16
  } else if (isFloat8(dtype) && maxImpreciseTerms && sum->type.dtype == DType::F32) {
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
  return ir().reshape(convert(sum, type.dtype), type.shape);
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
