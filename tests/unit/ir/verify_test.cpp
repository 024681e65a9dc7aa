#include "ir/verify.h"

#include <gtest/gtest.h>

#include "ir/text.h"

namespace tegula {
namespace {

std::string verdictOn(const Function& function) {
  try {
    verify(function);
  } catch (const UserError& error) {
    return error.message();
  }
  return "valid";
}

std::unique_ptr<Function> withOps(std::string_view ops) {
  return parse(format(R"(func @f(%i: i32, %f: f32, %h: f16, %e: f8e4, %m: i1, %p: *f32, %q: *i8) {
    %is = splat %i : tile<8 x i32>
    %fs = splat %f : tile<4x8 x f32>
    %sq = splat %f : tile<8x8 x f32>
    $0
    yield
  })",
                      ops),
               "f.tile");
}

struct Row {
  std::string_view ops, verdict;
};

constexpr Row kRows[] = {
    {"%r = add %f, %f", "valid"},
    {"%r = add %i, %f", "'add' needs the signature 'N, N -> N', but has (i32, f32) -> (i32)"},
    {"%r = add %m, %m", "signature"},
    {"%r = add %e, %e", "signature"},
    {"%r = add %p, %p", "signature"},
    {"%r = add %i", "signature"},
    {"%r = and %f, %f", "signature"},
    {"%r = sqrt_exact %h", "signature"},
    {"%r = select %m, %p, %p", "valid"},
    {"%r = add %is, %i", "values of one shape"},
    {"%r = program_id axis=0 : tile<2 x i32>", "scalars"},
    {"%r = program_id axis=3 : i32", "an axis from 0 to 2, not 3"},
    {"%r = program_id : i32", "lacks its attribute 'axis'"},
    {"%r = round %f mode=1", "must be a text"},
    {"%r = round %f mode=\"ven\"", "must be one of even, zero, down, up"},
    {"%r = arange start=2147483647 : tile<2 x i32>", "fit i32"},
    {"%r = splat %is : tile<8 x i32>", "a scalar operand"},
    {"%r = broadcast %is : tile<16 x i32>", "axes of extent 1"},
    {"%r = reshape %is : tile<2x2 x i32>", "the result's size"},
    {"%r = reshape %is : tile<2x4 x u32>", "one element type"},
    {"%r = permute %fs order=[1, 1] : tile<8x8 x f32>", "each axis once"},
    {"%r = permute %fs order=[1, 0] : tile<4x8 x f32>", "in that order"},
    {"%r = join %i, %i : tile<2 x i32>", "two tiles"},
    {"%r, %s = split %fs : tile<4 x f32>, tile<4 x f32>", "last axis of 2"},
    {"%r = cast %i : i1", "other than i1"},
    {"%r = cast %e : bf16", "opposite fp8"},
    {"%r = cast %f toward_zero=1 : f8e4", "to truncate"},
    {"%r = bitcast %p : u64", "valid"},
    {"%r = bitcast %f : i16", "one width"},
    {"%r = hint %fs multiple_of=[16]", "for each axis"},
    {"%r = load %p, %m, %f : f32", "valid"},
    {"%r = load %p : f16", "signature"},
    {"store %p, %f, %i", "signature"},
    {R"(%r = atomic %p, %f kind="min" order="relaxed" scope="gpu" : f32)", "integers"},
    {R"(%r = atomic %p, %f kind="load" order="release" scope="gpu" : f32)", "an order that a load can have"},
    {R"(%r = atomic %p, %f kind="store" order="acq_rel" scope="gpu" : f32)", "an order that a store can have"},
    {"%r = slice %fs axis=1 start=7 step=-2 : tile<4x4 x f32>", "valid"},
    {"%r = slice %fs axis=1 start=7 step=1 : tile<4x8 x f32>", "valid"},
    {"%r = slice %fs axis=1 start=8 step=1 : tile<4x1 x f32>", "a start within its operand"},
    {"%r = slice %fs axis=1 start=1 step=-1 : tile<4x3 x f32>", "not negative"},
    {"%r = slice %fs axis=1 start=0 step=2 : tile<4x5 x f32>", "go round less than once"},
    {"%r = slice %fs axis=1 start=0 step=1 : tile<3x5 x f32>", "differs only along its axis"},
    {"%r = concat %fs, %sq axis=0 : tile<12x8 x f32>", "valid"},
    {"%r = concat %fs, %sq axis=1 : tile<4x16 x f32>", "differ only along its axis"},
    {"%r = concat %fs, %sq axis=0 : tile<16x8 x f32>", "as long as both"},
    {"%r = dot %fs, %sq, %fs : tile<4x8 x f32>", "valid"},
    {"%r = dot %fs, %fs, %fs : tile<4x8 x f32>", "shapes"},
    {"%r = dot %is, %is, %is : tile<8 x i32>", "operands of one kind"},
    {"%r = gather %fs, %is axis=0 : tile<8 x f32>", "source's rank"},
    {"%r = histogram %fs : tile<8 x i32>", "i32 tiles"},
    {"%r = reduce %is axis=0 : i32", "1 regions"},
    {"%r = reduce %is axis=0 : i32 (%a: i32) {\nyield %a\n}", "must be (i32, i32), not (i32)"},
    {"%r = scan %is axis=0 : i32 (%a: i32, %b: i32) {\nyield %a\n}", "results that match"},
    {"%r = reduce %is axis=0 : i32 (%a: i32, %b: i32) {\nbarrier\nyield %a\n}", "'barrier' may not stand"},
    {"%r = if %m : i32 {\nyield %i\n} else {\nyield %f\n}", "yielded values of 'if'"},
    {"if %i {\nyield\n} else {\nyield\n}", "scalar i1"},
    {"if %m {\nyield\n} else {\n}", "end in a yield"},
    {"for %i, %i, %f (%k: i32) {\nyield\n}", "one integer type"},
    {"%r = for %i, %i, %i, %f (%k: i32, %a: f32) {\nyield\n}", "must be (f32), not ()"},
    {"%r = while %i (%a: i32) {\nyield %a\n} (%b: i32) {\nyield %b\n}", "must be (i1), not (i32)"},
    {"%l = cast %i : i64\n%r = descriptor_load %p, %i, %l, %i pad_nan=1 tf32=1 : tile<8 x f32>", "valid"},
    {"%r = descriptor_load : tile<8 x f32>", "a base and one result"},
    {"%r = descriptor_load %i : tile<8 x f32>", "a scalar pointer"},
    {"%r = descriptor_load %p : f32", "rank 1 to 5"},
    {"%r = descriptor_load %p, %i, %i : tile<8 x f32>", "an offset for each axis"},
    {"%r = descriptor_load %p, %i, %i, %i : tile<8 x f32>", "i64 strides"},
    {"%l = cast %i : i64\n%r = descriptor_load %p, %i, %l, %i : tile<8 x f16>", "the array's type"},
    {"%l = cast %i : i64\n%r = descriptor_load %q, %i, %l, %i pad_nan=1 : tile<8 x i8>", "floats, to pad"},
    {"%l = cast %i : i64\n%r = descriptor_load %q, %i, %l, %i tf32=1 : tile<8 x i8>", "f32, to round"},
    {"%l = cast %i : i64\ndescriptor_store %q, %sq, %i, %i, %l, %l, %is, %i", "valid"},
    {"%l = cast %i : i64\ndescriptor_store %p, %fs, %i, %i, %l, %l, %is, %i", "a number for each row"},
    {"%l = cast %i : i64\ndescriptor_atomic %p, %sq, %i, %i, %l, %l, %is, %i kind=\"add\"", "scalar i32 offsets"},
    {"%l = cast %i : i64\ndescriptor_atomic %p, %is, %i, %l, %i kind=\"xor\"", "other elements for this kind"},
    {"%l = cast %i : i64\ndescriptor_atomic %q, %is, %i, %l, %i kind=\"add\"", "other elements for this kind"},
    {"descriptor_store %p", "a base, a value and no result"},
    {"yield", "the last op"},
    {"%b = alloc offset=16 : buffer<2 of 8 x i32>\n%r = read_shared %b : tile<8 x i32>", "valid"},
    {"%b = alloc : buffer<2 of 8 x i32>\n%r = abs %b", "not buffers"},
    {"%b = alloc offset=-16 : buffer<2 of 8 x i32>", "must be from 0 to"},
    {"%r = load %p read_only=0 : f32", "must be 1, not 0"},
    {"%r = round %f mode=\"even, zero\"", "must be one of"},
    {"%b = alloc : buffer<2 of 8 x i32>\n%s = slot %b, %i : buffer<1 of 8 x f32>", "one slot of that buffer"},
    {"%b = alloc : buffer<2 of 8 x i32>\n%c = alloc : buffer<3 of 8 x i32>\nring_wait %b, %c", "as many slots"},
    {"%r = dot_async %fs, %sq, %fs : tile<4x8 x f32>", "a buffer of one slot"},
    {"roles {\nyield\n}", "2 regions"},
    {"%r = read_shared %is : tile<8 x i32>", "a buffer"},
    {"%r = convert %is : tile<8 x i32 {lanes [1, 2, 4, 0, 0]}>", "has no layout"},
};

