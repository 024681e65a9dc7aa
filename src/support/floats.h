// Binary floating-point formats of up to 32 bits, converted exactly and independently of the host's rounding mode.
#pragma once

#include <cstdint>

namespace tegula {

struct FloatFormat {
  int exponentBits;
  int mantissaBits;
  bool hasInfinity;  // where not, only the all-ones pattern is NaN
};

inline constexpr FloatFormat kFloat8E4{4, 3, false};
inline constexpr FloatFormat kFloat8E5{5, 2, true};
inline constexpr FloatFormat kFloat16{5, 10, true};
inline constexpr FloatFormat kBFloat16{8, 7, true};
inline constexpr FloatFormat kTensorFloat32{8, 10, true};  // 19 bits; a register holds them shifted left by 13
inline constexpr FloatFormat kFloat32{8, 23, true};

enum class Rounding { NearestEven, NearestAway, TowardZero, Down, Up };

double decodeFloat(FloatFormat format, uint32_t bits);

// Rounds once. With `saturate`, and always in a format without infinity, whatever is too large (infinity too) gives
// the largest finite value. NaN gives the GPU's canonical NaN: all ones but the sign.
uint32_t encodeFloat(FloatFormat format, double value, Rounding rounding = Rounding::NearestEven,
                     bool saturate = false);

}  // namespace tegula
