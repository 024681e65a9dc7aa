#include "launch/plan.h"

#include <algorithm>

#include "support/bits.h"

namespace tegula {
namespace {

__extension__ using Wide = __int128;

struct Range {
  Wide low, high;
};

Range anything(int bits) { return {-(Wide(1) << (bits - 1)), (Wide(1) << (bits - 1)) - 1}; }

Range spanOf(std::initializer_list<Wide> values) { return {std::min(values), std::max(values)}; }

Range combine(Term::Kind kind, Range a, Range b, int bits) {
  switch (kind) {
    case Term::Kind::Add: return {a.low + b.low, a.high + b.high};
    case Term::Kind::Sub: return {a.low - b.high, a.high - b.low};
    case Term::Kind::Mul: return spanOf({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
    case Term::Kind::Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Term::Kind::Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Term::Kind::Between: return spanOf({a.low, a.high, b.low, b.high});
    case Term::Kind::UpTo: return {a.low, std::max(a.low, b.high)};
    case Term::Kind::Div:
      if (b.low <= 0) return anything(bits);
      return spanOf({a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high});
    case Term::Kind::Rem:
      if (b.low <= 0) return anything(bits);
      return {std::clamp<Wide>(a.low, 1 - b.high, 0), std::clamp<Wide>(a.high, 0, b.high - 1)};
    default: return anything(bits);
  }
}

}  // namespace

bool LaunchPlan::evaluate(std::span<const uint64_t> arguments, Grid grid, std::span<TensorMapValues> values) const {
  thread_local std::vector<Range> ranges;
  ranges.clear();
  for (const Term& term : terms) {
    Range range{};
    switch (term.kind) {
      case Term::Kind::Range: range = {term.a, term.b}; break;
      case Term::Kind::Argument: range = spanOf({signExtend(arguments[term.a], term.bits)}); break;
      case Term::Kind::ProgramId: range = {0, Wide(grid[term.a]) - 1}; break;
      case Term::Kind::NumPrograms: range = spanOf({grid[term.a]}); break;
      default: range = combine(term.kind, ranges[term.a], ranges[term.b], term.bits);
    }
    const Range limit = anything(term.bits);
    ranges.push_back(range.low < limit.low || range.high > limit.high ? limit : range);
  }
  if (std::ranges::any_of(guards, [&](int guard) { return ranges[guard].low < 0; })) return false;
  for (size_t i = 0; i < std::min(maps.size(), values.size()); ++i) {
    const TensorMapPlan& map = maps[i];
    values[i].base = arguments[map.parameter] + (map.baseOffset < 0 ? 0 : ranges[map.baseOffset].high);
    for (size_t d = 0; d < map.extents.size(); ++d) values[i].extents[d] = ranges[map.extents[d]].high;
    for (size_t d = 0; d < map.strides.size(); ++d) values[i].strides[d] = ranges[map.strides[d]].high;
  }
  return true;
}

}  // namespace tegula
