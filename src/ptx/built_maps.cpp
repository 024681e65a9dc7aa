// Each warp builds the maps that it uses, so no warp waits for another. It keeps them in a place that it claims, for
// its first map, from a pool in the module's own memory. The pool has a place for each warp that can be resident, of
// whichever launches.
//
// TMA reads at a map's base even for a box that lies wholly outside, and a table may hold any address for a tile that
// is masked off. So the base is the pool, and two more dimensions reach from there to any pointer.
#include "ptx/built_maps.h"

#include <algorithm>
#include <bit>

#include "ir/windows.h"
#include "ptx/conditional.h"
#include "ptx/ops.h"
#include "target/occupancy.h"

namespace tegula::ptx {
namespace {

constexpr int kFlagBytes = 4;

constexpr int kNoPlace = -1;

// What a warp knows of one build_map: whether it is yet to be built, the offset of its room in use, the lane's word of
// its constant fields, and the number of the warp's place. The last two are constants: the size of a place, and where
// in it the map's rooms start.
enum Variable { kIsStale, kRoom, kKeptWord, kPlace, kPlaceBytes, kFirstRoom };

// Null for a map that copies out.
const Value* ringOf(const Op& map) {
  return map.result()->isUsed() ? map.result()->users()[0]->optionalOperand(arg::ring) : nullptr;
}

// When a slot is acquired again, the copies into it have ended. So with a room for each slot, none is in use by the
// time that its turn comes. A copy out waits for the one before it to land, so two rooms do for those.
int roomsOf(const Op& map) { return ringOf(map) ? ringOf(map)->type.slots : 2; }

int mostResidentBlocks(const Emitter& e) {
  return std::min({kMostResidentBlocks, e.target.threadsPerMultiprocessor / e.plan.threads,
                   std::max(e.target.sharedBytesPerMultiprocessor / (e.plan.sharedBytes + kReservedSharedBytes), 1)});
}

Reg addressOfVariable(Emitter& e, const std::string& name, int64_t bytes) {
  e.declare(format(".global .align 128 .b8 $0[$1];", name, bytes));
  return e.ptx.pure(Width::B64, "mov.u64 $d, $0;", name);
}

Reg generic(Emitter& e, Reg global) { return e.ptx.pure(Width::B64, "cvta.global.u64 $d, $0;", global); }

// The pool of the role that uses a map. Of a producer, only the first warp copies.
class Pool {
 public:
  Pool(Emitter& e, const Op& map)
      : e_(e),
        map_(map),
        variables_(e.variables.at(map.result())),
        name_(ringOf(map) ? "__tegula_maps_in" : "__tegula_maps_out"),
        warps_(ringOf(map) ? 1 : e.threads / kWarpSize),
        // Some cards have more multiprocessors than the flagship.
        count_(int(std::bit_ceil(unsigned(e.target.multiprocessors))) * mostResidentBlocks(e) * warps_) {}

  Reg start() const { return addressOfVariable(e_, name_, count_ * variables_[kPlaceBytes].offset); }
  Reg hasPlace() const { return compare(e_.ptx, "ne", false, place(), word(kNoPlace)); }

  // Of the map as it was last built.
  Reg room() const { return e_.ptx.plain(addScaled(e_.ptx, start(), roomOffset(), false, 1)); }

  // After the last comes the first, as it does after any offset that is none of this map's.
  void takeNextRoom() const {
    if (roomsOf(map_) == 1) return;
    const Reg first = firstRoom(), next = roomOffset().plus(kTensorMapBytes);
    const Reg isOwn =
        compare(e_.ptx, "lt", false, subtract(e_.ptx, next, first), word(roomsOf(map_) * kTensorMapBytes));
    e_.ptx.assign(variables_[kRoom], select(e_.ptx, isOwn, next, first));
  }

