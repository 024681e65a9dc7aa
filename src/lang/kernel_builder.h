// The language's typing rules, as a builder of IR. Each method checks one operation as a user wrote it, promotes and
// broadcasts the operands, and appends the ops that it means. A misuse throws a UserError at `loc`.
#pragma once

#include <functional>

#include "ir/builder.h"
#include "lang/operand.h"

namespace tegula::lang {

inline constexpr int64_t kMaxBlockElements = 1 << 20;

enum class Binary : uint8_t {
  // clang-format off
  Add, Sub, Mul, TrueDiv, FloorDiv, Mod, And, Or, Xor, Shl, Shr, Eq, Ne, Lt, Le, Gt, Ge
  // clang-format on
};
std::string toText(Binary op);  // as Python spells it

// Takes scalars and returns scalars, building its ops through the same builder.
using ScalarFunction = std::function<Operands(const Values&)>;

// An axis may count from the end. Where it is optional, leaving it out means all of them.
using OptionalAxis = std::optional<int64_t>;

// A tensor descriptor. Its extents are int32, and its strides int64.
struct Descriptor {
  BlockedArray array;
  std::string padding;
  bool roundsToTf32 = false;
};

// Its extents are int32 or int64, its strides int64, and its offsets int32.
struct BlockPointer {
  BlockedArray array;
  Values offsets;
};

// One side of a scaled dot, as the user gave it.
struct ScaledOperand {
  Operand tile;
  OptionalOperand scales;
  std::string format;
  bool isPackedAlongK = true;
};

class KernelBuilder {
 public:
  KernelBuilder(std::string name, SourceLoc where);
  // For a pass that expands `op`: builds before it, at its place, and without control flow.
  explicit KernelBuilder(Op& op) : loc(op.loc), block_(op.block()), before_(&op) {}

  SourceLoc loc;
  bool isDebug = false;         // assertions are live
  bool checksOverflow = false;  // and, if they are, + - * assert that integers do not overflow
  bool hasOlderTypes = false;   // results have the types of Triton 3.6 to 3.8, not those of 3.9

  // The kernel (kernel_builder.cpp).
  Value* parameter(const std::string& name, const Type& type, int64_t divisor, bool isReadOnly);
  std::unique_ptr<Function> finish();
  Value* programId(int64_t axis);
  Value* programCount(int64_t axis);

  // Types (casts.cpp). `rounding` is "", "rtne" or "rtz".
  Value* tensor(const Operand& x);  // a constant takes its own type
  Value* cast(const Operand& x, const Type& element, const std::string& rounding);
  Value* bitcast(const Operand& x, const Type& element);
  Value* full(const Shape& shape, const Operand& x, const Type& element);

  // Elementwise (arithmetic.cpp, math.cpp).
  Value* binary(Binary op, const Operand& a, const Operand& b);
  Value* logical(Binary op, const Operand& a, const Operand& b);  // `and`, `or`
  Value* logicalNot(const Operand& x);
  Value* negate(const Operand& x);
  Value* invert(const Operand& x);
  Value* where(const Operand& condition, const Operand& a, const Operand& b);
  Value* minimum(const Operand& a, const Operand& b, bool propagatesNan);
  Value* maximum(const Operand& a, const Operand& b, bool propagatesNan);
  Value* clamp(const Operand& x, const Operand& low, const Operand& high, bool propagatesNan);
  Value* abs(const Operand& x);
  Value* fma(const Operand& a, const Operand& b, const Operand& c);
  Value* divideExactly(const Operand& a, const Operand& b);
  Value* divideRoughly(const Operand& a, const Operand& b);  // in fp32
  Value* multiplyHigh(const Operand& a, const Operand& b);
  // One of exp, exp2, sqrt, sqrt_rn, rsqrt, floor, ceil, trunc, rint and fast_log2.
  Value* math(const std::string& name, const Operand& x);
  Value* libdevice(const std::string& symbol, const Operands& arguments, const Type& result);
  Values inlineAsm(const std::string& text, const std::string& constraints, const Operands& arguments,
                   const Types& results, bool isPure, int64_t pack);

