#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "model/fit.h"
#include "support/bits.h"

namespace tegula::model {
namespace {

Machine h100() { return Machine(targetNamed("sm_90")); }

Product randomProduct(std::mt19937& random) {
  const auto extent = [&](double bits) {
    return int64_t(std::exp2(std::uniform_real_distribution(0.0, bits)(random)));
  };
  const int bytes = 1 << random() % 3;
  return {extent(1.5), 8 * extent(10), 8 * extent(10), 8 * extent(12), bytes, std::max(bytes, 2)};
}

double speedOfChoice(const MatmulModel& chooser, const MatmulModel& truth, const Product& product) {
  return truth.seconds(product, truth.best(product)) / truth.seconds(product, chooser.best(product));
}

// The times are of kernels that do not split K.
TEST(Model, AgreesWithTimesFromAnH100) {
  struct Row {
    Product product;
    Plan plan;
    double microseconds;
  };
  const Product square{1, 4096, 4096, 4096}, shallow{1, 8192, 8192, 512};
  const Product classic{1, 4100, 3920, 4000, 2, 2, false, {true, 64}, {true, 64}};
  const Product ragged{1, 5000, 5000, 5000, 2, 2, false, {true, 16}, {false, 16}};
  const Product straddling{1, 2000, 2000, 2000, 2, 2, false, {true, 32}, {true, 32}};
  const Row rows[] = {
      {square, {128, 256, 64, 8, 3, 1}, 182},
      {square, {128, 256, 64, 8, 4, 1}, 181},
      {square, {128, 128, 64, 4, 3, 2}, 198},
      {square, {128, 128, 64, 4, 4, 1}, 200},
      {shallow, {128, 256, 64, 8, 4, 1}, 113},
      {shallow, {128, 128, 64, 4, 3, 2}, 112},
      {classic, {128, 256, 64, 8, 4, 1}, 181},
      {ragged, {128, 256, 64, 8, 4, 1}, 400},
      {straddling, {128, 256, 64, 8, 4, 1}, 29.1},
      {straddling, {128, 128, 64, 4, 3, 2}, 31.9},
      {{1, 512, 512, 512}, {64, 32, 128, 4, 8, 1}, 7.3},
      {{1, 1024, 1024, 1024}, {64, 128, 64, 4, 8, 1}, 9.3},
      {{1, 1536, 1536, 8192}, {128, 144, 64, 8, 5, 1}, 56.7},
      {{1, 2560, 2560, 2560}, {128, 208, 64, 8, 4, 1}, 51.5},
      {{1, 8192, 8192, 8192}, {128, 256, 64, 8, 4, 1}, 1366},
      {{1, 8192, 8192, 8192, 1, 2}, {128, 256, 128, 8, 4, 1}, 715},
      {{1, 4096, 4096, 4096, 4, 4}, {128, 256, 32, 8, 4, 1}, 345},
      {{1, 4096, 4096, 4096, 4, 4}, {128, 128, 32, 4, 3, 2}, 408},
  };
  for (auto [product, plan, microseconds] : rows) {
    plan.wholeTiles = ceilDiv(product.m, plan.rows) * ceilDiv(product.n, plan.columns);
    EXPECT_NEAR(1e6 * MatmulModel(h100()).seconds(product, plan) / microseconds, 1, 0.13) << microseconds;
  }
}

TEST(Model, SplitsWhereTilesAreFewOrTheLastWaveIsNearlyEmpty) {
  const MatmulModel model(h100());
  const Plan square = model.best({1, 8192, 8192, 1024}), deep = model.best({1, 800, 800, 60000});
  const Plan ragged = model.best({1, 128 * 133, 256, 16384});
  EXPECT_EQ(square.rows * square.columns, 128 * 256);
  EXPECT_EQ(square.splitTiles, 0);
  EXPECT_EQ(deep.wholeTiles, 0);
  EXPECT_GT(deep.splitTiles * deep.parts, 120);
  EXPECT_GT(ragged.splitTiles, 0);
  EXPECT_GT(ragged.wholeTiles, 10 * ragged.splitTiles);
  EXPECT_EQ(model.best({1, 64, 64, 64}).splitTiles, 0);
}

TEST(Model, TakesAnOddWidthThatFillsTheWavesAndTransposesForIt) {
  const MatmulModel model(h100());
  const Plan square = model.best({1, 1536, 1536, 8192}), flat = model.best({1, 320, 14336, 4096});
  EXPECT_EQ(square.wholeTiles, 132);
  EXPECT_TRUE(flat.transposes && flat.columns == 160);
}

TEST(Model, EveryPlanCoversItsProductAndNoneBeatsTheBest) {
  std::mt19937 random(1);
  for (const Target& target : allTargets()) {
    const MatmulModel model{Machine(target)};
    for (int i = 0; i < 100; ++i) {
      Product product = randomProduct(random);
      product.k -= int(random() % 8);
      product.isExact = product.operandBytes == 4 && i % 2 == 0;
      product.a.alignment = 16 << i % 4;
      const double least = model.seconds(product, model.best(product));
      for (const Plan& plan : model.plans(product)) {
        const int64_t m = plan.transposes ? product.n : product.m, n = plan.transposes ? product.m : product.n;
        const int64_t tiles = product.batch * ceilDiv(m, plan.rows) * ceilDiv(n, plan.columns);
        ASSERT_EQ(plan.wholeTiles + plan.splitTiles, tiles);
        ASSERT_GE(model.seconds(product, plan), least);
        ASSERT_LE((plan.rows + plan.columns) * plan.depth * product.operandBytes * plan.stages,
                  target.sharedBytesPerBlock);
        if (plan.splitTiles == 0) continue;
        ASSERT_GE(plan.parts * plan.steps * plan.depth, product.k);
        ASSERT_LT((plan.parts - 1) * plan.steps * plan.depth, product.k);
        ASSERT_LE(plan.splitTiles * plan.parts, 6 * target.multiprocessors);
      }
    }
  }
}

TEST(Fit, LearnsAnotherMachineFromNoisyTimes) {
  std::mt19937 random(2);
  std::normal_distribution<double> normal;
  Factors hidden(factorNames().size());
  for (double& factor : hidden) factor = std::exp(0.4 * normal(random));
  const MatmulModel truth(h100(), hidden), analytical(h100());

  std::vector<Sample> samples;
  for (int i = 0; i < 150; ++i) {
    const Product product = randomProduct(random);
    const std::vector<Plan> plans = analytical.plans(product);
    for (int j = 0; j < 12; ++j) {
      const Plan& plan = plans[random() % plans.size()];
      const double disturbance = random() % 50 == 0 ? 3 : std::exp(0.02 * normal(random));
      samples.push_back({product, plan, truth.seconds(product, plan) * disturbance});
    }
  }
  const MatmulModel fitted(h100(), fit(h100(), samples));

  double before = 0, after = 0;
  for (int i = 0; i < 200; ++i) {
    const Product unseen = randomProduct(random);
    before += speedOfChoice(analytical, truth, unseen) / 200;
    after += speedOfChoice(fitted, truth, unseen) / 200;
  }
  EXPECT_LT(before, 0.95);
  EXPECT_GT(after, 0.99);
}

TEST(Fit, ChangesNothingWithoutTimes) { EXPECT_EQ(fit(h100(), {}), MatmulModel(h100()).factors()); }

}  // namespace
}  // namespace tegula::model
