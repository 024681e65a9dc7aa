// The passes that know no GPU. Each is described at the top of its file.
#pragma once

namespace tegula {

class Function;

// The other passes and the executors take no op that is Composite. These leave none.
void expandDescriptors(Function& function);
void expandScaledDots(Function& function);

void simplify(Function& function);
void mergeCommon(Function& function);
void countLoops(Function& function);
void foldRanges(Function& function);
void carryOffsets(Function& function);
void dropUnitAxes(Function& function);
void unrollLoops(Function& function);
void halveExponents(Function& function);
void hoistInvariants(Function& function);

// For the very end: it hides masks from the analyses.
void mergeBounds(Function& function);

// These change how floats round, and look at uses, so dead code should be gone.
void shareDivisors(Function& function);
void foldAccumulators(Function& function);
void fuseFloats(Function& function);

}  // namespace tegula
