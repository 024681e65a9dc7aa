// Stops TMA from filling the padding of a dot's second operand, which no wgmma reads, and gives its room to more
// stages.
//
//   %b = alloc : buffer<4 of 64x256>             %b = alloc {slot_bytes = 160 * 128} : buffer<4 of 64x256>
//   copy_in slot(%b)                       =>    copy_in slot(%b) {kept = [64, 160]}
//   dot_async %a, slot(%b) {N = 160}             dot_async %a, slot(%b) {N = 160}
#include <algorithm>

#include "layout/algebra.h"
#include "layout/shared_access.h"
#include "schedule/common/queries.h"
#include "schedule/common/scratch.h"
#include "schedule/passes.h"
#include "support/bits.h"

namespace tegula {
namespace {

constexpr int64_t kColumnUnit = 16;  // a wgmma may round its width up to this, and a pair of blocks may halve it

class Trimmer {
 public:
  Trimmer(Op& alloc, LaunchPlan& plan) : alloc_(alloc), type_(alloc.type()), plan_(plan), kept_(type_.rank()) {}

  void run() {
    if (type_.rank() != 2 || !survey(alloc_.result(), false) || copies_.empty()) return;
    if (std::ranges::count(kept_, 0) != 0 || kept_ == type_.shape) return;
    int64_t slotBytes = 0;
    for (Op* copy : copies_) slotBytes = std::max(slotBytes, trim(*copy));
    alloc_.set({attr::slotBytes, alignUp(slotBytes, sharedAlignment(type_))});
    for (Op* ring : rings_) ring->set({attr::bytes, ring->get(attr::bytes) - savedBytes_});
  }

 private:
  // False if anything but a wgmma's second operand reads the buffer, or anything but TMA writes it.
  bool survey(const Value* buffer, bool isTransposed) {
    return std::ranges::all_of(buffer->users(), [&](Op* user) {
      switch (user->opcode) {
        case Opcode::Slot: return survey(user->result(), isTransposed);
        case Opcode::View: return survey(user->result(), isTransposed != (user->get(attr::order)[0] == 1));
        case Opcode::CopyIn: return copies_.push_back(user), true;
        case Opcode::DotAsync: return noteRead(*user, buffer, isTransposed);
        case Opcode::DotWait:
        case Opcode::RingAcquire:
        case Opcode::RingPublish:
        case Opcode::RingWait:
        case Opcode::RingRelease: return true;
        default: return false;
      }
    });
  }

  bool noteRead(const Op& dot, const Value* buffer, bool isTransposed) {
    // Warpgroups that share out the columns all run the same instructions, so the last reads its padding.
    const bool splitsColumns = (maskOf(dot.type().layout->warps) & axisMask(dot.type().shape, 1)) != 0;
    if (dot.operand(arg::a) == buffer || !dot.has(attr::extents) || splitsColumns) return false;
    const int columns = isTransposed ? 0 : 1;
    const int64_t read = std::min(alignUp(dot.get(attr::extents)[1], kColumnUnit), type_.shape[columns]);
    kept_[columns] = std::max(kept_[columns], read);
    kept_[1 - columns] = type_.shape[1 - columns];
    return true;
  }

  // Returns how far into a slot it then writes. The copies of one buffer have the same boxes, so all save as much.
  int64_t trim(Op& copy) {
    std::vector<int>& box = plan_.maps[copy.get(attr::map)].box;
    Shape kept = type_.shape, boxShape(kept.size(), 1);
    uint32_t lastBox = 0;
    for (size_t dimension = 0; dimension < box.size(); ++dimension) {
      const int axis = int(copy.get(attr::axes)[dimension]);
      if (axis < 0) continue;
      if (dimension > 0) box[dimension] = int(std::min<int64_t>(box[dimension], kept_[axis]));
      boxShape[axis] = box[dimension];
      kept[axis] = ceilDiv(kept_[axis], boxShape[axis]) * boxShape[axis];
      lastBox |= indexAt(type_.shape, axis, kept[axis] - boxShape[axis]);
    }
    copy.set({attr::kept, kept});
    savedBytes_ = tileBytes(type_.shape) - tileBytes(kept);
    if (Op* ring = copy.operand(arg::ring)->def(); std::ranges::count(rings_, ring) == 0) rings_.push_back(ring);
    return xorOf(byteOffsets(*type_.layout, type_.elementBytes()), lastBox) + tileBytes(boxShape);
  }

  int64_t tileBytes(const Shape& shape) const { return elementCount(shape) * type_.elementBytes(); }

  Op& alloc_;
  const Type& type_;
  LaunchPlan& plan_;
  Shape kept_;
  std::vector<Op*> copies_, rings_;
  int64_t savedBytes_ = 0;
};

}  // namespace

void trimBuffers(Function& function, Schedule& schedule) {
  if (!rolesOf(function)) return;
  for (Op* op : function.body().ops()) {
    if (op->is(Opcode::Alloc)) Trimmer(*op, schedule.launch).run();
  }
}

}  // namespace tegula
