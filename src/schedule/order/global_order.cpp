#include "schedule/order/global_order.h"

#include <algorithm>

#include "layout/algebra.h"
#include "schedule/common/queries.h"
#include "schedule/order/waits.h"

namespace tegula {
namespace {

bool commute(const Op& a, const Op& b) {
  const auto elementOf = [](const Op& op) { return op.operand(arg::value)->type.dtype; };
  return !commutingKind(a).empty() && commutingKind(a) == commutingKind(b) && elementOf(a) == elementOf(b);
}

}  // namespace

std::string_view commutingKind(const Op& op) {
  const bool replaces = op.get(attr::kind) == "xchg" || op.get(attr::kind) == "store";
  const bool commutes = !replaces && std::ranges::none_of(op.results(), &Value::isUsed);
  return commutes ? op.get(attr::kind) : std::string_view();
}

bool needsNoRelease(const Op& earlier, const Op& atomic) {
  if (!atomic.has(attr::quiet) || !commute(earlier, atomic)) return false;
  const Type& added = atomic.operand(arg::value)->type;
  return &earlier == &atomic || (isFloat(added.dtype) && added.size() > 1);
}

GlobalOrder::GlobalOrder(const Function& function, Schedule& schedule)
    : schedule_(schedule), overlaps_(schedule.overlaps()), hasRoles_(rolesOf(function) != nullptr) {}

bool GlobalOrder::isOverPrograms(const Op& loop) const {
  return schedule_.launch.residentBlocks > 0 && !loopAround(loop);
}

bool GlobalOrder::needsBarrier(const Op& earlier, const Op& later, const Op* across) {
  const Value *first = pointerOf(earlier), *second = pointerOf(later);
  if (earlier.hasAny(Writes) && later.hasAny(Writes) && first->type.isScalar() && second->type.isScalar()) return false;
  // Whichever threads take or free a lock do so for the whole program.
  if (releases(later) || acquires(earlier)) return true;
  if ((!earlier.hasAny(Writes) && !later.hasAny(Writes)) || commute(earlier, later)) return false;
  if (earlier.has(attr::readOnly) || later.has(attr::readOnly)) return false;
  // The body and the edge of one aligned row.
  if (earlier.has(attr::rowPart) && earlier.get(attr::rowPart) == -later.get(attr::rowPart) && !across) return false;

  const bool mayGuard = hasRoles_ || shareLoop(earlier, later);
  if (first == second) return !keepsThreads(earlier, later, across, mayGuard);
  return !mayGuard || !overlaps_.separate(earlier, later);
}

bool GlobalOrder::keepsThreads(const Op& earlier, const Op& later, const Op* across, bool mayGuard) {
  const auto& layout = pointerOf(later)->type.layout;
  const bool bothWrite = earlier.hasAny(Writes) && later.hasAny(Writes);
  if (!layout || (!bothWrite && copyMask(*layout) != 0)) return false;
  const Op& write = later.hasAny(Writes) ? later : earlier;
  const bool isMasked = maskOf(earlier) == maskOf(later);
  const auto [known, isNew] = keepsElements_.try_emplace({&write, across, isMasked, mayGuard});
  if (isNew) known->second = overlaps_.keepsElements(write, across, isMasked, mayGuard ? &schedule_.launch : nullptr);
  return known->second;
}

size_t GlobalOrder::kindOf(const Op& access) {
  const auto traitsOf = [](const Op& op) {
    return std::tuple(op.has(attr::readOnly), op.get(attr::rowPart), op.hasAny(Writes), commutingKind(op),
                      acquires(op));
  };
  const auto found = std::ranges::find_if(kinds_, [&](const Op* other) {
    return std::ranges::equal(overlaps_.parametersOf(access), overlaps_.parametersOf(*other)) &&
           pointerOf(access)->type == pointerOf(*other)->type && traitsOf(access) == traitsOf(*other);
  });
  const size_t kind = found - kinds_.begin();
  if (found == kinds_.end()) kinds_.push_back(&access);
  return kind;
}

const Op* GlobalOrder::outermostOwnLoop(const Op& op) const {
  const Op* outermost = nullptr;
  for (const Op* loop = loopAround(op); loop && !isOverPrograms(*loop); loop = loopAround(*loop)) outermost = loop;
  return outermost;
}

bool GlobalOrder::mayFollow(const Op& earlier, const Op& later) const {
  const Op* loop = outermostOwnLoop(later);
  return (loop && loop->contains(earlier)) || precedes(earlier, later);
}

Op& GlobalOrder::outsideLoops(Op& op, const std::vector<Op*>& ops, const std::function<bool(const Op*)>& test) const {
  Op* place = &op;
  for (Op* outer = op.parent(); outer; outer = outer->parent()) {
    if (!isLoop(*outer)) continue;
    const auto isWithin = [&](const Op* each) { return outer->contains(*each) && test(each); };
    if (isOverPrograms(*outer) || std::ranges::any_of(ops, isWithin)) break;
    place = outer;
  }
  return *place;
}

bool GlobalOrder::staysInWarps(const Op& load, const Op& copy) {
  if (!load.is(Opcode::Load) || !load.type().isTile() || load.origin == 0 || outermostOwnLoop(copy)) return false;
  const Op &loaded = overlaps_.originalOf(load), &stored = overlaps_.originalOf(copy);
  const Layout& layout = *load.type().layout;
  return pointerOf(loaded) == pointerOf(stored) && layout == *copy.operand(arg::value)->type.layout &&
         copyMask(layout) == 0 &&
         overlaps_.keepsElements(copy, nullptr, maskOf(loaded) == maskOf(stored), &schedule_.launch);
}

// Each warp waits for its own earlier copies in any case.
bool GlobalOrder::mustLandBefore(const Op& earlier, const Op& later) {
  if (commute(earlier, later) || !mayFollow(earlier, later)) return false;
  if (&earlier == &later) return !overlaps_.keepsElements(later, outermostOwnLoop(later), true, &schedule_.launch);
  return !overlaps_.separate(earlier, later);
}

}  // namespace tegula
