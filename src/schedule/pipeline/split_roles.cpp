// Gives the windows and {produced} loads to a producer, which runs its own copy of the control flow as far ahead as the
// rings allow.
//
//   for i:                          roles {
//     %x = load_window at(i)   =>     for i: %s = ring_wait %ring; use slot(%buffer, %s); ring_release %ring
//     use %x                        } {
//                                     for i: %s = ring_acquire %ring; copy_in slot(%buffer, %s), at(i); ring_publish
//                                   }
//
// Both count slots on across loops and programs, so nothing starts or drains but the kernel. Loads that are used over
// the same stretch share a ring, and loops that follow each other share theirs.
#include <algorithm>
#include <unordered_set>

#include "analysis/dead_code.h"
#include "layout/hardware.h"
#include "schedule/common/buffers.h"
#include "schedule/common/queries.h"
#include "schedule/order/waits.h"
#include "schedule/passes.h"

namespace tegula {
namespace {

constexpr int kRelaySlots = 2;

// A load on its way to being a slot.
struct Load {
  Op *consumed, *produced;  // in the two roles
  Type type;                // of its buffer
  Value* slot = nullptr;
  std::vector<Op*> aliases;  // the slot and its views
  Op *first = nullptr, *last = nullptr;
  bool isReadByThreads = false;

  bool isByTma() const { return produced->is(Opcode::LoadWindow); }
};

// From the block itself outward.
std::vector<const Block*> blocksAround(const Block& block) {
  std::vector<const Block*> blocks{&block};
  while (blocks.back()->parent()) blocks.push_back(blocks.back()->parent()->block());
  return blocks;
}

struct Ring {
  Value* barriers;
  Values buffers;
  bool isReadByThreads;  // then TMA needs a fence before it overwrites a slot
  Attrs attrs;           // how it is filled
  std::unordered_set<const Block*> users, aroundUsers;

  // Whether one of its users is this block, lies within it or holds it.
  bool isBusyIn(const Block& block) const {
    return aroundUsers.contains(&block) ||
           std::ranges::any_of(blocksAround(block), [&](const Block* outer) { return users.contains(outer); });
  }

  void addUser(const Block& block) {
    users.insert(&block);
    for (const Block* outer : blocksAround(block)) aroundUsers.insert(outer);
  }
};

// The first and the last op of `block` that is or holds one of `users`.
std::pair<Op*, Op*> stretchOf(const Block& block, const std::vector<Op*>& users) {
  std::vector<Op*> holders;
  for (Op* user : users) holders.push_back(&ancestorIn(block, *user));
  std::vector<Op*> ops = block.ops();
  std::erase_if(ops, [&](const Op* op) { return std::ranges::count(holders, op) == 0; });
  return {ops.front(), ops.back()};
}

bool isProducers(const Op& op) {
  return op.is(Opcode::CopyIn) || op.is(Opcode::CopyAsync) || op.is(Opcode::RingAcquire) ||
         op.is(Opcode::RingPublish) || op.is(Opcode::ProxyFence) || op.is(Opcode::Gate) || op.is(Opcode::Mark);
}

bool mayFreeMemory(const Op* op) {
  return op->hasAny(Writes) || op->is(Opcode::AdmitLaunch) || (ordersMemory(*op) && !op->is(Opcode::AwaitLaunch));
}

class Specializer {
 public:
  Specializer(Function& function, Schedule& schedule) : function_(function), schedule_(schedule) {}

  void run() {
    split();
    relay();
    Builder top = Builder::before(*roles_);
    for (Load& load : loads_) {
      load.slot =
          slotOf(Builder::before(*load.consumed), top.value(Opcode::Alloc, {}, load.type), top.integer(DType::I32, 0));
      readFromSlot(load.consumed->result(), load.slot);
      load.consumed->erase();
    }
    removeDeadCode(function_);
    // A window is not removed when its last reader is, but its slot is.
    std::erase_if(loads_, [](const Load& load) { return !load.slot->block(); });
    for (Load& load : loads_) findUses(load);
    for (size_t i = 0; i < loads_.size();) {
      size_t end = i + 1;
      while (end < loads_.size() && loads_[end].first == loads_[i].first && loads_[end].last == loads_[i].last) ++end;
      connect(std::span(loads_).subspan(i, end - i));
      i = end;
    }
    stripProducer();
    removeDeadCode(function_);
  }

