// Algebraic identities of the elementwise ops, as data.
#pragma once

#include <span>
#include <vector>

#include "ir/builder.h"

namespace tegula {

// One side of an identity.
struct Expr {
  enum class Kind : uint8_t {
    Variable,  // any value
    Constant,  // any constant, splatted or not
    Literal,   // this `number`, in whichever type it meets; for integers, -1 has all bits set
    Apply,
  };

  Expr(double number) : kind(Kind::Literal), number(number) {}  // NOLINT(google-explicit-constructor): `x + 0`
  Expr(Kind kind, int slot) : kind(kind), slot(slot) {}
  Expr(Opcode opcode, std::vector<Expr> operands) : kind(Kind::Apply), opcode(opcode), operands(std::move(operands)) {}

  Kind kind;
  double number = 0;
  int slot = 0;  // tells variables and constants apart
  Opcode opcode{};
  std::vector<Expr> operands;
};

struct Rule {
  Expr from, to;
  bool (*appliesTo)(const Type&);  // asked about the last operand of `from`
};

std::span<const Rule> allRules();

// Builds, before `op`, what the rule turns it into. Null if the rule does not match.
Value* applyRule(const Rule& rule, Op& op);
// The same for the first of all rules that matches.
Value* applyRules(Op& op);

}  // namespace tegula
