// Runs loads ahead, into registers.
//
//   for i:                        %first = load address(0)
//     %x = load address(i)   =>   for i, %x = %first:
//     reduce %x                     %next = load address(i + 1), masked off if that trip would not load it
//                                   reduce %x
//                                   yield %next
//
// Several trips ahead, the tiles pass along a row of carried values. Unrolling as many times makes those moves vanish.
#include <algorithm>
#include <numeric>
#include <utility>

#include "analysis/dead_code.h"
#include "schedule/common/queries.h"
#include "schedule/pipeline/planned_slices.h"

namespace tegula {
namespace {

// Exchanges the load's axis with the last, along which narrow elements are packed to be carried.
Value* swapped(Builder builder, Value* tile, const Op& load) {
  const int64_t axis = load.get(attr::axis), last = tile->type.rank() - 1;
  if (axis >= last) return tile;
  std::vector<int64_t> order(tile->type.rank());
  std::iota(order.begin(), order.end(), 0);
  Type type = tile->type;
  std::swap(order[axis], order[last]);
  std::swap(type.shape[axis], type.shape[last]);
  return builder.value(Opcode::Permute, {tile}, type, {{attr::order, order}});
}

// The state of some trip, and whether that and all before it happen.
struct Trip {
  Values state;
  Value* happens = nullptr;
};

Trip tripAfter(const Trip& trip, const TripSlice& slice, Builder& builder) {
  Values state = slice.nextState(builder, slice.cloneFlat(builder, trip.state));
  Value* happens = slice.happens(builder, state);
  return {std::move(state), trip.happens ? builder.binary(Opcode::And, trip.happens, happens) : happens};
}

Values loadsOf(const Trip& trip, const TripSlice& slice, Builder& builder) {
  ValueMap values = slice.cloneFlat(builder, trip.state);
  Values loaded;
  for (const Op* original : slice.loads()) {
    Value* runs = trip.happens;
    for (const Op* inner = original; inner->parent() != &slice.loop(); inner = inner->parent()) {
      Value* condition = values(inner->parent()->operand(arg::condition));
      if (inner->block() != &inner->parent()->region(0))
        condition = builder.binary(Opcode::Xor, condition, builder.integer(DType::I1, 1));
      runs = builder.binary(Opcode::And, runs, condition);
    }
    Value* mask = builder.splat(runs, original->type().shape);
    if (Value* own = original->optionalOperand(arg::mask)) mask = builder.binary(Opcode::And, values(own), mask);
    Op& load = builder.clone(*original, values);
    load.optionalOperand(arg::mask) ? load.setOperand(arg::mask, mask) : load.addOperand(mask);
    loaded.push_back(swapped(builder, load.result(), load));
  }
  return loaded;
}

// Where the threads first meet, the last trip's tiles have mostly been used, so their registers are free.
Op& placeOfLoads(const TripSlice& slice) {
  const Block& body = bodyOf(slice.loop());
  const std::vector<Op*> inside = body.walk();
  const auto meeting = std::ranges::find_if(inside, threadsMeetAt);
  return ancestorIn(body, meeting == inside.end() ? *slice.loads()[0] : **meeting);
}

void loadAhead(const TripSlice& slice, int trips) {
  Op& loop = slice.loop();
  Builder outside = Builder::before(loop), inside = Builder::before(placeOfLoads(slice));
  const Values start = slice.firstState(outside);
  Trip early{start, slice.happens(outside, start)}, late{slice.currentState()};
  std::vector<Values> first;
  for (int i = 0; i < trips; ++i) {
    first.push_back(loadsOf(early, slice, outside));
    early = tripAfter(early, slice, outside);
    late = tripAfter(late, slice, inside);
  }
  const Values last = loadsOf(late, slice, inside);
  for (size_t i = 0; Op * load : slice.loads()) {
    Value* next = last[i];
    for (int trip = trips; trip-- > 0;) {
      const Carried carried = addCarried(loop, first[trip][i]);
      bodyOf(loop).yield().setOperand(carried.index, std::exchange(next, carried.current()));
    }
    load->replaceWith(swapped(Builder::before(*load), next, *load));
    ++i;
  }
}

}  // namespace

void loadAhead(Function& function, Schedule& schedule) {
  const std::vector<TripSlice> slices = plannedSlices(schedule.plan, Transport::Registers);
  for (const TripSlice& slice : slices) loadAhead(slice, schedule.plan.of(*slice.loads()[0]).tripsAhead);
  if (!slices.empty()) removeDeadCode(function);
  for (const LoopPlan& loop : schedule.plan.loops) {
    if (loop.copies > 1) loop.op->set({attr::unroll, loop.copies});
  }
}

}  // namespace tegula
