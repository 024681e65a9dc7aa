#include "opt/rules.h"

#include <array>

#include "support/bits.h"

namespace tegula {
namespace {

using enum Opcode;

Expr operator+(const Expr& a, const Expr& b) { return {Add, {a, b}}; }
Expr operator-(const Expr& a, const Expr& b) { return {Sub, {a, b}}; }
Expr operator*(const Expr& a, const Expr& b) { return {Mul, {a, b}}; }
Expr operator/(const Expr& a, const Expr& b) { return {Div, {a, b}}; }
Expr operator%(const Expr& a, const Expr& b) { return {Rem, {a, b}}; }
Expr operator&(const Expr& a, const Expr& b) { return {And, {a, b}}; }
Expr operator|(const Expr& a, const Expr& b) { return {Or, {a, b}}; }
Expr operator^(const Expr& a, const Expr& b) { return {Xor, {a, b}}; }
Expr operator<<(const Expr& a, const Expr& b) { return {Shl, {a, b}}; }
Expr operator>>(const Expr& a, const Expr& b) { return {Shr, {a, b}}; }
Expr operator==(const Expr& a, const Expr& b) { return {Eq, {a, b}}; }
Expr operator!=(const Expr& a, const Expr& b) { return {Ne, {a, b}}; }
Expr operator<(const Expr& a, const Expr& b) { return {Lt, {a, b}}; }
Expr operator<=(const Expr& a, const Expr& b) { return {Le, {a, b}}; }
Expr operator~(const Expr& a) { return a ^ -1; }
Expr operator-(const Expr& a) { return {Neg, {a}}; }
Expr min(const Expr& a, const Expr& b) { return {Min, {a, b}}; }
Expr max(const Expr& a, const Expr& b) { return {Max, {a, b}}; }
Expr abs(const Expr& a) { return {Abs, {a}}; }
Expr select(const Expr& mask, const Expr& a, const Expr& b) { return {Select, {mask, a, b}}; }

bool anything(const Type& /*type*/) { return true; }
bool integers(const Type& type) { return !type.isPointer && isInteger(type.dtype); }
bool signedOnes(const Type& type) { return !type.isPointer && isSigned(type.dtype); }
bool unsignedOnes(const Type& type) { return integers(type) && !isSigned(type.dtype); }
bool masks(const Type& type) { return !type.isPointer && type.dtype == DType::I1; }
bool floats(const Type& type) { return !type.isPointer && isFloat(type.dtype); }

constexpr int kSlots = 5;

// Ops that commute match either way round. An op on constants alone is folded next, so each rule removes an op, skips
// one, or turns `-` into `+`, and rewriting ends. The rules for floats keep every result but a NaN's payload.
std::vector<Rule> makeRules() {
  const Expr x(Expr::Kind::Variable, 0), y(Expr::Kind::Variable, 1), m(Expr::Kind::Variable, 2);
  const Expr c(Expr::Kind::Constant, 3), d(Expr::Kind::Constant, 4);
  // NOLINTBEGIN(misc-redundant-expression)
  // clang-format off
  return {
      {x + 0,              x,                 integers},
      {x - 0,              x,                 integers},
      {x - x,              0,                 integers},
      {x - c,              x + (0 - c),       signedOnes},
      {(x + c) + d,        x + (c + d),       integers},
      {(x + y) - y,        x,                 integers},
      {(x - y) + y,        x,                 integers},
      {x - (x - y),        y,                 integers},
      {x + (0 - y),        x - y,             integers},
      {x * 0,              0,                 integers},
      {x * 1,              x,                 integers},
      {(x * c) * d,        x * (c * d),       integers},
      {x / 1,              x,                 integers},
      {x % 1,              0,                 integers},
      {x - x / y * y,      x % y,             integers},
      {x << 0,             x,                 integers},
      {x >> 0,             x,                 integers},
      {min(x, x),          x,                 integers},
      {max(x, x),          x,                 integers},
      {abs(x),             x,                 unsignedOnes},

      {x & 0,              0,                 integers},
      {x & -1,             x,                 integers},
      {x & x,              x,                 integers},
      {(x & y) & y,        x & y,             integers},
      {(x & c) & d,        x & (c & d),       integers},
      {x | 0,              x,                 integers},
      {x | -1,             -1,                integers},
      {x | x,              x,                 integers},
      {x ^ 0,              x,                 integers},
      {x ^ x,              0,                 integers},
      {(x ^ c) ^ d,        x ^ (c ^ d),       integers},

      {x == x,             1,                 integers},
      {x != x,             0,                 integers},
      {x < x,              0,                 integers},
      {x <= x,             1,                 integers},

      {select(1, x, y),    x,                 anything},
      {select(0, x, y),    y,                 anything},
      {select(m, x, x),    x,                 anything},
      {select(~m, x, y),   select(m, y, x),   anything},
      {select(m, x, 0),    m & x,             masks},
      {select(m, 1, x),    m | x,             masks},

      {x * 1,              x,                 floats},
      {x + -0.0,           x,                 floats},
      {x - 0,              x,                 floats},
      {-(-x),              x,                 floats},
      {x + -y,             x - y,             floats},
      {abs(abs(x)),        abs(x),            floats},
  };
  // clang-format on
  // NOLINTEND(misc-redundant-expression)
}

uint64_t literalBits(double number, DType dtype) {
  return isFloat(dtype) ? floatBits(dtype, number) : uint64_t(int64_t(number)) & lowMask(bitWidth(dtype));
}

bool areSame(const Value* a, const Value* b) {
  return a == b || (constantBits(a) && constantBits(a) == constantBits(b));
}

using Bindings = std::array<Value*, kSlots>;

// A list of matches that must all succeed. Trying the rest from within each one lets a later failure swap operands.
struct Goal {
  const Expr* expr;
  Value* value;
  const Goal* rest;
};

bool matches(const Goal* goal, Bindings& bindings);

bool matchesOp(const Expr& expr, const Op& op, const Goal* rest, Bindings& bindings) {
  for (size_t swap = 0; swap < (op.hasAll(Commutes) ? 2 : 1); ++swap) {
    std::array<Goal, 3> goals{};
    const size_t count = expr.operands.size();
    for (size_t i = 0; i < count; ++i) {
      goals[i] = {&expr.operands[i], op.operand(i ^ swap), i + 1 < count ? &goals[i + 1] : rest};
    }
    if (matches(goals.data(), bindings)) return true;
  }
  return false;
}

// Leaves `bindings` as they were unless all the goals match.
bool matches(const Goal* goal, Bindings& bindings) {
  if (!goal) return true;
  const auto& [expr, value, rest] = *goal;
  if (expr->kind == Expr::Kind::Apply) {
    return value->definedBy(expr->opcode) && matchesOp(*expr, *value->def(), rest, bindings);
  }
  if (expr->kind != Expr::Kind::Variable) {
    const std::optional<uint64_t> bits = constantBits(value);
    if (!bits) return false;
    if (expr->kind == Expr::Kind::Literal) {
      return bits == literalBits(expr->number, value->type.dtype) && matches(rest, bindings);
    }
  }
  Value*& bound = bindings[expr->slot];
  if (bound) return areSame(bound, value) && matches(rest, bindings);
  bound = value;
  if (matches(rest, bindings)) return true;
  bound = nullptr;
  return false;
}

// All that a rule makes has the type of the op that it replaces.
Value* build(const Expr& expr, const Bindings& bindings, const Type& type, Builder& builder) {
  if (expr.kind == Expr::Kind::Literal) return builder.constant(type, literalBits(expr.number, type.dtype));
  if (expr.kind != Expr::Kind::Apply) return bindings[expr.slot];
  Values operands;
  for (const Expr& operand : expr.operands) operands.push_back(build(operand, bindings, type, builder));
  return builder.value(expr.opcode, operands, type);
}

const std::vector<const Rule*>& rulesFor(Opcode opcode) {
  static const auto byOpcode = [] {
    std::vector<std::vector<const Rule*>> lists(opTable().size());
    for (const Rule& rule : allRules()) lists[int(rule.from.opcode)].push_back(&rule);
    return lists;
  }();
  return byOpcode[int(opcode)];
}

}  // namespace

std::span<const Rule> allRules() {
  static const std::vector<Rule> rules = makeRules();
  return rules;
}

Value* applyRule(const Rule& rule, Op& op) {
  Bindings bindings{};
  const Goal whole{&rule.from, op.result(), nullptr};
  if (!rule.appliesTo(op.operands().back()->type) || !matches(&whole, bindings)) return nullptr;
  Builder builder = Builder::before(op);
  return build(rule.to, bindings, op.type(), builder);
}

Value* applyRules(Op& op) {
  for (const Rule* rule : rulesFor(op.opcode)) {
    if (Value* rewritten = applyRule(*rule, op)) return rewritten;
  }
  return nullptr;
}

}  // namespace tegula
