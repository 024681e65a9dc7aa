// Products of microscaled matrices. Each is one op, which opt/expand_scaled_dots.cpp decodes.
#include "lang/kernel_builder.h"

namespace tegula::lang {
namespace {

constexpr std::string_view kName = "tl.dot_scaled";

std::string asTuple(const Shape& shape) { return format("($0)", join(shape)); }

}  // namespace

ScaledSide KernelBuilder::scaledSide(const ScaledOperand& given, bool isLeft) {
  Value* tile = tensor(given.tile);
  const ScaledSide side{tile, given.scales ? tensor(*given.scales) : nullptr, given.format, given.isPackedAlongK,
                        isLeft};
  if (!side.storedType()) {
    failWithHelp("choose from e2m1, e4m3, e5m2, bf16, fp16", format("$0 has no format '$1'", kName, side.format));
  }
  if (!side.holdsItsFormat()) fail("$0 cannot read $1 as $2", kName, describe(given.tile), side.format);
  if (tile->type.rank() < 2) fail("$0 needs blocks of rank 2 or more, not $1", kName, describe(given.tile));
  checkShape(kName, side.decodedShape());
  return side;
}

// How many values share a scale, which the shape of the scales tells.
int64_t KernelBuilder::scaleGroup(const ScaledSide& side) const {
  const Type& type = side.scales->type;
  std::vector<std::string> expected;
  for (const int64_t group : {32, 16}) {
    const std::optional<Shape> shape = side.scalesShape(group);
    if (shape == type.shape) {
      if (!side.hasByteScales()) fail("$0 cannot scale by $1", kName, describe(type.element()));
      return group;
    }
    if (shape) expected.push_back(asTuple(*shape));
  }
  if (expected.empty()) fail("$0 needs a K that is a multiple of 16, not $1", kName, side.depth());
  fail("$0 needs scales of shape $1, not $2", kName, tegula::join(expected, " or "), asTuple(type.shape));
}

Value* KernelBuilder::dotScaled(const ScaledOperand& a, const ScaledOperand& b, const OptionalOperand& acc,
                                bool isFastMath, const Type& out) {
  if (out != Type{DType::F32}) fail("$0 gives fp32, not $1", kName, describe(out));
  const ScaledDot dot{scaledSide(a, true), scaledSide(b, false)};
  Values operands{dot.a.tile, dot.b.tile};
  Attrs attrs;
  const auto record = [&](const ScaledSide& side, TextKey format, IntegerKey group, IntegerKey packedOtherwise) {
    attrs.emplace_back(format, side.format);
    if (!side.isPackedAlongK) attrs.emplace_back(packedOtherwise, int64_t(1));
    if (!side.scales) return;
    attrs.emplace_back(group, scaleGroup(side));
    operands.push_back(side.scales);
  };
  record(dot.a, attr::aFormat, attr::aGroup, attr::aPackedAlongM);
  record(dot.b, attr::bFormat, attr::bGroup, attr::bPackedAlongN);
  if (isFastMath) attrs.emplace_back(attr::fastMath, int64_t(1));

  const Shape left = dot.a.decodedShape(), right = dot.b.decodedShape();
  checkDotShapes(kName, left, right);
  const Type type = dotType(kName, left, right, dot.computeType(), acc, DType::F32);
  if (acc) operands.push_back(acc->value());
  return ir().value(Opcode::DotScaled, operands, type, attrs);
}

}  // namespace tegula::lang
