// The tile's offset is dealt out. Masked axes go first, as their coordinates are not free: they must put the mask's
// edge at the map's. Then unmasked axes take the multiples of their strides, what is fixed moves the base, and the rest
// becomes dimensions that the box does not span.
#include "schedule/tma/window_shape.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "ir/windows.h"
#include "schedule/tma/built_window.h"
#include "schedule/tma/element_region.h"
#include "schedule/tma/window_rules.h"

namespace tegula {
namespace {

class Shaper : WindowRules {
 public:
  Shaper(const Op& op, Forms& forms, PolynomialTerms& terms) : WindowRules(op, forms, terms), rest_(access_.offset) {}

  Window run() {
    for (const int axis : orderedAxes()) dimensions_.emplace_back(axis, access_.axes[axis].stride);
    for (const Dimension& dimension : std::span(dimensions_).subspan(1)) {
      require(!dimension.stride.has(terms_.varies()), "a stride is not known until the kernel runs");
      requireStride(dimension.stride);
    }
    for (Dimension& dimension : dimensions_) placeMask(dimension);
    if (rest_.has(terms_.isHidden()) || !placeOffset()) placeAnyOffset();
    finish();
    requireFits();
    return std::move(window_);
  }

 private:
  struct Dimension : Window::Dimension {
    Dimension(int tileAxis, Polynomial bytes) : stride(std::move(bytes)) { axis = tileAxis; }

    Polynomial stride;      // in bytes
    Polynomials extents;    // the least counts; without any, the extent is what the box reaches
    Polynomial factor = 1;  // of the origin: 0 in a launch where the stride is
    bool mayBeNegative = false;
  };

  int64_t boxOf(const Dimension& dimension) const { return dimension.axis < 0 ? 1 : shape_[dimension.axis]; }

  void placeMask(Dimension& dimension) {
    const auto& [stride, firsts, limits] = access_.axes[dimension.axis];
    // A load's lower bound is the map's, which starts at 0.
    if (!isStore_ && firsts.size() == 1 && fixExtents(dimension, -firsts[0])) {
      dimension.mayBeNegative = true;
      dimension.isClamped = dimension.origin.has(terms_.isHidden());
      return;
    }
    for (const Polynomial& first : firsts) dropLowerBound(first, boxOf(dimension));
    if (limits.empty()) return;

    const Polynomial moving = -limits[0].termsWith(terms_.varies());
    const bool followsAddress = !moving.has(terms_.isHidden()) && rest_.contains(moving * stride);
    if (followsAddress && fixExtents(dimension, withStart(moving, stride))) return;

    // The bound moves. With the box's own length as the extent, the box starts as far in as the mask cuts off.
    const int64_t box = boxOf(dimension);
    dimension.extents = {box};
    setOrigin(dimension, -forms_.atoms.add({.kind = Atom::Kind::Clamp, .operands = limits, .extent = box}) + box);
  }

  // Takes this origin if it makes each upper bound of the axis a fixed extent.
  bool fixExtents(Dimension& dimension, const Polynomial& origin) {
    Polynomials extents = access_.axes[dimension.axis].limits;
    for (Polynomial& extent : extents) {
      if ((extent += origin).has(terms_.varies())) return false;
    }
    if (extents.empty()) return false;
    dimension.extents = std::move(extents);
    setOrigin(dimension, origin);
    return true;
  }

  void setOrigin(Dimension& dimension, const Polynomial& origin) {
    dimension.origin = origin;
    rest_ -= origin * dimension.stride;
  }

  // A coordinate that counts down needs the fixed number that it starts from, lest it be negative.
  Polynomial withStart(const Polynomial& moving, const Polynomial& stride) {
    if (!moving.hasNegativeTerm()) return moving;
    return moving + (rest_ - rest_.termsWith(terms_.varies())).takeMultiples(stride);
  }

  void takeMultiples(Dimension& dimension, Polynomial from) {
    setOrigin(dimension, withStart(from.takeMultiples(dimension.stride), dimension.stride));
  }

  bool isMasked() const {
    const auto isBounded = [](const TileAccess::Axis& axis) { return !axis.firsts.empty() || !axis.limits.empty(); };
    return !access_.conditions.empty() || std::ranges::any_of(access_.axes, isBounded);
  }