  // Shapes (shapes.cpp).
  Value* arange(int64_t start, int64_t end);
  Value* broadcastTo(const Operand& x, const Shape& shape);
  Values broadcast(const Operands& operands);
  Value* reshape(const Operand& x, const Shape& shape);
  Value* expandDims(const Operand& x, const std::vector<int64_t>& axes);
  Value* permute(const Operand& x, const std::vector<int64_t>& order);
  Value* join(const Operand& a, const Operand& b);
  Values split(const Operand& x);
  // `count` positions along the axis. They may pass its end once, and then go on from 0.
  Value* slice(const Operand& x, int64_t axis, int64_t start, int64_t step, int64_t count);
  Value* concat(const Operand& a, const Operand& b, int64_t axis);
  Value* gather(const Operand& source, const Operand& index, int64_t axis);

  // Memory (memory.cpp). Options are spelled as in `tl`; an empty one is the default.
  Value* load(const Operand& pointer, const OptionalOperand& mask, const OptionalOperand& other,
              const std::string& cache, const std::string& eviction, bool isVolatile);
  void store(const Operand& pointer, const Operand& x, const OptionalOperand& mask, const std::string& cache,
             const std::string& eviction);
  Value* atomic(const std::string& kind, const Operand& pointer, const Operand& x, const OptionalOperand& mask,
                const std::string& order, const std::string& scope);
  Value* atomicCas(const Operand& pointer, const Operand& expected, const Operand& x, const std::string& order,
                   const std::string& scope);
  Value* atomicLoad(const Operand& pointer, const OptionalOperand& mask, const std::string& order,
                    const std::string& scope);
  void atomicStore(const Operand& pointer, const Operand& x, const OptionalOperand& mask, const std::string& order,
                   const std::string& scope);
  Value* clock();
  void barrier();
  void awaitLaunch();
  void admitLaunch();

  // Blocks of strided arrays (strided.cpp). `padding` is "", "zero" or "nan".
  // The block's pointers, and a mask for the `checked` axes, if any. An offset may be a tile of each position.
  std::pair<Value*, OptionalOperand> locate(const BlockedArray& array, const Values& offsets,
                                            const std::vector<int64_t>& checked);

  // Block pointers (block_pointers.cpp).
  BlockPointer makeBlockPointer(const Operand& base, const Operands& extents, const Operands& strides,
                                const Operands& offsets, const Shape& block, const std::vector<int64_t>& order);
  BlockPointer advance(const BlockPointer& pointer, const Operands& steps);
  Value* loadBlock(const BlockPointer& pointer, const std::vector<int64_t>& checked, const std::string& padding,
                   const std::string& cache, const std::string& eviction, bool isVolatile);
  void storeBlock(const BlockPointer& pointer, const Operand& x, const std::vector<int64_t>& checked,
                  const std::string& cache, const std::string& eviction);

  // Tensor descriptors (descriptors.cpp). One from the host takes a parameter for its base, one for each extent, and
  // one for each stride but the last. `divisors` are those of its extents.
  Descriptor descriptorParameter(const std::string& name, const Type& element, const Shape& block,
                                 const std::vector<int64_t>& divisors, const std::string& padding, bool roundsToTf32);
  Descriptor makeDescriptor(const Operand& base, const Operands& extents, const Operands& strides, const Shape& block,
                            const std::string& padding);
  Value* descriptorLoad(const Descriptor& descriptor, const Operands& offsets);
  void descriptorStore(const Descriptor& descriptor, const Operands& offsets, const Operand& x);
  void descriptorAtomic(const std::string& kind, const Descriptor& descriptor, const Operands& offsets,
                        const Operand& x);
  Value* descriptorGather(const Descriptor& descriptor, const Operand& rows, const Operand& column);
  void descriptorScatter(const Descriptor& descriptor, const Operand& x, const Operand& rows, const Operand& column);

  // Products (dot.cpp, scaled_dot.cpp).
  Value* dot(const Operand& a, const Operand& b, const OptionalOperand& acc, const std::string& precision,
             std::optional<int64_t> maxImpreciseTerms, const Type& out);
  Value* dotScaled(const ScaledOperand& a, const ScaledOperand& b, const OptionalOperand& acc, bool isFastMath,
                   const Type& out);

