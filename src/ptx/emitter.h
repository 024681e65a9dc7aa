// What the emission of every op needs: the stream, each value's registers, and the thread's place in a layout.
#pragma once

#include "ir/ir.h"
#include "launch/plan.h"
#include "layout/shared_access.h"
#include "ptx/elements.h"
#include "ptx/integers.h"
#include "target/target.h"

namespace tegula::ptx {

inline constexpr const char* kSharedSymbol = "__tegula_shared";

// A thread's part of a tile, by register number. A scalar has one register, and a buffer its address.
using Tile = Regs;

class Emitter {
 public:
  Emitter(const Function& function, const Target& target, const LaunchPlan& plan);

  const Target& target;
  const LaunchPlan& plan;
  int threads;  // of the role that is being emitted
  const bool failsWithoutCall;
  const bool remapsPrograms;  // so that a block's number is not its program's
  Writer ptx;
  Packer packer{ptx};
  std::vector<std::string> declarations;             // before the entry
  std::unordered_map<const Value*, Regs> variables;  // by the result of a loop, a branch or a ring
  std::unordered_map<const Block*, bool> hoistsDescriptors;
  Regs marked;  // the ends of the ranges that have been read and written: see gates.cpp
  std::unordered_map<const Op*, Reg> remainsIf;  // of an op that has been emitted already for some paths
  int divergentRegions;  // around the current op: those that run once for each element, or see their thread

  const Tile& operator[](const Value* value) const { return tiles_[value->id()]; }
  Reg scalar(const Value* value) const { return (*this)[value][0]; }
  void bind(const Value* value, Tile tile) { tiles_[value->id()] = std::move(tile); }

  // Every thread holds a copy of a scalar.
  const Layout& layoutOf(const Value* value) const { return value->type.layout ? *value->type.layout : scalarLayout_; }
  Transfer sharedWrite() const { return target.hasStoreMatrix ? Transfer::Write : Transfer::WriteWithoutMatrices; }

  // Emits all but the yield, and returns what that yields.
  std::vector<Tile> emitBlock(const Block& block);
  // Runs a region of scalars on one element.
  Regs call(const Block& region, const Regs& arguments);

  void declare(const std::string& declaration);
  void barrier() { ptx.effect(barrierId_ == 0 ? "bar.sync 0;" : "bar.sync $0, $1;", barrierId_, threads); }

  // From here on, the block is these warps, which have a barrier of their own.
  void enterRole(int firstWarp, int warps, int barrierId);

  Reg threadId();
  Reg warpId() const { return warpId_; }
  Reg warpInBlock() const { return warpInBlock_; }
  // True in one lane of the warp, the same each time. It may first wait for the other lanes' accesses to memory.
  Reg elect(bool afterAllLanes = false);
  // The XOR of the bases that the bits of a number choose, and of those that the thread's number does.
  Reg linear(Reg number, const Bases& bases);
  Reg threadPart(const Bases& bases);
  // The same for warps' bases alone, in a way that tells the assembler that all lanes agree.
  Reg warpPart(const Bases& bases);
  Reg threadBit(int bit);
  Reg isOwner(const Layout& layout);
  // Along `axis`, for each of the thread's registers.
  Tile coordinates(const Layout& layout, const Shape& shape, int axis);

  Reg sharedAddress(int64_t offset);
  Reg scratchOf(const Op& op) { return sharedAddress(op.get(attr::scratch)[0]); }

  // `mode` is "idx" or "bfly". All lanes must be active.
  Reg shuffle(std::string_view mode, Reg value, Reg lane);

 private:
  std::vector<Tile> tiles_;  // by value id
  Layout scalarLayout_;
  Reg warpInBlock_, warpId_;
  int firstWarp_ = 0, barrierId_ = 0;
};

// The index of the first element of each group of a thread's registers, where a group spans the bits `within`.
Bases groupStarts(const Layout& layout, const Bases& within);
// The registers of the group that starts at `start`, in the order of `within`.
Regs groupAt(const Tile& tile, const Layout& layout, uint32_t start, const Bases& within);
void setGroup(Tile& tile, const Layout& layout, uint32_t start, const Bases& within, const Regs& group);

}  // namespace tegula::ptx
