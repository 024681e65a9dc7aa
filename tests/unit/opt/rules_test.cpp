// Evaluates both sides of every rule, in every type that it applies to, on all combinations of edge values.
#include "opt/rules.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <map>

#include "ir/evaluate.h"
#include "ir/syntax.h"
#include "ir/verify.h"
#include "support/bits.h"

namespace tegula {
namespace {

std::vector<uint64_t> edgeValues(DType dtype) {
  const uint64_t all = lowMask(bitWidth(dtype)), sign = all / 2 + 1;
  if (dtype == DType::I1) return {0, 1};
  if (isInteger(dtype)) return {0, 1, 2, 7, all, all - 2, sign, sign - 1, 0x5A5A5A5A5A5A5A5A & all};
  std::vector<uint64_t> values{0, sign, 1, sign + 1, sign - 1};  // zeros, subnormals and a NaN
  for (const double value : {1.0, -1.5, 0.1, std::numeric_limits<double>::infinity()})
    values.push_back(floatBits(dtype, value));
  return values;
}

// The left side of a rule as IR, whose variables are parameters and whose constants can be set.
class Instance {
 public:
  Instance(const Rule& rule, DType dtype) {
    root_ = build(rule.from, dtype);
    builder_.op(Opcode::Yield, {});
  }

  bool isValid() const {
    try {
      verify(function_);
      return true;
    } catch (const UserError&) {
      return false;
    }
  }

  Value* root() const { return root_; }

  // Gives the leaves their nth combination of edge values; false when there are no more.
  bool choose(size_t n) {
    for (const auto& [slot, leaf] : leaves_) {
      const std::vector<uint64_t> values = edgeValues(leaf->type.dtype);
      chosen_[leaf] = values[n % values.size()];
      n /= values.size();
    }
    return n == 0;
  }

  // Empty after a division by zero.
  std::optional<uint64_t> valueOf(const Value* value) const {
    if (chosen_.contains(value)) return chosen_.at(value);
    const Op& op = *value->def();
    if (op.is(Opcode::Const)) return constantBits(value);
    std::vector<uint64_t> operands;
    for (const Value* operand : op.operands()) {
      const std::optional<uint64_t> bits = valueOf(operand);
      if (!bits) return std::nullopt;
      operands.push_back(*bits);
    }
    if ((op.is(Opcode::Div) || op.is(Opcode::Rem)) && operands[1] == 0) return std::nullopt;
    return evaluate(op, operands);
  }

 private:
  Value* build(const Expr& expr, DType dtype) {
    if (expr.kind == Expr::Kind::Literal) {
      return builder_.constant({dtype}, isFloat(dtype) ? floatBits(dtype, expr.number) : int64_t(expr.number));
    }
    if (expr.kind != Expr::Kind::Apply) {
      Value*& leaf = leaves_[expr.slot];
      if (!leaf)
        leaf = expr.kind == Expr::Kind::Constant ? builder_.integer(dtype, 0) : function_.addParameter("", {dtype});
      return leaf;
    }
    Values operands;
    for (const Expr& operand : expr.operands) {
      operands.push_back(build(operand, expr.opcode == Opcode::Select && operands.empty() ? DType::I1 : dtype));
    }
    return builder_.op(expr.opcode, operands, impliedTypes(expr.opcode, operands).value()).result();
  }

  Function function_{"rule"};
  Builder builder_ = Builder::atEnd(function_.body(), nullptr);
  std::map<int, Value*> leaves_;
  std::map<const Value*, uint64_t> chosen_;
  Value* root_;
};

bool areAlike(DType dtype, uint64_t a, uint64_t b) {
  return a == b || (isFloat(dtype) && std::isnan(floatValue(dtype, a)) && std::isnan(floatValue(dtype, b)));
}

TEST(Rules, BothSidesAgree) {
  for (const Rule& rule : allRules()) {
    int compared = 0;
    for (int type = 0; type <= int(DType::F64); ++type) {
      const auto dtype = DType(type);
      SCOPED_TRACE(format("rule $0, of $1, in $2", &rule - allRules().data(), rule.from.opcode, dtype));
      Instance instance(rule, dtype);
      if (!rule.appliesTo({dtype}) || !instance.isValid()) continue;
      const Value* rewritten = applyRule(rule, *instance.root()->def());
      ASSERT_NE(rewritten, nullptr);
      ASSERT_TRUE(instance.isValid() && rewritten->type == instance.root()->type);
      for (size_t n = 0; instance.choose(n); ++n) {
        const std::optional<uint64_t> before = instance.valueOf(instance.root());
        if (!before) continue;
        ASSERT_TRUE(areAlike(rewritten->type.dtype, *before, instance.valueOf(rewritten).value())) << "case " << n;
        ++compared;
      }
    }
    EXPECT_GT(compared, 0) << "rule " << &rule - allRules().data();
  }
}

}  // namespace
}  // namespace tegula
