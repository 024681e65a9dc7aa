// A step along K takes as long as the slowest of four things: the tensor cores, shared memory (which is filled and then
// read), the path from L2, and the wait for a load that has only so many stages to arrive in. A launch takes as long as
// its busiest multiprocessor needs for its tiles, or as memory needs for the bytes that miss L2.
#include "model/matmul.h"

#include <algorithm>
#include <cmath>

#include "support/bits.h"
#include "support/error.h"

namespace tegula::model {
namespace {

enum Constant {
  Tensor16,
  Tensor8,
  Tensor32,
  Exact,
  WarpDots,
  Shared,
  Feed,
  Straddling,
  Skewed,
  AcrossK,
  Latency,
  Memory,
  TileEnd,
  Output,
  RaggedOutput,
  Launch,
  JoinLaunch,
  Join,
  ConstantCount
};

struct Named {
  const char* name;
  double value;
};

// Each is a cost. They are set by hand, to agree with the times on an H100 that tests/unit/model lists.
// clang-format off
constexpr Named kConstants[ConstantCount] = {
    {"tensor-16",     1.07},      // clocks for each one at the peak rate: the power limit slows the card
    {"tensor-8",      1.07},
    {"tensor-32",     1.07},
    {"exact",         1.3},       // likewise, for FMA
    {"warp-dots",     1.6},       // mma.sync against wgmma, on a GPU that has both
    {"shared",        1.0 / 128}, // clocks for a byte
    {"feed",          1.0 / 68},  // clocks for a byte from L2 to one multiprocessor
    {"straddling",    1.0},       // more of the feed, for a row of a tile that touches a second cache line
    {"skewed",        1.28},      // of the feed, where rows start in the middle of L2's sectors of 32 bytes
    {"across-k",      1.0},       // of the feed, where K is not the contiguous axis
    {"latency",       1.0e-6},    // seconds from the release of a stage until it is full again
    {"memory",        1.12},      // seconds for each one at the peak rate
    {"tile-end",      0.3e-6},    // seconds
    {"output",        1.0 / 32},  // clocks for a byte of a tile's result
    {"ragged-output", 3.0},       // of the output, where rows cannot be stored 16 bytes at a time
    {"launch",        4.0e-6},    // seconds, with the first loads
    {"join-launch",   2.5e-6},
    {"join",          0.8},       // for a byte of partial sums, most of which are in L2, against one from memory
};
// clang-format on

struct Tile {
  int rows, columns, depthBytes, warps, blocks;
};

// Each takes as many stages as fit.
constexpr Tile kTiles[] = {
    {128, 256, 128, 8, 1}, {256, 128, 128, 8, 1}, {128, 128, 128, 8, 1}, {128, 128, 128, 4, 2}, {64, 256, 128, 4, 1},
    {128, 64, 128, 4, 1},  {128, 64, 128, 4, 2},  {64, 128, 128, 4, 1},  {64, 128, 128, 4, 2},  {64, 64, 256, 4, 1},
    {64, 32, 256, 4, 1},   {64, 16, 256, 4, 2},   {32, 64, 256, 4, 1},   {16, 64, 256, 4, 1},   {16, 64, 256, 4, 2},
};

constexpr int kBand = 8;             // rows of tiles that the kernels walk together
constexpr int kPartsReadAtOnce = 8;  // by the kernel that joins them
constexpr int kMostWaves = 6;        // of parts, which bounds the memory for partial sums
constexpr int kPartBytes = 4, kSectorBytes = 32;
constexpr int64_t kLeastRealigned = 1024;  // a copy pays only where each element is then read many times
constexpr int kStagingBytesPerWarp = 4096, kOtherSharedBytes = 1280;
constexpr int kMostStages = 8, kMostStagesWithoutTma = 4;
constexpr int kExactDepth = 16, kMostExactSums = 64;  // for each thread
constexpr double kFmaFlopsPerClock = 256;

// The largest, or a little more where others come close: they never overlap perfectly.
template <class... Times>
double slowest(Times... times) {
  const auto eighthPower = [](double x) { return x *= x, x *= x, x * x; };
  return std::sqrt(std::sqrt(std::sqrt((eighthPower(times) + ...))));
}

int depthOf(const Tile& tile, const Product& product) {
  return product.isExact ? kExactDepth : tile.depthBytes / product.operandBytes;
}

int stagesOf(const Tile& tile, const Product& product, const Target& target) {
  const int staging = target.hasTensorMaps ? tile.warps * kStagingBytesPerWarp : 0;
  const int room = target.sharedBytesPerMultiprocessor / tile.blocks - staging - kOtherSharedBytes;
  const int stageBytes = (tile.rows + tile.columns) * depthOf(tile, product) * product.operandBytes;
  return std::min(room / stageBytes, target.hasTensorMaps && !product.isExact ? kMostStages : kMostStagesWithoutTma);
}

class Estimate {
 public:
  Estimate(const Machine& machine, const Factors& factors, const Product& product, const Plan& plan)
      : machine_(machine),
        factors_(factors),
        product_(product),
        plan_(plan),
        tilesM_(std::ceil(double(product.m) / plan.rows)),
        tilesN_(std::ceil(double(product.n) / plan.columns)),
        liveRows_(double(product.m) / tilesM_),
        liveColumns_(double(product.n) / tilesN_),
        busy_(slowest(arithmeticStep(), sharedStep(), feedStep()) * tileFactor()) {}

