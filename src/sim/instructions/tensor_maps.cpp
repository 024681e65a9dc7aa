// The instructions that build a tensor map on the device, and the fences that hand it to TMA.
#include <algorithm>
#include <cstring>

#include "sim/machine.h"
#include "sim/tensor_map.h"

namespace tegula::sim {
namespace {

Place touchMap(Warp& warp, int lane, Space space, uint64_t address, Use use) {
  const Place place = warp.locate(lane, space, address, sizeof(TensorMap), use);
  for (int offset = 0; offset < sizeof(TensorMap); offset += kChunkBytes) {
    warp.touch(place + offset, kChunkBytes, warp.accessBy(lane, use));
  }
  return place;
}

Action replaceField(Decoder& d) {
  enum { BoxSize, Extent, Step, Stride, Base, Rank, Element, Interleave, Swizzle, Fill };
  const int field = d.requireOne({"box_dim", "global_dim", "element_stride", "global_stride", "global_address", "rank",
                                  "elemtype", "interleave_layout", "swizzle_mode", "fill_mode"});
  const Space space = d.space();
  d.take("b1024");
  const Type type = d.type();
  const Address address = d.address();
  const int64_t axis = field <= Stride ? d.integer(0, kMostTensorDimensions - 1 - (field == Stride)) : 0;
  const Reg source = d.source();
  return act([=](Warp& warp, Lanes lanes) {
    for (const int lane : EachLane{lanes}) {
      const Place place = touchMap(warp, lane, space, warp.addressOf(address, lane), Use::Update);
      TensorLayout map;
      std::memcpy(&map, place.data, sizeof map);
      const uint64_t value = type.extend(warp.value(source)[lane]);
      const auto small = uint8_t(std::min<uint64_t>(value, UINT8_MAX));
      switch (field) {
        case BoxSize: map.box[axis] = uint32_t(value); break;
        case Extent: map.extents[axis] = value; break;
        case Step: map.steps[axis] = small; break;
        case Stride: map.strides[axis] = value; break;
        case Base: map.base = value; break;
        case Rank: map.lastDimension = small; break;
        case Element: map.element = small; break;
        case Interleave: map.interleave = small; break;
        case Swizzle: map.swizzle = small; break;
        default: map.fillWithNan = small;
      }
      std::memcpy(place.data, &map, sizeof map);
      if (place.space == Space::Global) warp.device.builtMaps.noteWrite(warp, lane, place.address, false);
    }
  });
}

Action publishMap(Decoder& d) {
  d.ignore(
      {"global", "shared::cta", "tensormap::generic", "release", "cta", "cluster", "gpu", "sys", "sync", "aligned"});
  const Address to = d.address(), from = d.address();
  d.integer(sizeof(TensorMap), sizeof(TensorMap));
  return act([=](Warp& warp, Lanes lanes) {
    if (!warp.gatherAll(lanes)) return;
    warp.syncLanes();
    const Place source = touchMap(warp, kWholeWarp, Space::Shared, warp.addressOf(from, firstLane(lanes)), Use::Read);
    const Place place = touchMap(warp, kWholeWarp, Space::Global, warp.addressOf(to, firstLane(lanes)), Use::Write);
    std::memcpy(place.data, source.data, sizeof(TensorMap));
    warp.device.builtMaps.noteWrite(warp, kWholeWarp, place.address, true);
  });
}

Action fenceMap(Decoder& d) {
  d.requireOne({"cta", "cluster", "gpu", "sys"});
  if (d.requireOne({"release", "acquire"}) == 0)
    return act([](Warp& warp, Lanes) { warp.device.builtMaps.release(warp); });
  const Address address = d.address();
  d.integer(sizeof(TensorMap), sizeof(TensorMap));
  return act([=](Warp& warp, Lanes lanes) {
    for (const int lane : EachLane{lanes}) warp.device.builtMaps.acquire(warp, lane, warp.addressOf(address, lane));
  });
}

constexpr Rule kRules[] = {
    {"tensormap.replace.tile", replaceField},
    {"tensormap.cp_fenceproxy", publishMap},
    {"fence.proxy.tensormap::generic", fenceMap},
};

}  // namespace

Rules tensorMapRules() { return kRules; }

}  // namespace tegula::sim
