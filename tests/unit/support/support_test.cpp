#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <limits>

#include "support/error.h"
#include "support/files.h"
#include "support/floats.h"

namespace tegula {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

TEST(Format, ReplacesArgumentsByNumber) {
  EXPECT_EQ(format("$1 $0 $1 $$0 $7", 1, "two"), "two 1 two $0 $7");
  EXPECT_EQ(format("$0", "$0"), "$0");
  EXPECT_EQ(toHex(0x2A, 4), "002A");
}

TEST(Errors, PointAtTheSourceAndItsCallers) {
  const SourceLoc caller = makeLoc({"a.py", 9, 1, 4, "f()"});
  UserError error(makeLoc({"a.py", 3, 9, 12, "    y = x+z\n", caller}), "no $0", "z");
  EXPECT_STREQ(error.help("define it").what(),
               "a.py:3:9: error: no z\n    y = x+z\n        ^~~\n"
               "a.py:9:1: note: called from here\n    f()\n    ^~~\nhelp: define it");
}

TEST(Errors, AFailedCheckThrows) { EXPECT_THROW(TEGULA_CHECK(1 > 2), InternalError); }

TEST(Floats, EveryFiniteValueSurvivesARoundTrip) {
  for (const FloatFormat& format : {kFloat8E4, kFloat8E5, kFloat16, kBFloat16}) {
    for (uint32_t bits = 0; bits < 2U << (format.exponentBits + format.mantissaBits); ++bits) {
      const double value = decodeFloat(format, bits);
      if (std::isfinite(value)) {
        ASSERT_EQ(encodeFloat(format, value), bits);
      }
    }
  }
}

TEST(Floats, RoundAsAsked) {
  const double tie = 1 + std::ldexp(1, -11);  // halfway between 0x3C00 and 0x3C01
  EXPECT_EQ(encodeFloat(kFloat16, tie), 0x3C00);
  EXPECT_EQ(encodeFloat(kFloat16, tie, Rounding::NearestAway), 0x3C01);
  EXPECT_EQ(encodeFloat(kFloat16, -tie, Rounding::Down), 0xBC01);
  EXPECT_EQ(encodeFloat(kFloat16, -tie, Rounding::Up), 0xBC00);
  EXPECT_EQ(encodeFloat(kFloat16, 65520), 0x7C00);
  EXPECT_EQ(encodeFloat(kFloat16, 65520, Rounding::TowardZero), 0x7BFF);
  EXPECT_EQ(decodeFloat(kFloat8E4, encodeFloat(kFloat8E4, kInfinity)), 448);
  EXPECT_EQ(decodeFloat(kFloat8E5, encodeFloat(kFloat8E5, -kInfinity, Rounding::NearestEven, true)), -57344);
}

TEST(Files, AreWrittenAndReadWhole) {
  const std::string top = format("$0tegula-files-$1", testing::TempDir(), getpid());
  const std::string folder = top + "/inner", path = folder + "/file";
  const std::string content = std::string(100000, '\0') + "end";
  EXPECT_FALSE(writeFile(path, content));
  ASSERT_TRUE(makeFolder(folder) && makeFolder(folder));
  EXPECT_EQ(readFile(path), std::nullopt);
  EXPECT_EQ(fileIdentity(path), "");

  ASSERT_TRUE(writeFile(path, content));
  EXPECT_EQ(readFile(path), content);
  const std::string identity = fileIdentity(path);
  ASSERT_TRUE(writeFile(path, "short"));
  EXPECT_EQ(readFile(path), "short");
  EXPECT_NE(fileIdentity(path), identity);

  unlink(path.c_str());
  EXPECT_EQ(rmdir(folder.c_str()), 0) << "a draft was left behind";
  rmdir(top.c_str());
}

}  // namespace
}  // namespace tegula
