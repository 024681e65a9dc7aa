// What the language's own tests, in tests/kernels, cannot reach.
#include <cmath>
#include <numeric>

#include "harness.h"

namespace tegula::cpu {
namespace {

// The lines that make %name point at the first elements of %array, in the given shape.
std::string pointers(std::string_view name, std::string_view array, int size, std::string_view shape,
                     std::string_view dtype = "i32") {
  return format(R"(
    %$0_index = arange start=0 : tile<$2 x i32>
    %$0_base = splat %$1 : tile<$2 x *$4>
    %$0_flat = addptr %$0_base, %$0_index
    %$0 = reshape %$0_flat : tile<$3 x *$4>
  )",
                name, array, size, shape, dtype);
}

std::vector<int32_t> counting(size_t count) {
  std::vector<int32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 1);
  return numbers;
}

TEST(Ops, ReductionsAndScansTakeAnyExtent) {
  for (const int n : {1, 3, 7, 300, 1001}) {
    std::vector<int32_t> x = counting(3 * n), sums(3);
    Call(format(R"(func @f(%x: *i32, %sums: *i32) { $0 $1
           %tile = load %p : tile<3x$2 x i32>
           %sum = reduce %tile axis=1 : tile<3 x i32> (%a: i32, %b: i32) {
             %c = add %b, %a
             yield %c
           }
           %scan = scan %tile axis=1 reverse=1 : tile<3x$2 x i32> (%d: i32, %e: i32) {
             %f = add %d, %e
             yield %f
           }
           store %p, %scan
           store %q, %sum
           yield
         })",
                pointers("p", "x", 3 * n, format("3x$0", n)), pointers("q", "sums", 3, "3"), n))
        .array("x", x)
        .array("sums", sums)
        .run();
    for (int row = 0; row < 3; ++row) {
      int32_t suffix = 0;
      for (int i = (row + 1) * n - 1; i >= row * n; --i) ASSERT_EQ(x[i], suffix += i + 1) << n;
      EXPECT_EQ(sums[row], suffix);
    }
  }
}

TEST(Ops, ARegionSeesScalarsFromOutside) {
  std::vector<int32_t> x = counting(600);
  Call(format(R"(func @f(%x: *i32, %limit: i32) { $0
         %tile = load %p : tile<600 x i32>
         %mapped = map %tile : tile<600 x i32> (%a: i32) {
           %low = lt %a, %limit
           %r = if %low : i32 {
             %programs = num_programs axis=0 : i32
             %b = sub %programs, %a
             yield %b
           } else {
             yield %limit
           }
           yield %r
         }
         store %p, %mapped
         yield
       })",
              pointers("p", "x", 600, "600")))
      .array("x", x)
      .word(400)
      .run();
  for (int i = 0; i < 600; ++i) ASSERT_EQ(x[i], i + 1 < 400 ? -i : 400);
}

TEST(Ops, ADotIsAChainOfFusedMultiplyAddsOfAnySize) {
  constexpr int m = 7, n = 19, k = 5;
  std::vector<float> x(m * n), out(m * n);
  for (size_t i = 0; i < x.size(); ++i) x[i] = std::sin(float(i));
  Call(format(R"(func @f(%x: *f32, %out: *f32) { $0 $1 $2 $3
         %a = load %pa : tile<7x5 x f32>
         %b = load %pb : tile<5x19 x f32>
         %c = load %pc : tile<7x19 x f32>
         %d = dot %a, %b, %c : tile<7x19 x f32>
         store %pd, %d
         yield
       })",
              pointers("pa", "x", m * k, "7x5", "f32"), pointers("pb", "x", k * n, "5x19", "f32"),
              pointers("pc", "x", m * n, "7x19", "f32"), pointers("pd", "out", m * n, "7x19", "f32")))
      .array("x", x)
      .array("out", out)
      .run();
  for (int i = 0; i < m * n; ++i) {
    float sum = x[i];
    for (int j = 0; j < k; ++j) sum = std::fma(x[i / n * k + j], x[j * n + i % n], sum);
    ASSERT_EQ(out[i], sum);
  }
}

TEST(Ops, PrintsEachElementOnce) {
  std::string output;
  Call(R"(func @f(%x: f16, %n: i8) {
    %i = arange start=-1 : tile<2 x i32>
    %row = reshape %i : tile<1x2 x i32>
    print prefix=" here"
    print %row, %x prefix=" x: "
    print %n hex=1 prefix=" n: "
    yield
  })")
      .word(0x3E00)
      .word(0x0B)
      .run({1, 1, 1}, {.print = [&](std::string_view text) { output += text; }});
  EXPECT_EQ(output,
            "pid (0, 0, 0) here\n"
            "pid (0, 0, 0) idx (0, 0) x: (operand 0) -1\n"
            "pid (0, 0, 0) idx (0, 1) x: (operand 0) 0\n"
            "pid (0, 0, 0) idx () x: (operand 1) 1.500000\n"
            "pid (0, 0, 0) idx () n: 0x0b\n");
}

std::string withLibdevice(std::string_view symbol) {
  return format(R"(func @f(%x: *f32, %n: i32) {
    %a = load %x : f32
    %b = libdevice %a, %n symbol="$0" : f32
    store %x, %b
    yield
  })",
                symbol);
}

TEST(Ops, TheHostStandsInForCommonLibdeviceFunctions) {
  EXPECT_FALSE(needsSimulator(*parsed(withLibdevice("__nv_ldexpf"))));
  std::vector<float> x{3};
  Call(withLibdevice("__nv_ldexpf")).array("x", x).word(uint32_t(-2)).run();
  EXPECT_EQ(x[0], 0.75);
}

TEST(Ops, OtherFunctionsAndInlinePtxNeedTheSimulator) {
  const auto unknown = parsed(withLibdevice("__nv_ldex"));
  const auto ptx = parsed(R"(func @f() {
    %lane = asm text="mov.u32 $0, %laneid;" constraints="=r" pack=1 : i32
    yield
  })");
  for (const Function* function : {unknown.get(), ptx.get()}) {
    EXPECT_TRUE(needsSimulator(*function));
    EXPECT_THROW(Program{*function}, UserError);
  }
}

TEST(Ops, AGathersIndexMayBeSmallerThanItsSource) {
  std::vector<int32_t> x = counting(12), index{2, 0, 1, 1}, out(4);
  Call(format(R"(func @f(%x: *i32, %index: *i32, %out: *i32) { $0 $1 $2
         %source = load %p : tile<3x4 x i32>
         %rows = load %q : tile<2x2 x i32>
         %picked = gather %source, %rows axis=0 : tile<2x2 x i32>
         store %r, %picked
         yield
       })",
              pointers("p", "x", 12, "3x4"), pointers("q", "index", 4, "2x2"), pointers("r", "out", 4, "2x2")))
      .array("x", x)
      .array("index", index)
      .array("out", out)
      .run();
  EXPECT_EQ(out, (std::vector<int32_t>{9, 2, 5, 6}));
}

}  // namespace
}  // namespace tegula::cpu
