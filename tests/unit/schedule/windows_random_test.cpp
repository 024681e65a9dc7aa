// Wherever its guards hold, a window touches the very addresses that the pointers and the mask did.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "random_kernel.h"
#include "window_harness.h"

namespace tegula::testing {
namespace {

using Xs = std::vector<X>;

// One access, in up to two loops, spelled in one of many ways.
class RandomAccess {
 public:
  explicit RandomAccess(unsigned seed) : random_(seed) {
    const X table = s_.pointer(DType::I32);
    base_ = s_.pointer(dtype_ = pick<DType>({DType::I8, DType::F16, DType::F32}));
    for (Xs* group : {&bounds_, &strides_}) {
      for (int i = 0; i < 3; ++i) group->push_back(s_.integer());
    }
    count_ = s_.integer(1);
    const X x = s_.programId(0), y = s_.programId(1);
    scalars_ = {x, y, x / 2, x % 2, x * count_, X(s_.programCount(0)) - 1 - x, count_, s_.tensor(1), s_.tensor(-1)};
    loadsScalars = chance(25);
    if (loadsScalars) scalars_.insert(scalars_.end(), 4, s_.read(table + x));
    isWide_ = chance(30);
    shape_.resize(1 + below(3));
    inner_ = below(rank());
    for (int axis = 0; axis < rank(); ++axis) shape_[axis] = axis == inner_ ? 16 : pick<int>({1, 2, 4, 4});
    chance(30) ? writeOuterLoop() : writeAccess(base_);
  }

  Source& source() { return s_; }

  Windowed::Launch launch() {
    for (int32_t& entry : table_) entry = below(4);
    Windowed::Launch launch{{uint32_t(1 + below(4)), uint32_t(1 + below(2)), 1}, {}, {table_.data()}};
    isWild = chance(40);
    for (int i = 0; i < 6; ++i) {
      const int wild = pick<int>({0, -16, 1 << 16, 1 << 26, 1 << 29, 1 << 30, INT32_MAX - 15, INT32_MIN});
      launch.numbers.push_back(isWild && chance(25) ? wild : 16 * pick<int>({1, 2, 3, 5, 40}));
    }
    launch.numbers.push_back(below(6) - 1);
    return launch;
  }

  bool loadsScalars;
  bool isWild = false;  // the last launch may overflow

 private:
  int below(int n) { return int(random_() % n); }
  bool chance(int percent) { return below(100) < percent; }
  template <class Item>
  Item pick(const std::vector<Item>& items) {
    return items[below(int(items.size()))];
  }

  int rank() const { return int(shape_.size()); }
  int unit(int axis) { return axis == inner_ && chance(95) ? 16 : pick<int>({1, 3, 4}); }
  X widened(const X& x) { return isWide_ ? s_.wide(x) : x; }

  X scalar() {
    const X first = pick(scalars_);
    return chance(70) ? first : chance(80) ? first + pick(scalars_) : first - pick(scalars_);
  }

  Values beginLoop(const Xs& carried) {
    const X start = chance(50) ? X(0) : scalar();
    const X stop = chance(60) ? count_ : scalar();
    const int kind = below(5);
    if (kind == 0) return s_.beginFor(stop, start - 1, -1 - below(2), carried, 0, 0);
    return s_.beginFor(start, stop, kind == 1 ? X(s_.programCount(0)) : X(kind - 1), carried, 0, 0);
  }

  // It carries a pointer, which an earlier loop may have advanced.
  void writeOuterLoop() {
    const X step = pick(strides_);
    X at = base_;
    if (chance(40)) at = s_.endLoop({X(beginLoop({at})[1]) + step}, {"at"})[0];
    const Values inside = beginLoop({at, 0});
    scalars_.insert(scalars_.end(), {inside[0], inside[0], inside[2]});
    writeAccess(inside[1]);
    s_.endLoop({X(inside[1]) + step, X(inside[2]) + (chance(90) ? X(2) : count_)}, {"at", "total"});
  }

  X stride(int axis) {
    if (axis == inner_) return 1;
    return pick<X>({strides_[axis], strides_[axis], strides_[axis] * 2 + 16, strides_[0] * count_, 64});
  }

  X wrapped(const X& index, const X& bound) {
    switch (below(16)) {
      case 0: return index % bound;
      case 1: return s_.minimum(index, bound - 1, false);
      case 2: return s_.where(index < bound, index, 0);
      case 3: return s_.maximum(index, 0, false);
      default: return index;
    }
  }

