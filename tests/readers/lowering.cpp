// Tile IR that the verifier accepts either becomes a program for the host and PTX, or is refused.
#include <algorithm>
#include <cstdint>

#include "compile/compile.h"
#include "cpu/cpu.h"
#include "ir/text.h"
#include "ir/verify.h"

using namespace tegula;

namespace {

constexpr int64_t kMostElements = 1 << 14;  // larger tiles only take longer

bool isSmall(const Function& function) {
  for (const Op* op : function.walk()) {
    const auto isLarge = [](const Value* x) { return x->type.size() > kMostElements; };
    if (op->is(Opcode::Libdevice) || std::ranges::any_of(op->results(), isLarge)) return false;
  }
  return true;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chooses the name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    const auto function = parse(std::string_view(reinterpret_cast<const char*>(data), size), "edit", false);
    verify(*function);
    requireUnscheduled(*function);
    if (!isSmall(*function)) return 0;
    if (!cpu::needsSimulator(*function)) cpu::Program{*function};
    lowerForGpu(*function, targetNamed(size % 2 == 0 ? "sm_90" : "sm_80"), {});
    optimize(*function, {});
  } catch (const UserError&) {
    return 0;
  }
  return 0;
}