  double seconds() const {
    double total = realigning();
    if (plan_.wholeTiles > 0) {
      const double ragged = product_.n % 8 == 0 ? 1 : cost(RaggedOutput);
      total += launch(plan_.wholeTiles, 1, ceilDiv(product_.k, plan_.depth), product_.resultBytes, ragged);
    }
    if (plan_.splitTiles > 0) total += launch(plan_.splitTiles, plan_.parts, plan_.steps, kPartBytes, 1) + join();
    return total;
  }

  // What a product of these tiles would take if it could be split evenly, and joined by an empty launch.
  double lowerBound() const {
    const double steps = double(plan_.wholeTiles + plan_.splitTiles) * double(product_.k) / plan_.depth;
    return realigning() + cost(Launch) + cost(JoinLaunch) + steps * busy_ / machine_.multiprocessors;
  }

 private:
  double cost(Constant constant) const { return kConstants[constant].value * factors_[constant]; }
  double clocks(double count) const { return count / machine_.hertz; }
  double memory(double bytes) const { return bytes * cost(Memory) / machine_.memoryBytesPerSecond; }

  bool usesGroups() const { return machine_.target->hasWarpgroupMma && plan_.rows >= 64 && !product_.isExact; }

  double tileFactor() const {
    const Tile* tile = std::ranges::find_if(kTiles, [&](const Tile& each) {
      return each.rows == plan_.rows && each.columns == plan_.columns && each.warps == plan_.warps &&
             each.blocks == plan_.blocks;
    });
    return tile == std::end(kTiles) ? 1 : factors_[ConstantCount + (tile - kTiles)];
  }

  double arithmeticStep() const {
    const double flops = 2.0 * plan_.rows * plan_.columns * plan_.depth;
    if (product_.isExact) return clocks(flops / kFmaFlopsPerClock * cost(Exact));
    const int bytes = product_.operandBytes;
    const double unit = machine_.target->hasWarpgroupMma && !usesGroups() ? cost(WarpDots) : 1;
    const Constant type = bytes == 1 ? Tensor8 : bytes == 2 ? Tensor16 : Tensor32;
    return clocks(flops * bytes / 2 / machine_.flopsPerClock * cost(type) * unit);
  }

