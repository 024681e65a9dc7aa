// What the analysis must see, and what it must not claim.
#include "analysis/alignment.h"

#include <gtest/gtest.h>

#include "ir/text.h"
#include "ir/verify.h"

namespace tegula {
namespace {

// Ends with the value in question. `%i` is a multiple of 16 plus arange(0, 64), and `$0` the type of such tiles.
std::unique_ptr<Function> withOps(std::string_view ops) {
  const std::string text = R"(func @f(%p: *f16 multiple_of=16, %odd: i32, %by8: i32 multiple_of=8,)"
                           R"( %by16: i32 multiple_of=16, %flag: i1, %table: *i32) {
    %c0 = const 0 : i32
    %c1 = const 1 : i32
    %c16 = const 16 : i32
    %ones = splat %c1 : $0
    %sixteens = splat %c16 : $0
    %odds = splat %odd : $0
    %by8s = splat %by8 : $0
    %by16s = splat %by16 : $0
    %ps = splat %p : tile<64 x *f16>
    %lanes = arange start=0 : $0
    %i = add %by16s, %lanes
    %tables = splat %table : tile<64 x *i32>
    %entries = addptr %tables, %lanes
    %loaded = load %entries : $0
  )" + std::string(ops) + "\nyield\n}";
  auto function = parse(format(text, "tile<64 x i32>"), "f.tile");
  verify(*function);
  return function;
}

const Value* lastValue(const Function& function) { return function.body().yield().previous()->result(); }

AxisFacts factsOf(std::string_view ops, int axis = 0) {
  const auto function = withOps(ops);
  return Alignment(*function).along(lastValue(*function), axis);
}

int widthOf(std::string_view ops, int axis = 0) {
  const auto function = withOps(ops);
  return Alignment(*function).accessWidth(lastValue(*function), nullptr, axis);
}

int widthAt(const std::string& offsets) { return widthOf(offsets + "\n%at = addptr %ps, %r"); }

TEST(Alignment, FollowsDivisors) {
  EXPECT_EQ(factsOf("%r = add %by8s, %lanes"), (AxisFacts{64, 1, 8, 64}));
  EXPECT_EQ(factsOf("%r = mul %i, %by8s"), (AxisFacts{1, 1, 8, 1}));
  EXPECT_EQ(factsOf("%r = min %by8s, %by16s"), (AxisFacts{1, 64, 8, 1}));
  EXPECT_EQ(widthAt("%r = add %by8s, %lanes"), 8);
  EXPECT_EQ(widthAt("%r = add %i, %ones"), 1);
  EXPECT_EQ(widthAt("%a = add %i, %ones\n%r = sub %a, %ones"), 8);
  EXPECT_EQ(widthAt("%a = shl %odds, %sixteens\n%r = or %a, %lanes"), 8);
}

TEST(Alignment, MindsWrappingWhenItWidens) {
  EXPECT_EQ(factsOf("%r = addptr %ps, %i"), (AxisFacts{16, 1, 16, 64}));
  EXPECT_EQ(factsOf("%a = add %odds, %lanes\n%r = addptr %ps, %a"), (AxisFacts{1, 1, 2, 64}));
  EXPECT_EQ(factsOf("%a = arange start=100 : $0\n%b = cast %a : tile<64 x i8>\n%r = cast %b : $0").contiguous, 4);
  EXPECT_EQ(factsOf("%a = arange start=3 : $0\n%r = cast %a : tile<64 x i64>").contiguous, 64);
}

TEST(Alignment, TellsLessFromLessOrEqual) {
  EXPECT_EQ(factsOf("%r = lt %i, %by8s").constant, 8);
  EXPECT_EQ(factsOf("%r = le %by16s, %i").constant, 16);
  EXPECT_EQ(factsOf("%r = le %i, %by16s").constant, 1);
  EXPECT_EQ(factsOf("%r = lt %by16s, %i").constant, 1);
  EXPECT_EQ(factsOf("%last = sub %by16s, %ones\n%r = le %i, %last").constant, 16);
  EXPECT_EQ(factsOf("%a = lt %i, %by8s\n%b = lt %lanes, %by16s\n%r = and %a, %b").constant, 8);
}

TEST(Alignment, DividesOnlyWhatIsNotNegative) {
  EXPECT_EQ(factsOf("%r = rem %i, %by16s"), (AxisFacts{1, 1, 1, 64}));
  EXPECT_EQ(factsOf("%r = div %i, %sixteens").constant, 1);
  EXPECT_EQ(factsOf("%r = rem %lanes, %by8s").contiguous, 8);
  EXPECT_EQ(factsOf("%r = rem %lanes, %odds").contiguous, 1);
  EXPECT_EQ(factsOf("%r = div %lanes, %sixteens").constant, 16);
  EXPECT_EQ(widthAt("%a = hint %i non_negative=1\n%r = rem %a, %by16s"), 8);
  EXPECT_EQ(factsOf("%a = cast %i : tile<64 x u32>\n%b = cast %by8s : tile<64 x u32>\n%r = rem %a, %b").contiguous, 8);
}

