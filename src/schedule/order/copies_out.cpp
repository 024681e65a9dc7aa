#include "schedule/order/copies_out.h"

#include <algorithm>

#include "schedule/common/queries.h"

namespace tegula {
namespace {

class CopyOrderer {
 public:
  CopyOrderer(const Block& role, GlobalOrder& order, const Plan& plan) : order_(order), plan_(plan) {
    for (Op* op : role.walk()) {
      if (op->hasAny(Reads | Writes)) (op->is(Opcode::CopyOut) ? copies_ : accesses_).push_back(op);
    }
  }

  std::vector<CopyOrder> run() {
    for (Op* copy : copies_) {
      followCopies(*copy);
      followAccesses(*copy);
    }
    for (Op* access : accesses_) awaitCopies(*access);
    return chosen_;
  }

 private:
  CopyOrder& before(Op& op) {
    const auto found = std::ranges::find(chosen_, &op, &CopyOrder::before);
    return found != chosen_.end() ? *found : chosen_.emplace_back(CopyOrder{&op});
  }

  void landBefore(Op& op) {
    before(op).landing = copies_[0]->operand(arg::buffer);
    before(op).hasBarrier = true;
  }

  void followCopies(Op& copy) {
    if (std::ranges::any_of(copies_, [&](const Op* other) { return order_.mustLandBefore(*other, copy); }))
      landBefore(copy);
  }

  void followAccesses(Op& copy) {
    std::vector<Op*> earlier = accesses_;
    std::erase_if(earlier, [&](const Op* op) { return !order_.mayFollow(*op, copy) || !order_.mayMeet(*op, copy); });
    if (!earlier.empty()) {
      CopyOrder& chosen = before(order_.outsideLoops(copy, earlier, [](const Op*) { return true; }));
      chosen.hasProxyFence = true;
      chosen.hasBarrier |= !std::ranges::all_of(earlier, [&](const Op* op) { return order_.staysInWarps(*op, copy); });
    }
  }

  void awaitCopies(Op& access) {
    std::vector<Op*> earlier = copies_;
    std::erase_if(earlier, [&](const Op* copy) {
      return !order_.mayFollow(*copy, access) || !order_.mayMeet(access, *copy) || plan_.waitsAtGate(access, *copy);
    });
    if (earlier.empty()) return;
    Op& place = order_.outsideLoops(access, earlier, [](const Op*) { return true; });
    if (!hasLandedAt(place)) landBefore(place);
  }

  bool hasLandedAt(Op& place) const {
    for (Op* op = &place; op; op = op->previous()) {
      if (op != &place && std::ranges::any_of(copies_, [&](const Op* copy) { return op->contains(*copy); })) break;
      if (std::ranges::any_of(chosen_, [&](const CopyOrder& each) { return each.before == op && each.landing; }))
        return true;
    }
    return false;
  }

  GlobalOrder& order_;
  const Plan& plan_;
  std::vector<Op*> copies_, accesses_;
  std::vector<CopyOrder> chosen_;
};

}  // namespace

std::vector<CopyOrder> chooseCopyOrders(const Block& role, GlobalOrder& order, const Plan& plan) {
  return CopyOrderer(role, order, plan).run();
}

void placeCopyOrder(const CopyOrder& chosen) {
  Builder builder = Builder::before(*chosen.before);
  if (chosen.landing) builder.op(Opcode::CopyOutWait, {chosen.landing}, {}, {{attr::landed, 1}});
  if (chosen.hasProxyFence) builder.op(Opcode::ProxyFence, {}, {}, {{attr::ofGlobal, 1}});
  if (chosen.hasBarrier) builder.op(Opcode::Barrier, {});
}

}  // namespace tegula