  // Each wgmma reads 64 rows and all columns. Otherwise each warp reads the sides of a square.
  double sharedStep() const {
    const double linesRead = usesGroups() ? plan_.rows / 64.0 * (64 + plan_.columns)
                                          : 2 * std::sqrt(double(plan_.rows) * plan_.columns * plan_.warps);
    return clocks((plan_.rows + plan_.columns + linesRead) * plan_.depth * product_.operandBytes * cost(Shared));
  }

  double feedStep() const {
    const auto lines = [&](Operand operand, double live, int extent) {
      const double shortness = std::max(1.0, 64.0 / (extent * product_.operandBytes));
      const double straddling = plan_.realigns ? 0 : 1 - double(operand.alignment) / kCacheLineBytes;
      const double skew = !plan_.realigns && operand.alignment < kSectorBytes ? cost(Skewed) : 1;
      return live * (1 + straddling * cost(Straddling)) * skew * (operand.isAlongK ? 1 : shortness * cost(AcrossK));
    };
    const double both = lines(product_.a, liveRows_, plan_.rows) + lines(product_.b, liveColumns_, plan_.columns);
    return clocks(both * plan_.depth * product_.operandBytes * cost(Feed));
  }

  // Tiles that run together share their operands through L2. Later ones find them there only if they are small.
  double bytesRead(int64_t tiles) const {
    const double together =
        std::min({double(tiles), double(machine_.multiprocessors) * plan_.blocks, tilesM_ * tilesN_});
    const double height = std::min({tilesM_, together, std::max(double(kBand), together / tilesN_)});
    const double lineBytes = double(product_.k) * product_.operandBytes;
    const double read = double(tiles) / together * (height * liveRows_ + together / height * liveColumns_) * lineBytes;
    const double once = double(product_.m + product_.n) * lineBytes;
    return once <= machine_.cacheBytes / 2 ? std::min(read, once * double(product_.batch)) : read;
  }

  double launch(int64_t tiles, int64_t parts, int64_t steps, int elementBytes, double outputFactor) const {
    const double wait = cost(Latency) / std::max(plan_.stages - 1, 1);
    const double end = cost(TileEnd) + clocks(plan_.rows * plan_.columns * elementBytes * cost(Output) * outputFactor);
    // Blocks on one multiprocessor take turns at its units, and hide each other's waits and ends.
    const auto round = [&](int64_t blocks) {
      return blocks == 0 ? 0 : double(steps) * slowest(double(blocks) * busy_, wait) + end;
    };
    const int64_t programs = ceilDiv(tiles * parts, machine_.multiprocessors), fullRounds = programs / plan_.blocks;
    const double computing = double(fullRounds) * round(plan_.blocks) + round(programs % plan_.blocks);
    const double written = double(tiles * parts) * liveRows_ * liveColumns_ * elementBytes;
    return cost(Launch) + slowest(computing, memory(bytesRead(tiles) + written));
  }

  double copy(Operand operand, int64_t lines) const {
    const double bytes = 2.0 * double(product_.batch * lines) * double(product_.k) * product_.operandBytes;
    return operand.alignment < kCacheLineBytes ? cost(Launch) + memory(bytes) : 0;
  }

  double realigning() const { return plan_.realigns ? copy(product_.a, product_.m) + copy(product_.b, product_.n) : 0; }

  double join() const {
    const double bytes = double(plan_.splitTiles * plan_.parts) * liveRows_ * plan_.columns * kPartBytes;
    const double waits = double(ceilDiv(plan_.parts, kPartsReadAtOnce)) * cost(Latency) / 2;
    return cost(JoinLaunch) + slowest(memory(bytes) * cost(Join), waits);
  }