  // TMA needs memory at the base, even for a box that lies wholly outside. So the base moves only towards an element
  // that is sure to be accessed. False, with nothing changed, where the offset may be negative.
  bool placeOffset() {
    const std::pair before(dimensions_, rest_);
    std::vector<Dimension*> unmasked;
    for (Dimension& dimension : std::span(dimensions_).subspan(1)) {
      if (dimension.extents.empty()) unmasked.push_back(&dimension);
    }
    std::ranges::stable_sort(unmasked, std::greater(), [](const Dimension* dimension) {
      return std::pair(dimension->stride.degree(), dimension->stride.terms().rbegin()->second);
    });
    for (Dimension* dimension : unmasked) takeMultiples(*dimension, rest_.termsWith(terms_.varies()));
    if (dimensions_[0].extents.empty()) {
      const Polynomial moving = rest_.termsWith(terms_.varies());
      takeMultiples(dimensions_[0], dimensions_.size() == 1 ? moving : moving - moving.termsWith(terms_.isFixed()));
    }
    if (!addTrueDimensions()) addOffsetDimension();
    if (!rest_.hasNegativeTerm() && (!isMasked() || placeRest()) && terms_.requireNonNegative(rest_))
      return base_ = rest_, true;
    std::tie(dimensions_, rest_) = before;
    return false;
  }

  // In the dimension that counts units of 16 bytes.
  bool placeRest() {
    if (rest_.isZero()) return true;
    if (dimensions_.back().shift == 0 && dimensions_.size() >= kMaxMapRank) return false;
    requireAlignedStart(rest_);
    if (dimensions_.back().shift == 0) addUnitsOf(0, kUnitShift, 0);
    dimensions_.back().origin += std::exchange(rest_, 0);
    return true;
  }

  // One for each product of arguments that the offset still moves by, such as the stride of a batch.
  bool addTrueDimensions() {
    std::vector<Dimension> added;
    for (const auto& [fixed, factor] : rest_.termsWith(terms_.varies()).collect(terms_.isFixed())) {
      int64_t common = 0;
      for (const auto& term : factor.terms()) common = std::gcd(common, std::max(term.second, -INT64_MAX));
      added.emplace_back(-1, Polynomial(fixed, common));
      if (terms_.divisorOf(added.back().stride) < kMapAlignment) return false;
    }
    if (dimensions_.size() + added.size() > kMaxMapRank) return false;
    for (Dimension& dimension : added) {
      const Monomial& fixed = dimension.stride.terms().begin()->first;
      takeMultiples(dimension,
                    rest_.termsWith(terms_.varies()).collect(terms_.isFixed())[fixed] * Polynomial(fixed, 1));
      if (!fixed.empty()) allowNoStride(dimension);
      dimensions_.push_back(dimension);
    }
    return !rest_.has(terms_.varies());
  }

  // A batch that is broadcast has the stride 0, which a map cannot have. Its coordinate is then 0 instead.
  void allowNoStride(Dimension& dimension) {
    dimension.factor = forms_.atoms.add({.kind = Atom::Kind::Clamp, .operands = {dimension.stride}, .extent = 1});
  }

  int strideOf(const Dimension& dimension) {
    const int stride = terms_.termOf(dimension.stride);
    if (dimension.factor == 1) return stride;
    require(terms_.requireNonNegative(dimension.stride), "a stride is negative");
    return terms_.combine(Term::Kind::Max, stride, terms_.termOf(kMapAlignment));
  }

  void addOffsetDimension() {
    const Polynomial moving = rest_.termsWith(terms_.varies()), offset = moving.hasNegativeTerm() ? rest_ : moving;
    requireAlignedStart(offset);
    addUnitsOf(offset, kUnitShift, 0);
    rest_ -= offset;
  }

  void placeAnyOffset() {
    requireAlignedStart(rest_);
    addUnitsOf(rest_, kUnitShift, kHalfBits);
    addUnitsOf(rest_, kUnitShift + kHalfBits, kHalfBits);
  }

  void addUnitsOf(const Polynomial& bytes, int shift, int keptBits) {
    Dimension& dimension = dimensions_.emplace_back(-1, int64_t(1) << shift);
    dimension.origin = bytes;
    dimension.shift = shift;
    dimension.keptBits = keptBits;
  }

  // Also guards the range of the coordinate.
  int extentOf(const Dimension& dimension) {
    if (dimension.keptBits > 0) return terms_.termOf(int64_t(1) << dimension.keptBits);
    const bool slides = dimension.origin.has([&](int atom) { return forms_.atoms[atom].kind == Atom::Kind::Clamp; });
    if (slides && !dimension.extents.empty()) return terms_.termOf(dimension.extents[0]);
    require(dimension.mayBeNegative || terms_.requireNonNegative(dimension.origin), "it starts at a negative index");
    if (dimension.extents.empty()) {
      int reach = terms_.termOf(dimension.origin + (boxOf(dimension) << dimension.shift));
      if (dimension.shift > 0) reach = terms_.combine(Term::Kind::Shr, reach, terms_.termOf(dimension.shift));
      return dimension.origin.asNumber() ? reach : terms_.combine(Term::Kind::Greatest, reach, reach);
    }
    const Polynomial positions = dimension.origin + forms_.atoms.index(shape_, dimension.axis);
    require(dimension.isClamped || terms_.requireFit(positions, DType::I32), "its indices do not fit 32 bits");
    int least = terms_.termOf(dimension.extents[0]);
    for (const Polynomial& extent : std::span(dimension.extents).subspan(1)) {
      least = terms_.combine(Term::Kind::Min, least, terms_.termOf(extent));
    }
    return least;
  }

