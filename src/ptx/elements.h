// How elements sit in registers, alone and packed as in memory.
//
// Alone, an i1 is a predicate, a 16-bit float has a register of 16 bits, and a narrow integer or an fp8 is extended to
// 32 bits by its signedness.
#pragma once

#include "ir/type.h"
#include "ptx/writer.h"

namespace tegula::ptx {

// A pointer is held as a u64.
inline DType heldAs(const Type& type) { return type.isPointer ? DType::U64 : type.dtype; }
inline bool isFloat16(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }

Width widthOf(DType dtype);
// What instructions call the type that it is held in: "s32" for an i8, "bf16".
std::string suffixOf(DType dtype);
Reg constantOf(DType dtype, uint64_t bits);

class Packer {
 public:
  explicit Packer(Writer& ptx) : ptx_(ptx) {}

  // Into words of 32 bits, or of 64 for elements of that size. A lone 16-bit float stays as it is, and the unused part
  // of a word holds anything. Packing what was unpacked costs nothing.
  Regs pack(std::span<const Reg> elements, DType dtype);
  Regs unpack(std::span<const Reg> words, DType dtype, size_t count);

  // Registers for `count` packed elements.
  Regs freshWords(DType dtype, size_t count);

  // Makes the low bits of a word an element again.
  Reg wrap(Reg word, DType dtype) { return extract(word, 0, dtype); }

  // Between a register of 16 bits and the low half of one of 32.
  Reg toHalf(Reg word);
  Reg fromHalf(Reg half);
  // A word whose low half is zero.
  Reg inHighHalf(Reg half);

 private:
  struct Origin {
    Reg word;
    int byte, bytes = 1;
  };

  Reg extract(Reg word, int byte, DType dtype);
  Origin originOf(Reg element, int bytes);
  Reg packWord(std::span<const Reg> elements, int bytes);
  Reg permuteBytes(const std::vector<Origin>& bytes);

  Writer& ptx_;
  std::unordered_map<int, Origin> origins_;  // by register id
};

// ".v4.b32", ".b16": the type of an access to `bytes` bytes held in `words`.
std::string accessType(const Regs& words, int64_t bytes);

}  // namespace tegula::ptx