 private:
  void split() {
    const std::vector<Op*> top = function_.body().ops();
    Builder end = Builder::atEnd(function_.body(), function_.loc);
    roles_ = &end.op(Opcode::Roles, {});
    end.op(Opcode::Yield, {});
    Block& consumer = roles_->addRegion();
    Builder producer = Builder::atEnd(roles_->addRegion(), function_.loc);
    for (Op* op : top) {
      op->moveTo(consumer);
      producer.clone(*op, copies_);
    }
    for (Op* op : consumer.walk()) {
      if (isProduced(*op)) loads_.push_back({op, copies_(op->result())->def(), bufferFor(*op)});
    }
  }

  // The consumers take the program's ids from a ring. Working them out would stall the tensor cores, and ptxas would
  // keep half of that arithmetic in their registers throughout.
  void relay() {
    Values ids = schedule_.plan.grid.relayedIds;
    std::erase_if(ids, [](const Value* id) { return !id->isUsed(); });
    if (ids.empty()) return;
    Builder top = Builder::before(*roles_), consumer = Builder::afterDefinition(*ids.back());
    Builder producer = Builder::afterDefinition(*copies_(ids.back()));
    const Type tile{DType::I32, {1}};
    Type buffer = tile.withLayout(rowMajor({1}));
    buffer.slots = kRelaySlots;
    Values ring{newRing(kRelaySlots, {{attr::bytes, 0}})};
    for (size_t i = 0; i < ids.size(); ++i) ring.push_back(top.value(Opcode::Alloc, {}, buffer));
    Value* reading = consumer.value(Opcode::RingWait, ring, {DType::I32});
    Value* writing = producer.value(Opcode::RingAcquire, ring, {DType::I32});
    for (size_t i = 1; Value * id : ids) {
      Value* sent = producer.splat(copies_(id), tile.shape);
      relays_.insert(&producer.op(Opcode::WriteShared, {slotOf(producer, ring[i], writing), sent}));
      Value* slot = slotOf(consumer, ring[i++], reading);
      id->replaceWith(consumer.reshape(consumer.value(Opcode::ReadShared, {slot}, tile), {}));
    }
    consumer.op(Opcode::RingRelease, ring);
    producer.op(Opcode::RingPublish, ring);
  }

  Value* newRing(int slots, const Attrs& attrs) const {
    Type barriers = Type{DType::U64, {2}}.withLayout(rowMajor({2}));
    barriers.slots = slots;
    return Builder::before(*roles_).value(Opcode::Ring, {}, barriers, attrs);
  }

  Type bufferFor(const Op& load) {
    const Type& tile = load.type();
    const bool isWindow = load.is(Opcode::LoadWindow);
    const int axis = isWindow ? contiguousAxis(load) : int(load.get(attr::axis));
    const bool isRow = tile.size() == tile.shape[axis];
    Type buffer = tile.withLayout(isRow ? rowMajor(tile.shape) : swizzled(tile.shape, axis, tile.elementBytes()));
    buffer.slots = schedule_.plan.of(load).slots;
    if (isWindow) schedule_.setBox(load, tensorBox(tile.shape, axis, tile.elementBytes()));
    return buffer;
  }

  static void findUses(Load& load) {
    std::vector<Op*> readers;
    load.aliases = {load.slot->def()};
    for (size_t i = 0; i < load.aliases.size(); ++i) {
      for (Op* user : load.aliases[i]->result()->users())
        (user->is(Opcode::View) ? load.aliases : readers).push_back(user);
    }
    for (Op* reader : readers) {
      if (reader->is(Opcode::ReadShared))
        reader->moveBefore(*stretchOf(*reader->block(), reader->result()->users()).first);
      load.isReadByThreads |= !reader->is(Opcode::DotAsync);
    }
    std::tie(load.first, load.last) = stretchOf(*load.slot->block(), readers);
    // A write, or a signal to someone else, must not get ahead of the load.
    for (Op* op = load.slot->def(); op != load.first; op = op->next()) {
      if (std::ranges::any_of(withNested(*op), mayFreeMemory)) return void(load.first = op);
    }
  }