TEST(Verify, RefusesMoreElementsThanALayoutCanIndex) {
  const std::unique_ptr<Function> function = withOps("");
  function->body().first()->result()->type.shape = {65536, 65536};
  EXPECT_NE(verdictOn(*function).find("too many elements"), std::string::npos);
}

TEST(Verify, NamesTheBrokenRule) {
  for (const auto& [ops, wanted] : kRows) {
    const std::string verdict = verdictOn(*withOps(ops));
    EXPECT_NE(verdict.find(wanted), std::string::npos) << ops << "\n" << verdict;
  }
}

TEST(Verify, ChecksScaledDots) {
  constexpr Row kDots[] = {
      {R"(%a, %b, %s, %fs a_format="e4m3" a_group=16 b_format="e2m1" : tile<4x8 x f32>)", "valid"},
      {R"(%a, %b a_format="e4m3" b_format="e2m1" b_packed_n=1 : tile<4x16 x f32>)", "shapes that decode"},
      {R"(%a, %b a_format="e5m2" b_format="e2m1" : tile<4x8 x f32>)", "sides that hold their formats"},
      {R"(%a, %b a_format="e4m3" a_group=16 b_format="e2m1" : tile<4x8 x f32>)", "3 operands"},
      {R"(%a, %b, %s a_format="e4m3" a_group=32 b_format="e2m1" : tile<4x8 x f32>)", "scale for each group"},
      {R"(%a, %b, %s a_format="e4m3" a_group=20 b_format="e2m1" : tile<4x8 x f32>)", "groups of 16 or 32"},
      {R"(%a, %b, %s a_format="e4m3" b_format="e2m1" b_group=16 : tile<4x8 x f32>)", "scale for each group"},
      {R"(%a, %b, %sq a_format="e4m3" b_format="e2m1" : tile<4x8 x f32>)", "like its accumulator"},
      {R"(%a, %b a_format="e4m3" b_format="e2m1" : tile<4x8 x bf16>)", "an f32 result"},
      {R"(%e, %e a_format="e4m3" b_format="e4m3" : f32)", "of 2 or more"},
  };
  for (const auto& [rest, wanted] : kDots) {
    const std::string verdict = verdictOn(*withOps(format(R"(%a = splat %e : tile<4x32 x f8e4>
      %s = splat %e : tile<4x2 x f8e4>
      %byte = cast %i : u8
      %b = splat %byte : tile<16x8 x u8>
      %r = dot_scaled $0)",
                                                          rest)));
    EXPECT_NE(verdict.find(wanted), std::string::npos) << rest << "\n" << verdict;
  }
}

TEST(Verify, ChecksLayouts) {
  const auto verdict = [](std::string_view lanes) {
    return verdictOn(*parse(format(R"(func @f() {
      %a = arange start=0 : tile<4 x i32 {lanes [1, 2, 0, 0, 0]}>
      %b = abs %a : tile<4 x i32 {lanes [$0]}>
      yield
    })",
                                   lanes),
                            "f.sched"));
  };
  EXPECT_EQ(verdict("1, 2, 0, 0, 0"), "valid");
  EXPECT_TRUE(verdict("2, 1, 0, 0, 0").starts_with("'abs' needs values of one layout"));
  EXPECT_TRUE(verdict("1, 1, 0, 0, 0").ends_with("does not suit it"));
}

TEST(Verify, ChecksDominance) {
  const auto function = withOps("if %m {\n%a = abs %i\nyield\n} else {\nyield\n}\n%b = abs %i");
  Op& user = *function->body().yield().previous();
  for (Value* unseen : {user.previous()->region().first()->result(), user.result()}) {
    user.setOperand(0, unseen);
    EXPECT_TRUE(verdictOn(*function).starts_with("operand 0 of 'abs' is not defined before it"));
  }
}

}  // namespace
}  // namespace tegula
