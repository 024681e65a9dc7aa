// What several passes ask of the IR.
#pragma once

#include "analysis/flow.h"
#include "ir/builder.h"

namespace tegula {

inline bool isDot(const Op& op) {
  return op.is(Opcode::DotAsync) || op.is(Opcode::DotWarp) || op.is(Opcode::DotScalar);
}

bool isInnermostFor(const Op& op);
Op* loopAround(const Op& op);  // the nearest, or null
inline Block& bodyOf(const Op& loop) { return *loop.regions().back(); }

// What a loop carries under this name, if it is an argument of one of its regions and no index.
std::optional<Carried> carriedAs(const Value& value);

// How many instructions of the tensor cores follow each other along K.
int64_t stepsOf(const Op& dot);

// Whether it has no effect, and neither reads nor gives a tile.
bool isOfScalars(Op& op);

// Whether it gives registers that an asynchronous dot reads as its first operand. No dot may be in flight meanwhile.
bool makesOperand(const Op& op);

// Whether no thread gets past the op before the others of its warp, or of its block, have come to it.
bool threadsMeetAt(const Op* op);

bool shareLoop(const Op& a, const Op& b);

// Whether `later` comes after `earlier` in the text, and not in the other arm of a branch.
bool precedes(const Op& earlier, const Op& later);

// Whether one program may run `earlier` and then `later`.
inline bool mayPrecede(const Op& earlier, const Op& later) {
  return shareLoop(earlier, later) || precedes(earlier, later);
}

// The values that decide which of an op's regions run.
Values conditionsOf(const Op& op);

// The ops that these values are computed from, with those that decide which way a branch or a loop gives them.
std::vector<Op*> dependenciesOf(const Values& values);
// Those of an op's operands and of whether it runs.
std::vector<Op*> dependenciesOf(const Op& op);

// Whether inline PTX may have given the threads of a program different values.
bool dependsOnThread(const Values& values);
inline bool mayDiverge(const Op& control) { return dependsOnThread(conditionsOf(control)); }

// Whether it is a reduction or a scan whose bits depend on the order in which it combines.
bool roundsAsItCombines(const Op& op);

// A load that is, or will be, the producer's.
inline bool isProduced(const Op& op) { return op.is(Opcode::LoadWindow) || op.has(attr::produced); }

bool isInProducer(const Op& op);

// Null unless the warps are specialized.
Op* rolesOf(const Function& function);

inline int contiguousAxis(const Op& window) { return int(window.get(attr::axes)[0]); }

// The op itself, then all that its regions hold.
std::vector<Op*> withNested(Op& op);

// The op of `block` that is or holds `op`.
Op& ancestorIn(const Block& block, Op& op);

}  // namespace tegula
