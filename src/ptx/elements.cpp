#include "ptx/elements.h"

#include <algorithm>

#include "ptx/integers.h"
#include "support/bits.h"

namespace tegula::ptx {

Width widthOf(DType dtype) {
  if (dtype == DType::I1) return Width::Pred;
  if (isFloat16(dtype)) return Width::B16;
  return bitWidth(dtype) == 64 ? Width::B64 : Width::B32;
}

std::string suffixOf(DType dtype) {
  return isFloat(dtype) ? toText(dtype) : format("$0$1", isSigned(dtype) ? 's' : 'u', std::max(bitWidth(dtype), 32));
}

Reg constantOf(DType dtype, uint64_t bits) {
  return constant(widthOf(dtype), isSigned(dtype) ? signExtend(bits, bitWidth(dtype)) : int64_t(bits));
}

std::string accessType(const Regs& words, int64_t bytes) {
  const int64_t bits = 8 * bytes / int64_t(words.size());
  return words.size() == 1 ? format(".b$0", bits) : format(".v$0.b$1", words.size(), bits);
}

Reg Packer::toHalf(Reg word) {
  return word.isConstant() ? constant(Width::B16, word.offset) : ptx_.pure(Width::B16, "cvt.u16.u32 $d, $0;", word);
}

Reg Packer::fromHalf(Reg half) {
  if (half.isConstant()) return word(half.offset & 0xFFFF);
  return ptx_.knowing(ptx_.pure(Width::B32, "cvt.u32.u16 $d, $0;", half), 0xFFFF);
}

Reg Packer::inHighHalf(Reg half) {
  const Origin origin = originOf(half, 2);
  if (origin.word.width == Width::B16) return shift(ptx_, fromHalf(half), 16);
  return origin.byte == 0 ? shift(ptx_, origin.word, 16) : bitAnd(ptx_, origin.word, word(0xFFFF0000));
}

Reg Packer::extract(Reg word, int byte, DType dtype) {
  constexpr int kSignOfByte = 8;  // in a selector of prmt
  const int bits = 8 * byteSize(dtype);
  if (bits >= 32 || word.width == Width::B16) return word;
  if (word.isConstant()) return constantOf(dtype, uint64_t(word.offset) >> 8 * byte & lowMask(bits));
  if (dtype == DType::I1)
    return compare(ptx_, "ne", false, bitAnd(ptx_, word, ptx::word(0xFF << 8 * byte)), ptx::word(0));
  if (isInteger(dtype) && byte == 0 && ptx_.possibleBits(word) <= lowMask(bits - isSigned(dtype))) return word;

  Reg element;
  if (isFloat16(dtype)) {
    element = ptx_.pure(Width::B16, byte == 0 ? "mov.b32 {$d, _}, $0;" : "mov.b32 {_, $d}, $0;", word);
  } else if (isSigned(dtype)) {
    // ptxas would convert the result of bfe.s32 to a float as a signed number, even where it is meant as unsigned.
    const int last = byte + bits / 8 - 1, sign = kSignOfByte | last;
    element =
        ptx_.pure(Width::B32, "prmt.b32 $d, $0, 0, $1;", word, byte | (bits == 8 ? sign : last) << 4 | sign * 0x1100);
  } else {
    element = ptx_.knowing(ptx_.pure(Width::B32, "bfe.u32 $d, $0, $1, $2;", word, 8 * byte, bits), lowMask(bits));
  }
  origins_[element.id] = {word, byte, bits / 8};
  return element;
}

Regs Packer::unpack(std::span<const Reg> words, DType dtype, size_t count) {
  const size_t bytes = std::min(byteSize(dtype), 4);
  Regs elements;
  for (size_t i = 0; i < count; ++i) elements.push_back(extract(words[i * bytes / 4], int(i * bytes % 4), dtype));
  return elements;
}

Regs Packer::freshWords(DType dtype, size_t count) {
  const int bytes = byteSize(dtype);
  if (bytes >= 4 || (count == 1 && isFloat16(dtype))) return ptx_.fresh(widthOf(dtype), count);
  return ptx_.fresh(Width::B32, ceilDiv(int64_t(count) * bytes, 4));
}

Reg Packer::permuteBytes(const std::vector<Origin>& bytes) {
  Regs sources;
  int selector = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    const size_t source = std::ranges::find(sources, bytes[i].word) - sources.begin();
    if (source == sources.size()) sources.push_back(bytes[i].word);
    selector |= int(4 * source + bytes[i].byte) << 4 * i;
  }
  if (sources.size() > 2) {
    const Reg low = permuteBytes({bytes[0], bytes[1]}), high = permuteBytes({bytes[2], bytes[3]});
    return permuteBytes({{low, 0}, {low, 1}, {high, 0}, {high, 1}});
  }
  if (selector == int(0x3210 & lowMask(4 * int(bytes.size())))) return sources[0];
  return ptx_.pure(Width::B32, "prmt.b32 $d, $0, $1, 0x$2;", sources[0], sources.back(), toHex(selector));
}

Reg Packer::packWord(std::span<const Reg> elements, int bytes) {
  if (std::ranges::all_of(elements, &Reg::isConstant)) {
    uint64_t bits = 0;
    for (size_t i = 0; i < elements.size(); ++i) bits |= (elements[i].offset & lowMask(8 * bytes)) << 8 * bytes * i;
    return word(int64_t(bits));
  }
  std::vector<Origin> parts;
  for (const Reg element : elements) {
    const Origin origin = originOf(element, bytes);
    for (int byte = 0; byte < bytes; ++byte) parts.push_back({origin.word, origin.byte + byte});
  }
  if (std::ranges::any_of(parts, [](const Origin& part) { return part.word.width == Width::B16; })) {
    return ptx_.pure(Width::B32, "mov.b32 $d, {$0, $1};", elements[0], elements[1]);
  }
  return permuteBytes(parts);
}

Packer::Origin Packer::originOf(Reg element, int bytes) {
  if (element.width == Width::Pred) return {select(ptx_, element, word(1), word(0)), 0};
  const auto found = origins_.find(element.id);
  const bool isKnown = found != origins_.end() && element.offset == 0 && found->second.bytes == bytes;
  return isKnown ? found->second : Origin{element, 0};
}

Regs Packer::pack(std::span<const Reg> elements, DType dtype) {
  const int bytes = byteSize(dtype);
  if (bytes >= 4 || (elements.size() == 1 && isFloat16(dtype))) return {elements.begin(), elements.end()};
  Regs words;
  const size_t perWord = std::min<size_t>(4 / bytes, elements.size());
  for (size_t i = 0; i < elements.size(); i += perWord) words.push_back(packWord(elements.subspan(i, perWord), bytes));
  return words;
}

}  // namespace tegula::ptx
