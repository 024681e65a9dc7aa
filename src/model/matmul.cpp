// A step along K takes as long as the slowest of four things: the tensor cores, shared memory (which is filled and then
// read), the path from L2, and the wait for a load that has only so many stages to arrive in. A launch takes as long as
// its busiest multiprocessor needs for its tiles, or as memory needs for the bytes that miss L2.
#include "model/matmul.h"

#include <algorithm>
#include <cmath>
#include <numeric>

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
  Fill,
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
    {"straddling",    0.3},       // more of the feed, for a row of a tile that touches a second cache line
    {"skewed",        1.15},      // of the feed, where rows start in the middle of L2's sectors of 32 bytes
    {"across-k",      1.0},       // of the feed, where K is not the contiguous axis
    {"fill",          7.0 / 128}, // clocks for a byte that TMA finds beyond an operand's end
    {"latency",       1.0e-6},    // seconds from the release of a stage until it is full again
    {"memory",        1.12},      // seconds for each one at the peak rate
    {"tile-end",      0.3e-6},    // seconds
    {"output",        1.0 / 32},  // clocks for a byte of a tile's result
    {"ragged-output", 3.0},       // of the output, where rows cannot be stored 16 bytes at a time
    {"launch",        5.5e-6},    // seconds, with the first loads
    {"join-launch",   1.5e-6},    // and each other launch that overlaps the one before it
    {"join",          0.8},       // for a byte of partial sums, most of which are in L2, against one from memory
};
// clang-format on

struct Tile {
  int rows, columns, depthBytes, warps, blocks;
};

// Each takes as many stages as fit. The widths that are no powers of two fill a last wave, where TMA trims them.
constexpr Tile kTiles[] = {
    {128, 256, 128, 8, 1}, {256, 128, 128, 8, 1}, {128, 128, 128, 8, 1}, {128, 128, 128, 4, 2}, {64, 256, 128, 4, 1},
    {128, 64, 128, 4, 1},  {128, 64, 128, 4, 2},  {64, 128, 128, 4, 1},  {64, 128, 128, 4, 2},  {64, 64, 256, 4, 1},
    {64, 32, 256, 4, 1},   {64, 16, 256, 4, 2},   {32, 64, 256, 4, 1},   {16, 64, 256, 4, 1},   {16, 64, 256, 4, 2},
    {128, 224, 128, 8, 1}, {128, 208, 128, 8, 1}, {128, 192, 128, 8, 1}, {128, 176, 128, 8, 1}, {128, 160, 128, 8, 1},
    {128, 144, 128, 8, 1}, {128, 112, 128, 8, 1}, {128, 96, 128, 8, 1},  {128, 80, 128, 8, 1},
};

constexpr int kBand = 8;             // rows of tiles that the kernels walk together
constexpr int kPartsReadAtOnce = 8;  // by the kernel that joins them
constexpr int kMostWaves = 6;        // of parts, which bounds the memory for partial sums
constexpr int kPartBytes = 4;
constexpr int64_t kLeastUntransposed = 4096;  // rows, of which a last tile then wastes few
constexpr int kGroupRows = 64;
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

Product transposed(Product product) {
  std::swap(product.m, product.n);
  std::swap(product.a, product.b);
  return product;
}

// The lines of a tile that TMA writes: across K, it takes whole cache lines.
int copiedLines(int extent, Operand operand, const Product& product) {
  return operand.isAlongK || isPowerOfTwo(extent) ? extent
                                                  : int(alignUp(extent, kCacheLineBytes / product.operandBytes));
}

int stagesOf(const Tile& tile, const Product& product, const Target& target) {
  const int staging = target.hasTensorMaps ? tile.warps * kStagingBytesPerWarp : 0;
  const int room = target.sharedBytesPerMultiprocessor / tile.blocks - staging - kOtherSharedBytes;
  const int lines = tile.rows + copiedLines(tile.columns, product.b, product);
  const int stageBytes = lines * depthOf(tile, product) * product.operandBytes;
  return std::min(room / stageBytes, target.hasTensorMaps && !product.isExact ? kMostStages : kMostStagesWithoutTma);
}

class Estimate {
 public:
  Estimate(const Machine& machine, const Factors& factors, const Product& product, const Plan& plan)
      : machine_(machine),
        factors_(factors),
        product_(plan.transposes ? transposed(product) : product),
        plan_(plan),
        tilesM_(std::ceil(double(product_.m) / plan.rows)),
        tilesN_(std::ceil(double(product_.n) / plan.columns)),
        liveRows_(double(product_.m) / tilesM_),
        liveColumns_(double(product_.n) / tilesN_),
        busy_(slowest(arithmeticStep(), sharedStep(), feedStep()) * tileFactor()) {}

  double seconds() const {
    double total = cost(Launch);
    if (plan_.wholeTiles > 0) {
      const double ragged = (plan_.transposes ? product_.m : product_.n) % 8 == 0 ? 1 : cost(RaggedOutput);
      total += launch(plan_.wholeTiles, 1, ceilDiv(product_.k, plan_.depth), product_.resultBytes, ragged);
    }
    if (plan_.splitTiles == 0) return total;
    const bool lastStepIsEmpty = plan_.parts * plan_.steps > ceilDiv(product_.k, plan_.depth);
    if (lastStepIsEmpty) total += std::max(filling(plan_.rows + plan_.columns) - busy_, 0.0);
    if (plan_.wholeTiles > 0) total += cost(JoinLaunch);
    return total + launch(plan_.splitTiles, plan_.parts, plan_.steps, kPartBytes, 1) + join();
  }