TEST(Alignment, UsesAnAssumptionOnlyWhereItHolds) {
  const std::string promise =
      "%low = le %c0, %by16\n%c = const 9999 : i32\n%high = lt %by16, %c\n"
      "%both = and %low, %high\nassume %both\n";
  const std::string wrapped = "%s = splat %by16 : $0\n%a = add %s, %lanes\n%r = rem %a, %by8s";
  EXPECT_EQ(widthAt(promise + wrapped), 8);
  EXPECT_EQ(widthAt("if %flag {\n" + promise + "yield\n} else {\nyield\n}\n" + wrapped), 1);
}

TEST(Alignment, FollowsRearrangements) {
  const std::string rows = "%a = reshape %i : tile<4x16 x i32>\n";
  EXPECT_EQ(factsOf(rows + "%r = permute %a order=[1, 0] : tile<16x4 x i32>", 0), (AxisFacts{16, 1, 16, 16}));
  EXPECT_EQ(factsOf(rows + "%r = permute %a order=[1, 0] : tile<16x4 x i32>", 1), AxisFacts{});
  EXPECT_EQ(factsOf("%a = reshape %i : tile<64x1 x i32>\n%r = broadcast %a : tile<64x8 x i32>", 1).constant, 8);
  EXPECT_EQ(widthAt("%a = arange start=0 : tile<32 x i32>\n%even = add %a, %a\n%one = splat %c1 : tile<32 x i32>\n"
                    "%next = add %even, %one\n%b = join %even, %next : tile<32x2 x i32>\n%r = reshape %b : $0"),
            8);
  EXPECT_EQ(factsOf("%r = arange start=0 : tile<24 x i32>").contiguous, 8);
  EXPECT_EQ(factsOf("%r = convert %i : $0").contiguous, 64);
}

TEST(Alignment, FollowsBranchesAndLoops) {
  const auto advancing = [](std::string_view step) {
    return format(
        "%r = for %c0, %odd, %c16, %i (%k: i32, %t: $$0) {\n%ks = splat %k : $$0\n%next = add %t, $0\n"
        "yield %next\n}",
        step);
  };
  EXPECT_EQ(widthAt(advancing("%ks")), 8);
  EXPECT_EQ(widthAt(advancing("%odds")), 1);
  EXPECT_EQ(widthAt(advancing("%lanes")), 1);
  EXPECT_EQ(widthAt("%r = if %flag : $0 {\nyield %i\n} else {\nyield %lanes\n}"), 8);
  EXPECT_EQ(widthAt("%m = lt %i, %by8s\n%r = select %m, %i, %lanes"), 8);
  EXPECT_EQ(widthAt("%m = lt %i, %odds\n%r = select %m, %i, %lanes"), 1);
}

TEST(Alignment, BelievesHints) {
  EXPECT_EQ(widthAt("%a = hint %odd multiple_of=[8]\n%b = splat %a : $0\n%r = add %b, %lanes"), 8);
  EXPECT_EQ(widthAt("%a = hint %loaded multiple_of=[16]\n%r = hint %a contiguous=[16]"), 8);
  EXPECT_EQ(factsOf("%r = hint %loaded multiple_of=[16]").multipleOf, 16);
  EXPECT_EQ(factsOf("%r = hint %loaded constant=[4]").constant, 4);
  EXPECT_EQ(widthOf("%a = add %odds, %lanes\n%b = addptr %ps, %a\n%r = hint %b multiple_of=[16]"), 8);
}

// The promise is about where runs start, also those runs that are not proved.
TEST(Alignment, DoesNotTakeAHintForEveryElement) {
  EXPECT_EQ(factsOf("%a = rem %i, %odds\n%r = hint %a multiple_of=[16]").multipleOf, 1);
  EXPECT_EQ(factsOf("%a = reshape %i : tile<4x16 x i32>\n%r = hint %a multiple_of=[16, 16]", 0).multipleOf, 1);
}

TEST(Alignment, KnowsNothingOfNewerValues) {
  const auto function = withOps("");
  const Alignment alignment(*function);
  EXPECT_EQ(alignment.along(function->addParameter("late", {DType::I32}, 16), 0), AxisFacts{});
}

}  // namespace
}  // namespace tegula
