// Printing and assertions.
#include <algorithm>

#include "ptx/conditional.h"
#include "ptx/failure_record.h"
#include "ptx/ops.h"
#include "ptx/padding.h"
#include "support/bits.h"

namespace tegula {

static bool isOfWindow(const Op& op) { return !op.is(Opcode::Assert) || op.has(attr::checked); }

std::string failureMessage(const Op& op) {
  if (!isOfWindow(op)) return op.get(attr::message);
  return "this access overflows a 32-bit index, so TMA cannot follow it; if that is meant, "
         "launch with skip_passes=(\"load-by-tma\", \"store-by-tma\")";
}

uint32_t siteOf(const Op& assertion) {
  std::string name = failureMessage(assertion);
  for (const SourcePlace* place = assertion.loc.get(); place; place = place->caller.get()) {
    name += format(" $0:$1:$2", place->file, place->line, place->column);
  }
  return uint32_t(std::hash<std::string>()(name)) | 1;
}

namespace ptx {
namespace {

// Its generic address.
Reg stringConstant(Emitter& e, const std::string& text) {
  std::vector<int> bytes;
  for (const unsigned char letter : text) bytes.push_back(letter);
  bytes.push_back(0);
  const std::string name = format("__tegula_text_$0", toHex(std::hash<std::string>()(text)));
  e.declare(format(".global .align 1 .b8 $0[$1] = {$2};", name, bytes.size(), join(bytes)));
  return e.ptx.pure(Width::B64, "cvta.global.u64 $d, $0;", name);
}

void call(Emitter& e, const char* function, bool returns, const Regs& arguments) {
  std::vector<std::string> names, declared;
  e.ptx.effect("{");
  for (const Reg argument : arguments) {
    names.push_back(format("__tegula_argument_$0", names.size()));
    declared.push_back(format(".param .b$0 $1", bitsIn(argument.width), names.back()));
    e.ptx.effect("$0;", declared.back());
    e.ptx.effect("st.param.b$0 [$1], $2;", bitsIn(argument.width), names.back(), argument);
  }
  const char* result = ".param .b32 __tegula_result";
  if (returns) e.ptx.effect("$0;", result);
  e.ptx.effect("call $0$1, ($2);", returns ? "(__tegula_result), " : "", function, join(names));
  e.ptx.effect("}");
  e.declare(format(".extern .func $0$1($2);", returns ? format("($0) ", result) : "", function, join(declared)));
}

Reg special(Emitter& e, const char* name) { return e.ptx.pure(Width::B32, "mov.u32 $d, %$0;", name); }

// The program that a block is running when it comes to `op`. A persistent block counts them in its outermost loop.
// Empty where the schedule deals them out in some other order.
Regs programAt(Emitter& e, const Op& op) {
  if (e.plan.residentBlocks == 0) {
    if (e.remapsPrograms) return {};
    return {special(e, "ctaid.x"), special(e, "ctaid.y"), special(e, "ctaid.z")};
  }
  const Op* outermost = nullptr;
  for (const Op* around = op.parent(); around; around = around->parent()) {
    if (around->is(Opcode::For)) outermost = around;
  }
  // Only a deal of uneven programs has a ring without copies, through which the ids come.
  const auto relaysIds = [](const Op* each) { return each->is(Opcode::Ring) && !hasCopies(*each); };
  if (!outermost || std::ranges::any_of(op.function().body().ops(), relaysIds)) return {};
  Regs ids;
  Reg rest = e.scalar(outermost->region().argument(0));
  for (int axis = 0; axis < 3; ++axis) {
    const Reg extent = e.ptx.pure(Width::B32, "ld.param.b32 $d, [__tegula_grid_$0];", axis);
    ids.push_back(e.ptx.fresh(Width::B32));
    const Reg quotient = e.ptx.fresh(Width::B32);
    // As effects, these stay in the cold path: pure instructions would be hoisted out of it.
    e.ptx.effect("rem.u32 $0, $1, $2;", output(ids.back()), rest, extent);
    e.ptx.effect("div.u32 $0, $1, $2;", output(quotient), rest, extent);
    rest = quotient;
  }
  return ids;
}

// Kernels that print keep their programs in order.
void printLine(Emitter& e, const std::string& pattern, Regs values) {
  values.insert(values.begin(), {special(e, "ctaid.x"), special(e, "ctaid.y"), special(e, "ctaid.z")});
  const Reg buffer = e.ptx.fresh(Width::B64);
  e.ptx.effect("{");
  e.ptx.effect(".local .align 8 .b8 __tegula_printed[$0];", 8 * values.size());
  int64_t offset = 0;
  for (const Reg value : values) {
    offset = alignUp(offset, bitsIn(value.width) / 8);
    e.ptx.effect("st.local.b$0 [__tegula_printed+$1], $2;", bitsIn(value.width), offset, value);
    offset += bitsIn(value.width) / 8;
  }
  e.ptx.effect("cvta.local.u64 $0, __tegula_printed;", output(buffer));
  call(e, "vprintf", true, {stringConstant(e, "pid (%u, %u, %u)" + pattern + "\n"), buffer});
  e.ptx.effect("}");
}

std::string escaped(const std::string& text) {
  std::string pattern;
  for (const char letter : text) pattern.append(letter == '%' ? 2 : 1, letter);
  return pattern;
}

// The conversion that prints an element, and the element as that takes it.
std::pair<std::string, Reg> printable(Emitter& e, Reg element, const Type& type, bool hex) {
  const DType dtype = heldAs(type);
  const char* size = bitWidth(dtype) == 64 ? "ll" : "";
  if (isFloat(dtype) && !hex) return {"%f", convertNumber(e, element, dtype, DType::F64)};
  if (element.width == Width::Pred) element = convertNumber(e, element, dtype, DType::U32);
  if (element.width == Width::B16) element = e.packer.fromHalf(element);
  if (!hex && !type.isPointer) return {format("%$0$1", size, isSigned(dtype) ? 'i' : 'u'), element};
  const Reg bits = bitAnd(e.ptx, element, constant(element.width, int64_t(lowMask(bitWidth(dtype)))));
  return {format("0x%0$0$1x", hex ? std::max(bitWidth(dtype) / 4, 1) : 1, size), bits};
}

void printTile(Emitter& e, const Op& op, const Value* value, size_t firstExtent, const std::string& label) {
  const Shape& shape = value->type.shape;
  const Conditional ifOwner(e.ptx, e.isOwner(e.layoutOf(value)));
  std::vector<std::string> fields;
  std::vector<Tile> coordinates;
  for (int axis = 0; axis < int(shape.size()); ++axis) {
    fields.push_back(format("%$0u", toText(trueExtent(op, shape, axis, firstExtent) - 1).size()));
    coordinates.push_back(e.coordinates(*value->type.layout, shape, axis));
  }
  for (size_t i = 0; i < e[value].size(); ++i) {
    const auto [conversion, element] = printable(e, e[value][i], value->type, op.get(attr::hex) != 0);
    Regs values;
    Reg isTrue = truth(true);
    for (int axis = 0; axis < int(shape.size()); ++axis) {
      values.push_back(coordinates[axis][i]);
      if (const int64_t extent = trueExtent(op, shape, axis, firstExtent); extent < shape[axis]) {
        isTrue = bitAnd(e.ptx, isTrue, compare(e.ptx, "lt", false, values.back(), word(extent)));
      }
    }
    std::optional<Conditional> ifTrue;
    if (!isTrue.is(1)) ifTrue.emplace(e.ptx, isTrue);
    values.push_back(element);
    printLine(e, format(" idx ($0)$1$2", join(fields), label, conversion), values);
  }
}

void writeFailureRecord(Emitter& e, const Op& op) {
  e.declare(format(".visible .global .align 8 .u64 $0 = 0;", kFailureVariable));
  // Finding a persistent block's program takes divisions, which would be most of a producer's loop.
  Regs program = !isOfWindow(op) || e.plan.residentBlocks == 0 ? programAt(e, op) : Regs{};
  program.resize(3, word(int32_t(kUnknownProgram)));
  const Reg record = e.ptx.fresh(Width::B64);
  e.ptx.effect("ld.volatile.global.u64 $0, [$1];", output(record), kFailureVariable);
  e.ptx.effect("$0st.volatile.global.v4.b32 [$1], {$2, $3, $4, $5};",
               guard(compare(e.ptx, "ne", false, record, constant(Width::B64, 0))), record, int32_t(siteOf(op)),
               program[0], program[1], program[2]);
}

void reportFailure(Emitter& e, const Op& op) {
  writeFailureRecord(e, op);
  if (e.failsWithoutCall) {
    // A store to address 0 stops the kernel at no cost to the rest of it. With a call anywhere, ptxas serializes wgmma;
    // with `trap`, it ignores what setmaxnreg grants and spills; and `exit` leaves other warps waiting.
    e.ptx.effect("fence.sc.sys;");
    return e.ptx.effect("st.volatile.global.b32 [$0], 0; // the assertion failed", constant(Width::B64, 0));
  }
  const SourcePlace place = op.loc ? *op.loc : SourcePlace{};
  call(e, kAssertFunction, false,
       {stringConstant(e, op.get(attr::message)), stringConstant(e, place.file), word(place.line),
        stringConstant(e, op.function().name), constant(Width::B64, 1)});
}

}  // namespace

void emitPrint(Emitter& e, const Op& op) {
  const std::string prefix = escaped(op.get(attr::prefix));
  if (op.operands().empty()) {
    const Conditional ifFirst(e.ptx, compare(e.ptx, "eq", false, e.threadId(), word(0)));
    printLine(e, prefix, {});
  }
  for (size_t i = 0, axes = 0; i < op.operands().size(); axes += op.operand(i++)->type.rank()) {
    printTile(e, op, op.operand(i), axes, op.operands().size() > 1 ? format("$0(operand $1) ", prefix, i) : prefix);
  }
}

void emitAssert(Emitter& e, const Op& op) {
  if (isOfWindow(op)) return checkWindow(e, op);
  Reg holds = truth(true);
  for (const Reg element : e[op.operand(arg::condition)]) holds = bitAnd(e.ptx, holds, element);
  if (holds.is(1)) return;
  const Conditional ifFailed(e.ptx,
                             bitAnd(e.ptx, negate(e.ptx, holds), e.isOwner(e.layoutOf(op.operand(arg::condition)))));
  reportFailure(e, op);
}

// For a window that has no region to fall back on. All threads report alike, as a producer cannot tell the first.
void checkWindow(Emitter& e, const Op& op) {
  if (op.get(attr::checked) == 0 || !op.regions().empty()) return;
  const Conditional ifFailed(e.ptx, negate(e.ptx, e.scalar(op.operands().back())));
  reportFailure(e, op);
}

}  // namespace ptx
}  // namespace tegula