  // The search starts at the places of this multiprocessor, where only its other blocks are in the way.
  void claim() const {
    Writer& ptx = e_.ptx;
    const Reg first = multiply(ptx, ptx.pure(Width::B32, "mov.u32 $d, %smid;"), word(mostResidentBlocks(e_) * warps_));
    const Reg old = ptx.fresh(Width::B32), isTaken = ptx.fresh(Width::Pred);
    ptx.assign(variables_[kPlace],
               e_.shuffle("idx", wrapped(warps_ > 1 ? add(ptx, first, e_.warpId()) : first), word(0)));
    const std::string again = ptx.newLabel();
    ptx.effect("$0:", again);
    ptx.openScope();
    const Reg tried = place();
    ptx.assign(old, word(0));
    ptx.effect("$0atom.acquire.gpu.global.exch.b32 $1, $2, 1;", guard(e_.elect()), output(old), flagOf(tried));
    ptx.effect("vote.sync.any.pred $0, $1, -1;", output(isTaken),
               compare(ptx, "ne", false, ptx.rewritten(old), word(0)));
    ptx.assign(variables_[kPlace], select(ptx, isTaken, wrapped(tried.plus(warps_)), tried));
    ptx.effect("$0bra.uni $1;", guard(isTaken), again);
    ptx.closeScope();
  }

  void release() const { e_.ptx.effect("$0st.release.gpu.global.b32 $1, 0;", guard(e_.elect(true)), flagOf(place())); }

 private:
  Reg place() const { return e_.ptx.rewritten(variables_[kPlace]); }
  Reg firstRoom() const {
    return multiply(e_.ptx, place(), variables_[kPlaceBytes]).plus(variables_[kFirstRoom].offset);
  }
  Reg roomOffset() const { return roomsOf(map_) == 1 ? firstRoom() : e_.ptx.rewritten(variables_[kRoom]); }
  Reg wrapped(Reg number) const { return e_.ptx.pure(Width::B32, "rem.u32 $d, $0, $1;", number, count_); }

  Arg flagOf(Reg number) const {
    const Reg flags = addressOfVariable(e_, name_ + "_taken", count_ * kFlagBytes);
    return address(addScaled(e_.ptx, flags, number, false, kFlagBytes));
  }

  Emitter& e_;
  const Op& map_;
  const Regs variables_;
  const std::string name_;
  const int warps_;
  const int64_t count_;
};

void layOutPlace(Emitter& e, const std::vector<const Op*>& maps) {
  const auto variable = [&](int64_t initial) {
    const Reg fresh = e.ptx.fresh(Width::B32);
    return e.ptx.assign(fresh, word(initial)), fresh;
  };
  const Reg place = variable(kNoPlace);
  int bytes = 0;
  for (const Op* map : maps) {
    e.variables[map->result()] = {e.ptx.fresh(Width::Pred), variable(0), variable(0), place, {}, word(bytes)};
    bytes += roomsOf(*map) * kTensorMapBytes;
  }
  for (const Op* map : maps) e.variables[map->result()][kPlaceBytes] = word(bytes);
}

// Once no copy can still read a map.
void leavePlace(Emitter& e, const std::vector<const Op*>& maps) {
  const Pool pool(e, *maps[0]);
  const Conditional ifClaimed(e.ptx, pool.hasPlace());
  std::vector<const Value*> awaited;
  for (const Op* map : maps) {
    const Value* ring = ringOf(*map);
    if (std::ranges::count(awaited, ring) != 0) continue;
    ring ? awaitFills(e, ring) : e.ptx.effect("cp.async.bulk.wait_group 0;");
    awaited.push_back(ring);
  }
  pool.release();
}

// Writes a map into 128 bytes of shared memory. Each field takes a read and a write of its own, one after the other. So
// the constant ones are set only for the first map, which the lanes then keep, a word each.
class Draft {
 public:
  Draft(Emitter& e, const Op& map, Reg staging) : e_(e), map_(map), staging_(staging) {
    for (const int64_t extent : map.get(attr::boxExtents)) box_.push_back(word(extent));
    for (const Value* operand : map.operands())
      (extents_.size() < box_.size() ? extents_ : strides_).push_back(e.scalar(operand));
    for (const int distance : {kUnitShift, kUnitShift + kHalfBits}) {
      box_.push_back(word(1));
      extents_.push_back(word(1 << kHalfBits));
      strides_.push_back(constant(Width::B64, int64_t(1) << distance));
    }
  }

