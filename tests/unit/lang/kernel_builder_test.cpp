// The builder as a C++ program uses it. The rules themselves are tested from Python, in tests/language.
#include "lang/kernel_builder.h"

#include <gtest/gtest.h>

#include "ir/text.h"

namespace tegula::lang {
namespace {

TEST(KernelBuilder, BuildsAKernelWithoutPython) {
  KernelBuilder builder("halve", nullptr);
  Value* data = builder.parameter("data", Type::pointerTo(DType::F16), 16, false);
  Value* count = builder.parameter("count", {DType::I32}, 1, false);

  const Values inside =
      builder.beginFor(0, count, 64, {builder.binary(Binary::Add, data, builder.arange(0, 64))}, 0, 0);
  Value* half = builder.binary(Binary::Mul, builder.load(inside[1], {}, {}, "", "", false), 0.5);
  EXPECT_EQ(describe(half->type), "fp16[64]");
  builder.store(inside[1], half, {}, "", "");
  builder.endLoop({builder.binary(Binary::Add, inside[1], 64)}, {"`pointers`"});

  const std::string text = print(*builder.finish(), false);
  EXPECT_NE(text.find("const 0.5 : f16"), std::string::npos) << text;
}

TEST(KernelBuilder, ReportsAMisuseAtTheCallersPlace) {
  KernelBuilder builder("wrong", nullptr);
  builder.loc = makeLoc({"model.cpp", 7});
  try {
    builder.binary(Binary::Add, builder.arange(0, 4), builder.arange(0, 8));
    FAIL();
  } catch (const UserError& error) {
    EXPECT_STREQ(error.what(), "model.cpp:7: error: operator + cannot broadcast the shapes [4] and [8] together");
  }
}

}  // namespace
}  // namespace tegula::lang
