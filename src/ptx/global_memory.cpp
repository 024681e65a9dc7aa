// Loads, stores, atomics and asynchronous copies.
#include "ptx/exchange.h"
#include "ptx/ops.h"

namespace tegula::ptx {
namespace {

// The groups of a thread's elements that one instruction each serves.
class Vectors {
 public:
  Vectors(Emitter& e, const Op& op, const Value* pointers, const Value* mask)
      : e_(e), pointers_(pointers), mask_(mask), layout_(e.layoutOf(pointers)) {
    if (op.has(attr::width))
      within_ = bitsOf(indexAt(pointers->type.shape, int(op.get(attr::axis)), op.get(attr::width) - 1));
    isActive_ = op.is(Opcode::Load) && !op.has(attr::once) ? truth(true) : e.isOwner(layout_);
    if (const Op* branch = op.parent(); branch && branch->has(attr::predicated))
      isActive_ = bitAnd(e.ptx, isActive_, e.scalar(branch->operand(arg::condition)));
  }

  Bases starts() const { return groupStarts(layout_, within_); }
  size_t count() const { return size_t(1) << within_.size(); }
  DType dtype() const { return pointers_->type.dtype; }
  int64_t bytes() const { return int64_t(count()) * byteSize(dtype()); }

  Arg addressAt(uint32_t start) const { return address(e_[pointers_][registerOf(layout_, start)]); }
  Reg maskAt(uint32_t start) const { return mask_ ? e_[mask_][registerOf(layout_, start)] : truth(true); }
  Reg isActive() const { return isActive_; }
  Reg runsAt(uint32_t start) const { return bitAnd(e_.ptx, isActive_, maskAt(start)); }

  Regs wordsAt(uint32_t start, const Value* value) const {
    const Regs elements = value ? groupAt(e_[value], layout_, start, within_) : Regs(count(), constantOf(dtype(), 0));
    return e_.packer.pack(elements, dtype());
  }

  // Registers for a result, holding `fallback`, or zero, in case the instruction does not run.
  Regs resultAt(uint32_t start, const Value* fallback) const {
    Regs words = e_.packer.freshWords(dtype(), count());
    if (runsAt(start).is(1)) return words;
    const Regs initial = wordsAt(start, fallback);
    for (size_t i = 0; i < words.size(); ++i) e_.ptx.assign(words[i], initial[i]);
    return words;
  }

  void unpackInto(Tile& tile, uint32_t start, const Regs& words) const {
    tile.resize(layout_.registerCount());
    setGroup(tile, layout_, start, within_, e_.packer.unpack(words, dtype(), count()));
  }