  void fillIn() const {
    Writer& ptx = e_.ptx;
    const Reg kept = e_.variables.at(map_.result())[kKeptWord], isKept = ptx.fresh(Width::Pred);
    const Arg own = address(add(ptx, staging_, shift(ptx, bitAnd(ptx, e_.threadId(), word(kWarpSize - 1)), 2)));
    const Reg known = ptx.rewritten(kept);
    ptx.effect("st.shared.b32 $0, $1;", own, known);
    ptx.effect("vote.sync.any.pred $0, $1, -1;", output(isKept), compare(ptx, "ne", false, known, word(0)));
    {
      const Conditional ifFirst(ptx, negate(ptx, isKept));
      setConstants(e_.elect(true));
      ptx.effect("bar.warp.sync -1;");
      const Reg loaded = ptx.fresh(Width::B32);
      ptx.effect("ld.shared.b32 $0, $1;", output(loaded), own);
      ptx.assign(kept, loaded);
    }
    setShape(e_.elect(true), false);
    ptx.effect("bar.warp.sync -1;");
  }

 private:
  void setConstants(Reg once) const {
    const auto set = [&](const char* field, Reg value) {
      e_.ptx.effect("$0tensormap.replace.tile.$1.shared::cta.b1024.b$2 $3, $4;", guard(once), field,
                    bitsIn(value.width), address(e_.ptx.plain(staging_)), number(value));
    };
    set("global_address", generic(e_, Pool(e_, map_).start()));
    set("rank", word(std::ssize(box_) - 1));
    setEach(once, "box_dim", box_, true);
    setShape(once, true);
    setEach(once, "element_stride", Regs(box_.size(), word(1)), true);
    set("elemtype", word(elementOf(map_).ptxNumber));
    set("interleave_layout", word(0));
    set("swizzle_mode", word(tg_swizzle_code(int(map_.get(attr::swizzle)))));
    set("fill_mode", word(map_.get(attr::fillsWithNan)));
  }

  void setShape(Reg once, bool constants) const {
    setEach(once, "global_dim", extents_, constants);
    setEach(once, "global_stride", strides_, constants);
  }

  // Those of the values that are constants, or else the others.
  void setEach(Reg once, const char* field, const Regs& values, bool constants) const {
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i].isConstant() != constants) continue;
      e_.ptx.effect("$0tensormap.replace.tile.$1.shared::cta.b1024.b$2 $3, $4, $5;", guard(once), field,
                    bitsIn(values[i].width), address(e_.ptx.plain(staging_)), i, values[i]);
    }
  }

  Emitter& e_;
  const Op& map_;
  const Reg staging_;
  Regs box_, extents_, strides_;
};

}  // namespace

void emitWithMaps(Emitter& e, const Block& block) {
  const std::vector<Op*> ops = block.walk();
  std::vector<const Op*> maps;
  std::ranges::copy_if(ops, std::back_inserter(maps),
                       [](const Op* op) { return op->is(Opcode::BuildMap) && op->result()->isUsed(); });
  if (maps.empty() || std::ranges::count(ops, Opcode::Roles, &Op::opcode) != 0) return void(e.emitBlock(block));
  layOutPlace(e, maps);
  e.emitBlock(block);
  leavePlace(e, maps);
}

void emitBuildMap(Emitter& e, const Op& op) {
  if (op.result()->isUsed()) e.ptx.assign(e.variables.at(op.result())[kIsStale], truth(true));
}

