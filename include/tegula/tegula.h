// Tegula for C++20: write a kernel or load its IR, and launch it on cpu, sim or cuda. docs/cpp.md is the guide.
//
//   namespace tl = tegula::language;
//
//   tegula::Kernel scale("scale", {"X", "n", "factor"}, [](auto X, auto n, auto factor) {
//     auto i = tl::program_id(0) * 1024 + tl::arange(0, 1024);
//     tl::store(X + i, tl::load(X + i, i < n) * factor, i < n);
//   });
//
//   std::vector<float> x(5000, 1);
//   scale.launch({tegula::cdiv(x.size(), 1024)}, x, x.size(), 2.0f);
#pragma once

#include "tegula/kernel.h"
#include "tegula/language.h"

namespace tegula {
using namespace v1;  // the version of the binary interface
}
