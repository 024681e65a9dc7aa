// PTX's scalar and packed types, and how floats are read, computed and rounded.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

#include "support/bits.h"
#include "support/floats.h"

namespace tegula::sim {

struct Type {
  enum class Kind : uint8_t { Bits, Unsigned, Signed, Predicate, F8E4, F8E5, F16, BF16, TF32, F32, F64 };
  Kind kind = Kind::Bits;
  uint8_t bits = 32;  // of one element
  uint8_t count = 1;  // elements packed in a register

  bool isFloat() const { return kind >= Kind::F8E4; }
  bool isSigned() const { return kind == Kind::Signed; }
  int bytes() const { return bits * count / 8; }
  FloatFormat format() const;  // not of F64

  uint64_t element(uint64_t packed, int index) const { return packed >> (index * bits) & lowMask(bits); }

  // The first element, widened to 64 bits as its signedness asks.
  uint64_t extend(uint64_t value) const {
    const int spare = 64 - bits;
    return isSigned() ? uint64_t(int64_t(value << spare) >> spare) : value << spare >> spare;
  }

  bool less(uint64_t a, uint64_t b) const {
    return isSigned() ? int64_t(extend(a)) < int64_t(extend(b)) : extend(a) < extend(b);
  }

  bool operator==(const Type&) const = default;
};

inline constexpr Type kPredicate{Type::Kind::Predicate, 1};
inline constexpr Type kB32{Type::Kind::Bits, 32};
inline constexpr Type kB64{Type::Kind::Bits, 64};

std::optional<Type> typeNamed(std::string_view name);

// A float type with the modifiers of one instruction. Every format is computed in doubles and rounded once.
struct FloatMode {
  Type type;
  Rounding rounding = Rounding::NearestEven;
  bool flush = false;     // .ftz
  bool saturate = false;  // .sat: to [0, 1]
  bool relu = false;
  bool finite = false;  // .satfinite

  double decode(uint64_t bits) const {
    if (type.kind == Type::Kind::F32 && !flush) return std::bit_cast<float>(uint32_t(bits));
    return decodeSlowly(bits);
  }

  uint64_t encode(double value) const {
    const bool plain = type.kind == Type::Kind::F32 && rounding == Rounding::NearestEven && !saturate;
    if (plain && (value * value >= 0x1p-252 || value == 0)) return std::bit_cast<uint32_t>(float(value));
    return encodeSlowly(value);
  }

  // Each gives a double that `encode` turns into the correctly rounded result.
  double add(double a, double b) const;
  double multiply(double a, double b) const;
  double multiplyAdd(double a, double b, double c) const;
  double divide(double a, double b) const;
  double squareRoot(double a) const;
  double fromInteger(uint64_t magnitude, bool negative) const;

 private:
  double decodeSlowly(uint64_t bits) const;
  uint64_t encodeSlowly(double value) const;
};

// A NaN loses to a number, and -0 is less than +0.
double minimumOf(double a, double b);
double maximumOf(double a, double b);

}  // namespace tegula::sim
