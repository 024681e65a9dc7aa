#include "support/floats.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tegula {
namespace {

constexpr int kDoubleMantissaBits = 52;
constexpr int kDoubleBias = 1023;

int biasOf(FloatFormat format) { return (1 << (format.exponentBits - 1)) - 1; }
uint32_t signBitOf(FloatFormat format) { return 1u << (format.exponentBits + format.mantissaBits); }
uint32_t infinityOf(FloatFormat format) { return signBitOf(format) - (1u << format.mantissaBits); }
uint32_t largestOf(FloatFormat format) { return format.hasInfinity ? infinityOf(format) - 1 : signBitOf(format) - 2; }

double powerOfTwo(int exponent) {
  return std::bit_cast<double>(uint64_t(exponent + kDoubleBias) << kDoubleMantissaBits);
}

bool roundsAway(Rounding rounding, bool negative, uint64_t kept, uint64_t dropped, uint64_t half) {
  switch (rounding) {
    case Rounding::NearestEven: return dropped > half || (dropped == half && (kept & 1) != 0);
    case Rounding::NearestAway: return dropped >= half;
    case Rounding::TowardZero: return false;
    case Rounding::Down: return negative && dropped != 0;
    case Rounding::Up: return !negative && dropped != 0;
  }
  return false;
}

}  // namespace

double decodeFloat(FloatFormat format, uint32_t bits) {
  const uint32_t magnitude = bits & (signBitOf(format) - 1);
  const uint32_t hiddenBit = 1u << format.mantissaBits;
  const int exponent = int(magnitude >> format.mantissaBits);
  double value = 0;
  if (magnitude > largestOf(format)) {
    const bool infinite = format.hasInfinity && magnitude == infinityOf(format);
    value = infinite ? std::numeric_limits<double>::infinity() : std::numeric_limits<double>::quiet_NaN();
  } else {
    const uint32_t significand = (magnitude & (hiddenBit - 1)) | (exponent > 0 ? hiddenBit : 0);
    value = significand * powerOfTwo(std::max(exponent, 1) - biasOf(format) - format.mantissaBits);
  }
  return (bits & signBitOf(format)) != 0 ? -value : value;
}

uint32_t encodeFloat(FloatFormat format, double value, Rounding rounding, bool saturate) {
  if (std::isnan(value)) return signBitOf(format) - 1;
  const bool negative = std::signbit(value);
  const uint32_t sign = negative ? signBitOf(format) : 0;
  const uint32_t overflow = saturate || !format.hasInfinity ? largestOf(format) : infinityOf(format);
  if (std::isinf(value)) return sign | overflow;

  const auto bits = std::bit_cast<uint64_t>(std::fabs(value));
  const uint64_t hiddenBit = uint64_t(1) << kDoubleMantissaBits;
  const uint64_t significand = (bits & (hiddenBit - 1)) | (bits >= hiddenBit ? hiddenBit : 0);
  const int exponent = int(bits >> kDoubleMantissaBits) - kDoubleBias + biasOf(format);
  const int shift = std::min(kDoubleMantissaBits - format.mantissaBits + std::max(1 - exponent, 0), 63);
  const uint64_t kept = significand >> shift, half = uint64_t(1) << (shift - 1);

  // The hidden bit, and any carry out of the mantissa, add themselves to the exponent field.
  const uint64_t magnitude = (uint64_t(std::max(exponent - 1, 0)) << format.mantissaBits) + kept +
                             roundsAway(rounding, negative, kept, significand & (2 * half - 1), half);
  if (magnitude <= largestOf(format)) return sign | uint32_t(magnitude);
  return sign | (roundsAway(rounding, negative, 0, 2, 1) ? overflow : largestOf(format));
}

}  // namespace tegula
