// Places each buffer, and each op's scratch, in shared memory. Those whose lives do not overlap may share a place.
#include "schedule/finish/allocate_shared.h"

#include <algorithm>
#include <unordered_map>

#include "schedule/common/buffers.h"
#include "schedule/common/queries.h"
#include "schedule/common/scratch.h"
#include "support/bits.h"

namespace tegula {
namespace {

constexpr int64_t kSmallScratchBytes = 1024;
constexpr int64_t kSmallGatherBytes = 32;  // for each thread

struct Lifetime {
  Op* op;
  int64_t bytes, alignment;
  int first, last;  // positions in program order
  int64_t offset = 0;
  std::vector<const Lifetime*> earlier = {};  // those that overlap it and are placed before it
};

bool isSmallGather(const Value& buffer, const Schedule& schedule) {
  return std::ranges::count(buffer.users(), Opcode::GatherShared, &Op::opcode) != 0 &&
         bufferBytes(&buffer) <= kSmallGatherBytes * schedule.launch.threads;
}

std::vector<Lifetime> findLifetimes(const Function& function, const Schedule& schedule) {
  const std::vector<Op*> ops = function.walk();
  std::unordered_map<const Op*, int> positions;
  for (const Op* op : ops) positions.emplace(op, int(positions.size()));

  std::vector<Lifetime> lifetimes;
  std::unordered_map<const Value*, size_t> buffers;
  std::vector<size_t> exchanges;  // the small ones so far
  // Small exchanges in a row take turns between two places, which spares each a barrier.
  const auto keepUntil = [&](size_t exchange, int now) {
    lifetimes[exchange].last = std::max(lifetimes[exchange].last, now);
  };
  const auto addExchange = [&](int now) {
    if (!exchanges.empty()) keepUntil(exchanges.back(), now);
    exchanges.push_back(lifetimes.size());
  };
  for (Op* op : ops) {
    const int now = positions[op];
    for (Value* operand : op->operands()) {
      if (!operand->type.isBuffer()) continue;
      const Value* buffer = allocationOf(operand);
      const Op& user = ancestorIn(*buffer->block(), *op);
      lifetimes[buffers[buffer]].last = positions[user.next()] - 1;
    }
    if (op->is(Opcode::Alloc) || op->is(Opcode::Ring)) {
      buffers[op->result()] = lifetimes.size();
      if (isSmallGather(*op->result(), schedule)) addExchange(now);
      lifetimes.push_back({op, bufferBytes(op->result()), sharedAlignment(op->type()), now, now});
    } else if (const int64_t bytes = scratchBytes(*op, schedule.sharedWrite()); bytes > 0 && isInProducer(*op)) {
      lifetimes.push_back({op, bytes, kLeastSharedAlignment, 0, int(ops.size())});  // the consumers may be anywhere
    } else if (bytes > 0) {
      if (bytes <= kSmallScratchBytes) addExchange(now);
      lifetimes.push_back({op, bytes, kLeastSharedAlignment, now, now});
    } else if (op->is(Opcode::Yield) && op->parent() && isInnermostFor(*op->parent())) {
      // Of an odd number in a loop, the last would share a place with the next trip's first.
      const auto first = std::ranges::find(exchanges, op->block(), [&](size_t i) { return lifetimes[i].op->block(); });
      if ((exchanges.end() - first) % 2 == 1) keepUntil(*first, now);
    }
  }
  return lifetimes;
}

// `lifetimes` are in the order in which they are placed.
void findOverlaps(std::vector<Lifetime>& lifetimes) {
  std::vector<Lifetime*> byFirst;
  byFirst.reserve(lifetimes.size());
  for (Lifetime& lifetime : lifetimes) byFirst.push_back(&lifetime);
  std::ranges::sort(byFirst, {}, &Lifetime::first);
  for (auto one = byFirst.begin(); one != byFirst.end(); ++one) {
    for (auto other = one + 1; other != byFirst.end() && (*other)->first <= (*one)->last; ++other)
      std::max(*one, *other)->earlier.push_back(std::min(*one, *other));
  }
}

// Gives each its offset, and returns the bytes that all take.
int place(std::vector<Lifetime>& lifetimes) {
  std::ranges::stable_sort(lifetimes, std::greater{}, &Lifetime::bytes);
  findOverlaps(lifetimes);

  int64_t total = 0;
  for (Lifetime& lifetime : lifetimes) {
    std::ranges::sort(lifetime.earlier, {}, &Lifetime::offset);
    for (const Lifetime* other : lifetime.earlier) {
      if (lifetime.offset + lifetime.bytes <= other->offset) break;
      lifetime.offset = std::max(lifetime.offset, alignUp(other->offset + other->bytes, lifetime.alignment));
    }
    total = std::max(total, lifetime.offset + lifetime.bytes);
  }
  return int(total);
}

}  // namespace

int sharedBytesNeeded(const Function& function, const Schedule& schedule) {
  std::vector<Lifetime> lifetimes = findLifetimes(function, schedule);
  return place(lifetimes);
}

void allocateShared(Function& function, Schedule& schedule) {
  std::vector<Lifetime> lifetimes = findLifetimes(function, schedule);
  schedule.launch.sharedBytes = place(lifetimes);
  for (const Lifetime& lifetime : lifetimes) {
    if (!lifetime.op->results().empty() && lifetime.op->type().isBuffer()) {
      lifetime.op->set({attr::offset, lifetime.offset});
    } else {
      lifetime.op->set({attr::scratch, std::vector{lifetime.offset, lifetime.bytes}});
    }
  }
}

}  // namespace tegula
