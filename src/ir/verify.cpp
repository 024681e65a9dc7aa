#include "ir/verify.h"

#include <algorithm>

#include "ir/rules.h"
#include "ir/text.h"
#include "layout/algebra.h"

namespace tegula {
namespace {

constexpr int kMaxIndexBits = 31;  // a layout's bases are 32-bit

class Verifier {
 public:
  explicit Verifier(const Function& function) : function_(function), visible_(function.valueCount()) {
    for (const Op* op : function.walk()) {
      for (const Value* result : op->results()) hasLayouts_ |= result->type.isTile() && result->type.layout;
    }
  }

  void run() {
    for (const Value* parameter : function_.parameters()) {
      if (!parameter->type.isScalar()) {
        throw UserError(function_.loc, "parameter '$0' must be a scalar, not $1", parameter->name, parameter->type);
      }
      if (function_.divisorOf(parameter->index()) < 1) {
        throw UserError(function_.loc, "the divisor of parameter '$0' must be positive", parameter->name);
      }
    }
    checkBlock(function_.body(), function_.loc);
    require(function_.body().yield(), function_.body().yield().operands().empty(), "no operands at the kernel's end");
  }

 private:
  void checkBlock(const Block& block, const SourceLoc& loc) {
    if (!block.last() || !block.last()->is(Opcode::Yield)) throw UserError(loc, "a region must end in a yield");
    define(block.arguments(), loc);
    for (const Op* op = block.first(); op; op = op->next()) {
      require(*op, !op->is(Opcode::Yield) || op == block.last(), "to be the last op of its region");
      checkOp(*op);
    }
    for (const Value* argument : block.arguments()) visible_[argument->id()] = nullptr;
    for (const Op* op = block.first(); op; op = op->next()) {
      for (const Value* result : op->results()) visible_[result->id()] = nullptr;
    }
  }

  void checkOp(const Op& op) {
    for (size_t i = 0; i < op.operands().size(); ++i) {
      const Value* operand = op.operand(i);
      if (operand->id() >= visible_.size() || visible_[operand->id()] != operand) {
        throw UserError(op.loc, "operand $0 of '$1' is not defined before it, in its region or one around it", i,
                        op.opcode);
      }
    }
    for (const Block* region : op.regions()) checkBlock(*region, op.loc);
    define(op.results(), op.loc);

    if (!op.hasAny(Scheduled)) {
      const auto isBuffer = [](const Value* value) { return value->type.isBuffer(); };
      require(op, std::ranges::none_of(op.operands(), isBuffer) && std::ranges::none_of(op.results(), isBuffer),
              "scalars or tiles, not buffers");
    }
    checkAttributes(op);
    if (!opTable()[int(op.opcode)].signature.empty()) checkSignature(op);
    if (op.hasAll(Elementwise)) checkElementwise(op);
    checkOwnRule(op);
  }

  void define(const Values& values, const SourceLoc& loc) {
    for (const Value* value : values) {
      checkType(value->type, loc);
      visible_[value->id()] = value;
    }
  }

  void checkType(const Type& type, const SourceLoc& loc) const {
    if (std::ranges::any_of(type.shape, [](int64_t extent) { return extent < 1; })) {
      throw UserError(loc, "the extents of $0 must be positive", type);
    }
    if (indexBits(type.shape) > kMaxIndexBits) throw UserError(loc, "$0 has too many elements", type);
    if (!type.layout) {
      if (hasLayouts_ && type.isTile()) throw UserError(loc, "$0 has no layout, though other tiles have", type);
    } else if (type.isScalar() || type.layout->isShared() != type.isBuffer() ||
               !isValid(*type.layout, indexBits(type.shape))) {
      throw UserError(loc, "the layout of $0 does not suit it", type);
    }
  }

  static void checkElementwise(const Op& op) {
    const Type* first = nullptr;
    for (const Values* values : {&op.operands(), &op.results()}) {
      for (const Value* value : *values) {
        const Type& type = value->type;
        if (!first) first = &type;
        require(op, type.shape == first->shape, "values of one shape");
        require(op, type.layout == first->layout || (type.layout && first->layout && *type.layout == *first->layout),
                "values of one layout");
      }
    }
  }

  const Function& function_;
  std::vector<const Value*> visible_;  // by id; null where out of scope
  bool hasLayouts_ = false;
};

}  // namespace

void require(const Op& op, bool holds, std::string_view needs) {
  if (holds) return;
  throw UserError(op.loc, "'$0' needs $1, but has ($2) -> ($3)", op.opcode, needs, join(typesOf(op.operands())),
                  join(typesOf(op.results())));
}

void verify(const Function& function) { Verifier(function).run(); }

void requireUnscheduled(const Function& function) {
  for (const Op* op : function.walk()) {
    const bool hasLayout = std::ranges::any_of(op->results(), [](const Value* x) { return x->type.layout != nullptr; });
    if (hasLayout || op->hasAll(Scheduled) || hasScheduledAttribute(*op))
      throw UserError(op->loc, "this belongs in scheduled IR");
  }
}

std::unique_ptr<Function> readTileIr(std::string_view text, const std::string& fileName) {
  const std::unique_ptr<Function> byLine = parse(text, fileName, false);
  verify(*byLine);
  requireUnscheduled(*byLine);
  return parse(text, fileName);
}

}  // namespace tegula
