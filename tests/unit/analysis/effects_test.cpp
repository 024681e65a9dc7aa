#include "analysis/effects.h"

#include <gtest/gtest.h>

#include "ir/text.h"

namespace tegula {
namespace {

// For a load after `ops` through %r: whether it may share with each parameter.
std::string sharing(std::string_view ops) {
  const auto function =
      parse(format("func @f(%a: *i64, %b: *i64, %c: *i64, %n: i64, %m: i1) {\n$0\n%x = load %r : i64\nyield\n}", ops),
            "f.tile");
  const PointerRoots roots(*function);
  std::string names;
  for (int i = 0; i < 3; ++i) {
    const Value* parameter = function->parameters()[i];
    if (roots.mayShareArgument(pointerOf(*function->body().yield().previous()), parameter)) names += parameter->name;
  }
  return names;
}

TEST(PointerRoots, FollowsDerivedPointers) {
  EXPECT_EQ(sharing("%r = addptr %b, %n"), "b");
  EXPECT_EQ(sharing("%s = bitcast %c : *i8\n%r = bitcast %s : *i64"), "c");
  EXPECT_EQ(sharing("%r = select %m, %a, %c"), "ac");
  EXPECT_EQ(sharing("%r = if %m : *i64 {\nyield %a\n} else {\nyield %b\n}"), "ab");
}

TEST(PointerRoots, FollowsSwapsInALoop) {
  EXPECT_EQ(sharing("%r, %s = for %n, %n, %n, %a, %b (%i: i64, %x: *i64, %y: *i64) {\nyield %y, %x\n}"), "ab");
}

TEST(PointerRoots, APointerFromAnIntegerMayBeAnything) {
  EXPECT_EQ(sharing("%s = bitcast %n : *i64\n%r = addptr %s, %n"), "abc");
}

}  // namespace
}  // namespace tegula
