// Keeps each store by TMA in order with the program's other accesses that may touch the same bytes.
//
// Such a store goes through the async proxy, and is still on its way when its warp goes on. In the PTX memory model, it
// follows an ordinary access only through a proxy fence, and a barrier too if another warp made that access. What comes
// after it must wait until it has landed, and pass a barrier to learn of the other warps' boxes. Different programs of
// a persistent block have no order among them.
#pragma once

#include "schedule/order/global_order.h"

namespace tegula {

// What must stand before one op, in this order.
struct CopyOrder {
  Op* before;
  Value* landing = nullptr;  // the staging buffer, if all copies out must have landed
  bool hasProxyFence = false, hasBarrier = false;
};

// Of the ops that `role` runs.
std::vector<CopyOrder> chooseCopyOrders(const Block& role, GlobalOrder& order, const Plan& plan);

void placeCopyOrder(const CopyOrder& chosen);

}  // namespace tegula
