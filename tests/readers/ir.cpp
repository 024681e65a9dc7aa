// Any text, as `.tile` or as `.sched`, is either refused at a line or read as a function that survives printing.
#include <cstdint>

#include "ir/text.h"
#include "ir/verify.h"
#include "support/error.h"

using namespace tegula;

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chooses the name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  std::unique_ptr<Function> function;
  try {
    verify(*parse(text, "edit", false));
    function = parse(text, "edit");
  } catch (const UserError& error) {
    TEGULA_CHECK(error.loc() && error.loc()->line > 0);
    return 0;
  }
  const std::string printed = print(*function, false);
  function = parse(printed, "printed");
  verify(*function);
  TEGULA_CHECK(print(*function, false) == printed);
  return 0;
}