  // Reductions and scans (reductions.cpp). `fold` is sum, max, min, xor_sum or reduce_or; `accumulate` is cumsum or
  // cumprod. With `dtype`, they work in that type.
  Values reduce(const Operands& inputs, OptionalAxis axis, bool keepDims, const ScalarFunction& combine);
  Values scan(const Operands& inputs, int64_t axis, bool reverse, const ScalarFunction& combine);
  Values map(const Operands& inputs, const ScalarFunction& function);
  Value* fold(const std::string& name, const Operand& x, OptionalAxis axis, bool keepDims,
              const std::optional<Type>& dtype);
  Value* accumulate(const std::string& name, const Operand& x, int64_t axis, bool reverse,
                    const std::optional<Type>& dtype);
  Value* histogram(const Operand& x, int64_t bins, const OptionalOperand& mask);

  // Hints and debugging (debug.cpp). `kind` is multiple_of, max_contiguous or max_constancy.
  Value* hint(const std::string& kind, const Operand& x, const std::vector<int64_t>& values);
  void assume(const Operand& condition);
  void print(const std::string& prefix, const Operands& values, bool isHex);
  void check(const Operand& condition, const std::string& message, const OptionalOperand& mask);

  // Control flow (control.cpp). Between a begin and its end, ops go into the construct's regions. `names` are those
  // of the values that flow out, for messages.
  using Names = std::vector<std::string>;
  // The type in which two values meet at the end of a branch or a loop, if there is one.
  std::optional<Type> mergedType(const Operand& a, const Operand& b);
  void beginIf(const Operand& condition);
  void enterArm(bool isThen);
  // A value may be missing from an arm on whose path it is never used.
  Values endIf(const std::vector<OptionalOperand>& thenValues, const std::vector<OptionalOperand>& elseValues,
               const Names& names);
  // Returns the index, then the carried values. `stages` and `unroll` are hints, or 0.
  Values beginFor(const Operand& start, const Operand& stop, const Operand& step, const Operands& initial,
                  int64_t stages, int64_t unroll);
  Values beginWhile(const Operands& initial);       // the carried values, as the condition sees them
  Values beginWhileBody(const Operand& condition);  // and as the body does
  Values endLoop(const Operands& next, const Names& names);
  void abandonLoop();
  // A range's start, stop and step, in the type of its index.
  Values loopBounds(const Operand& start, const Operand& stop, const Operand& step);
  bool isInCurrentRegion(const Operand& x) const { return x.value() && x.value()->block() == block_; }

 private:
  Builder ir() const { return before_ ? Builder::before(*before_) : Builder::atEnd(*block_, loc); }

  template <class... Arguments>
  [[noreturn]] void fail(std::string_view pattern, const Arguments&... arguments) const {
    failWithHelp("", format(pattern, arguments...));
  }
  [[noreturn]] void failWithHelp(std::string advice, std::string message) const;

  // `what` names the operation in messages.
  Value* constant(std::string_view what, const Operand& x, DType dtype);
  Value* convert(const Operand& x, DType dtype);
  Value* convertElement(std::string_view what, const Operand& x, const Type& element);
  Value* truncateFloat(Value* x, DType dtype);
  Value* reinterpret(Value* x, const Type& element);
  Operand withSignednessOf(const Type& model, const Operand& x);
  Value* like(Value* model, const Operand& number);
  Value* truthOf(std::string_view what, const Operand& x);
  Value* booleans(std::string_view what, const Operand& x);

  DType promote(std::string_view what, DType a, DType b) const;
  DType promoteWeakly(std::string_view what, const Operand& a, const Operand& b) const;
  Values promoteAll(std::string_view what, const Operands& operands, bool widensBFloat16);
  Values promoteTogether(std::string_view what, const Operands& operands, bool widenedBFloat16);
  Value* weakOperand(std::string_view what, const Operand& x, DType dtype, const Shape& shape);
  Value* apply(Opcode opcode, Value* a, Value* b, const Attrs& attrs = {});
  Value* pointerArithmetic(Binary op, const Operand& a, const Operand& b);
  Value* compare(Binary op, const Operand& a, const Operand& b);
  Value* divide(Binary op, Value* a, Value* b);
  Value* shiftRight(Value* a, Value* b, bool isArithmetic);
  void checkOverflow(Binary op, Opcode opcode, Value* a, Value* b);
  void requireNumber(std::string_view what, const Operand& x) const;

