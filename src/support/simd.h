// Compiles a plain loop twice, for any processor and for those with AVX2, and chooses at run time.
#pragma once

#include <cstdlib>

namespace tegula {

#if defined(__x86_64__)

#define TEGULA_AVX2 [[gnu::target("avx2,fma,f16c"), gnu::flatten]]

// Every processor with AVX2 and FMA also has F16C. Setting TEGULA_NO_AVX2 puts the portable loops to the test.
inline bool hasAvx2() {
  static const bool has =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && std::getenv("TEGULA_NO_AVX2") == nullptr;
  return has;
}

template <auto function, class... Arguments>
TEGULA_AVX2 auto withAvx2(Arguments... arguments) {
  return function(arguments...);
}

template <auto function, class Result, class... Arguments>
auto chooseVersion(Result (*portable)(Arguments...)) {
  return hasAvx2() ? &withAvx2<function, Arguments...> : portable;
}

template <auto function>
auto fastest() {
  return chooseVersion<function>(function);
}

#else

template <auto function>
auto fastest() {
  return function;
}

#endif

}  // namespace tegula
