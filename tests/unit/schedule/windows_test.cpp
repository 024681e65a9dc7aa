#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

#include "support/bits.h"
#include "window_harness.h"

namespace tegula::testing {
namespace {

using Numbers = std::vector<int64_t>;

// "offset: extents / strides" of each map; empty if a guard fails.
std::string describeMaps(const Windowed& kernel, const Windowed::Launch& launch) {
  std::vector<std::string> texts;
  for (const TensorMapValues& map : kernel.maps(launch)) {
    const size_t rank = kernel.plan.maps[texts.size()].extents.size();
    texts.push_back(format("$0: $1 / $2", int64_t(map.base) - Windowed::kMadeUpAddress,
                           join(std::span(map.extents).first(rank), " "),
                           join(std::span(map.strides).first(rank - 1), " ")));
  }
  return join(texts, "; ");
}

enum class Edges { Masked, Wrapped, WrappedAndAllStored, WrappedAndSummed };

// C[M, N] = A[M, K] B[K, N], in bands of eight rows of square tiles. B is stored by column. Takes M, N, K.
Windowed matmul(Edges edges, int side) {
  Source s;
  const X a = s.pointer(DType::F32), b = s.pointer(DType::F32), c = s.pointer(DType::F32);
  const X rows = s.integer(1), columns = s.integer(4), depth = s.integer(4);
  const X tile = s.programId(0), width = (columns + (side - 1)) / side * 8, band = tile / width;
  const X height = s.minimum((rows + (side - 1)) / side - band * 8, 8, false);
  const X m = (band * 8 + tile % width % height) * side + s.along(side, 0, 2);
  const X n = tile % width / height * side + s.along(side, 1, 2);
  const X across = s.along(side, 1, 2), down = s.along(side, 0, 2);
  const bool wraps = edges != Edges::Masked;
  const X aAt = a + (wraps ? m % rows : m) * depth + across, bAt = b + down + (wraps ? n % columns : n) * depth;
  const Values in = s.beginFor(0, depth, side, {aAt, bAt, s.full({side, side}, 0, {DType::F32})}, 0, 0);
  const X left = depth - in[0];
  const X x = s.read(in[1], wraps ? across < left : (across < left) & (m < rows), 0.0);
  const X y = s.read(in[2], wraps ? down < left : (down < left) & (n < columns), 0.0);
  const X sum = s.dot(x, y, in[3], "ieee", {}, {DType::F32});
  X product = s.endLoop({X(in[1]) + side, X(in[2]) + side, sum}, {"a", "b", "sum"})[2];
  if (edges == Edges::WrappedAndSummed) product = product + s.fold("sum", product, 0, true, {});
  s.write(c + m * columns + n, product, edges == Edges::WrappedAndAllStored ? n < columns : (m < rows) & (n < columns));
  return Windowed(s);
}

Windowed::Launch productOf(int64_t m, int64_t n, int64_t k, int side = 128) {
  return {{uint32_t(ceilDiv(m, side) * ceilDiv(n, side)), 1, 1}, {m, n, k}};
}

TEST(Windows, AProductsMapsAreItsMatrices) {
  for (const Edges edges : {Edges::Masked, Edges::Wrapped}) {
    const Windowed kernel = matmul(edges, 128);
    EXPECT_LE(kernel.plan.terms.size(), 64);
    for (const Numbers& size : {Numbers{8192, 8192, 8192}, {5000, 5000, 5000}, {800, 800, 60000}, {16, 8192, 8192}}) {
      EXPECT_EQ(
          describeMaps(kernel, productOf(size[0], size[1], size[2])),
          format("0: $2 $0 / $3; 0: $2 $1 / $3; 0: $1 $0 / $4", size[0], size[1], size[2], 4 * size[2], 4 * size[1]));
    }
    EXPECT_FALSE(kernel.holds(productOf(65536, 128, 65536)));    // a row's offset wraps
    EXPECT_FALSE(kernel.holds(productOf(128, 128, 0)));          // no map is empty
    EXPECT_FALSE(kernel.holds({{100, 1, 1}, {128, 128, 128}}));  // the bands past the end have a negative height
  }
}

TEST(Windows, RowsThatWrapMustNotBeSeen) {
  for (const Edges edges : {Edges::WrappedAndAllStored, Edges::WrappedAndSummed}) {
    const Windowed kernel = matmul(edges, 128);
    EXPECT_TRUE(kernel.holds(productOf(1024, 1000, 64)));
    EXPECT_FALSE(kernel.holds(productOf(1023, 1000, 64)));
  }
}

TEST(Windows, ComputeTheSameProduct) {
  std::vector<float> a(1 << 14), b(1 << 14);
  for (size_t i = 0; i < a.size(); ++i) a[i] = float(i * 7 % 11), b[i] = float(i * 5 % 13);
  for (const Edges edges : {Edges::Masked, Edges::Wrapped}) {
    const Windowed kernel = matmul(edges, 16);
    for (const Numbers& size : {Numbers{1, 4, 4}, {32, 32, 32}, {150, 44, 52}}) {
      std::vector<float> expected(1 << 14, -1), actual = expected;
      Windowed::Launch launch = productOf(size[0], size[1], size[2], 16);
      launch.pointers = {a.data(), b.data(), expected.data()};
      kernel.runOriginal(launch);
      launch.pointers[2] = actual.data();
      kernel.runWindows(launch);
      EXPECT_EQ(actual, expected);
      EXPECT_EQ(std::ranges::count(actual, -1), actual.size() - size[0] * size[1]);
    }
  }
}

// Loads a 64 x 64 tile of halves. The kernel takes two numbers, and its first pointer is to a table.
struct Tile {
  Source s;
  X table = s.pointer(DType::I32), data = s.pointer(DType::F16), n = s.integer(), stride = s.integer();
  X x = s.programId(0), y = s.programId(1), row = s.along(64, 0, 2), column = s.along(64, 1, 2);

