// The arithmetic of single elements, written without calls or tables so that loops over it vectorize.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "support/floats.h"

namespace tegula::scalar {

template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
using Mask = uint8_t;

// The GPU's f32 arithmetic yields just one NaN.
template <class T>
T canonical(T x) {
  if constexpr (std::is_same_v<T, float>) return std::isnan(x) ? std::bit_cast<float>(0x7FFFFFFF) : x;
  return x;
}

// Integers come here as unsigned, so that they wrap.
// clang-format off
template <class T> T add(T a, T b) { return canonical<T>(a + b); }
template <class T> T sub(T a, T b) { return canonical<T>(a - b); }
template <class T> T mul(T a, T b) { return canonical<T>(a * b); }
template <class T> T bitAnd(T a, T b) { return a & b; }
template <class T> T bitOr(T a, T b) { return a | b; }
template <class T> T bitXor(T a, T b) { return a ^ b; }
template <class T> T shiftLeft(T a, T count) { return count < 8 * sizeof(T) ? a << count : 0; }
template <class T> T clearSign(T bits) { return bits & T(T(-1) >> 1); }
template <class T> T flipSign(T bits) { return bits ^ T(~(T(-1) >> 1)); }

template <class T> Mask equal(T a, T b) { return a == b; }
template <class T> Mask unequal(T a, T b) { return a != b; }
template <class T> Mask less(T a, T b) { return a < b; }
template <class T> Mask lessOrEqual(T a, T b) { return a <= b; }
template <class T> T select(Mask mask, T a, T b) { return mask != 0 ? a : b; }

template <class T> T fma(T a, T b, T c) { return canonical(std::fma(a, b, c)); }
template <class T> T divide(T a, T b) { return canonical(a / b); }
template <class T> T sqrt(T x) { return canonical(std::sqrt(x)); }
template <class T> T roundToEven(T x) { return canonical(std::nearbyint(x)); }
template <class T> T roundToZero(T x) { return canonical(std::trunc(x)); }
template <class T> T roundDown(T x) { return canonical(std::floor(x)); }
template <class T> T roundUp(T x) { return canonical(std::ceil(x)); }

template <class From, class To> To convert(From x) { return canonical(To(x)); }
template <class Offset, int bytes> uint64_t advance(uint64_t at, Offset offset) { return at + uint64_t(offset) * bytes; }
// clang-format on

template <class T>
T quotient(T a, T b) {
  if (b == 0) return T(-1);
  return std::is_signed_v<T> && b == T(-1) ? T(-Bits<T>(a)) : a / b;
}

template <class T>
T remainder(T a, T b) {
  if (b == 0) return a;
  return std::is_signed_v<T> && b == T(-1) ? 0 : a % b;
}

template <class T>
T mulHigh(T a, T b) {
  return T((std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>(a) * b) >> (8 * sizeof(T)));
}

template <class T>
T shiftRight(T a, T count) {
  constexpr Bits<T> last = 8 * sizeof(T) - 1;
  if constexpr (std::is_signed_v<T>) return a >> std::min(Bits<T>(count), last);
  return Bits<T>(count) <= last ? a >> count : 0;
}

template <class T>
T magnitude(T x) {
  return x < 0 ? T(-Bits<T>(x)) : x;
}

template <class T, bool greatest, bool propagateNan = false>
T extreme(T a, T b) {
  const T ordered = (greatest ? a > b : a < b) ? a : b;
  if constexpr (std::is_integral_v<T>) {
    return ordered;
  } else {
    // Equal numbers can differ only in the sign of zero.
    const auto x = std::bit_cast<Bits<T>>(a), y = std::bit_cast<Bits<T>>(b);
    const T number = a == b ? std::bit_cast<T>(greatest ? x & y : x | y) : ordered;
    return canonical(std::isnan(propagateNan ? a : b) ? a : number);
  }
}

inline float flushSubnormal(float x) {
  return std::fabs(x) < std::numeric_limits<float>::min() ? std::copysign(0.0f, x) : x;
}

inline float rsqrt(float x) { return canonical(1 / std::sqrt(x)); }
inline float log2(float x) { return canonical(std::log2(x)); }

// Within 1.5 ulp, and exact at whole numbers.
inline float exp2(float x) {
  const float above = x > -160.0f ? x : -160.0f, clamped = above < 160.0f ? above : 160.0f;
  const float whole = std::nearbyint(clamped), f = clamped - whole;
  // Taylor's series, whose coefficients are (ln 2)^n / n!.
  const float tail = 9.6181291e-3f + f * (1.3333558e-3f + f * (1.5403530e-4f + f * 1.5252734e-5f));
  const float sum = 1 + f * (0.69314718f + f * (0.24022651f + f * (5.5504109e-2f + f * tail)));
  // Two factors reach the subnormals and infinity.
  const int32_t n = int32_t(whole), half = n >> 1;
  const float power = sum * std::bit_cast<float>((half + 127) << 23) * std::bit_cast<float>((n - half + 127) << 23);
  return canonical(std::isnan(x) ? x : power);
}

template <class From, class To, class Extended = To>
Extended saturate(From x) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(x)) return 0;
  return x <= From(Limits::min()) ? Limits::min() : x >= From(Limits::max()) ? Limits::max() : To(x);
}

// a + b, rounded to the neighbour whose last bit is 1 unless it is exact. Rounding that to a narrower format gives what
// rounding the exact sum would.
inline float sumToOdd(double a, double b) {
  const double sum = a + b, partOfB = sum - a;
  const auto nearest = float(sum);
  const double lost = (sum - nearest) + ((a - (sum - partOfB)) + (b - partOfB));
  const auto bits = std::bit_cast<uint32_t>(nearest);
  const uint32_t truncated = bits - ((bits >> 31 != 0 ? -lost : lost) < 0 ? 1 : 0);
  return std::fabs(lost) > 0 ? std::bit_cast<float>(truncated | 1) : nearest;
}

inline float fmaToOdd(float a, float b, float c) { return sumToOdd(double(a) * b, c); }

template <class From>
float convertToOdd(From x) {
  if constexpr (std::is_integral_v<From>) {
    return sumToOdd(double(x - (x & 0xFFFF)), double(x & 0xFFFF));
  } else {
    return sumToOdd(x, -0.0);
  }
}

inline float fromBFloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t(bits) << 16); }

inline uint16_t toBFloat16(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  return std::isnan(x) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

template <class Encoding, const FloatFormat& format>
float decode(Encoding bits) {
  return canonical(float(decodeFloat(format, bits)));
}

template <class From, class Encoding, const FloatFormat& format, Rounding rounding>
Encoding encode(From x) {
  return Encoding(encodeFloat(format, x, rounding, /*saturate=*/sizeof(Encoding) == 1));
}

}  // namespace tegula::scalar
