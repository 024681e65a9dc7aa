// Holds every fact about every value of random kernels to what the cpu executor computes.
#include <gtest/gtest.h>

#include "analysis/alignment.h"
#include "analysis/range.h"
#include "execute.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "random_kernel.h"
#include "support/bits.h"

namespace tegula::testing {
namespace {

// The first fact that the sample breaks, or nothing.
std::string brokenFact(const Tracer::Sample& sample, int axis, AxisFacts facts) {
  const Type& type = sample.value->type;
  const uint64_t mask = lowMask(type.isPointer ? 64 : bitWidth(type.dtype));
  const uint64_t unit = type.isPointer ? byteSize(type.dtype) : 1;
  const int64_t extent = type.isScalar() ? 1 : type.shape[axis];
  int64_t stride = 1;
  for (int inner = axis + 1; inner < type.rank(); ++inner) stride *= type.shape[inner];
  if (extent % facts.contiguous != 0 || extent % facts.constant != 0) return "a run is partial";

  const int64_t* elements = sample.elements.data();
  for (int64_t i = 0, size = type.size(); i < size; ++i) {
    const int64_t place = i / stride % extent;
    const uint64_t step = place == 0 ? 0 : (uint64_t(elements[i]) - uint64_t(elements[i - stride])) & mask;
    if (place % facts.constant != 0 && step != 0) return format("constant $0", facts.constant);
    if (place % facts.contiguous != 0 && step != unit) return format("contiguous $0", facts.contiguous);
    if (place % facts.contiguous == 0 && elements[i] % facts.multipleOf != 0)
      return format("multiple of $0", facts.multipleOf);
  }
  return "";
}

std::string brokenRange(const Tracer::Sample& sample, Interval range) {
  for (const int64_t element : sample.elements) {
    const WideInt number = Interval::ofType(sample.value->type).low < 0 ? WideInt(element) : WideInt(uint64_t(element));
    if (number < range.low || number > range.high)
      return format("range $0 to $1", int64_t(range.low), int64_t(range.high));
  }
  return "";
}

TEST(Soundness, FactsHoldInRandomKernels) {
  int runs = 0;
  for (unsigned seed = 0; seed < randomKernelCount(); ++seed) {
    const auto function = randomKernel(seed);
    verify(*function);
    const Alignment alignment(*function);
    const Ranges ranges(*function);
    const Tracer tracer(*function);
    for (const auto& arguments : awkwardArguments()) {
      for (const Tracer::Sample& sample : tracer.run(arguments)) {
        const Value& value = *sample.value;
        std::string broken = brokenRange(sample, ranges.of(&value));
        for (int axis = 0; broken.empty() && axis < std::max(value.type.rank(), 1); ++axis) {
          const AxisFacts facts = alignment.along(&value, axis);
          runs += facts.contiguous > 1 ? 1 : 0;
          broken = brokenFact(sample, axis, facts);
        }
        ASSERT_EQ(broken, "") << format("seed $0, arguments $1: $2 : $3 is $4\n$5", seed, join(arguments),
                                        value.def() ? toText(value.def()->opcode) : "argument", value.type,
                                        join(sample.elements), print(*randomKernel(seed)));
      }
    }
  }
  EXPECT_GT(runs, 10 * randomKernelCount());  // the kernels do have facts
}

}  // namespace
}  // namespace tegula::testing
