// wgmma. The last of a warpgroup's warps to arrive computes for all four. The product is ready at once, but its
// registers and its operands in shared memory stay off limits until the wait, so that nothing can tell.
#include <algorithm>
#include <charconv>

#include "sim/instructions/matrix.h"
#include "sim/tensor_map.h"

namespace tegula::sim {
namespace {

constexpr int kRowsPerWarp = 16, kMostColumns = 256, kDepthBytes = 32;

struct MatrixOperand {
  Type type;
  std::vector<Reg> registers;  // a descriptor, or A's four
  bool negated = false, transposed = false;
};

struct Descriptor {
  uint32_t start, leading, stride, firstRow;
  int swizzleBytes;

  explicit Descriptor(uint64_t bits)
      : start(field(bits, 0)),
        leading(field(bits, 16)),
        stride(field(bits, 32)),
        firstRow(bits >> 49 & 7),
        swizzleBytes(bits >> 62 == 0 ? 0 : 256 >> (bits >> 62)) {}

  static uint32_t field(uint64_t bits, int position) { return uint32_t(bits >> position & 0x3FFF) << 4; }

  // The 16 bytes from `byte` on in line `line`. A line is a row of M or N or, where transposed, one value of K.
  uint32_t addressOf(uint32_t line, uint32_t byte, bool transposed) const {
    const uint32_t width = std::max(swizzleBytes, kChunkBytes);
    const bool swapped = transposed && swizzleBytes == 0;
    const uint32_t offset = line / 8 * (swapped ? leading : stride) + line % 8 * width +
                            byte / width * (swapped ? stride : leading) + byte % width;
    return swizzled(start + offset, swizzleBytes, firstRow);
  }
};

struct Product {
  Accumulator accumulator;
  MatrixOperand a, b;
  Condition adds;
  int columns, depth;
  bool saturate;

  void run(std::span<Warp> warps, Agent agent) const;

 private:
  void readShared(Warp& warp, const MatrixOperand& operand, Descriptor descriptor, const Access& access,
                  const VectorClock& known, int first, int count, float* out, int rowStep, int depthStep) const;
  void claimRegisters(Warp& warp) const;
};

Descriptor descriptorOf(std::span<Warp> warps, Reg reg) {
  const uint64_t bits = warps[0].value(reg)[0];
  for (const Warp& warp : warps) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      if (warp.value(reg)[lane] != bits) warp.fail(lane, "all threads of a warpgroup must give the same descriptor");
    }
  }
  return Descriptor(bits);
}

// Reads rows [first, first + count) of M or N.
void Product::readShared(Warp& warp, const MatrixOperand& operand, Descriptor descriptor, const Access& access,
                         const VectorClock& known, int first, int count, float* out, int rowStep, int depthStep) const {
  const int elementBytes = operand.type.bytes(), elements = kChunkBytes / elementBytes;
  const bool transposed = operand.transposed;
  for (int row = 0; row < count; row += transposed ? elements : 1) {
    for (int k = 0; k < depth; k += transposed ? 1 : elements) {
      const uint32_t address = transposed ? descriptor.addressOf(k, (first + row) * elementBytes, true)
                                          : descriptor.addressOf(first + row, k * elementBytes, false);
      const Place place = warp.locate(kWholeWarp, Space::Shared, address, kChunkBytes, Use::Read);
      warp.touch(place, kChunkBytes, access, known);
      decodeElements(operand.type, place.data, elements, &out[row * rowStep + k * depthStep],
                     transposed ? rowStep : depthStep);
    }
  }
}

void Product::claimRegisters(Warp& warp) const {
  warp.claims.resize(warp.registers.size());
  warp.wgmmaLatest = warp.wgmmaGroups + 1;
  for (const Reg reg : a.registers) {
    if (a.registers.size() == 1 || reg < 0) continue;
    if (const RegisterClaim& claim = warp.claims[reg]; claim.accumulates && claim.group > warp.wgmmaRetired) {
      warp.fail(kWholeWarp, format("read of $0, an accumulator of the unfinished wgmma at $1",
                                   warp.program.registerNames[reg], warp.program.describe(claim.instruction)));
    }
    warp.claims[reg] = {warp.wgmmaLatest, warp.pc, false};
  }
  for (const Reg reg : accumulator.registers) warp.claims[reg] = {warp.wgmmaLatest, warp.pc, true};
}

