#include "compile/interrupts.h"

#include <chrono>

namespace tegula {
namespace {

// A check may have to wait for a lock, such as Python's.
constexpr auto kInterval = std::chrono::milliseconds(50);

void (*interruptCheck)() = nullptr;

}  // namespace

void setInterruptCheck(void (*check)()) { interruptCheck = check; }

void pollInterrupts() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point due;
  if (!interruptCheck || Clock::now() < due) return;
  interruptCheck();
  due = Clock::now() + kInterval;
}

}  // namespace tegula
