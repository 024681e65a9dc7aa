#include "launch/plan.h"

#include <algorithm>

#include "support/bits.h"

namespace tegula {
namespace {

struct Range {
  int64_t low, high;

  bool isSingle() const { return low == high; }
  bool isOneOf(int64_t least, int64_t most) const { return isSingle() && least <= low && low <= most; }
};

constexpr Range kAnything{INT64_MIN, INT64_MAX};

Range anything(int bits) { return {INT64_MIN >> (64 - bits), INT64_MAX >> (64 - bits)}; }
Range single(int64_t value) { return {value, value}; }

Range add(Range a, Range b) {
  Range sum{};
  const bool wraps =
      __builtin_add_overflow(a.low, b.low, &sum.low) || __builtin_add_overflow(a.high, b.high, &sum.high);
  return wraps ? kAnything : sum;
}

Range subtract(Range a, Range b) {
  Range gap{};
  const bool wraps =
      __builtin_sub_overflow(a.low, b.high, &gap.low) || __builtin_sub_overflow(a.high, b.low, &gap.high);
  return wraps ? kAnything : gap;
}

Range multiply(Range a, Range b) {
  int64_t lows = 0, highs = 0, one = 0, other = 0;
  if (__builtin_mul_overflow(a.low, b.low, &lows) || __builtin_mul_overflow(a.high, b.high, &highs)) return kAnything;
  if ((a.low | b.low) >= 0) return {lows, highs};
  if (__builtin_mul_overflow(a.low, b.high, &one) || __builtin_mul_overflow(a.high, b.low, &other)) return kAnything;
  return {std::min({lows, highs, one, other}), std::max({lows, highs, one, other})};
}

// Of a positive divisor. Many processors divide 32 bits several times faster than 64.
int64_t quotient(int64_t a, int64_t b) { return uint64_t(a | b) >> 32 == 0 ? uint32_t(a) / uint32_t(b) : a / b; }

Range divide(Range a, Range b) {
  if (b.low <= 0) return kAnything;
  return {quotient(a.low, a.low < 0 ? b.low : b.high), quotient(a.high, a.high < 0 ? b.high : b.low)};
}

Range remainder(Range a, Range b) {
  if (b.low <= 0) return kAnything;
  if (const Range times = divide(a, b); b.isSingle() && times.isSingle()) {
    return {a.low - times.low * b.low, a.high - times.low * b.low};
  }
  return {std::clamp<int64_t>(a.low, 1 - b.high, 0), std::clamp<int64_t>(a.high, 0, b.high - 1)};
}

Range rangeOf(const Term& term, const Range* earlier, std::span<const uint64_t> arguments, const Grid& grid) {
  const auto a = [&] { return earlier[term.a]; };
  const auto b = [&] { return earlier[term.b]; };
  switch (term.kind) {
    case Term::Kind::Range: return {term.a, term.b};
    case Term::Kind::Argument: return single(signExtend(arguments[term.a], term.bits));
    case Term::Kind::ProgramId: return {0, std::max<int64_t>(grid[term.a], 1) - 1};
    case Term::Kind::NumPrograms: return single(grid[term.a]);
    case Term::Kind::Add: return add(a(), b());
    case Term::Kind::Sub: return subtract(a(), b());
    case Term::Kind::Mul: return multiply(a(), b());
    case Term::Kind::Div: return divide(a(), b());
    case Term::Kind::Rem: return remainder(a(), b());
    case Term::Kind::Min: return {std::min(a().low, b().low), std::min(a().high, b().high)};
    case Term::Kind::Max: return {std::max(a().low, b().low), std::max(a().high, b().high)};
    case Term::Kind::Between: return {std::min(a().low, b().low), std::max(a().high, b().high)};
    case Term::Kind::UpTo: return {a().low, std::max(a().low, b().high)};
    case Term::Kind::Shr: return {a().low >> (b().low & 63), a().high >> (b().low & 63)};
    case Term::Kind::Greatest: return single(a().high);
    case Term::Kind::Fits:
      return single(a().low > anything(term.bits).low && a().high < anything(term.bits).high ? 0 : -1);
  }
  return kAnything;
}

bool evaluateMap(const TensorMapPlan& map, const Range* ranges, uint64_t pointer, TensorMapValues& values) {
  const Range offset = map.baseOffset < 0 ? single(0) : ranges[map.baseOffset];
  values.base = pointer + offset.low;
  bool isValid = offset.isSingle() && int64_t(values.base) > 0 && values.base % kMapAlignment == 0;
  for (size_t i = 0; i < map.extents.size(); ++i) {
    values.extents[i] = ranges[map.extents[i]].low;
    isValid &= ranges[map.extents[i]].isOneOf(1, kMaxMapExtent);
  }
  for (size_t i = 0; i < map.strides.size(); ++i) {
    values.strides[i] = ranges[map.strides[i]].low;
    isValid &= ranges[map.strides[i]].isOneOf(1, kMaxMapStride) && values.strides[i] % kMapAlignment == 0;
  }
  return isValid;
}

}  // namespace

MapElement TensorMapPlan::element() const {
  using enum MapElement;
  if (numbers == Numbers::BFloat) return BF16;
  if (numbers == Numbers::Float) return elementBytes == 2 ? F16 : elementBytes == 4 ? F32 : F64;
  if (elementBytes <= 2) return elementBytes == 1 ? U8 : U16;
  if (numbers == Numbers::Signed) return elementBytes == 4 ? I32 : I64;
  return elementBytes == 4 ? U32 : U64;
}

Grid LaunchPlan::blocksFor(Grid grid, int multiprocessors) const {
  if (residentBlocks == 0) return grid;
  const uint64_t programs = uint64_t(grid[0]) * grid[1] * grid[2], room = uint64_t(residentBlocks) * multiprocessors;
  if (!pairsBlocks) return {uint32_t(std::min(programs, room)), 1, 1};
  return {uint32_t(2 * std::clamp<uint64_t>(room / 2, 1, (programs + 1) / 2)), 1, 1};
}

bool LaunchPlan::evaluate(std::span<const uint64_t> arguments, Grid grid, std::span<TensorMapValues> values) const {
  if (guards.empty() && maps.empty()) return true;
  thread_local std::vector<Range> storage;
  if (storage.size() < terms.size()) storage.resize(terms.size());
  Range *const ranges = storage.data(), *next = ranges;
  for (const Term& term : terms) {
    const Range range = rangeOf(term, ranges, arguments, grid), limit = anything(term.bits);
    *next++ = range.low < limit.low || range.high > limit.high ? limit : range;
  }
  if (std::ranges::any_of(guards, [&](int guard) { return ranges[guard].low < 0; })) return false;
  TensorMapValues unwanted;
  for (size_t i = 0; i < maps.size(); ++i) {
    if (!evaluateMap(maps[i], ranges, arguments[maps[i].parameter], values.empty() ? unwanted : values[i]))
      return false;
  }
  return true;
}

}  // namespace tegula
