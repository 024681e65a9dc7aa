#include "schedule/tma/windows.h"

#include <algorithm>

#include "ir/builder.h"
#include "schedule/tma/built_window.h"
#include "schedule/tma/element_region.h"
#include "schedule/tma/window_operands.h"

namespace tegula {
namespace {

constexpr int64_t kLeastRows = 64;  // of a warpgroup's dot

// A descriptor's offsets and extents are just what a built map and its coordinates are made of.
Forms formsFor(const Op& access, MapMaker maker) {
  if (maker == MapMaker::Launch) return Forms();
  return Forms(Forms::Bases::Any, access.has(attr::descriptor) ? Forms::Scalars::Whole : Forms::Scalars::Expanded);
}

bool mayExit(const Op& op) { return op.is(Opcode::Asm) && op.get(attr::text).find("exit") != std::string::npos; }

// Smaller ones are bound by latency, to which building a map only adds.
bool isLargeDot(const Op* op) { return op->is(Opcode::Dot) && op->type().shape[op->type().rank() - 2] >= kLeastRows; }

}  // namespace

// A thread that leaves by inline PTX would keep its place in the pool of maps for ever.
WindowFinder::WindowFinder(Function& function, LaunchPlan& plan)
    : plan_(plan),
      ranges_(function),
      alignment_(function),
      mayBuild_(std::ranges::none_of(function.walk(), [](const Op* op) { return mayExit(*op); })),
      hasLargeDot_(std::ranges::any_of(function.walk(), isLargeDot)) {}

MapMaker WindowFinder::makerOf(const Op& access) const {
  const bool gains = hasLargeDot_ || access.has(attr::descriptor);
  if (!mayBuild_ || !gains || !obstacle(access, MapMaker::Launch)) return MapMaker::Launch;
  Forms forms(Forms::Bases::Any);
  LaunchPlan trial;
  PolynomialTerms terms(forms, ranges_, alignment_, trial);
  return isMadeInKernel(access, forms, terms) ? MapMaker::Kernel : MapMaker::Launch;
}

std::optional<Obstacle> WindowFinder::obstacle(const Op& access) const {
  return obstacle(access, MapMaker::Launch) ? obstacle(access, makerOf(access)) : std::nullopt;
}

std::optional<Obstacle> WindowFinder::obstacle(const Op& access, MapMaker maker) const {
  Forms forms = formsFor(access, maker);
  LaunchPlan trial;
  PolynomialTerms terms(forms, ranges_, alignment_, trial);
  try {
    shapeWindow(access, maker, forms, terms);
  } catch (const Obstacle& obstacle) {
    return obstacle;
  }
  return {};
}

Op& WindowFinder::convert(Op& access) {
  const MapMaker maker = makerOf(access);
  Forms forms = formsFor(access, maker);
  PolynomialTerms terms(forms, ranges_, alignment_, plan_);
  Window window;
  try {
    window = shapeWindow(access, maker, forms, terms);
  } catch (const Obstacle& obstacle) {
    TEGULA_UNREACHABLE("this access cannot be a window: " + obstacle.reason);
  }
  const bool isLoad = access.is(Opcode::Load);
  const auto [pointer, coordinates, map, isValid] = computeOperands(window, access, forms.atoms);
  Values operands{pointer};
  if (!isLoad) operands.push_back(access.operand(arg::value));
  operands.insert(operands.end(), coordinates.begin(), coordinates.end());
  if (map) operands.push_back(map);
  if (isValid) operands.push_back(isValid);
  std::vector<int64_t> axes;
  for (const Window::Dimension& dimension : window.dimensions) axes.push_back(dimension.axis);
  Attrs attrs{{attr::axes, axes}, {attr::map, int64_t(plan_.maps.size())}};
  if (map) map->def()->set({attr::map, int64_t(plan_.maps.size())});
  if (map) attrs.emplace_back(attr::built, 1);
  if (isValid) attrs.emplace_back(attr::checked, 1);
  if (access.is(Opcode::Atomic)) attrs.emplace_back(attr::kind, access.get(attr::kind));
  if (access.has(attr::quiet)) attrs.emplace_back(attr::quiet, 1);
  plan_.maps.push_back(std::move(window.map));
  Builder b = Builder::before(access);
  Op& converted = isLoad ? b.op(Opcode::LoadWindow, operands, {access.type()}, attrs)
                         : b.op(Opcode::StoreWindow, operands, {}, attrs);
  converted.origin = access.origin;
  if (isValid) addElementRegion(converted, access);
  isLoad ? access.replaceWith(converted.results()) : access.erase();
  return converted;
}

}  // namespace tegula