  Ring& ringFor(std::span<const Load> group) {
    const Block& block = *group[0].slot->block();
    const bool isReadByThreads = std::ranges::any_of(group, &Load::isReadByThreads);
    int64_t bytes = 0;
    for (const Load& load : group) bytes += load.isByTma() ? load.type.size() * load.type.elementBytes() : 0;
    Attrs attrs{{attr::bytes, bytes}};
    if (!std::ranges::all_of(group, &Load::isByTma)) attrs.emplace_back(attr::copied, 1);
    const auto isFree = [&](const Ring& ring) {
      return std::ranges::equal(ring.buffers, group, {}, &Value::type, &Load::type) &&
             ring.isReadByThreads == isReadByThreads && ring.attrs == attrs && !ring.isBusyIn(block);
    };
    auto ring = std::ranges::find_if(rings_, isFree);
    if (ring == rings_.end()) {
      ring = rings_.insert(ring, {newRing(group[0].type.slots, attrs), {}, isReadByThreads, attrs});
      for (const Load& load : group) ring->buffers.push_back(allocationOf(load.slot));
    }
    ring->addUser(block);
    return *ring;
  }

  void connect(std::span<const Load> group) {
    const Ring& ring = ringFor(group);
    Values operands{ring.barriers};
    operands.insert(operands.end(), ring.buffers.begin(), ring.buffers.end());

    Op& first = *group[0].first;
    Value* reading = Builder::before(first).value(Opcode::RingWait, operands, {DType::I32});
    Builder::after(*group[0].last).op(Opcode::RingRelease, operands);

    Builder producer = Builder::before(*group.back().produced);
    Value* writing = producer.value(Opcode::RingAcquire, operands, {DType::I32});
    if (ring.isReadByThreads && std::ranges::any_of(group, &Load::isByTma)) producer.op(Opcode::ProxyFence, {});
    for (size_t i = 0; i < group.size(); ++i) {
      group[i].slot->def()->setOperands({ring.buffers[i], reading});
      for (Op* alias : group[i].aliases) alias->moveBefore(first);

      copyInto(slotOf(producer, ring.buffers[i], writing), ring, group[i], producer);
    }
    producer.op(Opcode::RingPublish, operands);
  }

  void copyInto(Value* slot, const Ring& ring, const Load& load, Builder& producer) {
    Values operands = load.produced->operands();
    if (load.isByTma()) {
      operands.insert(operands.begin() + 1, {slot, ring.barriers});
    } else {
      operands.resize(std::min<size_t>(operands.size(), 2));
      operands.insert(operands.begin(), slot);
      roles_->set({attr::copied, 1});
    }
    Op& copy = producer.op(load.isByTma() ? Opcode::CopyIn : Opcode::CopyAsync, operands, {}, load.produced->attrs());
    copy.loc = load.produced->loc;
    copy.origin = load.produced->origin;
    copy.remove(attr::produced);
    schedule_.plan.replace(*load.consumed, copy);
    if (ValueMap map; !load.produced->regions().empty()) Builder::cloneRegion(load.produced->region(), copy, map);
  }

  // Nothing that the producer needs depends on what goes here, so the stand-ins for its results are dead.
  void stripProducer() {
    const std::vector<Op*> ops = roles_->region(1).walk();
    for (auto at = ops.begin(); at != ops.end(); ++at) {
      Op* op = *at;
      if (!op->block() || isProducers(*op) || relays_.contains(op) || op->hasAny(Control) || isRemovable(*op)) continue;
      if (op->is(Opcode::AwaitLaunch) && std::any_of(at, ops.end(), [](Op* later) { return isProducers(*later); }))
        continue;
      Values standIns;
      for (const Value* result : op->results()) standIns.push_back(Builder::before(*op).constant(result->type, 0));
      op->replaceWith(standIns);
    }
  }

  Function& function_;
  Schedule& schedule_;
  Op* roles_ = nullptr;
  ValueMap copies_;  // in the producer
  std::unordered_set<const Op*> relays_;
  std::vector<Load> loads_;
  std::vector<Ring> rings_;
};

}  // namespace

void splitRoles(Function& function, Schedule& schedule) {
  if (std::ranges::any_of(function.walk(), [](const Op* op) { return isProduced(*op) || op->is(Opcode::Gate); }))
    Specializer(function, schedule).run();
}

}  // namespace tegula
