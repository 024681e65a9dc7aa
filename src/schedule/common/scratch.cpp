#include "schedule/common/scratch.h"

#include <algorithm>

#include "layout/conversion.h"
#include "layout/partials.h"
#include "support/bits.h"
#include "target/target.h"

namespace tegula {
namespace {

constexpr int64_t kSwizzleAlignment = int64_t(kSwizzleRows) * kLineBytes;

int64_t partialsBytes(const Op& op) {
  const Type& tile = op.operand(0)->type;
  const uint32_t axis = axisMask(tile.shape, int(op.get(attr::axis)));
  const Partials partials = (op.is(Opcode::Reduce) ? reductionPartials : scanPartials)(*tile.layout, axis);
  if (!partials.crossWarps()) return 0;
  int64_t bytes = 0;
  for (const Value* operand : op.operands()) {
    bytes += alignUp(operand->type.elementBytes() << indexBits(partials.written), kLeastSharedAlignment);
  }
  return bytes;
}

}  // namespace

int64_t scratchBytes(const Op& op, Transfer sharedWrite) {
  if (op.is(Opcode::Reduce) || op.is(Opcode::Scan)) return partialsBytes(op);
  if (op.results().empty()) return 0;
  const Type& type = op.type();
  if (op.is(Opcode::Convert)) {
    return planConversion(*op.operand(0)->type.layout, *type.layout, type.elementBytes(), sharedWrite).scratchBytes;
  }
  // The owner of an element passes what it alone has read on to the threads that hold copies.
  const bool isReadOnce = op.hasAll(Reads | Writes) || op.has(attr::once) || op.is(Opcode::Clock);
  const bool sharesOldValue = isReadOnce && op.result()->isUsed() && (type.isScalar() || copyMask(*type.layout) != 0);
  return op.is(Opcode::Histogram) || sharesOldValue ? type.size() * type.elementBytes() : 0;
}

int64_t sharedAlignment(const Type& buffer) {
  return std::clamp(buffer.size() * buffer.elementBytes(), kLeastSharedAlignment, kSwizzleAlignment);
}

}  // namespace tegula
