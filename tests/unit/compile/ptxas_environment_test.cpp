#include "compile/ptxas_environment.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "support/files.h"

namespace tegula {
namespace {

TEST(PtxasEnvironment, OnlyABalloonThatReportsFreePagesReturnsThem) {
  std::string balloons = testing::TempDir() + "balloons-XXXXXX";
  ASSERT_NE(mkdtemp(balloons.data()), nullptr);
  EXPECT_FALSE(returnsFreePages(balloons + "/absent"));
  ASSERT_TRUE(writeFile(balloons + "/uevent", "") && makeFolder(balloons + "/virtio0"));
  EXPECT_FALSE(returnsFreePages(balloons));
  ASSERT_TRUE(writeFile(balloons + "/virtio0/features", "11111011\n"));
  EXPECT_FALSE(returnsFreePages(balloons));
  ASSERT_TRUE(writeFile(balloons + "/virtio0/features", "00000100\n"));
  EXPECT_TRUE(returnsFreePages(balloons));
  std::filesystem::remove_all(balloons);
}

TEST(PtxasEnvironment, HasHugePagesOnlyIfAsked) {
  const auto hasThem = [](const std::string& entry) { return entry.find("hugetlb=1") != std::string::npos; };
  unsetenv("GLIBC_TUNABLES");
  EXPECT_EQ(std::ranges::count_if(environmentForPtxas(true), hasThem), 1);
  EXPECT_EQ(std::ranges::count_if(environmentForPtxas(false), hasThem), 0);
}

}  // namespace
}  // namespace tegula
