// What it takes for two blocks of a persistent kernel to share a copy.
#pragma once

#include "ir/ir.h"
#include "launch/plan.h"

namespace tegula {

// Each block of a pair sends half of a copy's boxes, so a single one must be cut in two.
bool isOneBox(const Op& copy, const LaunchPlan& plan);

// One role's loop over its programs.
class ProgramLoop {
 public:
  // How a program comes by the coordinates of a copy.
  struct Recipe {
    Op* holder;              // the op of the loop's body that holds the copy
    Values inputs;           // that it takes from the program for them
    std::vector<Op*> slice;  // the ops of the body that compute those
  };

  explicit ProgramLoop(const Block& role);

  Op& loop() const { return *loop_; }

  // Whether every program runs the op equally often, in a loop.
  bool runsAlike(const Op& op) const;

  Recipe recipeOf(Op& copy) const;

  // Whether a program can tell, before the copy's loop, that another has the same coordinates.
  bool canCompare(Op& copy) const;

 private:
  bool dependsOnProgram(Value* value) const;
  Values inputsOf(const Values& values, const Op& holder) const;

  Op* loop_ = nullptr;
};

}  // namespace tegula