void Product::run(std::span<Warp> warps, Agent agent) const {
  float left[kRowsPerWarp * kDepthBytes], right[kDepthBytes * kMostColumns], product[kRowsPerWarp * kMostColumns];
  const auto accessBy = [&](const Warp& warp, int lane) {
    Access access = warp.accessBy(lane, Use::Read, Via::Wgmma);
    access.agent = agent;
    access.time = warp.wgmmaGroups + 1;
    return access;
  };
  // Every warp reads all of B, but only its own rows of A.
  VectorClock knownToAll = warps[0].known;
  for (const Warp& warp : warps) knownToAll.meet(warp.known);
  readShared(warps[0], b, descriptorOf(warps, b.registers[0]), accessBy(warps[0], kSeveralLanes), knownToAll, 0,
             columns, right, 1, columns);
  for (Warp& warp : warps) {
    if (a.registers.size() == 1) {
      readShared(warp, a, descriptorOf(warps, a.registers[0]), accessBy(warp, kWholeWarp), warp.known,
                 warp.index % kWarpsPerGroup * kRowsPerWarp, kRowsPerWarp, left, depth, 1);
    } else {
      readFragmentA(warp, a.registers, a.type, depth, left);
    }
    for (int i = 0; i < kRowsPerWarp * depth && a.negated != b.negated; ++i) left[i] = -left[i];
    multiply(left, right, product, kRowsPerWarp, columns, depth);
    claimRegisters(warp);
    accumulate(warp, accumulator, accumulator, warp.holds(adds), product, columns, saturate);
    ++warp.tally().tensorCore;
  }
}

Warpgroup& warpgroupOf(Warp& warp) {
  const size_t index = warp.index / kWarpsPerGroup;
  if (index >= warp.block.warpgroups.size() || warp.running != kAllLanes) {
    warp.fail(kWholeWarp, "wgmma needs all 128 threads of a warpgroup");
  }
  return warp.block.warpgroups[index];
}

void issue(Warp& warp, const Product& product) {
  Warpgroup& group = warpgroupOf(warp);
  const int place = warp.index % kWarpsPerGroup;
  const auto self = uint8_t(1 << place);
  if ((group.served & self) == 0) {
    if (group.arrived != 0 && group.instruction != warp.pc) {
      warp.fail(kWholeWarp, format("other warps of the warpgroup are at the wgmma at $0",
                                   warp.program.describe(group.instruction)));
    }
    group.instruction = warp.pc;
    group.arrived |= self;
    if (std::popcount(group.arrived) < kWarpsPerGroup) return warp.stall({"for the other warps of its warpgroup"});
    product.run(std::span(warp.cluster.warps).subspan(warp.number - place, kWarpsPerGroup), group.agent);
    std::swap(group.served, group.arrived);
    ++warp.device.changes;
  }
  group.served &= ~self;
}

bool takeSign(Decoder& d) {
  const int64_t sign = d.integer(-1, 1);
  d.require(sign != 0, "a scale is 1 or -1");
  return sign < 0;
}

Action multiplyInWarpgroup(Decoder& d) {
  const std::string_view shape = d.takeStartingWith("m64n");
  int columns = 0;
  std::from_chars(shape.data(), shape.data() + shape.size(), columns);
  const Type type = d.type();
  MatrixOperand a{d.valueType()}, b{d.valueType()};
  const int depth = kDepthBytes / a.type.bytes();
  d.require(isMatrixInput(a.type) && isMatrixInput(b.type) && a.type.bits == b.type.bits &&
                isAccumulatorOf(type, a.type) && columns > 0 && columns % 8 == 0 && columns <= kMostColumns &&
                shape == format("$0k$1", columns, depth),
            "there is no such shape with these types");
  const Accumulator accumulator{type, d.results(columns / 2 * type.bits / 32)};
  const bool inRegisters = d.peek().kind == Operand::Kind::List;
  a.registers = d.sources(kB64, inRegisters ? 4 : 1);
  b.registers = {d.source()};
  const Condition adds = d.condition();
  if (a.type.isFloat()) {
    a.negated = takeSign(d);
    b.negated = takeSign(d);
  }
  if (a.type.bits == 16) {
    a.transposed = !inRegisters && d.integer(0, 1) == 1;
    b.transposed = d.integer(0, 1) == 1;
  }
  d.setRole(Instruction::Role::WarpgroupMma);
  return act(
      [product = Product{accumulator, a, b, adds, columns, depth, d.take("satfinite")}](Warp& warp, Lanes lanes) {
        if (warp.gatherAll(lanes)) issue(warp, product);
      });
}

// ptxas adds the fence wherever one is missing, so its absence changes no result.
Action fence(Decoder&) {
  return act([](Warp& warp, Lanes lanes) { warp.gatherAll(lanes); });
}

Action commit(Decoder&) {
  return act([](Warp& warp, Lanes lanes) { warp.wgmmaGroups += warp.gatherAll(lanes); });
}

Action waitForGroups(Decoder& d) {
  return act([remaining = d.integer(0, INT32_MAX)](Warp& warp, Lanes lanes) {
    if (!warp.gatherAll(lanes)) return;
    warp.wgmmaRetired = uint32_t(std::max<int64_t>(warp.wgmmaRetired, warp.wgmmaGroups - remaining));
    warp.known.raise(warpgroupOf(warp).agent, warp.wgmmaRetired);
  });
}

constexpr Rule kRules[] = {
    {"wgmma.mma_async.sync.aligned", multiplyInWarpgroup},
    {"wgmma.fence.sync.aligned", fence},
    {"wgmma.commit_group.sync.aligned", commit},
    {"wgmma.wait_group.sync.aligned", waitForGroups},
};

}  // namespace

Rules wgmmaRules() { return kRules; }

}  // namespace tegula::sim
