// Instructions in which each lane computes one value from its own operands.
#pragma once

#include "sim/machine.h"

namespace tegula::sim {

struct LanewiseOperands {
  Reg result;
  std::array<Reg, 4> sources = {kSink, kSink, kSink, kSink};
};

inline LanewiseOperands takeOperands(Decoder& decoder, int sources, Type type = kB64) {
  LanewiseOperands operands{decoder.result()};
  for (int i = 0; i < sources; ++i) operands.sources[i] = decoder.source(type);
  return operands;
}

// How many values a function of one to four takes.
template <class Function, class Value = uint64_t>
inline constexpr int kArity = std::is_invocable_v<Function, Value>                 ? 1
                              : std::is_invocable_v<Function, Value, Value>        ? 2
                              : std::is_invocable_v<Function, Value, Value, Value> ? 3
                                                                                   : 4;

template <class Function>
Action lanewise(LanewiseOperands operands, Function function) {
  return act([operands, function](Warp& warp, Lanes lanes) {
    const Function f = function;  // a local copy, which the stores below cannot alias
    uint64_t* out = warp.row(operands.result);
    const auto in = [&](int index) { return warp.value(operands.sources[index]); };
    const uint64_t *a = in(0), *b = in(1), *c = in(2), *d = in(3);
    for (const int i : EachLane{lanes}) {
      if constexpr (kArity<Function> == 1) out[i] = f(a[i]);
      if constexpr (kArity<Function> == 2) out[i] = f(a[i], b[i]);
      if constexpr (kArity<Function> == 3) out[i] = f(a[i], b[i], c[i]);
      if constexpr (kArity<Function> == 4) out[i] = f(a[i], b[i], c[i], d[i]);
    }
  });
}

// Takes a result, and a source for each of the function's parameters.
template <class Function>
Action lanewise(Decoder& decoder, Type type, Function function) {
  return lanewise(takeOperands(decoder, kArity<Function>, type), function);
}

}  // namespace tegula::sim