  void checkShape(std::string_view what, const Shape& shape) const;
  int64_t checkAxis(std::string_view what, int64_t axis, int64_t rank) const;
  Shape commonShape(std::string_view what, const Operands& operands) const;
  Value* stretch(Value* x, const Shape& shape);
  Values broadcastAll(std::string_view what, const Operands& operands);

  Value* checkPointer(std::string_view what, const Operand& pointer, bool writes);
  Value* fitPointer(std::string_view what, std::string_view role, Value* x, const Shape& shape);
  Value* memoryMask(std::string_view what, const OptionalOperand& mask, const Shape& shape);
  Value* asStored(std::string_view what, const Operand& x, const Value* pointer, bool testsForZero);
  Value* floatAtomicExtreme(bool isMax, Value* pointer, Value* x, Value* mask, const Attrs& ordering);
  Value* updateBits(Opcode opcode, Value* pointer, const Values& operands, Value* mask, const Attrs& attrs);
  Attrs atomicOrdering(std::string_view what, const std::string& order, const std::string& scope,
                       std::initializer_list<std::string_view> orders = {"acq_rel", "acquire", "release",
                                                                         "relaxed"}) const;
  void checkOption(std::string_view what, std::string_view option, const std::string& given,
                   std::initializer_list<std::string_view> allowed) const;

  Value* arrayBase(std::string_view what, const Operand& base, const Shape& block);
  Values integerScalars(std::string_view what, std::string_view role, const Operands& given, size_t count);
  Values narrowOffsets(std::string_view what, const Operands& given, size_t count);
  Values convertEach(Values scalars, DType dtype);
  bool padsWithNan(std::string_view what, const std::string& padding, DType element) const;
  void checkBoundaryAxes(std::string_view what, const BlockPointer& pointer, const std::vector<int64_t>& axes) const;

  Value* alignedElements(std::string_view what, const Operand& given, Value* scalar, DType element);
  Values descriptorOffsets(const Descriptor& descriptor, const Operands& given);
  Values rowOffsets(const Descriptor& descriptor, const Operand& rows, const Operand& column);
  Value* readThrough(const Descriptor& descriptor, const Values& offsets);
  Values operandsToWrite(std::string_view what, const Descriptor& descriptor, const Values& offsets, const Operand& x);

  void checkDotShapes(std::string_view what, const Shape& a, const Shape& b) const;
  Type dotType(std::string_view what, const Shape& a, const Shape& b, DType operands, const OptionalOperand& acc,
               DType out) const;
  ScaledSide scaledSide(const ScaledOperand& given, bool isLeft);
  int64_t scaleGroup(const ScaledSide& side) const;
  Values dotOperands(const Operand& a, const Operand& b);
  DType dotResultType(DType operands, const OptionalOperand& acc, DType out) const;
  Value* splitDot(Value* a, Value* b, Value* acc, DType piece, int pieces);
  Value* chunkedDot(Value* a, Value* b, Value* acc, int64_t chunk);

  Values sameShapeInputs(std::string_view what, const Operands& inputs);
  Values reduceAs(std::string_view what, const Operands& inputs, OptionalAxis axis, bool keepDims,
                  const ScalarFunction& combine);
  Values scanAs(std::string_view what, const Operands& inputs, int64_t axis, bool reverse,
                const ScalarFunction& combine);
  Types buildScalarRegion(std::string_view what, Op& op, const Types& arguments, const ScalarFunction& function);
  void buildCombiner(std::string_view what, Op& op, const ScalarFunction& combine);

  Value* scalarCondition(std::string_view what, const Operand& condition);
  Value* asMerged(const Operand& x, const Type& type);
  Op& openOp() const;

  std::unique_ptr<Function> function_;
  Block* block_;
  Op* before_ = nullptr;
  Values readOnly_;
  int scalarRegionDepth_ = 0;
};

}  // namespace tegula::lang