  void finish() {
    require(dimensions_.size() <= kMaxMapRank, "it needs more than five dimensions");
    TensorMapPlan& map = window_.map;
    map.parameter = access_.base->index();
    require(access_.base->block()->function().divisorOf(map.parameter) % kMapAlignment == 0,
            "its pointer argument is not known to be aligned to 16 bytes", kAlignAdvice);
    requireAlignedStart(base_);
    requireAlignedStart(dimensions_[0].origin * elementBytes_);
    // TMA writes whole chunks of 16 bytes, even where the extent ends within one.
    for (const Polynomial& extent : dimensions_[0].extents) {
      require(!isStore_ || terms_.requireAligned(extent * elementBytes_),
              "its mask is not known to end each row at a multiple of 16 bytes",
              "pad the rows, so that their length is a multiple of 16 bytes");
    }
    if (!base_.isZero()) map.baseOffset = terms_.termOf(base_);
    for (const Dimension& dimension : dimensions_) {
      if (!map.extents.empty()) map.strides.push_back(strideOf(dimension));
      map.extents.push_back(extentOf(dimension));
      window_.dimensions.push_back(dimension);
      window_.dimensions.back().origin = dimension.origin * dimension.factor;
    }
  }

  Polynomial rest_;  // of the offset, in bytes: what no coordinate has taken yet
  Polynomial base_;
  std::vector<Dimension> dimensions_;
};

TensorMapPlan::Numbers floatsOf(DType dtype) {
  return dtype == DType::BF16 ? TensorMapPlan::Numbers::BFloat : TensorMapPlan::Numbers::Float;
}

// TMA has a NaN of its own. A descriptor's padding may be any.
bool padsWithNan(const Op& load) {
  const DType dtype = load.type().dtype;
  const std::optional<uint64_t> bits = load.optionalOperand(arg::fill) ? constantBits(load.operand(arg::fill)) : 0;
  if (bits == 0) return false;
  const bool mayBeNan = bits && load.has(attr::descriptor) && isFloat(dtype) && !isFloat8(dtype);
  require(mayBeNan && std::isnan(floatValue(dtype, *bits)), "its `other` value is not zero");
  return true;
}

TensorMapPlan::Numbers numbersToReduce(const Op& atomic) {
  const DType dtype = atomic.type().dtype;
  const std::string& kind = atomic.get(attr::kind);
  require(!atomic.result()->isUsed(), "its result is used");
  const bool releasesByFence = atomic.has(attr::quiet) && atomic.get(attr::ordering) == "release";
  require((atomic.get(attr::ordering) == "relaxed" || releasesByFence) && atomic.get(attr::scope) != "sys",
          "it is not relaxed, or its scope is the system", R"(pass sem="relaxed")");
  const bool hasType = isFloat(dtype) ? dtype != DType::F64 : bitWidth(dtype) >= 32;
  require(kind != "xchg" && kind != "load" && kind != "store" && hasType, "TMA has no such reduction");
  if (isFloat(dtype)) return floatsOf(dtype);
  const bool signMatters = isSigned(dtype) && (kind == "min" || kind == "max");
  return signMatters ? TensorMapPlan::Numbers::Signed : TensorMapPlan::Numbers::Bits;
}

}  // namespace

Window shapeWindow(const Op& access, MapMaker maker, Forms& forms, PolynomialTerms& terms) {
  require(!access.is(Opcode::Load) || isRemovable(access), "it is volatile");
  const bool fillsWithNan = access.is(Opcode::Load) && padsWithNan(access);
  auto numbers = fillsWithNan ? floatsOf(access.type().dtype) : TensorMapPlan::Numbers::Bits;
  if (access.is(Opcode::Atomic)) numbers = numbersToReduce(access);
  Window window =
      maker == MapMaker::Launch ? Shaper(access, forms, terms).run() : shapeBuiltWindow(access, forms, terms);
  // Where a check fails, each element takes an instruction of its own, and there is none for these.
  const bool comparesHalves = bitWidth(access.operand(arg::pointer)->type.dtype) == 16 && access.has(attr::kind) &&
                              access.get(attr::kind) != "add";
  const bool movesElements = (window.built || !window.checks.empty()) && !comparesHalves && hasElementRegion(access);
  require(!window.built || movesElements, "a map could not serve all values, and its elements cannot move one by one");
  require(window.checks.empty() || movesElements, "its indices may overflow", kOverflowAdvice);
  window.map.numbers = numbers;
  window.map.fillsWithNan = fillsWithNan;
  return window;
}

}  // namespace tegula