  X bounded(const X& index, const X& moved, int axis) {
    const X bound = chance(75) ? bounds_[axis] : scalar() * unit(axis);
    switch (below(8)) {
      case 0: return index < bound - moved;
      case 1: return s_.invert(index + moved >= bound);
      case 2: return index + moved <= bound - 1;
      case 3: return (index + moved < bound) & (index + moved < bounds_[0]);
      case 4:
      case 5: return (index + moved >= 0) & (widened(index + moved) < bound);
      default: return index + moved < bound;
    }
  }

  void writeAccess(X at) {
    for (int i = below(3); i > 0; --i) at = at + widened(scalar()) * pick<X>({strides_[0], strides_[2], 32, 1 << 16});
    Xs indices, strides;
    X offsets = 0;
    for (int axis = 0; axis < rank(); ++axis) {
      indices.push_back(s_.along(shape_[axis], axis, rank()) + (chance(80) ? scalar() * unit(axis) : X(0)));
      strides.push_back(stride(axis));
      const X part = widened(wrapped(indices[axis], bounds_[axis])) * strides[axis];
      chance(50) ? at = at + part : offsets = offsets + part;
    }
    at = at + offsets;
    if (chance(35)) return access(at, indices, 0, 0);

    const int axis = below(rank()), step = unit(axis);
    const bool carriesPointers = chance(50);
    const Values inside = beginLoop({at, 0});
    const X moved = chance(50) ? X(inside[2]) : X(inside[0]) * step;
    access(carriesPointers ? X(inside[1]) : at + widened(moved) * strides[axis], indices, axis, moved);
    s_.endLoop({X(inside[1]) + strides[axis] * step, X(inside[2]) + step}, {"at", "moved"});
  }

  void access(X at, const Xs& indices, int movingAxis, const X& moved) {
    X mask = chance(15) ? scalar() < count_ : X(s_.tensor(true));
    for (int axis = 0; axis < rank(); ++axis) {
      if (chance(60)) mask = mask & bounded(indices[axis], axis == movingAxis ? moved : X(0), axis);
    }
    mask = s_.broadcastTo(mask, shape_);
    if (chance(30)) {
      std::vector<int64_t> order(rank());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::shuffle(order, random_);
      for (X* tile : {&at, &mask}) *tile = s_.permute(*tile, order);
    }
    if (chance(15)) {
      const int64_t size = elementCount(shape_);
      const Shape shape = pick<Shape>({{size}, {size / 16, 16}, {size / 16, 1, 16}, {2, size / 2}});
      for (X* tile : {&at, &mask}) *tile = s_.reshape(*tile, shape);
    }
    chance(60) ? s_.use(s_.read(at, mask)) : s_.write(at, s_.full(at.shape(), 1, {dtype_}), mask);
  }

  std::mt19937 random_;
  Source s_;
  DType dtype_;
  X base_ = 0, count_ = 0;
  Xs bounds_, strides_, scalars_;
  Shape shape_;
  int inner_;
  bool isWide_;
  std::array<int32_t, 4> table_{};
};

TEST(Windows, TouchWhatThePointersDid) {
  constexpr int kLaunches = 8;
  const unsigned kernels = 5 * randomKernelCount();
  unsigned compared[2] = {}, refused = 0, stopped = 0;
  for (unsigned seed = 0; seed < kernels; ++seed) {
    RandomAccess access(seed);
    const Windowed kernel(access.source());
    for (int i = 0; i < kLaunches && !kernel.plan.maps.empty(); ++i) {
      const Windowed::Launch launch = access.launch();
      if (!kernel.holds(launch)) {
        ++refused;
        continue;
      }
      const std::vector<int64_t> expected = kernel.originalAddresses(launch);
      const auto liesBefore = [](int64_t address) { return address != 0 && address < Windowed::kMadeUpAddress; };
      std::vector<int64_t> touched;
      try {
        touched = kernel.windowAddresses(launch);
      } catch (const UserError& error) {
        ASSERT_NE(std::string(error.what()).find("the window's check fails"), std::string::npos) << error.what();
        ASSERT_TRUE(access.loadsScalars && (access.isWild || std::ranges::any_of(expected, liesBefore))) << seed;
        ++stopped;
        continue;
      }
      ASSERT_TRUE(touched == expected) << format("seed $0, grid $1, arguments $2\n$3", seed, join(launch.grid),
                                                 join(launch.numbers), kernel.text());
      compared[access.loadsScalars] += std::ranges::count(expected, 0) < expected.size();
    }
  }
  EXPECT_GT(compared[false], kernels / 2);
  EXPECT_GT(compared[true], kernels / 8);
  EXPECT_GT(stopped, 0);
  EXPECT_GT(refused, kernels / 2);
}

}  // namespace
}  // namespace tegula::testing