// Maps that are described in one block go stale together. From one acquire to the next, all their slots are at hand.
std::vector<const Op*> mapsDueAt(const Op& copy) {
  const Op* own = builtMapOf(copy);
  if (own->block() == copy.block()) return {own};
  const auto isWithinFill = [](const Op* op) { return op && !op->is(Opcode::RingAcquire); };
  const auto mapBeside = [&](const Op& op) {
    const Op* map = op.is(Opcode::CopyIn) ? builtMapOf(op) : nullptr;
    return map && map->block() == own->block() ? map : nullptr;
  };
  for (const Op* op = copy.previous(); isWithinFill(op); op = op->previous()) {
    if (mapBeside(*op)) return {};
  }
  std::vector<const Op*> maps;
  for (const Op* op = &copy; isWithinFill(op); op = op->next()) {
    if (const Op* map = mapBeside(*op); map && std::ranges::count(maps, map) == 0) maps.push_back(map);
  }
  return maps;
}

Reg isStale(Emitter& e, const Op& map) { return e.ptx.rewritten(e.variables.at(map.result())[kIsStale]); }

void publishMaps(Emitter& e, const std::vector<const Op*>& maps, Reg staging) {
  {
    const Pool pool(e, *maps[0]);
    const Conditional ifFirst(e.ptx, negate(e.ptx, pool.hasPlace()));
    pool.claim();
  }
  for (const Op* map : maps) {
    const Pool pool(e, *map);
    pool.takeNextRoom();
    Draft(e, *map, staging).fillIn();
    e.ptx.effect("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned $0, $1, $2;",
                 address(pool.room()), address(e.ptx.plain(staging)), kTensorMapBytes);
    e.ptx.effect("bar.warp.sync -1;");
  }
}

void acquireMaps(Emitter& e, const std::vector<const Op*>& maps) {
  for (const Op* map : maps) {
    e.ptx.effect("fence.proxy.tensormap::generic.acquire.gpu $0, $1;", address(builtMapAddress(e, *map)),
                 kTensorMapBytes);
    e.ptx.assign(e.variables.at(map->result())[kIsStale], truth(false));
  }
  // ptxas does not wait for TMA to have dropped the old map, unless a wait for copies makes it.
  e.ptx.effect("cp.async.bulk.commit_group;");
  e.ptx.effect("cp.async.bulk.wait_group.read 0;");
  for (const Op* map : maps) e.ptx.effect("$0prefetch.tensormap [$1];", guard(e.elect(true)), builtMapAddress(e, *map));
}

void buildMapsOnce(Emitter& e, const std::vector<const Op*>& maps, Reg staging, Reg mayBuild) {
  if (maps.empty()) return;
  Reg isAnyStale = truth(false);
  for (const Op* map : maps) isAnyStale = bitOr(e.ptx, isAnyStale, isStale(e, *map));
  const Conditional ifStale(e.ptx, bitAnd(e.ptx, isAnyStale, mayBuild));
  publishMaps(e, maps, staging);
  acquireMaps(e, maps);
  e.ptx.effect("fence.proxy.async.shared::cta;");
  e.ptx.effect("bar.warp.sync -1;");
}

Reg builtMapAddress(Emitter& e, const Op& map) { return generic(e, Pool(e, map).room()); }

Regs pointerCoordinates(Emitter& e, const Op& copy) {
  const Reg pool = generic(e, Pool(e, *builtMapOf(copy)).start());
  const Reg units = shift(e.ptx, subtract(e.ptx, e.scalar(copy.operand(arg::pointer)), pool), -kUnitShift);
  return {bitAnd(e.ptx, truncate(e.ptx, units), word((1 << kHalfBits) - 1)),
          truncate(e.ptx, shift(e.ptx, units, -kHalfBits))};
}

}  // namespace tegula::ptx
