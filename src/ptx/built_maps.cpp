// Each warp builds the maps that it uses, so no warp waits for another. It keeps them in a place that it claims from a
// pool in the module's own memory. The pool has a place for each warp that can be resident, of whichever launches.
//
// TMA reads at a map's base even for a box that lies wholly outside, and a table may hold any address for a tile that
// is masked off. So the base is the pool, and two more dimensions reach from there to any pointer.
#include "ptx/built_maps.h"

#include <algorithm>
#include <bit>

#include "ir/windows.h"
#include "ptx/conditional.h"
#include "ptx/ops.h"

namespace tegula::ptx {
namespace {

constexpr int kMapBytes = 128, kFlagBytes = 4;
constexpr int kMostResidentBlocks = 32, kReservedSharedBytes = 1024;

// What a warp knows of one build_map: whether it is yet to be built, which of its rooms is in use, where the first of
// those is, and where the pool is.
enum Variable { kIsStale, kTurn, kFirstRoom, kPool };

// Null for a map that copies out.
const Value* ringOf(const Op& map) {
  return map.result()->isUsed() ? map.result()->users()[0]->optionalOperand(arg::ring) : nullptr;
}

// When a slot is acquired again, the copies into it have ended. So with a room for each slot, none is in use by the
// time that its turn comes. A warp waits for its copies out before it builds.
int roomsOf(const Op& map) { return ringOf(map) ? ringOf(map)->type.slots : 1; }

int mostResidentBlocks(const Emitter& e) {
  return std::min({kMostResidentBlocks, e.target.threadsPerMultiprocessor / e.plan.threads,
                   std::max(e.target.sharedBytesPerMultiprocessor / (e.plan.sharedBytes + kReservedSharedBytes), 1)});
}

Reg addressOfVariable(Emitter& e, const std::string& name, int64_t bytes) {
  e.declare(format(".global .align 128 .b8 $0[$1];", name, bytes));
  return e.ptx.pure(Width::B64, "mov.u64 $d, $0;", name);
}

class Place {
 public:
  Place(Emitter& e, std::vector<const Op*> maps)
      : e_(e),
        maps_(std::move(maps)),
        isProducers_(std::ranges::any_of(maps_, [](const Op* map) { return ringOf(*map) != nullptr; })),
        warps_(isProducers_ ? 1 : e.threads / kWarpSize),
        // Some cards have more multiprocessors than the flagship.
        count_(int(std::bit_ceil(unsigned(e.target.multiprocessors))) * mostResidentBlocks(e) * warps_) {}

  void claim() {
    int bytes = 0;
    for (const Op* map : maps_) bytes += roomsOf(*map) * kMapBytes;
    const std::string name = format("__tegula_maps_$0", isProducers_ ? "in" : "out");
    const Reg pool = addressOfVariable(e_, name, int64_t(count_) * bytes);
    flags_ = addressOfVariable(e_, name + "_taken", int64_t(count_) * kFlagBytes);
    number_ = findFree();
    Reg room = addScaled(e_.ptx, pool, number_, false, bytes);
    for (const Op* map : maps_) {
      const Reg turn = e_.ptx.fresh(Width::B32);
      e_.ptx.assign(turn, word(0));
      e_.variables[map->result()] = {e_.ptx.fresh(Width::Pred), turn, room, pool};
      room = room.plus(int64_t(roomsOf(*map)) * kMapBytes);
    }
  }

  // Once no copy can still read a map.
  void release() const {
    std::vector<const Value*> awaited;
    for (const Op* map : maps_) {
      const Value* ring = ringOf(*map);
      if (std::ranges::count(awaited, ring) != 0) continue;
      ring ? awaitFills(e_, ring) : e_.ptx.effect("cp.async.bulk.wait_group 0;");
      awaited.push_back(ring);
    }
    e_.ptx.effect("$0st.release.gpu.global.b32 $1, 0;", guard(bitAnd(e_.ptx, e_.elect(true), holds())),
                  flagOf(number_));
  }

 private:
  Reg holds() const { return isProducers_ ? isFirstWarp(e_) : truth(true); }
  Arg flagOf(Reg number) const { return address(addScaled(e_.ptx, flags_, number, false, kFlagBytes)); }
  Reg wrapped(Reg number) const { return e_.ptx.pure(Width::B32, "rem.u32 $d, $0, $1;", number, count_); }

  // The search starts at the places of this multiprocessor, where only its other blocks are in the way.
  Reg findFree() const {
    Writer& ptx = e_.ptx;
    const Reg first = multiply(ptx, ptx.pure(Width::B32, "mov.u32 $d, %smid;"), word(mostResidentBlocks(e_) * warps_));
    const Reg number = ptx.fresh(Width::B32), old = ptx.fresh(Width::B32), isTaken = ptx.fresh(Width::Pred);
    ptx.assign(number, e_.shuffle("idx", wrapped(isProducers_ ? first : add(ptx, first, e_.warpId())), word(0)));
    const std::string again = ptx.newLabel();
    ptx.effect("$0:", again);
    ptx.openScope();
    const Reg tried = ptx.rewritten(number);
    ptx.assign(old, word(0));
    ptx.effect("$0atom.acquire.gpu.global.exch.b32 $1, $2, 1;", guard(bitAnd(ptx, e_.elect(), holds())), output(old),
               flagOf(tried));
    ptx.effect("vote.sync.any.pred $0, $1, -1;", output(isTaken),
               compare(ptx, "ne", false, ptx.rewritten(old), word(0)));
    ptx.assign(number, select(ptx, isTaken, wrapped(tried.plus(warps_)), tried));
    ptx.effect("$0bra.uni $1;", guard(isTaken), again);
    ptx.closeScope();
    return ptx.rewritten(number);
  }

