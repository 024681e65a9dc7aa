// Launches by plan. tests/sim covers the instructions and the reports.
#include <gtest/gtest.h>

#include <numeric>
#include <thread>

#include "sim/sim.h"
#include "support/error.h"

namespace tegula::sim {
namespace {

// Each block copies the row of its number, and then reports the grids.
constexpr std::string_view kPtx = R"(
.version 8.0
.target sm_90a
.address_size 64
.extern .shared .align 128 .b8 tile[];
.entry rows(.param .u64 in, .param .u64 out, .param .u16 count, .param .align 64 .b8 map[128],
            .param .u32 gridX, .param .u32 gridY, .param .u32 gridZ) {
  .reg .pred done;
  .reg .b32 %r<5>;
  .reg .b64 at;
  mov.u32 %r0, %ctaid.x;
  mov.b64 at, map;
  cvta.param.u64 at, at;
  mbarrier.init.shared.b64 [tile+128], 1;
  mbarrier.arrive.expect_tx.shared.b64 _, [tile+128], 16;
  cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [at, {0, %r0}], [tile+128];
spin:
  mbarrier.try_wait.parity.shared.b64 done, [tile+128], 0;
  @!done bra spin;
  ld.param.u64 at, [out];
  mad.wide.u32 at, %r0, 16, at;
  ld.shared.b32 %r1, [tile+4];
  mov.u32 %r2, %nctaid.x;
  ld.param.u32 %r3, [gridX];
  ld.param.u32 %r4, [gridY];
  st.global.v4.b32 [at], {%r1, %r2, %r3, %r4};
})";

using Words = std::array<uint32_t, 16>;

HostStorage storageOf(const char* name, Words& words) {
  const auto begin = reinterpret_cast<uintptr_t>(words.data());
  return {name, begin, begin, begin + sizeof words, sizeof words[0]};
}

Words runRows(const Module& module, Grid grid, uint64_t rows, Options options) {
  const LaunchPlan plan{
      .entry = "rows",
      .parameters = {{"in", 8}, {"out", 8}, {"count", 2}},
      .threads = 1,
      .sharedBytes = 136,
      .maps = {{.parameter = 0, .elementBytes = 4, .extents = {0, 1}, .strides = {2}, .box = {4, 1}}},
      .residentBlocks = 2,
      .terms = {{Term::Kind::Range, 4, 4}, {Term::Kind::Argument, 2}, {Term::Kind::Range, 16, 16}},
  };
  alignas(16) Words in = {}, out = {};
  std::iota(in.begin(), in.end(), 100);
  const std::array memory = {storageOf("in", in), storageOf("out", out)};
  module.run(plan, grid, std::array<uint64_t, 3>{memory[0].pointer, memory[1].pointer, rows}, memory, options);
  return out;
}

TEST(Plan, EncodesMapsAndPassesTheGridToAPersistentKernel) {
  const Words expected = {101, 4, 5, 7, 105, 4, 5, 7, 109, 4, 5, 7, 0, 4, 5, 7};
  EXPECT_EQ(runRows(Module(kPtx), {5, 7, 1}, 3, {.multiprocessors = 2}), expected);
}

TEST(Plan, LaunchesNoMoreBlocksThanPrograms) {
  EXPECT_EQ(runRows(Module(kPtx), {1, 2, 1}, 4, {}), (Words{101, 2, 1, 2, 105, 2, 1, 2}));
  EXPECT_EQ(runRows(Module(kPtx), {0, 2, 1}, 4, {}), Words{});
}

TEST(Plan, FaultsAreExecutionErrors) {
  try {
    runRows(Module(kPtx), {5, 1, 1}, 1000, {});
    FAIL() << "no report";
  } catch (const UserError& error) {
    EXPECT_EQ(error.kind(), ErrorKind::Execution);
    EXPECT_NE(error.message().find("out-of-bounds"), std::string::npos) << error.what();
  }
}

TEST(Module, RunsOnSeveralThreadsAtOnce) {
  const Module module(kPtx);
  const Words expected = runRows(module, {4, 1, 1}, 4, {});
  const auto repeat = [&] {
    for (uint64_t seed = 0; seed < 200; ++seed) EXPECT_EQ(runRows(module, {4, 1, 1}, 4, {.seed = seed}), expected);
  };
  std::thread other(repeat);
  repeat();
  other.join();
}

}  // namespace
}  // namespace tegula::sim
