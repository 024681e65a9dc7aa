// Small integer helpers.
#pragma once

#include <bit>
#include <cstdint>

namespace tegula {

constexpr bool isPowerOfTwo(int64_t n) { return n > 0 && (n & (n - 1)) == 0; }

// The number of bits that count to n: log2, rounded up.
constexpr int log2Ceil(int64_t n) { return n <= 1 ? 0 : int(std::bit_width(uint64_t(n - 1))); }

constexpr int64_t ceilDiv(int64_t n, int64_t divisor) { return (n + divisor - 1) / divisor; }
constexpr int64_t alignUp(int64_t n, int64_t alignment) { return ceilDiv(n, alignment) * alignment; }

constexpr uint64_t lowMask(int bits) { return bits >= 64 ? ~uint64_t(0) : (uint64_t(1) << bits) - 1; }
constexpr int64_t signExtend(uint64_t value, int bits) { return int64_t(value << (64 - bits)) >> (64 - bits); }

}  // namespace tegula
