#include "layout/shared_access.h"

#include <algorithm>
#include <optional>

#include "layout/span.h"
#include "support/bits.h"

namespace tegula {
namespace {

constexpr uint32_t kWidestBytes = 16;
constexpr uint32_t kAllBanksBytes = 128;
constexpr int kIssueCost = 2;

class Planner {
 public:
  Planner(const Layout& registers, const Layout& shared, int elementBytes)
      : registers_(registers), shared_(shared), bytes_(elementBytes), offsets_(byteOffsets(shared, elementBytes)) {}

  SharedAccess vectors() const {
    Bases moved;
    for (const uint32_t bit : shared_.offsets) {
      moved.push_back(bit);
      if (widthOf(moved) <= kWidestBytes && inRegisters(bit) && startsRows(moved)) continue;
      moved.pop_back();
      break;
    }
    return finish({SharedAccess::Kind::Vector, moved}, threadBases(registers_), widthOf(moved));
  }

  // A matrix has eight rows of 16 bytes. Four lanes hold a word each of one row.
  std::optional<SharedAccess> matrices() const {
    const size_t wordBits = log2Ceil(4 / bytes_);
    if (bytes_ > 4 || shared_.offsets.size() < wordBits) return std::nullopt;
    const Bases& lanes = registers_.lanes;
    const Bases word(shared_.offsets.begin(), shared_.offsets.begin() + int(wordBits));
    Bases row = word;
    row.insert(row.end(), {lanes[0], lanes[1]});
    if (!std::ranges::all_of(word, [&](uint32_t bit) { return inRegisters(bit); }) || !startsRows(row)) return {};
    return withFourMatrices({SharedAccess::Kind::Matrices, word}, {lanes[2], lanes[3], lanes[4]});
  }

  // Transposed, four lanes hold two rows each of one column.
  std::optional<SharedAccess> transposedMatrices() const {
    const Bases& lanes = registers_.lanes;
    if (bytes_ != 2 || registers_.regs.empty() || !startsRows({lanes[2], lanes[3], lanes[4]})) return std::nullopt;
    const uint32_t pair = inRegisters(lanes[0] / 2) ? lanes[0] / 2 : registers_.regs[0];  // as a fragment pairs them
    return withFourMatrices({SharedAccess::Kind::TransposedMatrices, {pair}}, {pair, lanes[0], lanes[1]});
  }

 private:
  bool inRegisters(uint32_t bit) const { return std::ranges::count(registers_.regs, bit) != 0; }
  uint32_t widthOf(const Bases& bits) const { return bytes_ << bits.size(); }

  // Whether these bits, in order, are the lowest of the address, and no other bit disturbs them.
  bool startsRows(const Bases& row) const {
    if (row.size() > shared_.offsets.size() || !std::equal(row.begin(), row.end(), shared_.offsets.begin()))
      return false;
    return std::all_of(shared_.offsets.begin() + int(row.size()), shared_.offsets.end(),
                       [&](uint32_t basis) { return (basis & maskOf(row)) == 0; });
  }

  // The matrices come in the order of an mma's operand, which saves moves: down first for an A, along K for a B.
  SharedAccess withFourMatrices(SharedAccess access, Bases addressed) const {
    const Bases& lanes = registers_.lanes;
    Bases preferred{2 * lanes[1], 2 * lanes[4]};
    if (lanes[0] < lanes[2]) std::swap(preferred[0], preferred[1]);
    preferred.insert(preferred.end(), registers_.regs.begin(), registers_.regs.end());
    for (const uint32_t bit : preferred) {
      if (addressed.size() == lanes.size() || !inRegisters(bit) || (bit & maskOf(access.moved)) != 0) continue;
      addressed.push_back(bit);
      access.moved.push_back(bit);
    }
    addressed.resize(registers_.lanes.size());
    addressed.insert(addressed.end(), registers_.warps.begin(), registers_.warps.end());
    return finish(access, addressed, kWidestBytes);
  }

  // The hardware serves 128 bytes at a time, so only lanes within such a phase can conflict.
  SharedAccess finish(SharedAccess access, const Bases& addressed, uint32_t bytesPerAddress) const {
    for (const uint32_t index : addressed) access.threadOffsets.push_back(xorOf(offsets_, index));
    const uint32_t unit = std::max(bytesPerAddress, 4u);
    Span words, banks;
    for (int lane = 0; lane < log2Ceil(kAllBanksBytes / unit); ++lane) {
      words.add(access.threadOffsets[lane] / unit);
      banks.add(access.threadOffsets[lane] % kAllBanksBytes / unit);
    }
    access.conflicts = 1 << (words.size() - banks.size());
    const int phases = int(ceilDiv(widthOf(access.moved), 4));
    access.cost = (registers_.registerCount() >> access.moved.size()) * (kIssueCost + phases * access.conflicts);
    return access;
  }

  const Layout &registers_, &shared_;
  int bytes_;
  Bases offsets_;
};

}  // namespace

Bases byteOffsets(const Layout& shared, int elementBytes) {
  const Span span(shared.offsets);
  Bases offsets;
  for (size_t bit = 0; bit < shared.offsets.size(); ++bit) offsets.push_back(span.solve(1u << bit) * elementBytes);
  return offsets;
}

SharedAccess planSharedAccess(const Layout& registers, const Layout& shared, int elementBytes, Transfer transfer) {
  const Planner planner(registers, shared, elementBytes);
  SharedAccess best = planner.vectors();
  // All lanes take part in a stmatrix, so none could leave its copy to the owner.
  const bool lanesHoldCopies = std::ranges::count(registers.lanes, 0) != 0;
  if (transfer == Transfer::WriteWithoutMatrices || (transfer == Transfer::Write && lanesHoldCopies)) return best;
  for (const auto& other : {planner.matrices(), planner.transposedMatrices()}) {
    if (other && other->cost < best.cost) best = *other;
  }
  return best;
}

}  // namespace tegula
