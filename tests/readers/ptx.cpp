// The simulator either reads a text as PTX, or refuses it as an assembler would.
#include <cstdint>

#include "sim/sim.h"
#include "support/error.h"

using namespace tegula;

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chooses the name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    const sim::Module module(std::string_view(reinterpret_cast<const char*>(data), size));
  } catch (const UserError& error) {
    TEGULA_CHECK(error.kind() == ErrorKind::Assembler);
  }
  return 0;
}
