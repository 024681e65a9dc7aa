#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <thread>

#include "harness.h"

namespace tegula::cpu {
namespace {

constexpr std::string_view kCount = R"(func @count(%total: *i32) {
  %one = const 1 : i32
  %old = atomic %total, %one kind="add" order="relaxed" scope="gpu" : i32
  yield
})";

// Each program arrives, and waits until `expected` have.
constexpr std::string_view kMeet = R"(func @meet(%arrived: *i32, %expected: i32) {
  %one = const 1 : i32
  %old = atomic %arrived, %one kind="add" order="acq_rel" scope="gpu" : i32
  while {
    %seen = load %arrived volatile=1 : i32
    %waits = lt %seen, %expected
    yield %waits
  } {
    yield
  }
  yield
})";

int32_t countPrograms(Grid grid) {
  std::vector<int32_t> total(1);
  Call(kCount).array("total", total).run(grid, {.threads = 4});
  return total[0];
}

TEST(Launch, EveryProgramRunsOnce) {
  EXPECT_EQ(countPrograms({1001, 37, 11}), 1001 * 37 * 11);
  EXPECT_EQ(countPrograms({5, 0, 1}), 0);
}

TEST(Launch, ThreadsStillWorkAfterAFork) {
  countPrograms({100000, 1, 1});
  const pid_t child = fork();
  if (child == 0) _exit(countPrograms({100000, 1, 1}) == 100000 ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Launch, MoreProgramsThanThreadsCanWaitForEachOther) {
  std::vector<int32_t> arrived(1);
  Call(kMeet).array("arrived", arrived).word(24).run({24, 1, 1}, {.threads = 1});
  EXPECT_EQ(arrived[0], 24);
}

struct Interrupt {};

Options interruptingAfter(int polls) {
  return {.threads = 3, .poll = [polls, caller = std::this_thread::get_id()]() mutable {
            EXPECT_EQ(std::this_thread::get_id(), caller);
            if (--polls == 0) throw Interrupt();
          }};
}

TEST(Launch, PollingStopsADeadlockAnEndlessLoopAndAHugeGrid) {
  std::vector<int32_t> counter(1);
  EXPECT_THROW(Call(kMeet).array("arrived", counter).word(5).run({4, 1, 1}, interruptingAfter(3)), Interrupt);
  EXPECT_THROW(Call(kCount).array("total", counter).run({0x7FFFFFFF, 65535, 65535}, interruptingAfter(3)), Interrupt);

  // Program 0 ends, which leaves the caller's thread with nothing but polling to do.
  Call endless(R"(func @endless(%few: i64) {
    %id = program_id axis=0 : i32
    %wide = cast %id : i64
    %zero = const 0 : i64
    %one = const 1 : i64
    %most = const 9223372036854775807 : i64
    %first = eq %wide, %zero
    %stop = select %first, %few, %most
    for %zero, %stop, %one (%i: i64) {
      yield
    }
    yield
  })");
  EXPECT_THROW(endless.word(2000000).run({2, 1, 1}, interruptingAfter(5)), Interrupt);
}

TEST(Launch, TheCallersRoundingModeIsIgnoredAndKept) {
  std::vector<float> x{1};
  Call call(R"(func @f(%x: *f32) {
    %a = load %x : f32
    %tiny = const 1e-20 : f32
    %sum = add %a, %tiny
    store %x, %sum
    yield
  })");
  std::fesetround(FE_UPWARD);
  call.array("x", x).run();
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(x[0], 1);
}

TEST(Launch, RefusesTheWrongNumberOfArguments) { EXPECT_THROW(Call(kCount).run(), UserError); }

}  // namespace
}  // namespace tegula::cpu
