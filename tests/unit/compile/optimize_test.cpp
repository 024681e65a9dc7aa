#include <gtest/gtest.h>

#include "compile/compile.h"
#include "execute.h"
#include "ir/text.h"
#include "random_kernel.h"

namespace tegula::testing {
namespace {

TEST(Optimize, KeepsTheMeaningOfRandomKernels) {
  size_t opsBefore = 0, opsAfter = 0;
  for (unsigned seed = 0; seed < randomKernelCount(); ++seed) {
    const auto original = randomKernel(seed), optimized = parse(print(*original), "random.tile");
    optimize(*optimized, {.verifyEachPass = true});
    opsBefore += original->walk().size();
    opsAfter += optimized->walk().size();
    for (const auto& arguments : awkwardArguments()) {
      ASSERT_TRUE(execute(*original, arguments) == execute(*optimized, arguments))
          << format("seed $0, arguments $1\n$2\n$3", seed, join(arguments), print(*original), print(*optimized, false));
    }
  }
  EXPECT_LT(opsAfter, opsBefore * 3 / 4);
}

constexpr std::string_view kMultiplyAdd = R"(
func @f(%out: *f32, %x: f32, %y: f32) {
  %p = mul %x, %x
  %s = add %p, %y
  store %out, %s
  yield
})";

bool fuses(const CompileOptions& options) {
  const auto function = parse(kMultiplyAdd, "f.tile");
  optimize(*function, options);
  return print(*function, false).find("fma") != std::string::npos;
}

TEST(Optimize, FusesFloatsUnlessToldNotTo) {
  EXPECT_TRUE(fuses({}));
  EXPECT_FALSE(fuses({.fuseFloats = false}));
  EXPECT_FALSE(fuses({.skipped = {"fuse-floats"}}));
}

TEST(Optimize, RefusesAnUnknownPass) { EXPECT_THROW(fuses({.skipped = {"fuse"}}), UserError); }

TEST(Optimize, BlamesBrokenInputOnTheUser) {
  EXPECT_THROW(optimize(*parse("func @f() {\n}", "f.tile"), {}), UserError);
}

// Unrolled kernels are long chains, which no pass may walk by recursion or more than a few times.
TEST(Optimize, CopesWithALongChain) {
  std::string text = "func @f(%out: *i32, %v0: i32) {\n";
  constexpr int kLength = 30000;
  for (int i = 0; i < kLength; ++i)
    text += format("%c$0 = const 3 : i32\n%v$1 = $2 %v$0, %c$0\n", i, i + 1, i % 2 == 0 ? "add" : "xor");
  const auto function = parse(text + format("store %out, %v$0\nyield\n}", kLength), "f.tile");
  optimize(*function, {});
  EXPECT_EQ(function->walk().size(), kLength + 3);
}

}  // namespace
}  // namespace tegula::testing
