// The algebra and the planners, against brute force over random layouts.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "layout/conversion.h"
#include "layout/hardware.h"
#include "layout/partials.h"
#include "layout/span.h"

namespace tegula {
namespace {

constexpr int kTrials = 200;

Layout randomLayout(std::mt19937& random, int bits, int warpBits) {
  Bases choices = IndexMap::identity(bits).images;
  choices.resize(std::max<size_t>(choices.size() + random() % 3, 5 + warpBits));  // the zeros make copies
  std::ranges::shuffle(choices, random);
  return distributed({choices.begin(), choices.begin() + 5}, {choices.begin() + 5, choices.begin() + 5 + warpBits},
                     bits);
}

uint32_t held(const Layout& layout, uint32_t thread, uint32_t reg) {
  return xorOf(threadBases(layout), thread) ^ xorOf(layout.regs, reg);
}

// The most distinct words that one bank is asked for by the lanes of a phase.
int bruteForceConflicts(const SharedAccess& access, int bytesPerAddress) {
  const int unit = std::max(bytesPerAddress, 4);
  std::map<uint32_t, std::set<uint32_t>> wordsByBank;
  size_t worst = 0;
  for (int lane = 0; lane < 128 / unit; ++lane) {
    const uint32_t offset = xorOf(access.threadOffsets, lane);
    auto& words = wordsByBank[offset % 128 / unit];
    words.insert(offset / unit);
    worst = std::max(worst, words.size());
  }
  return int(worst);
}

TEST(Span, SolvesWhatItWasGiven) {
  const Bases bases{0b0011, 0b0110, 0b1000};
  const Span span(bases);
  for (uint32_t place = 0; place < 8; ++place) EXPECT_EQ(span.solve(xorOf(bases, place)), place);
  EXPECT_FALSE(span.contains(0b0001));
}

TEST(Layout, EachElementHasOneOwner) {
  std::mt19937 random(1);
  for (int trial = 0; trial < kTrials; ++trial) {
    const int bits = int(random() % 10), warpBits = int(random() % 3);
    const Layout layout = randomLayout(random, bits, warpBits);
    ASSERT_TRUE(isValid(layout, bits)) << toText(layout);
    std::vector<int> owners(1 << bits);
    for (uint32_t thread = 0; thread < 32u << warpBits; ++thread) {
      for (int reg = 0; reg < layout.registerCount(); ++reg) {
        ASSERT_EQ(registerOf(layout, held(layout, thread, reg)), reg);
        owners[held(layout, thread, reg)] += (thread & copyMask(layout)) == 0;
      }
    }
    ASSERT_EQ(std::ranges::count(owners, 1), 1 << bits) << toText(layout);
  }
}

TEST(Layout, AMappedLayoutHoldsTheImages) {
  std::mt19937 random(2);
  const Shape from{4, 8, 16};
  const std::pair<Shape, std::vector<int64_t>> targets[] = {
      {{16, 4, 8}, {1, 2, 0}}, {{4, 16}, {0, -1, 1}}, {{4, 1, 16}, {0, 1, 2}}};
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto& [to, axes] = targets[trial % 3];
    const IndexMap map = IndexMap::ofAxes(from, to, axes);
    const Layout before = randomLayout(random, 9, 1), after = mapped(before, map);
    const uint32_t thread = random() % 64, index = held(before, thread, random() % before.registerCount());
    ASSERT_EQ(held(after, thread, registerOf(after, map(index))), map(index));
    for (int axis = 0; axis < 3; ++axis) {
      if (axes[axis] < 0) continue;
      ASSERT_EQ(coordinateOf(to, int(axes[axis]), map(index)), coordinateOf(from, axis, index) % to[axes[axis]]);
    }
  }
}

TEST(Hardware, TheAccumulatorIsAsThePtxManualHasIt) {
  const Shape shape{128, 64};
  const Layout layout = accumulatorLayout(DotUnit::WarpgroupMma, shape, 8, true);
  for (uint32_t thread = 0; thread < 256; ++thread) {
    std::set<uint32_t> expected, actual;
    for (uint32_t i = 0; i < 32; ++i) {
      const uint32_t row = 16 * (thread / 32) + thread % 32 / 4 + 8 * (i / 2 % 2);
      expected.insert(64 * row + 8 * (i / 4) + 2 * (thread % 4) + i % 2);
      actual.insert(held(layout, thread, i));
    }
    ASSERT_EQ(actual, expected);
  }
  EXPECT_EQ(operandLayout(DotUnit::WarpgroupMma, DotSide::A, layout, shape, shape, 2), layout);
}

TEST(Hardware, TheSwizzleIsAsThePtxManualHasIt) {
  for (const uint32_t width : {32, 64, 128}) {
    const Bases offsets = byteOffsets(swizzled({16, width / 2}, 1, 2), 2);
    for (uint32_t index = 0; index < 8 * width; ++index) {
      const uint32_t plain = 2 * index;
      ASSERT_EQ(xorOf(offsets, index), plain ^ ((plain >> 7 & (width / 16 - 1)) << 4));
    }
  }
}

TEST(SharedAccess, FragmentsLoadAsMatricesInEitherOrder) {
  const Shape shape{64, 64};
  const Layout accumulator = accumulatorLayout(DotUnit::Mma, shape, 4, false);
  for (const DotSide side : {DotSide::A, DotSide::B}) {
    for (const int axis : {0, 1}) {
      const Layout operand = operandLayout(DotUnit::Mma, side, accumulator, shape, shape, 2);
      const SharedAccess access = planSharedAccess(operand, swizzled(shape, axis, 2), 2, Transfer::Read);
      const bool alongDepth = axis == depthAxis(side, shape);
      EXPECT_EQ(access.kind, alongDepth ? SharedAccess::Kind::Matrices : SharedAccess::Kind::TransposedMatrices);
      EXPECT_EQ(access.moved.size(), 3);
      EXPECT_EQ(access.conflicts, 1);
    }
  }
}

TEST(Conversion, WideAccessesOfAnyPairHaveNoConflicts) {
  std::mt19937 random(3);
  for (int trial = 0; trial < kTrials; ++trial) {
    const int bits = 7 + int(random() % 6), bytes = 1 << random() % 4;
    const Layout from = randomLayout(random, bits, 2), to = randomLayout(random, bits, 2);
    const Layout shared = planExchange(from, to, bytes, Transfer::Write).shared;
    ASSERT_TRUE(isValid(shared, bits));
    for (const auto& [side, transfer] : {std::pair{from, Transfer::Write}, std::pair{to, Transfer::Read}}) {
      const SharedAccess access = planSharedAccess(side, shared, bytes, transfer);
      const int width = access.kind == SharedAccess::Kind::Vector ? bytes << access.moved.size() : 16;
      ASSERT_EQ(access.conflicts, bruteForceConflicts(access, width));
      if (width == 16) {
        ASSERT_EQ(access.conflicts, 1) << toText(from) << toText(to) << toText(shared);
      }
    }
  }
}

TEST(Conversion, ATransposeIsWideOnBothSides) {
  const Shape shape{64, 64};
  const Layout rows = coalesced(shape, 1, 8, 4), columns = coalesced(shape, 0, 8, 4);
  const Conversion plan = planConversion(rows, columns, 2, Transfer::Write);
  ASSERT_EQ(plan.kind, Conversion::Kind::ThroughShared);
  EXPECT_EQ(planSharedAccess(rows, plan.shared, 2, Transfer::Write).moved.size(), 3);
  EXPECT_EQ(planSharedAccess(columns, plan.shared, 2, Transfer::Read).moved.size(), 3);
}

TEST(Partials, WarpsThatHoldCopiesDoNotCommunicate) {
  EXPECT_FALSE(reductionPartials(coalesced({32}, 0, 1, 8), 31).crossWarps());
  EXPECT_FALSE(scanPartials(coalesced({32}, 0, 1, 8), 31).crossWarps());
  EXPECT_EQ(std::popcount(reductionPartials(coalesced({64}, 0, 1, 8), 63).partMask), 1);
}

}  // namespace
}  // namespace tegula