 private:
  Emitter& e_;
  const Value *pointers_, *mask_;
  const Layout& layout_;
  Bases within_;
  Reg isActive_;
};

// PTX takes only one of these.
std::string policyOf(const Op& op) {
  if (op.is(Opcode::Load) && !isRemovable(op)) return ".volatile.global";  // ".cv" alone is only a hint
  const std::string path = op.has(attr::readOnly) ? ".nc" : "";
  if (op.has(attr::cache)) return ".global." + op.get(attr::cache) + path;
  return ".global" + path + (op.has(attr::evict) ? ".L1::evict_" + op.get(attr::evict) : "");
}

std::string atomicOperation(const Op& op, DType dtype, size_t count, size_t words) {
  const std::string& kind = op.get(attr::kind);
  const std::string vector = words > 1 ? format(".v$0", words) : "";
  if (op.is(Opcode::AtomicCas)) return format("cas.b$0", bitWidth(dtype));
  if (kind == "min" || kind == "max") return format("$0.$1", kind, suffixOf(dtype));
  if (kind != "add") return format("$0.b$1", kind == "xchg" ? "exch" : kind, bitWidth(dtype));
  if (isFloat16(dtype)) return format("add.noftz$0.$1$2", vector, dtype, count > 1 ? "x2" : "");
  return isFloat(dtype) ? format("add$0.$1", vector, dtype) : format("add.u$0", bitWidth(dtype));
}

Regs compareAndSwap(Emitter& e, const Op& op, const Vectors& vectors, uint32_t start, const std::string& instruction) {
  const bool isHalf = bitWidth(op.type().dtype) == 16 && isInteger(op.type().dtype);
  auto operand = [&](size_t i) {
    const Reg held = vectors.wordsAt(start, op.operand(i))[0];
    return isHalf ? e.packer.toHalf(held) : held;
  };
  const Reg old = e.ptx.fresh(isHalf ? Width::B16 : widthOf(op.type().dtype));
  if (op.optionalOperand(arg::mask)) e.ptx.assign(old, constant(old.width, 0));
  e.ptx.effect("$0atom$1 $2, $3, $4, $5;", guard(vectors.runsAt(start)), instruction, output(old),
               vectors.addressAt(start), operand(1), operand(2));
  return {isHalf ? e.packer.fromHalf(old) : old};
}

// No instruction takes the least or the greatest of single 16-bit floats.
bool hasAtomic(const Target& target, const Op& op) {
  const DType dtype = op.type().dtype;
  return !isFloat16(dtype) || (op.get(attr::kind) == "add" && (dtype == DType::F16 || target.hasFullBFloat16));
}

// For one 16-bit float, or a word of two. The first guess at the old value is zero.
Regs swapUntilDone(Emitter& e, const Op& op, const std::string& order, const Vectors& vectors, uint32_t start) {
  const DType dtype = vectors.dtype();
  const auto widened = [&](Reg held) {
    Regs elements = e.packer.unpack(Regs{held}, dtype, vectors.count());
    for (Reg& element : elements) element = convertNumber(e, element, dtype, DType::F32);
    return elements;
  };
  const Reg operand = vectors.wordsAt(start, op.operand(arg::value))[0];
  const Arg place = vectors.addressAt(start), ifRuns = guard(vectors.runsAt(start));
  const Reg old = e.ptx.fresh(operand.width);
  const std::string again = e.ptx.newLabel();
  Regs updated = widened(operand);
  e.ptx.assign(old, constant(old.width, 0));
  e.ptx.effect("$0:", again);
  e.ptx.openScope();
  const Reg guess = e.ptx.fresh(old.width), missed = e.ptx.fresh(Width::Pred);
  e.ptx.assign(guess, old);
  const Regs guessed = widened(guess);
  for (size_t i = 0; i < updated.size(); ++i) {
    const Reg wide = e.ptx.pure(Width::B32, "$0.f32 $d, $1, $2;", op.get(attr::kind), updated[i], guessed[i]);
    updated[i] = convertNumber(e, wide, DType::F32, dtype);
  }
  e.ptx.effect("$0atom.$1.$2.global.cas.b$3 $4, $5, $6, $7;", ifRuns, order, op.get(attr::scope), bitsIn(old.width),
               output(old), place, guess, e.packer.pack(updated, dtype)[0]);
  e.ptx.effect("setp.ne.b$0 $1, $2, $3;", bitsIn(old.width), output(missed), old, guess);
  e.ptx.effect("@$0 bra $1;", missed, again);
  e.ptx.closeScope();
  return {old};
}

// Where only the owner of an element has accessed it, the op has scratch to pass it on.
void bindInAllCopies(Emitter& e, const Op& op, const Tile& result) {
  const Layout& layout = e.layoutOf(op.result());
  e.bind(op.result(),
         op.has(attr::scratch) ? exchange(e, e.scratchOf(op), {result}, {op.type()}, layout, layout)[0] : result);
}

void emitAtomicLoadOrStore(Emitter& e, const Op& op, const std::string& order, const Vectors& vectors) {
  const std::string ordering = format(".$0.$1.global", order, op.get(attr::scope));
  const bool isStore = changesMemory(op);
  Tile result;
  for (const uint32_t start : vectors.starts()) {
    const Regs words = isStore ? vectors.wordsAt(start, op.operand(arg::value)) : vectors.resultAt(start, nullptr);
    const std::string suffix = ordering + accessType(words, vectors.bytes());
    const Arg runs = guard(vectors.runsAt(start)), place = vectors.addressAt(start);
    if (isStore) {
      e.ptx.effect("$0st$1 $2, $3;", runs, suffix, place, words[0]);
    } else {
      e.ptx.effect("$0ld$1 $2, $3;", runs, suffix, output(words[0]), place);
      vectors.unpackInto(result, start, words);
    }
  }
  if (!isStore) bindInAllCopies(e, op, result);
}

}  // namespace

void emitClock(Emitter& e, const Op& op) {
  const Reg now = e.ptx.fresh(Width::B64);
  e.ptx.effect("mov.u64 $0, %globaltimer;", output(now));
  bindInAllCopies(e, op, {now});
}

void emitLoad(Emitter& e, const Op& op) {
  const Vectors vectors(e, op, op.operand(arg::pointer), op.optionalOperand(arg::mask));
  Tile result;
  for (const uint32_t start : vectors.starts()) {
    const Regs words = vectors.resultAt(start, op.optionalOperand(arg::fill));
    const Arg args[] = {guard(vectors.runsAt(start)), policyOf(op), accessType(words, vectors.bytes()),
                        output(oneOrVector(words)), vectors.addressAt(start)};
    if (!vectors.maskAt(start).is(0)) e.ptx.emit("$0ld$1$2 $3, $4;", args, !isRemovable(op));
    vectors.unpackInto(result, start, words);
  }
  bindInAllCopies(e, op, result);
}

void emitPrefetch(Emitter& e, const Op& op) {
  const Vectors vectors(e, op, op.operand(arg::pointer), op.optionalOperand(arg::mask));
  for (const uint32_t start : vectors.starts()) {
    if (!vectors.maskAt(start).is(0))
      e.ptx.effect("$0prefetch.global.L2 $1;", guard(vectors.runsAt(start)), vectors.addressAt(start));
  }
}

void emitStore(Emitter& e, const Op& op) {
  const Vectors vectors(e, op, op.operand(arg::pointer), op.optionalOperand(arg::mask));
  for (const uint32_t start : vectors.starts()) {
    if (vectors.maskAt(start).is(0)) continue;
    const Regs words = vectors.wordsAt(start, op.operand(arg::value));
    e.ptx.effect("$0st$1$2 $3, $4;", guard(vectors.runsAt(start)), policyOf(op), accessType(words, vectors.bytes()),
                 vectors.addressAt(start), oneOrVector(words));
  }
}

void emitAtomic(Emitter& e, const Op& op) {
  const Vectors vectors(e, op, op.operand(arg::pointer), op.optionalOperand(arg::mask));
  const std::string& asked = op.get(attr::ordering);
  // Each instruction would have a fence of its own. One before all releases as much, and one after all acquires.
  const bool sharesFences = vectors.starts().size() > 1 && changesMemory(op);
  const bool acquires = asked == "acquire" || asked == "acq_rel";
  const std::string order = sharesFences ? "relaxed" : asked;
  if (sharesFences && (asked == "release" || asked == "acq_rel"))
    e.ptx.effect("fence.acq_rel.$0;", op.get(attr::scope));
  if (op.get(attr::kind) == "load" || op.get(attr::kind) == "store")
    return emitAtomicLoadOrStore(e, op, order, vectors);
  // `red` returns nothing, so it cannot acquire.
  const bool reduces = !op.result()->isUsed() && op.get(attr::kind) != "xchg" && !acquires;
  Tile result;
  for (const uint32_t start : vectors.starts()) {
    const Regs words = vectors.wordsAt(start, op.operand(arg::value));
    const std::string instruction = format(".$0.$1.global.$2", order, op.get(attr::scope),
                                           atomicOperation(op, vectors.dtype(), vectors.count(), words.size()));
    const Arg runs = guard(vectors.runsAt(start));
    if (isInteger(vectors.dtype()) && bitWidth(vectors.dtype()) < (op.is(Opcode::AtomicCas) ? 16 : 32)) {
      const int reg = registerOf(e.layoutOf(op.result()), start);
      const Regs operands{e[op.operand(1)][reg], e[op.operand(arg::value)][reg]};
      result.push_back(
          updateNarrowInteger(e, op, order, e[op.operand(arg::pointer)][reg], vectors.runsAt(start), operands));
    } else if (op.is(Opcode::AtomicCas)) {
      vectors.unpackInto(result, start, compareAndSwap(e, op, vectors, start, instruction));
    } else if (!hasAtomic(e.target, op)) {
      vectors.unpackInto(result, start, swapUntilDone(e, op, order, vectors, start));
    } else if (reduces) {
      e.ptx.effect("$0red$1 $2, $3;", runs, instruction, vectors.addressAt(start), oneOrVector(words));
    } else {
      const Regs old = vectors.resultAt(start, nullptr);
      e.ptx.effect("$0atom$1 $2, $3, $4;", runs, instruction, output(oneOrVector(old)), vectors.addressAt(start),
                   oneOrVector(words));
      vectors.unpackInto(result, start, old);
    }
  }
  if (sharesFences && acquires) e.ptx.effect("fence.acq_rel.$0;", op.get(attr::scope));
  bindInAllCopies(e, op, result);
}

void moveElement(Emitter& e, const Op& window, Reg shared, Reg index, Reg isActive) {
  const Block& region = window.region();
  Regs arguments{index};
  for (const Value* input : std::span(window.operands()).last(region.arguments().size() - 1))
    arguments.push_back(e.scalar(input));
  const Regs found = e.call(region, arguments);
  const DType dtype = region.yield().operand(0)->type.dtype;
  const Regs words = e.packer.freshWords(dtype, 1);
  const std::string type = accessType(words, byteSize(dtype));
  const Arg runs = guard(bitAnd(e.ptx, isActive, found[1])), global = address(found[0]);
  if (window.hasAny(Reads)) {
    e.ptx.assign(words[0], e.packer.pack(Regs{found[2]}, dtype)[0]);
    e.ptx.compute("$0ld.global$1 $2, $3;", runs, type, output(words[0]), global);
    return e.ptx.effect("$0st.shared$1 $2, $3;", guard(isActive), type, address(shared), words[0]);
  }
  e.ptx.compute("ld.shared$0 $1, $2;", type, output(words[0]), address(shared));
  const std::string instruction =
      window.has(attr::kind) ? "red.relaxed.gpu.global." + atomicOperation(window, dtype, 1, 1) : "st.global" + type;
  e.ptx.effect("$0$1 $2, $3;", runs, instruction, global, words[0]);
}

void emitCopyAsync(Emitter& e, const Op& op) {
  const Value *buffer = op.operand(arg::buffer), *pointers = op.operand(arg::pointer);
  const Vectors vectors(e, op, pointers, op.optionalOperand(arg::mask));
  SharedTile slot(e, e.scalar(buffer), *buffer->type.layout, *pointers->type.layout, vectors.dtype(), Transfer::Read);
  const char* cache = vectors.bytes() == 16 && op.get(attr::cache) != "ca" ? "cg" : "ca";  // only 16 bytes can skip L1
  for (const uint32_t start : vectors.starts()) {
    const Reg mask = vectors.maskAt(start);
    e.ptx.effect(mask.is(1) ? "$0cp.async.$1.shared.global $2, $3, $4;" : "$0cp.async.$1.shared.global $2, $3, $4, $5;",
                 guard(vectors.isActive()), cache, address(slot.addressOf(start)), vectors.addressAt(start),
                 vectors.bytes(), negate(e.ptx, mask));
  }
}

}  // namespace tegula::ptx
