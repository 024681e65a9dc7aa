#include "schedule/order/releases.h"

#include <algorithm>

#include "schedule/common/queries.h"
#include "schedule/order/waits.h"

namespace tegula {

// A copy into a ring has read its data once the wait for it is over. That wait comes before the atomic, which cannot be
// seen any sooner, and insert-barriers adds a barrier where each thread waits for its own copies alone.
std::vector<Release> chooseReleases(const Block& role, const GlobalOrder& order) {
  std::vector<Op*> accesses = role.walk();
  std::erase_if(accesses, [](const Op* op) {
    return !op->hasAny(Reads | Writes) || op->is(Opcode::CopyAsync) || op->is(Opcode::Prefetch);
  });
  std::vector<Release> chosen;
  for (Op* atomic : accesses) {
    if (!atomic->has(attr::quiet) || acquires(*atomic)) continue;
    const auto needsRelease = [&](const Op* access) {
      return !needsNoRelease(*access, *atomic) && order.mayFollow(*access, *atomic);
    };
    if (std::ranges::none_of(accesses, needsRelease)) {
      chosen.push_back({atomic, nullptr});
      continue;
    }
    Op& place = order.outsideLoops(*atomic, accesses, needsRelease);
    if (&place != atomic || atomic->is(Opcode::CopyOut)) chosen.push_back({atomic, &place});
  }
  return chosen;
}

void placeRelease(const Release& release) {
  if (release.atomic->is(Opcode::Atomic)) release.atomic->set({attr::ordering, std::string("relaxed")});
  if (!release.fenceBefore) return;
  Builder builder = Builder::before(*release.fenceBefore);
  builder.op(Opcode::Barrier, {});
  builder.op(Opcode::Fence, {});
  if (release.atomic->is(Opcode::CopyOut)) builder.op(Opcode::ProxyFence, {}, {}, {{attr::ofGlobal, 1}});
}

}  // namespace tegula
