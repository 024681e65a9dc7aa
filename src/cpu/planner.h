// Turns ops into steps, and finds each buffer a place in the arena from the time that it lives.
#pragma once

#include "cpu/plan.h"
#include "ir/ir.h"

namespace tegula::cpu {

inline size_t bytesOf(const Type& type) { return size_t(type.size()) * type.elementBytes(); }

// A buffer lives from the start of the op that makes it to the end of the last op that asks for it. So a step's results
// and scratch never overlap its operands.
class Planner {
 public:
  static Plan plan(const Function& function);

  Buffer use(const Value* value);
  Buffers use(std::span<Value* const> values);
  Buffer define(const Value* value);
  Buffers define(std::span<Value* const> values);
  Buffer scratch(size_t bytes);

  // A value whose buffer has no storage, and is bound as the program runs.
  Buffer defineBound(const Value* value);
  // A value that shares another's bytes.
  void alias(const Value* value, Buffer buffer);

  // Plans the block's ops. `finish` plans the yield, and may return no step.
  Steps block(const Block& block, const std::function<Step(const Op& yield)>& finish);

  void noteWaiting() { plan_.mayWait = true; }

 private:
  struct Lifetime {
    size_t bytes;
    int first, last;
    bool isShared;  // computed by the prologue, and never reused
  };

  explicit Planner(const Function& function) : buffers_(function.valueCount()) {}

  bool belongsInPrologue(const Op& op) const;
  void planOp(const Op& op, Steps& steps);
  void placeBuffers();

  Plan plan_;
  Buffers buffers_;  // by the value's id
  std::vector<Lifetime> lifetimes_;
  Buffers requests_;  // every buffer that was made or asked for, in order
  int clock_ = 0, opStart_ = 0;
  bool inPrologue_ = true;
  size_t sharedBytes_ = 0;
};

}  // namespace tegula::cpu
