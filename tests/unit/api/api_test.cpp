#include <gtest/gtest.h>

#include <array>
#include <filesystem>
#include <numeric>
#include <thread>

#include "tegula/tegula.h"

namespace {

namespace tl = tegula::language;
using tegula::Array, tegula::Error, tegula::Kernel, tl::tensor;
using Integers = std::vector<int>;

class Api : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    ASSERT_TRUE(mkdtemp(cache_.data()));
    setenv("TEGULA_CACHE_DIR", cache_.c_str(), 1);
    setenv("TEGULA_DEVICE", GetParam(), 1);
  }
  void TearDown() override { std::filesystem::remove_all(cache_); }

  // Runs a body that takes four integers to write, and one to read.
  template <class Body>
  static Integers run(int n, Body body) {
    Integers out(4);
    Kernel("f", {"Out", "n"}, body).launch({1}, out, n);
    return out;
  }

 private:
  std::string cache_ = ::testing::TempDir() + "tegula-XXXXXX";
};

void expectError(Error::Kind kind, const std::string& words, const std::function<void()>& act) {
  try {
    act();
    ADD_FAILURE() << "no error: " << words;
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
  }
}

TEST_P(Api, TypesPromoteAsInPython) {
  const Integers out = run(-7, [](tensor Out, tensor n) {
    EXPECT_EQ((n.to(tl::float16) * 0.5).dtype(), tl::float16);
    EXPECT_EQ((n + n.to(tl::uint32)).dtype(), tl::uint32);
    EXPECT_EQ((tl::arange(0, 4)(tl::all, tl::none) < tl::arange(0, 8)).T().shape(), (tl::shape{8, 4}));
    tl::store(Out, (n / 2 * 10).to(tl::int32));
    tl::store(Out + 1, tl::floordiv(n, 2));
    tl::store(Out + 2, tl::cdiv(-n, 2) << 4 | 1);
    tl::atomic_add(Out + 3, tl::reduce(tl::cumsum(tl::arange(1, 5)), 0, [](tensor a, tensor b) { return a * b; }));
  });
  EXPECT_EQ(out, (Integers{-35, -3, 65, 180}));
}

TEST_P(Api, LoopsAndBranchesCarryWhatTheyAssign) {
  const auto body = [](tensor Out, tensor n) {
    const tensor kept = n;
    std::vector<tensor> fibonacci = {0, 1};
    tensor evens = 0, steps = 0, cursor = Out;
    for (auto i : tl::range(n)) {
      std::swap(fibonacci[0], fibonacci[1]);
      fibonacci[1] += fibonacci[0];
      for (auto j : tl::range(0, i)) tl::when(j % 2 == 0, [&] { evens += 1; });
    }
    const auto collatz = [&] {
      tl::when(
          n % 2 == 0, [&] { n = n >> 1; }, [&] { n = 3 * n + 1; });
      steps += 1;
    };
    tl::loop_while([&] { return n > 1; }, collatz);
    for (auto i : tl::range(0, 4)) {
      tl::store(cursor, tl::where(i == 0, fibonacci[0], tl::where(i == 1, evens, tl::where(i == 2, steps, kept))));
      cursor += 1;  // read only within the loop
    }
  };
  EXPECT_EQ(run(7, body), (Integers{13, 12, 16, 7}));
  EXPECT_EQ(run(1, body), (Integers{1, 0, 0, 1}));
  EXPECT_EQ(run(0, body), (Integers{0, 0, 0, 0}));
}

// The numbers from 0, in memory that suits a descriptor.
struct alignas(16) Matrix : std::array<int, 8 * 8> {
  Matrix() { std::iota(begin(), end(), 0); }
};