  // What a product of these tiles would take if it could be split evenly, and joined by an empty launch.
  double lowerBound() const {
    const double steps = double(plan_.wholeTiles + plan_.splitTiles) * double(product_.k) / plan_.depth;
    const double reading = memory(double(product_.m + product_.n) * double(product_.k) * product_.operandBytes);
    return cost(Launch) + cost(JoinLaunch) + std::max(steps * busy_ / machine_.multiprocessors, reading);
  }

 private:
  double cost(Constant constant) const { return kConstants[constant].value * factors_[constant]; }
  double clocks(double count) const { return count / machine_.hertz; }
  double memory(double bytes) const { return bytes * cost(Memory) / machine_.memoryBytesPerSecond; }

  bool usesGroups() const { return machine_.target->hasWarpgroupMma && plan_.rows >= kGroupRows && !product_.isExact; }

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

  double filling(double lines) const {
    return machine_.target->hasTensorMaps ? clocks(lines * plan_.depth * product_.operandBytes * cost(Fill)) : 0;
  }

  // The last tiles are moved back inside the operands, so only one that is larger than those needs filling.
  double feedStep() const {
    const auto step = [&](Operand operand, int64_t length, int extent) {
      const int bytes = extent * product_.operandBytes;
      const int alignment = operand.alignment;
      const int ofTile = operand.isAlongK || bytes < kCacheLineBytes ? alignment : std::gcd(alignment, bytes);
      const double straddling = 1 + (1 - double(ofTile) / kCacheLineBytes) * cost(Straddling);
      const double skew = ofTile < kSectorBytes ? cost(Skewed) : 1;
      const double across = operand.isAlongK ? 1 : std::max(1.0, 64.0 / bytes) * cost(AcrossK);
      const double live = double(std::min<int64_t>(length, extent));
      return clocks(live * straddling * skew * across * plan_.depth * product_.operandBytes * cost(Feed)) +
             filling(copiedLines(extent, operand, product_) - live);
    };
    return step(product_.a, product_.m, plan_.rows) + step(product_.b, product_.n, plan_.columns);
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
    return slowest(computing, memory(bytesRead(tiles) + written));
  }

  double join() const {
    const double bytes = double(plan_.splitTiles * plan_.parts) * liveRows_ * plan_.columns * kPartBytes;
    const double waits = double(ceilDiv(plan_.parts, kPartsReadAtOnce)) * cost(Latency) / 2;
    return cost(JoinLaunch) + slowest(memory(bytes) * cost(Join), waits);
  }

  const Machine& machine_;
  const Factors& factors_;
  const Product product_;  // as the kernels see it
  const Plan& plan_;
  const double tilesM_, tilesN_;
  const double liveRows_, liveColumns_;  // of a tile, on average, that lie inside the result
  const double busy_;                    // seconds for which a step occupies a multiprocessor
};

// A tile's width is free where its height is not, so a product with few rows may be better off as its transpose.
std::vector<Plan> unsplitPlans(const Machine& machine, const Product& given) {
  TEGULA_CHECK(std::min({given.batch, given.m, given.n}) > 0 && given.k >= 0 && given.operandBytes > 0);
  const bool trims = machine.target->hasTensorMaps && !given.isExact;
  std::vector<Plan> plans;
  for (const bool transposes : {false, true}) {
    if (transposes && (!trims || given.m >= std::min(given.n, kLeastUntransposed))) break;
    const Product product = transposes ? transposed(given) : given;
    for (const Tile& tile : kTiles) {
      const int stages = stagesOf(tile, product, *machine.target);
      const int sums = tile.rows * tile.columns / (tile.warps * kWarpSize);
      const bool isTrimmed = !isPowerOfTwo(tile.columns);
      if (stages < 2 || (product.isExact && sums > kMostExactSums) || (isTrimmed && !trims)) continue;
      if (transposes && !isTrimmed && tile.columns >= kGroupRows) continue;
      const int64_t tiles = product.batch * ceilDiv(product.m, tile.rows) * ceilDiv(product.n, tile.columns);
      Plan plan{tile.rows, tile.columns, depthOf(tile, product), tile.warps, stages, tile.blocks, tiles};
      plan.transposes = transposes;
      plans.push_back(plan);
    }
  }
  TEGULA_CHECK(!plans.empty());
  return plans;
}

// Splits all tiles where they are few, or else those of the last wave, so that their parts just fill some waves.
void addSplits(const Plan& unsplit, int64_t k, int multiprocessors, std::vector<Plan>& plans) {
  const int64_t steps = ceilDiv(k, unsplit.depth);
  if (steps < 2) return;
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
  std::vector<Plan> plans;
  for (const Plan& unsplit : unsplitPlans(machine_, product)) {
    plans.push_back(unsplit);
    addSplits(unsplit, product.k, machine_.multiprocessors, plans);
  }
  return plans;
}

double MatmulModel::seconds(const Product& product, const Plan& plan) const {
  return Estimate(machine_, factors_, product, plan).seconds();
}

Plan MatmulModel::best(const Product& product) const {
  Plan best;
  double least = 0;
  const auto consider = [&](const Plan& plan, double time) {
    if (best.rows == 0 || time < least) best = plan, least = time;
  };
  std::vector<std::pair<double, Plan>> bounded;
  for (const Plan& unsplit : unsplitPlans(machine_, product)) {
    const Estimate estimate(machine_, factors_, product, unsplit);
    consider(unsplit, estimate.seconds());
    bounded.emplace_back(estimate.lowerBound(), unsplit);
  }
  std::ranges::stable_sort(bounded, {}, &std::pair<double, Plan>::first);
  std::vector<Plan> splits;
  for (const auto& [bound, unsplit] : bounded) {
    if (bound >= least) break;
    splits.clear();
    addSplits(unsplit, product.k, machine_.multiprocessors, splits);
    for (const Plan& plan : splits) consider(plan, seconds(product, plan));
  }
  return best;
}

}  // namespace tegula::model
