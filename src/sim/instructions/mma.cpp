// The matrix instructions of one warp: mma.sync, ldmatrix, stmatrix and movmatrix.
#include <cmath>
#include <cstring>

#include "sim/instructions/matrix.h"
#include "sim/traffic.h"

namespace tegula::sim {
namespace {

constexpr int kColumns = 8, kMostRows = 16, kMostDepth = 32;

bool gatherWholeWarp(Warp& warp, Lanes lanes) {
  if (!warp.gatherAll(lanes)) return false;
  if (lanes != kAllLanes) warp.fail(kWholeWarp, "a matrix instruction needs all 32 lanes");
  return true;
}

Action multiplyDoubles(Decoder& d, Type type, int rows, int depth) {
  d.take("rn");
  const std::vector<Reg> results = d.results(rows / 4), a = d.sources(type, rows * depth / kWarpSize);
  const std::vector<Reg> b = d.sources(type, depth / 4), c = d.sources(type, rows / 4);
  return act([=](Warp& warp, Lanes lanes) {
    if (!gatherWholeWarp(warp, lanes)) return;
    const auto at = [&](Reg reg, int lane) { return std::bit_cast<double>(warp.value(reg)[lane]); };
    std::array<Row, 4> sums;
    for (int i = 0; i < results.size(); ++i) {
      for (int lane = 0; lane < kWarpSize; ++lane) {
        const int column = lane % 4 * 2 + i % 2;
        double sum = at(c[i], lane);
        for (int k = 0; k < depth; ++k) {
          sum = std::fma(at(a[k / 4 * 2 + i / 2], lane / 4 * 4 + k % 4), at(b[k / 4], column * 4 + k % 4), sum);
        }
        sums[i][lane] = std::bit_cast<uint64_t>(sum);
      }
    }
    for (int i = 0; i < results.size(); ++i) warp.registers[results[i]] = sums[i];
    ++warp.tally().tensorCore;
  });
}

Action multiplyInWarp(Decoder& d) {
  const int shape = d.requireOne({"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32", "m8n8k4", "m8n8k16"});
  const int rows = shape < 4 ? 16 : 8, depth = shape < 4 ? 4 << shape : shape == 4 ? 4 : 16;
  d.require(d.take("row") && d.take("col"), "the simulator knows only .row.col");
  const Type type = d.type(), typeA = d.type(), typeB = d.type();
  d.require(d.type() == type, "C and D must have one type");
  if (type.kind == Type::Kind::F64 && typeA == type && typeB == type && depth <= rows * rows / 16) {
    return multiplyDoubles(d, type, rows, depth);
  }
  const int words = depth * typeA.bits / 128;  // that a lane holds of a row of A or a column of B
  d.require(isMatrixInput(typeA) && isMatrixInput(typeB) && typeA.bits == typeB.bits && isAccumulatorOf(type, typeA) &&
                words >= 1 && words <= rows / 8,
            "the simulator does not know this shape with these types");
  const bool saturate = d.take("satfinite");
  const int sums = rows / 4 * type.bits / 32;
  const Accumulator to{type, d.results(sums)};
  const std::vector<Reg> a = d.sources(typeA, rows / 8 * words), b = d.sources(typeB, words);
  const Accumulator from{type, d.sources(type, sums)};
  return act([=](Warp& warp, Lanes lanes) {
    if (!gatherWholeWarp(warp, lanes)) return;
    float left[kMostRows * kMostDepth], right[kMostDepth * kColumns], product[kMostRows * kColumns];
    readFragmentA(warp, a, typeA, depth, left);
    const int elements = 32 / typeB.bits;
    for (int r = 0; r < words; ++r) {
      for (int lane = 0; lane < kWarpSize; ++lane) {
        const int k = elements * (lane % 4 + 4 * r);
        decodeElements(typeB, warp.value(b[r]) + lane, elements, &right[k * kColumns + lane / 4], kColumns);
      }
    }
    multiply(left, right, product, rows, kColumns, depth);
    accumulate(warp, to, from, kAllLanes, product, kColumns, saturate);
    ++warp.tally().tensorCore;
  });
}

// Eight rows of eight 16-bit elements. Lane 4g + t holds elements 2t and 2t + 1 of row g.
struct Square {
  uint16_t at[8][8];

  void unpack(const uint64_t* values, bool transposed) {
    for (int i = 0; i < 64; ++i) element(i, transposed) = uint16_t(values[i / 2] >> i % 2 * 16);
  }

  void pack(uint64_t* values, bool transposed) {
    for (int i = 0; i < 64; i += 2) values[i / 2] = element(i, transposed) | uint64_t(element(i + 1, transposed)) << 16;
  }

  uint16_t& element(int i, bool transposed) { return transposed ? at[i % 8][i / 8] : at[i / 8][i % 8]; }
};

Action transferMatrices(Decoder& d, Use use) {
  d.ignore({"sync", "aligned"});
  d.require(d.take("m8n8") && d.take("b16"), "the simulator knows only .m8n8 and .b16");
  const int count = 1 << d.requireOne({"x1", "x2", "x4"});
  const bool transposed = d.take("trans");
  const Space space = d.space();
  std::vector<Reg> registers = use == Use::Read ? d.results(count) : std::vector<Reg>();
  const Address address = d.address();
  if (use == Use::Write) registers = d.sources(kB32, count);
  return act([=](Warp& warp, Lanes lanes) {
    if (!gatherWholeWarp(warp, lanes)) return;
    Traffic traffic(kChunkBytes);
    std::array<Square, 4> squares;
    const Access access = warp.accessBy(kWholeWarp, use);
    for (int i = 0; i < count && use == Use::Write; ++i) squares[i].unpack(warp.value(registers[i]), transposed);
    for (int lane = 0; lane < 8 * count; ++lane) {
      const Place place = warp.locate(lane, space, warp.addressOf(address, lane), kChunkBytes, use);
      if (place.space != Space::Shared) warp.fail(lane, "the matrix must lie in shared memory");
      uint16_t* line = squares[lane / 8].at[lane % 8];
      use == Use::Write ? warp.store(place, line, kChunkBytes, access) : warp.touch(place, kChunkBytes, access);
      std::memcpy(line, place.data, kChunkBytes);
      traffic.add(lane, place);
    }
    for (int i = 0; i < count && use == Use::Read; ++i) squares[i].pack(warp.row(registers[i]), transposed);
    traffic.count(warp);
  });
}

Action transposeMatrix(Decoder& d) {
  const Reg result = d.result(), source = d.source();
  return act([=](Warp& warp, Lanes lanes) {
    if (!gatherWholeWarp(warp, lanes)) return;
    Square square;
    square.unpack(warp.value(source), false);
    square.pack(warp.row(result), true);
  });
}

constexpr Rule kRules[] = {
    {"mma.sync.aligned", multiplyInWarp},
    {"ldmatrix", [](Decoder& d) { return transferMatrices(d, Use::Read); }},
    {"stmatrix", [](Decoder& d) { return transferMatrices(d, Use::Write); }},
    {"movmatrix.sync.aligned.m8n8.trans.b16", transposeMatrix},
};

}  // namespace

Rules mmaRules() { return kRules; }

}  // namespace tegula::sim