TEST_P(Api, DescriptorsPadDropAndAreCarried) {
  Matrix x, wanted;
  const auto body = [](tensor X, tensor rows) {
    tl::tensor_descriptor top(X, {rows, 6}, {8, 1}, {2, 4});
    const tensor corner = top.load({rows - 1, 4});  // 20 21 0 0, and zeros
    for (auto i : tl::range(2)) {
      top.atomic_add({0, 0}, corner);
      top = tl::tensor_descriptor(X + 8 * (i + 1), {1, 6}, {8, 1}, {2, 4});
    }
    top.store({0, 4}, corner + 0.5);
    const tl::tensor_descriptor lines(X, {8, 8}, {8, 1}, {1, 4});
    lines.scatter(lines.gather(tl::arange(7, 9), 4), 5 - tl::arange(0, 2), 0);
  };
  Kernel("f", {"X", "rows"}, body).launch({1}, std::span<int>(x), 3);
  for (const int row : {0, 8}) wanted[row] += 20, wanted[row + 1] += 21;
  for (int i = 0; i < 4; ++i) wanted[40 + i] = 60 + i, wanted[32 + i] = 0;
  EXPECT_EQ(x, wanted);
}

TEST_P(Api, BlockPointersAdvance) {
  Matrix x, wanted;
  const auto body = [](tensor X, tensor n) {
    tl::block_pointer block(X, {n, 3}, {8, 1}, {0, 0}, {2, 4});
    for ([[maybe_unused]] auto i : tl::range(2)) {
      block.store(block.load({0, 1}) + 100, {0});
      block = block.advance({2, 0});
    }
  };
  Kernel("f", {"X", "n"}, body).launch({1}, std::span<int>(x), 3);
  for (const int row : {0, 8, 16}) {
    for (int i = 0; i < 4; ++i) wanted[row + i] = i < 3 ? row + i + 100 : 100;
  }
  EXPECT_EQ(x, wanted);
}

TEST_P(Api, AScaledDotDecodesItsSides) {
  const Integers out = run(129, [](tensor Out, tensor n) {
    const tensor halvesAndThrees = tl::full({16, 16}, 0x51, tl::uint8), timesFour = tl::full({16, 1}, n, tl::uint8);
    const tensor c =
        tl::dot_scaled({.values = halvesAndThrees, .scales = timesFour, .format = "e2m1"},
                       {tl::full({32, 16}, 2, tl::bfloat16), {}, "bf16"}, tl::full({16, 16}, 1, tl::float32));
    tl::store(Out, tl::min(c));
    tl::store(Out + 1, tl::max(c));
  });
  EXPECT_EQ(out, (Integers{449, 449, 0, 0}));  // 16 * (0.5 + 3) * 4 * 2 + 1
}

TEST_P(Api, MisusedDescriptorsAndScaledDotsNameTheirLine) {
  const auto refuses = [](int line, const std::string& words, auto body) {
    expectError(Error::Kind::compilation, ":" + std::to_string(line) + ": error: " + words, [&] { run(8, body); });
  };
  refuses(__LINE__ + 2, "a descriptor needs 1 offsets", [](tensor Out, tensor n) {
    const tl::tensor_descriptor descriptor(Out, {n}, {1}, {4});
    descriptor.load({0, 0});
  });
  refuses(__LINE__ + 2, "tl.dot_scaled cannot read int32[16, 16] as e4m3", [](tensor, tensor n) {
    const tl::scaled_matrix side{.values = tl::full({16, 16}, n, tl::int32), .format = "e4m3"};
    tl::dot_scaled(side, side);
  });
  expectError(Error::Kind::compilation, "cannot be assigned one of", [] {
    run(8, [](tensor Out, tensor n) {
      tl::tensor_descriptor descriptor(Out, {n}, {1}, {4});
      tl::when(n > 0, [&] { descriptor = tl::tensor_descriptor(Out, {n}, {1}, {8}); });
    });
  });
}

