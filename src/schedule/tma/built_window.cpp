// A built map holds only extents and strides, and each copy brings its own pointer. So a coordinate has just one job:
// to take what moves in a bound, as `m` does in `m + i < M`, so that the map stays the same through many loops.
#include "schedule/tma/built_window.h"

#include <algorithm>

#include "analysis/flow.h"
#include "schedule/tma/window_rules.h"

namespace tegula {
namespace {

// From the outermost.
std::vector<Op*> loopsAround(const Op& op) {
  std::vector<Op*> loops;
  for (Op* around = op.parent(); around; around = around->parent()) {
    if (isLoop(*around)) loops.insert(loops.begin(), around);
  }
  return loops;
}

bool holdsLoop(const Block& block) {
  return std::ranges::any_of(block.walk(), [](const Op* op) { return isLoop(*op); });
}

class BuiltShaper : WindowRules {
 public:
  BuiltShaper(const Op& op, Forms& forms, PolynomialTerms& terms)
      : WindowRules(op, forms, terms), op_(op), axes_(orderedAxes()) {}

  Window run() {
    require(axes_.size() + 2 <= kMaxMapRank, "it needs more than five dimensions");
    require(terms_.divisorOfBase(access_.base) >= kMapAlignment, "its pointer is not known to be aligned to 16 bytes",
            kAlignAdvice);
    for (const int axis : std::span(axes_).subspan(1)) requireStride(access_.axes[axis].stride);
    requireAlignedStart(access_.offset);

    Window::Built built{.base = access_.base, .offset = access_.offset, .loop = steadyLoop()};
    for (const int axis : axes_) {
      const auto& [stride, firsts, limits] = access_.axes[axis];
      const Polynomial origin = originOf(axis, built.loop);
      if (!startsAtBound(axis)) {
        for (const Polynomial& first : firsts) dropLowerBound(first, shape_[axis]);
      }
      window_.dimensions.push_back({axis, origin});
      built.dimensions.push_back({stride, extentsOf(axis, origin), startsAtBound(axis) && !isStore_});
      built.offset -= origin * stride;
    }
    requireAlignedStart(window_.dimensions[0].origin * elementBytes_);
    const auto splitsChunk = [&](const Polynomial& extent) { return !isAligned(extent); };
    built.maySplitChunk = isStore_ && std::ranges::any_of(built.dimensions[0].extents, splitsChunk);
    window_.built = std::move(built);
    window_.map.parameter = -1;
    requireFits();
    return std::move(window_);
  }

 private:
  // Building a map takes about as long as a trip to memory and back, so a loop must run for each one.
  Op* steadyLoop() {
    const std::vector<Op*> loops = loopsAround(op_);
    const auto steady = std::ranges::find_if(loops, [&](const Op* loop) { return staysIn(*loop); });
    if (steady != loops.end()) return *steady;
    require(loops.empty() || holdsLoop(*loops.back()->regions().back()),
            "its strides or its bounds change in every trip of its loop", "load them before the loop");
    require(holdsLoop(op_.function().body()),
            "the kernel would have to build its map, and has no loop to pay for that");
    return nullptr;
  }

  bool staysIn(const Op& loop) {
    const auto varies = [&](const Polynomial& polynomial) { return forms_.atoms.variesIn(loop, polynomial); };
    return std::ranges::all_of(axes_, [&](int axis) {
      const Polynomial origin = originOf(axis, &loop);
      const bool mayServe =
          startsAtBound(axis) || (!origin.hasNegativeTerm() && (axis != axes_[0] || isAligned(origin)));
      return mayServe && !varies(access_.axes[axis].stride) && std::ranges::none_of(extentsOf(axis, origin), varies);
    });
  }

  // Whether the coordinate counts from the axis's lower bound, as a descriptor's does.
  bool startsAtBound(int axis) const {
    return access_.axes[axis].firsts.size() == 1 && !access_.axes[axis].limits.empty();
  }

  Polynomial originOf(int axis, const Op* loop) const {
    const auto& [stride, firsts, limits] = access_.axes[axis];
    if (startsAtBound(axis)) return -firsts[0];
    if (!loop || limits.empty()) return 0;
    return -limits[0].termsWith([&](int atom) { return forms_.atoms.variesIn(*loop, Polynomial::ofAtom(atom)); });
  }

  Polynomials extentsOf(int axis, const Polynomial& origin) const {
    Polynomials extents = access_.axes[axis].limits;
    for (Polynomial& extent : extents) extent += origin;
    return extents.empty() ? Polynomials{shape_[axis]} : extents;
  }

  bool isAligned(const Polynomial& elements) const {
    return terms_.divisorOf(elements * elementBytes_) >= kMapAlignment;
  }

  const Op& op_;
  const std::vector<int> axes_;
};

}  // namespace

bool isMadeInKernel(const Op& op, Forms& forms, PolynomialTerms& terms) {
  TileAccess access;
  try {
    access = describeAccess(op, forms);
  } catch (const Obstacle&) {
    return false;
  }
  const auto isHidden = [&](const Polynomial& bound) { return bound.has(terms.isHidden()); };
  const auto isUnknown = [&](const TileAccess::Axis& axis) {
    return axis.stride.has(terms.varies()) || std::ranges::any_of(axis.limits, isHidden);
  };
  if (std::ranges::any_of(access.axes, isUnknown)) return true;
  try {
    Forms fromParameters;
    describeAddresses(op, fromParameters);
  } catch (const Obstacle&) {
    return true;
  }
  return false;
}

Window shapeBuiltWindow(const Op& access, Forms& forms, PolynomialTerms& terms) {
  return BuiltShaper(access, forms, terms).run();
}

}  // namespace tegula
