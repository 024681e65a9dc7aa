#include "sim/types.h"

#include <algorithm>
#include <cfenv>
#include <cmath>

namespace tegula::sim {
namespace {

using enum Type::Kind;

constexpr int kTf32Padding = 13;

constexpr struct {
  std::string_view name;
  Type type;
} kTypes[] = {
    {"b32", {Bits, 32}},        {"s32", {Signed, 32}},        {"u32", {Unsigned, 32}},   {"f32", {F32, 32}},
    {"b64", {Bits, 64}},        {"s64", {Signed, 64}},        {"u64", {Unsigned, 64}},   {"f64", {F64, 64}},
    {"b16", {Bits, 16}},        {"s16", {Signed, 16}},        {"u16", {Unsigned, 16}},   {"f16", {F16, 16}},
    {"b8", {Bits, 8}},          {"s8", {Signed, 8}},          {"u8", {Unsigned, 8}},     {"pred", kPredicate},
    {"bf16", {BF16, 16}},       {"f16x2", {F16, 16, 2}},      {"bf16x2", {BF16, 16, 2}}, {"tf32", {TF32, 32}},
    {"e4m3", {F8E4, 8}},        {"e5m2", {F8E5, 8}},          {"e4m3x2", {F8E4, 8, 2}},  {"e5m2x2", {F8E5, 8, 2}},
    {"s16x2", {Signed, 16, 2}}, {"u16x2", {Unsigned, 16, 2}},
};

// Doubles have no wider type to be computed in, so the host rounds them.
template <class Operation>
double onHost(Rounding rounding, double a, Operation operation) {
  if (rounding == Rounding::NearestEven) return operation(a);
  const volatile double input = a;  // keeps the operation between the two changes of mode
  std::fesetround(rounding == Rounding::Up ? FE_UPWARD : rounding == Rounding::Down ? FE_DOWNWARD : FE_TOWARDZERO);
  const volatile double result = operation(input);
  std::fesetround(FE_TONEAREST);
  return result;
}

// Sets the last bit of an inexact sum, so that a second rounding to fewer bits is as good as a single one.
double addRoundingToOdd(double a, double b, Rounding rounding) {
  const double sum = a + b;
  if (sum == 0 && rounding == Rounding::Down) return std::signbit(a) || std::signbit(b) ? -0.0 : 0.0;
  const double bPart = sum - a;
  const double error = (a - (sum - bPart)) + (b - bPart);
  if (error == 0 || !std::isfinite(sum)) return sum;
  const bool tooLarge = (error < 0) != (sum < 0);
  return std::bit_cast<double>((std::bit_cast<uint64_t>(sum) - tooLarge) | 1);
}

uint64_t flushed(uint64_t bits, Type type) {
  const int mantissaBits = type.kind == F64 ? 52 : type.kind == TF32 ? 23 : type.format().mantissaBits;
  const bool subnormal = (bits & lowMask(type.bits - 1)) >> mantissaBits == 0;
  return subnormal ? bits & ~lowMask(mantissaBits) : bits;
}

// The hardware rounds to the full precision, as if the exponent had no limit, and only then flushes. So it loses a
// value that the coarser steps of the subnormals would carry up to the least normal number.
bool isTiny(double value, FloatFormat format, Rounding rounding) {
  const double leastNormal = decodeFloat(format, 1u << format.mantissaBits);
  if (!(std::abs(value) < leastNormal)) return false;
  return std::abs(decodeFloat(format, encodeFloat(format, 2 * value, rounding, false))) < 2 * leastNormal;
}

}  // namespace

std::optional<Type> typeNamed(std::string_view name) {
  for (const auto& row : kTypes) {
    if (row.name == name) return row.type;
  }
  return std::nullopt;
}

FloatFormat Type::format() const {
  switch (kind) {
    case F8E4: return kFloat8E4;
    case F8E5: return kFloat8E5;
    case F16: return kFloat16;
    case BF16: return kBFloat16;
    case TF32: return kTensorFloat32;
    default: return kFloat32;
  }
}

double FloatMode::decodeSlowly(uint64_t bits) const {
  if (flush) bits = flushed(bits, type);
  switch (type.kind) {
    case F64: return std::bit_cast<double>(bits);
    case F32: return std::bit_cast<float>(uint32_t(bits));
    case BF16: return std::bit_cast<float>(uint32_t(bits << 16));
    case TF32: return std::bit_cast<float>(uint32_t(bits >> kTf32Padding << kTf32Padding));
    default: return decodeFloat(type.format(), uint32_t(bits & lowMask(type.bits)));
  }
}

uint64_t FloatMode::encodeSlowly(double value) const {
  if (saturate) value = value > 0 ? std::min(value, 1.0) : 0.0;
  if (relu && value <= 0) value = 0;
  if (flush && type.kind != F64 && isTiny(value, type.format(), rounding)) value = std::copysign(0.0, value);
  uint64_t bits = std::bit_cast<uint64_t>(value);
  if (type.kind != F64) bits = encodeFloat(type.format(), value, rounding, finite);
  if (type.kind == TF32) bits <<= kTf32Padding;
  return flush ? flushed(bits, type) : bits;
}

double FloatMode::add(double a, double b) const {
  if (type.kind == F64) return onHost(rounding, a, [&](double x) { return x + b; });
  return addRoundingToOdd(a, b, rounding);
}

// In a double, a product of narrower floats is exact, and their quotients and roots never round twice wrongly.
double FloatMode::multiply(double a, double b) const {
  return type.kind == F64 ? onHost(rounding, a, [&](double x) { return x * b; }) : a * b;
}

double FloatMode::multiplyAdd(double a, double b, double c) const {
  if (type.kind == F64) return onHost(rounding, a, [&](double x) { return std::fma(x, b, c); });
  return addRoundingToOdd(a * b, c, rounding);
}

double FloatMode::divide(double a, double b) const {
  return type.kind == F64 ? onHost(rounding, a, [&](double x) { return x / b; }) : a / b;
}

double FloatMode::squareRoot(double a) const {
  return type.kind == F64 ? onHost(rounding, a, [](double x) { return std::sqrt(x); }) : std::sqrt(a);
}

double FloatMode::fromInteger(uint64_t magnitude, bool negative) const {
  if (magnitude == 0) return 0;
  const double sign = negative ? -1 : 1;
  return add(sign * 0x1p32 * double(magnitude >> 32), sign * double(uint32_t(magnitude)));
}

double minimumOf(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? b : a;
  return a < b || (a == b && std::signbit(a)) ? a : b;
}

double maximumOf(double a, double b) { return -minimumOf(-a, -b); }

}  // namespace tegula::sim
