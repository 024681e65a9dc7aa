#include "schedule/tma/window_rules.h"

#include <algorithm>

namespace tegula {

void require(bool holds, const char* reason, const char* advice) {
  if (!holds) throw advice ? Obstacle{reason, advice} : Obstacle{reason};
}

WindowRules::WindowRules(const Op& op, Forms& forms, PolynomialTerms& terms)
    : forms_(forms),
      terms_(terms),
      access_(describeAccess(op, forms)),
      shape_(op.operand(arg::pointer)->type.shape),
      elementBytes_(byteSize(op.operand(arg::pointer)->type.dtype)),
      isStore_(op.hasAny(Writes)) {
  window_.conditions = access_.conditions;
  window_.axes = access_.axes;
  window_.map.elementBytes = elementBytes_;
  for (const Polynomial& proviso : access_.provisos) {
    require(terms_.requireNonNegative(-proviso - 1), "its indices may wrap around or be clamped",
            "mask the indices in place of wrapping or clamping them");
  }
}

std::vector<int> WindowRules::orderedAxes() const {
  std::vector<int> axes;
  for (int axis = int(shape_.size()); axis-- > 0;) {
    if (shape_[axis] > 1) axes.push_back(axis);
  }
  const auto inner = std::ranges::find_if(axes, [&](int axis) { return access_.axes[axis].stride == elementBytes_; });
  require(inner != axes.end(), "none of its axes is known to be contiguous in memory",
          "give one axis a stride of 1, and do not list that stride in do_not_specialize");
  std::rotate(axes.begin(), inner, inner + 1);
  require(shape_[axes[0]] * elementBytes_ % kMapAlignment == 0, "its rows are not a multiple of 16 bytes long",
          "widen the block along its contiguous axis");
  return axes;
}

void WindowRules::requireStride(const Polynomial& bytes) {
  require(bytes.asNumber().value_or(1) > 0, "a stride is zero or negative");
  require(terms_.requireAligned(bytes), "a stride is not known to be a multiple of 16 bytes", kAlignAdvice);
}

void WindowRules::requireAlignedStart(const Polynomial& bytes) {
  require(terms_.requireAligned(bytes), "it is not known to start at a multiple of 16 bytes", kAlignAdvice);
}

void WindowRules::dropLowerBound(const Polynomial& first, int64_t box) {
  if (terms_.requireNonNegative(-first)) return;
  require(terms_.divisorOf(first) >= box, "its mask may cut off the start of an axis", kMaskAdvice);
  window_.signs.push_back(-first);
}

void WindowRules::requireFits() {
  for (size_t i = 0; i < forms_.fits().size(); ++i) {
    const Fit fit = forms_.fits()[i];
    if (fit.mayBeMeant || !fit.value.has(terms_.isHidden())) {
      require(terms_.requireFit(fit.value, fit.dtype), "its indices may overflow", kOverflowAdvice);
    } else if (bitWidth(fit.dtype) < 64) {
      checkFit(fit.value);
    } else if (!terms_.fitsComparison(fit.value)) {
      addCheck(fit.value, false, kComparedBits);
    }
  }
}

// An address may wrap where nothing is accessed. So may the end of an index that the mask then finds to be negative.
void WindowRules::checkFit(const Polynomial& fit) {
  bool isFollowed = false;
  for (const bool isMask : {false, true}) {
    for (const auto& [value, placed] : isMask ? access_.ofMask : access_.ofAddress) {
      if (value != fit) continue;
      isFollowed = true;
      const bool mayWrapOutside = placed && (!isMask || isKeptFromNegative(*placed));
      addCheck(mayWrapOutside ? *placed : fit, mayWrapOutside);
      if (mayWrapOutside && isMask) addCheck(fit - fit.termsWith(forms_.atoms.isIndex()), false);
    }
  }
  if (!isFollowed) addCheck(fit, false);
}

void WindowRules::addCheck(const Polynomial& value, bool isOfAccessed, int bits) {
  for (const auto& term : value.collect(forms_.atoms.isIndex()))
    require(term.first.size() <= 1, "its indices may overflow", kOverflowAdvice);
  if (forms_.atoms.asInt32(value) || (isOfAccessed && runsBetweenInt32s(value))) return;
  const Window::Check check{value, isOfAccessed, bits};
  if (std::ranges::count(window_.checks, check) == 0) window_.checks.push_back(check);
}

// Whether it counts up from one i32 along an axis, and the mask ends it before another.
bool WindowRules::runsBetweenInt32s(const Polynomial& position) {
  const std::optional<int> index = position.termsWith(forms_.atoms.isIndex()).asAtom();
  if (!index) return false;
  const Polynomial start = position - Polynomial::ofAtom(*index);
  const auto endsAtInt32 = [&](const Polynomial& limit) { return forms_.atoms.asInt32(start + limit) != nullptr; };
  return forms_.atoms.asInt32(start) &&
         std::ranges::any_of(access_.axes[forms_.atoms[*index].axis].limits, endsAtInt32);
}

bool WindowRules::isKeptFromNegative(const Polynomial& position) {
  const std::optional<int> index = position.termsWith(forms_.atoms.isIndex()).asAtom();
  if (!index) return false;
  return std::ranges::count(access_.axes[forms_.atoms[*index].axis].firsts, Polynomial::ofAtom(*index) - position) != 0;
}

}  // namespace tegula
