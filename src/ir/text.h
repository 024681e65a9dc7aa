// The IR as text, which is what the `.tile` and `.sched` files hold.
#pragma once

#include "ir/ir.h"

namespace tegula {

// With places, parsing the text gives back the same function, its places in the user's source included.
std::string print(const Function& function, bool withPlaces = true);

// Throws a UserError that points into `text`, naming it `fileName`. Ops without a place get their line in `text`, and
// without `withPlaces` all do.
std::unique_ptr<Function> parse(std::string_view text, const std::string& fileName, bool withPlaces = true);

}  // namespace tegula