TEST_P(Api, MisuseIsAnErrorAtItsLine) {
  using enum Error::Kind;
  expectError(compilation, "api_test.cpp:" + std::to_string(__LINE__ + 1),
              [] { run(2, [](tensor, tensor) { tl::arange(0, 4) + tl::arange(0, 8); }); });
  expectError(compilation, "cannot `break`", [] {
    run(2, [](tensor, tensor n) {
      for (auto i : tl::range(n)) break;
    });
  });
  expectError(compilation, "is destroyed within it", [] {
    run(2, [](tensor, tensor n) {
      std::vector<tensor> all = {n};
      for (auto i : tl::range(n)) all = std::vector<tensor>{all[0] + i};
    });
  });
  expectError(compilation, "api_test.cpp", [] {
    run(2, [](tensor Out, tensor n) {
      std::optional<tensor> escaped;
      for (auto i : tl::range(n)) escaped = n;
      tl::store(Out, *escaped);
    });
  });
  std::optional<tensor> stale;
  run(2, [&](tensor, tensor n) { stale = n; });
  expectError(compilation, "another kernel", [&] { run(2, [&](tensor Out, tensor) { tl::store(Out, *stale); }); });
  expectError(compilation, "only in the body", [] { tl::arange(0, 4); });
  expectError(execution, "api_test.cpp", [] { run(4, [](tensor Out, tensor n) { tl::store(Out + n, 1); }); });
  EXPECT_THROW(run(2, [](tensor, tensor) { throw std::out_of_range("the user's own"); }), std::out_of_range);
}

TEST_P(Api, LaunchesAreChecked) {
  using enum Error::Kind;
  const Kernel fill("fill", {"Out", "x"}, [](auto Out, auto x) { tl::store(Out, x); });
  std::vector<double> out(1);
  const std::vector<double> constant(1);
  fill.launch({1}, out, 0.1);
  EXPECT_EQ(out[0], 0.1);
  fill.launch({1}, out, 0.1f);
  EXPECT_EQ(out[0], 0.1f);
  expectError(launch, "fill takes (Out, x)", [&] { fill.launch({1}, out); });
  expectError(launch, "axis 1 of the grid", [&] { fill.launch({1, -1}, out, 0); });
  expectError(launch, "num_warps", [&] { fill.launch({1}, {.num_warps = 3}, out, 0); });
  expectError(launch, "no device called", [&] { fill.launch({1}, {.device = "tpu"}, out, 0); });
  expectError(launch, "no memory", [&] { fill.launch({1}, Array::of(tl::int8), 0); });
  expectError(execution, "read-only", [&] { fill.launch({1}, constant, 0); });
}

TEST_P(Api, ThreadsShareOneCompilation) {
  int builds = 0;
  const Kernel fill("fill", {"Out", "x"}, [&](tensor Out, tensor x) { ++builds, tl::store(Out, x); });
  std::vector<Integers> outs(4, Integers(4));
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) threads.emplace_back([&, i] { fill.launch({1}, outs[i], i + 2); });
  threads.clear();
  EXPECT_EQ(builds, 1);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(outs[i][0], i + 2);
}

TEST_P(Api, IrTextRunsWithinItsPromises) {
  const Kernel written("count", {"Out", "n"},
                       [](tensor Out, tensor n) { tl::store(Out + tl::arange(0, 4), tl::arange(0, 4) + n); });
  const tegula::Compiled compiled = written.compile({.device = "sim:sm_80"}, Array::of(tl::int32), 16);
  EXPECT_NE(compiled.ptx().find(".target sm_80"), std::string::npos);
  EXPECT_NE(compiled.plan().find("grid: as launched"), std::string::npos);

  const Kernel loaded = Kernel::from_ir(compiled.tile());
  Integers out(4);
  std::vector<float> floats(4);
  EXPECT_EQ(loaded.launch({1}, out, -32).device().substr(0, 3), GetParam());
  EXPECT_EQ(out, (Integers{-32, -31, -30, -29}));
  expectError(Error::Kind::launch, "n is declared a multiple of 16", [&] { loaded.launch({1}, out, 8); });
  expectError(Error::Kind::launch, "array of f32", [&] { loaded.launch({1}, floats, 16); });
  expectError(Error::Kind::compilation, "f.tile:2", [] { Kernel::from_ir("func @f() {\n  leap\n}", "f.tile"); });
}

INSTANTIATE_TEST_SUITE_P(On, Api, ::testing::Values("cpu", "sim"));

}  // namespace
