#include "launch/plan.h"

#include <gtest/gtest.h>

namespace tegula {
namespace {

using enum Term::Kind;

bool holds(std::vector<Term> terms, std::vector<uint64_t> arguments, Grid grid = {1, 1, 1}) {
  LaunchPlan plan;
  plan.guards = {int(terms.size()) - 1};
  plan.terms = std::move(terms);
  return plan.guardsHold(arguments, grid);
}

TEST(Guards, ReadArgumentsAsSigned) {
  EXPECT_TRUE(holds({{Argument, 1}}, {~uint64_t(0), 0}));
  EXPECT_FALSE(holds({{Argument, 0}}, {0x80000000}));
  EXPECT_TRUE(holds({{Argument, 0, 0, 64}}, {0x80000000}));
}

TEST(Guards, CoverEveryProgram) {
  // n - (program_id(1) * 128 + [0, 127]) is never negative.
  const std::vector<Term> inside = {{Argument, 0},   {ProgramId, 1}, {Range, 128, 128}, {Mul, 1, 2},
                                    {Range, 0, 127}, {Add, 3, 4},    {Sub, 0, 5}};
  EXPECT_TRUE(holds(inside, {511}, {9, 4, 1}));
  EXPECT_FALSE(holds(inside, {510}, {9, 4, 1}));
  EXPECT_FALSE(holds(inside, {511}, {9, 5, 1}));
}

TEST(Guards, FailWhereAResultMayOverflow) {
  EXPECT_TRUE(holds({{Argument, 0}, {Mul, 0, 0}}, {46340}));
  EXPECT_FALSE(holds({{Argument, 0}, {Mul, 0, 0}}, {46341}));
  EXPECT_FALSE(holds({{Argument, 0}, {Mul, 0, 0}}, {65536}));
  EXPECT_TRUE(holds({{Argument, 0}, {Mul, 0, 0, 64}}, {65536}));
}

TEST(Guards, FailWhereADivisorMayBeZero) {
  for (const Term::Kind kind : {Div, Rem}) {
    EXPECT_TRUE(holds({{Argument, 0}, {Argument, 1}, {kind, 0, 1}}, {7, 2}));
    EXPECT_FALSE(holds({{Argument, 0}, {Argument, 1}, {kind, 0, 1}}, {7, 0}));
  }
}

}  // namespace
}  // namespace tegula
