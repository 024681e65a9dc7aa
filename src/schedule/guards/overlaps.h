// Decides whether two accesses may touch the same memory.
//
// Any two arguments may overlap, as `h[:-1]` and `h[1:]` do. So one access passes another only under a guard, which
// holds if the launch touches ranges of the two arguments that lie apart, or if they point into different storages.
// A launch that fails it runs code that keeps the accesses through those two arguments in order.
#pragma once

#include <map>
#include <set>

#include "analysis/effects.h"
#include "schedule/guards/footprint.h"

namespace tegula {

class Overlaps {
 public:
  using ChoiceTest = std::function<bool(const std::string&)>;

  // The ops that it is asked about have their origins in `tile`.
  Overlaps(const Function& tile, ChoiceTest allows);

  // Whether a guard can keep the two apart. It cannot if they go through one argument, or one that is not known.
  bool canSeparate(const Op& a, const Op& b) const;

  // Asks for that guard, if there can be one.
  bool separate(const Op& a, const Op& b);

  // The same two, for an access and all the writes of the kernel.
  bool canSeparateFromWrites(const Op& access) const;
  bool separateFromWrites(const Op& access);

  // Whether the guard can tell all that goes through the access's arguments by ranges alone, which is quickest.
  bool hasRange(const Op& access);

  // As Footprints::keepsElements. It is proved or else, if `plan` is not null, guarded there.
  bool keepsElements(const Op& access, const Op* loop, bool isMasked, LaunchPlan* plan);

  const Op& originalOf(const Op& op) const { return *ops_[op.origin - 1]; }

  // The numbers of the parameters that it may go through. Empty if it may touch anything.
  std::span<const int> parametersOf(const Op& access) const;

  // Adds the guards that `separate` has asked for.
  void addGuards(LaunchPlan& plan);
  size_t guardCount() const { return separated_.size(); }

 private:
  // The bytes that go through a parameter, which holds where `proviso`, if there is one, is not negative.
  struct Range {
    int bytes;
    std::optional<int> proviso;
  };

  bool canSeparate(std::span<const int> a, std::span<const int> b) const;
  bool separate(std::span<const int> a, std::span<const int> b);
  std::span<const int> parametersAt(int origin) const;
  std::span<const int> writtenParameters() const;
  const Footprints& footprints();
  std::optional<Range> rangeOf(int parameter, LaunchPlan& plan);

  const Function& tile_;
  const std::vector<Op*> ops_;
  const PointerRoots roots_;
  const ChoiceTest allows_;
  std::optional<Footprints> footprints_;
  std::set<std::pair<int, int>> separated_;
  std::map<int, bool> hasRange_;  // by parameter
  mutable std::optional<std::vector<int>> written_;
  mutable std::map<int, bool> isFar_;  // by origin
};

}  // namespace tegula