  Windowed load(const X& at, const lang::OptionalOperand& mask = {}, const lang::OptionalOperand& other = {}) {
    s.use(s.read(at, mask, other));
    return Windowed(s);
  }

  Windowed store(const X& at, const X& mask) {
    s.write(at, s.full({64, 64}, 1, {DType::F16}), mask);
    return Windowed(s);
  }
};

TEST(Windows, AnUnmaskedAxisTakesTheMultiplesOfItsStride) {
  Tile t;
  const Windowed kernel = t.load(t.data + (t.y * t.n + t.x * 64 + t.row) * 64 + t.column);
  EXPECT_EQ(describeMaps(kernel, {{64, 64, 1}, {4096, 0}}), "0: 64 262144 / 128");
  EXPECT_FALSE(kernel.holds({{64, 64, 1}, {1 << 20, 0}}));
  EXPECT_FALSE(kernel.holds({{64, 64, 1}, {-4096, 0}}));
}

TEST(Windows, BatchesAndHeadsKeepTheirStrides) {
  Tile t;
  const X m = t.x * 64 + t.row, head = t.s.wide(t.y / 4) * t.stride + t.y % 4 * t.n * 64;
  const Windowed kernel = t.load(t.data + head + m * 64 + t.column, m < t.n);
  EXPECT_EQ(describeMaps(kernel, {{2, 12, 1}, {112, 1 << 30}}), "0: 64 112 3 4 / 128 2147483648 14336");
  EXPECT_FALSE(kernel.holds({{2, 12, 1}, {112, -16}}));
  const Windowed::Launch broadcast{{2, 12, 1}, {112, 0}};
  ASSERT_TRUE(kernel.holds(broadcast));
  EXPECT_EQ(kernel.windowAddresses(broadcast), kernel.originalAddresses(broadcast));
}

TEST(Windows, ManyOffsetsShareOneDimension) {
  Tile t;
  const X offset = t.x * t.n + t.y * t.n * t.n + t.x * t.y * t.n * t.n * t.n + t.x / 2 * 32;
  const Windowed kernel = t.load(t.data + offset + t.row * t.stride + t.column, t.column < 48);
  const Windowed::Launch launch{{3, 2, 1}, {16, 80}};
  EXPECT_EQ(describeMaps(kernel, launch), "0: 48 64 1065 / 160 16");
  EXPECT_EQ(kernel.windowAddresses(launch), kernel.originalAddresses(launch));
}

TEST(Windows, ALoadedOffsetMayBeHuge) {
  Tile t;
  const X first = t.s.read(t.table + t.x), end = t.s.read(t.table + t.x + 1);
  const Windowed kernel = t.store(t.data + t.s.wide(first + t.row) * t.stride + t.column, first + t.row < end);
  int32_t bounds[] = {0, 17, 17, 3, 1 << 30, (1 << 30) + 63, INT32_MAX - 64};
  const Windowed::Launch launch{{6, 1, 1}, {0, 4096}, {bounds}};
  EXPECT_EQ(describeMaps(kernel, launch), "0: 64 64 1073741824 1073741824 / 8192 16 17179869184");
  EXPECT_EQ(kernel.windowAddresses(launch), kernel.originalAddresses(launch));
}

TEST(Windows, ACarriedCounterHasTheRangeOfItsLoop) {
  Tile t;
  const Values in = t.s.beginFor(t.x, t.n, 132, {t.x - 132}, 0, 0);
  const X tile = X(in[1]) + 132;
  t.s.use(t.s.read(t.data + (tile / 4 * 64 + t.row) * t.stride + t.column));
  t.s.endLoop({tile}, {"tile"});
  EXPECT_EQ(describeMaps(Windowed(t.s), {{132, 1, 1}, {400, 64}}), "0: 64 6400 / 128");
}

TEST(Windows, ClampedRowsMayBeMaskedOffByAnEqualCounter) {
  for (const int lag : {0, 1}) {
    Tile t;
    const Values in = t.s.beginFor(t.x, 9, 2, {t.x - lag}, 0, 0);
    const X m = X(in[0]) / 3 * 64 + t.row, again = X(in[1]) / 3 * 64 + t.row;
    const X rows = t.s.read(t.data + t.s.where(m < t.n, m, 0) * t.stride + t.column);
    t.s.write(t.table + t.row * 128 + t.column * 2, rows, again < t.n);
    t.s.endLoop({X(in[1]) + 2}, {"tile"});
    const Windowed kernel(t.s);
    EXPECT_TRUE(kernel.holds({{2, 1, 1}, {192, 64}}));
    EXPECT_EQ(kernel.holds({{2, 1, 1}, {176, 64}}), lag == 0);
  }
}

TEST(Windows, OnlyALoadMayStartBelowZero) {
  for (const bool isStore : {false, true}) {
    Tile t;
    const X m = t.x * 64 - t.n + t.row, at = t.data + m * t.stride + t.column, mask = (m >= 0) & (m < 100);
    const Windowed kernel = isStore ? t.store(at, mask) : t.load(at, mask);
    EXPECT_TRUE(kernel.holds({{2, 1, 1}, {-16, 64}}));
    EXPECT_EQ(kernel.holds({{2, 1, 1}, {16, 64}}), !isStore);
  }
}

TEST(Windows, AlignmentIsPromisedOrGuarded) {
  Tile promised;
  const X start = promised.s.hint("multiple_of", promised.s.read(promised.table) + promised.x, {8});
  EXPECT_TRUE(promised.load(promised.data + start + promised.row * 64 + promised.column).obstacles.empty());

  Tile t;
  const Windowed guarded = t.load(t.data + t.row * (t.stride / 3) + t.column);
  EXPECT_TRUE(guarded.holds({{1, 1, 1}, {0, 192}}));
  EXPECT_FALSE(guarded.holds({{1, 1, 1}, {0, 208}}));
}

TEST(Windows, SayWhatStandsInTheWay) {
  const auto expect = [](const char* words, const std::function<Windowed(Tile&, X)>& write) {
    Tile t;
    const Windowed kernel = write(t, t.data + t.row * t.stride + t.column);
    EXPECT_NE(join(kernel.obstacles).find(words), std::string::npos) << words << " / " << join(kernel.obstacles);
    EXPECT_TRUE(kernel.plan.terms.empty());
  };
  expect("`other`", [](Tile& t, X at) { return t.load(at, t.row < t.n, -0.0); });
  expect("plain bound", [](Tile& t, X at) { return t.load(at, t.column <= t.row); });
  expect("joined by `&`", [](Tile& t, X at) { return t.load(at, t.s.invert((t.row < t.n) & (t.column < t.n))); });
  expect("start at a multiple", [](Tile& t, X at) { return t.load(at + t.x); });
  expect("start at a multiple", [](Tile& t, X at) { return t.load(at + t.s.read(t.table)); });
  expect("end each row", [](Tile& t, X at) { return t.store(at, t.column < 61); });
  expect("start of an axis", [](Tile& t, X at) { return t.store(at, t.row >= t.s.read(t.table)); });
  expect("contiguous", [](Tile& t, X at) { return t.load(at + t.column); });
  expect("until the kernel runs", [](Tile& t, X at) { return t.load(at + t.row * t.x * 16); });
  expect("multiple of 16 bytes", [](Tile& t, X at) { return t.load(at + t.row * t.s.integer(1)); });
  expect("evenly spaced", [](Tile& t, X at) { return t.load(at + t.row * t.column); });
  expect("`div`", [](Tile& t, X at) { return t.load(at + t.row / 3); });
  expect("wrap around", [](Tile& t, X at) { return t.load(at + t.row % 24 * 16); });
  expect("loaded from memory", [](Tile& t, X at) { return t.load(at + t.s.read(t.table + t.row * 2)); });
  expect("zero or negative", [](Tile& t, X) { return t.load(t.data + t.row * -64 + t.column); });
  expect("one argument", [](Tile& t, X at) { return t.load(t.s.where(t.x < 1, at, at + 64)); });
  expect("pointer argument", [](Tile& t, X) { return t.load(t.s.pointer(DType::F16, 2) + t.row * 64 + t.column); });
}

}  // namespace
}  // namespace tegula::testing