  Emitter& e_;
  const std::vector<const Op*> maps_;
  const bool isProducers_;
  const int warps_, count_;
  Reg flags_, number_;
};

Reg generic(Emitter& e, Reg global) { return e.ptx.pure(Width::B64, "cvta.global.u64 $d, $0;", global); }

Reg currentRoom(Emitter& e, const Op& map) {
  const Regs& variables = e.variables.at(map.result());
  if (roomsOf(map) == 1) return variables[kFirstRoom];
  return addScaled(e.ptx, variables[kFirstRoom], e.ptx.rewritten(variables[kTurn]), false, kMapBytes);
}

void fillIn(Emitter& e, const Op& map, Reg staging) {
  const Reg lane = bitAnd(e.ptx, e.threadId(), word(kWarpSize - 1));
  e.ptx.effect("st.shared.b32 $0, 0;", address(add(e.ptx, staging, shift(e.ptx, lane, 2))));
  const Arg once = guard(e.elect(true)), at = address(e.ptx.plain(staging));
  const auto set = [&](const char* field, Reg value) {
    e.ptx.effect("$0tensormap.replace.tile.$1.shared::cta.b1024.b$2 $3, $4;", once, field, bitsIn(value.width), at,
                 number(value));
  };
  const auto setEach = [&](const char* field, const Regs& values) {
    for (size_t i = 0; i < values.size(); ++i) {
      e.ptx.effect("$0tensormap.replace.tile.$1.shared::cta.b1024.b$2 $3, $4, $5;", once, field,
                   bitsIn(values[i].width), at, i, values[i]);
    }
  };
  Regs box, extents, strides;
  for (const int64_t extent : map.get(attr::boxExtents)) box.push_back(word(extent));
  for (const Value* operand : map.operands())
    (extents.size() < box.size() ? extents : strides).push_back(e.scalar(operand));
  for (const int distance : {kUnitShift, kUnitShift + kHalfBits}) {
    box.push_back(word(1));
    extents.push_back(word(1 << kHalfBits));
    strides.push_back(constant(Width::B64, int64_t(1) << distance));
  }
  set("global_address", generic(e, e.variables.at(map.result())[kPool]));
  set("rank", word(std::ssize(box) - 1));
  setEach("box_dim", box);
  setEach("global_dim", extents);
  setEach("global_stride", strides);
  setEach("element_stride", Regs(box.size(), word(1)));
  set("elemtype", word(elementOf(map).ptxNumber));
  set("interleave_layout", word(0));
  set("swizzle_mode", word(tg_swizzle_code(int(map.get(attr::swizzle)))));
  set("fill_mode", word(map.get(attr::fillsWithNan)));
}

}  // namespace

void emitWithMaps(Emitter& e, const Block& block) {
  const std::vector<Op*> ops = block.walk();
  std::vector<const Op*> maps;
  std::ranges::copy_if(ops, std::back_inserter(maps), [](const Op* op) { return op->is(Opcode::BuildMap); });
  if (maps.empty() || std::ranges::count(ops, Opcode::Roles, &Op::opcode) != 0) return void(e.emitBlock(block));
  Place place(e, maps);
  place.claim();
  e.emitBlock(block);
  place.release();
}

void emitBuildMap(Emitter& e, const Op& op) { e.ptx.assign(e.variables.at(op.result())[kIsStale], truth(true)); }

Reg buildMapOnce(Emitter& e, const Op& copy, Reg staging, Reg mayBuild) {
  const Op& map = *builtMapOf(copy);
  const Regs variables = e.variables.at(map.result());
  {
    const Conditional ifStale(e.ptx, bitAnd(e.ptx, e.ptx.rewritten(variables[kIsStale]), mayBuild));
    if (roomsOf(map) > 1) {
      const Reg next = e.ptx.rewritten(variables[kTurn]).plus(1);
      e.ptx.assign(variables[kTurn],
                   select(e.ptx, compare(e.ptx, "eq", false, next, word(roomsOf(map))), word(0), next));
    }
    fillIn(e, map, staging);
    const Reg room = e.ptx.plain(currentRoom(e, map));
    e.ptx.effect("bar.warp.sync -1;");
    e.ptx.effect("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned $0, $1, $2;",
                 address(room), address(e.ptx.plain(staging)), kMapBytes);
    e.ptx.effect("fence.proxy.tensormap::generic.acquire.gpu $0, $1;", address(generic(e, room)), kMapBytes);
    // ptxas does not wait for TMA to have dropped the old map, unless a wait for copies makes it.
    e.ptx.effect("cp.async.bulk.commit_group;");
    e.ptx.effect("cp.async.bulk.wait_group.read 0;");
    e.ptx.effect("fence.proxy.async.shared::cta;");
    e.ptx.effect("bar.warp.sync -1;");
    e.ptx.assign(variables[kIsStale], truth(false));
  }
  return generic(e, currentRoom(e, map));
}

Regs pointerCoordinates(Emitter& e, const Op& copy) {
  const Reg pool = generic(e, e.variables.at(builtMapOf(copy)->result())[kPool]);
  const Reg units = shift(e.ptx, subtract(e.ptx, e.scalar(copy.operand(arg::pointer)), pool), -kUnitShift);
  return {bitAnd(e.ptx, truncate(e.ptx, units), word((1 << kHalfBits) - 1)),
          truncate(e.ptx, shift(e.ptx, units, -kHalfBits))};
}

}  // namespace tegula::ptx