  const Machine& machine_;
  const Factors& factors_;
  const Product& product_;
  const Plan& plan_;
  const double tilesM_, tilesN_;
  const double liveRows_, liveColumns_;  // of a tile, on average, that lie inside the result
  const double busy_;                    // seconds for which a step occupies a multiprocessor
};

// Splits all tiles where they are few, or else those of the last wave, so that their parts just fill some waves.
void addSplits(const Plan& unsplit, int64_t steps, int multiprocessors, std::vector<Plan>& plans) {
  const int64_t tiles = unsplit.wholeTiles, wave = int64_t(multiprocessors) * unsplit.blocks;
  const auto add = [&](int64_t splitTiles) {
    int64_t lastParts = 1;
    for (int halfWaves = 1; halfWaves <= 2 * kMostWaves; halfWaves += halfWaves == 1 ? 1 : 2) {
      const int64_t wanted = std::clamp<int64_t>(halfWaves * multiprocessors / 2 / splitTiles, 1, steps);
      Plan plan = unsplit;
      plan.wholeTiles = tiles - splitTiles;
      plan.splitTiles = splitTiles;
      plan.steps = ceilDiv(steps, wanted);
      plan.parts = ceilDiv(steps, plan.steps);
      if (plan.parts > lastParts) plans.push_back(plan);
      lastParts = plan.parts;
    }
  };
  add(tiles);
  if (tiles > wave && tiles % wave != 0) add(tiles % wave);
}

}  // namespace

const std::vector<std::string>& factorNames() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all;
    for (const Named& constant : kConstants) all.emplace_back(constant.name);
    for (const Tile& tile : kTiles)
      all.push_back(format("$0x$1-w$2-b$3", tile.rows, tile.columns, tile.warps, tile.blocks));
    return all;
  }();
  return names;
}

MatmulModel::MatmulModel(const Machine& machine, Factors factors) : machine_(machine), factors_(std::move(factors)) {
  TEGULA_CHECK(factors_.size() == factorNames().size() && machine.multiprocessors > 0);
}

std::vector<Plan> MatmulModel::plans(const Product& product) const {
  TEGULA_CHECK(std::min({product.batch, product.m, product.n}) > 0 && product.k >= 0 && product.operandBytes > 0);
  std::vector<Plan> plans;
  plans.reserve(std::size(kTiles) * 2 * kMostWaves);
  for (const Tile& tile : kTiles) {
    const int depth = depthOf(tile, product), stages = stagesOf(tile, product, *machine_.target);
    const int sums = tile.rows * tile.columns / (tile.warps * kWarpSize);
    if (stages < 2 || (product.isExact && sums > kMostExactSums)) continue;
    const int64_t tiles = product.batch * ceilDiv(product.m, tile.rows) * ceilDiv(product.n, tile.columns);
    const Plan unsplit{tile.rows, tile.columns, depth, tile.warps, stages, tile.blocks, tiles};
    plans.push_back(unsplit);
    if (product.k > depth) addSplits(unsplit, ceilDiv(product.k, depth), machine_.multiprocessors, plans);
  }
  TEGULA_CHECK(!plans.empty());
  const bool isAligned = std::min(product.a.alignment, product.b.alignment) == kCacheLineBytes;
  if (isAligned || std::min(product.m, product.n) < kLeastRealigned) return plans;
  for (size_t i = 0, count = plans.size(); i < count; ++i) {
    plans.push_back(plans[i]);
    plans.back().realigns = true;
  }
  return plans;
}

double MatmulModel::seconds(const Product& product, const Plan& plan) const {
  return Estimate(machine_, factors_, product, plan).seconds();
}

Plan MatmulModel::best(const Product& product) const {
  Plan best;
  double least = 0, boundOfSplits = 0;
  for (const Plan& plan : plans(product)) {
    if (plan.splitTiles > 0 && boundOfSplits >= least) continue;
    const Estimate estimate(machine_, factors_, product, plan);
    if (plan.splitTiles == 0) boundOfSplits = estimate.lowerBound();
    if (const double time = estimate.seconds(); best.rows == 0 || time < least) best = plan, least = time;
  }
  return best;
}

}  // namespace tegula::model
