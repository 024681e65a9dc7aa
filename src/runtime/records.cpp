// Each struct is taken apart by a structured binding, so that a new field stops the build here until it is recorded.
#include "runtime/records.h"

namespace tegula {
namespace {

Json toJson(int integer) { return integer; }
Json toJson(const std::string& text) { return text; }

Json toJson(const Parameter& parameter) {
  const auto& [name, bytes] = parameter;
  return Json().set("name", name).set("bytes", bytes);
}

Json toJson(const Term& term) {
  const auto& [kind, a, b, bits] = term;
  return Json().set("kind", int(kind)).set("a", a).set("b", b).set("bits", bits);
}

Json toJson(const TensorMapPlan& map);

template <class Item>
Json listOf(const std::vector<Item>& items) {
  std::vector<Json> list;
  list.reserve(items.size());
  for (const Item& item : items) list.push_back(toJson(item));
  return list;
}

int intAt(const Json& json, std::string_view key) { return int(json.at(key).integer()); }

std::vector<int> intsAt(const Json& json, std::string_view key) {
  std::vector<int> integers;
  for (const Json& item : json.at(key).items()) integers.push_back(int(item.integer()));
  return integers;
}

Json toJson(const TensorMapPlan& map) {
  const auto& [parameter, baseOffset, elementBytes, extents, strides, box, swizzleBytes, numbers, fillsWithNan] = map;
  return Json()
      .set("parameter", parameter)
      .set("base_offset", baseOffset)
      .set("element_bytes", elementBytes)
      .set("extents", listOf(extents))
      .set("strides", listOf(strides))
      .set("box", listOf(box))
      .set("swizzle_bytes", swizzleBytes)
      .set("numbers", int(numbers))
      .set("fills_with_nan", int(fillsWithNan));
}

}  // namespace

Json toJson(const CompileOptions& options) {
  const auto& [numWarps, numStages, maxRegisters, fuseFloats, cooperative, dependentLaunch, plain, verifyEachPass,
               skipped, installation] = options;
  return Json()
      .set("num_warps", numWarps)
      .set("num_stages", numStages)
      .set("max_registers", maxRegisters)
      .set("fuse_floats", fuseFloats)
      .set("cooperative", cooperative)
      .set("dependent_launch", dependentLaunch)
      .set("plain", plain)
      .set("verify_each_pass", verifyEachPass)
      .set("skipped", listOf(skipped));
}

Json toJson(const LaunchPlan& plan) {
  const auto& [entry, parameters, threads, sharedBytes, cooperative, dependentLaunch, maps, residentBlocks, notes,
               terms, guards] = plan;
  return Json()
      .set("entry", entry)
      .set("parameters", listOf(parameters))
      .set("threads", threads)
      .set("shared_bytes", sharedBytes)
      .set("cooperative", cooperative)
      .set("dependent_launch", dependentLaunch)
      .set("maps", listOf(maps))
      .set("resident_blocks", residentBlocks)
      .set("notes", listOf(notes))
      .set("terms", listOf(terms))
      .set("guards", listOf(guards));
}

LaunchPlan planFromJson(const Json& json) {
  LaunchPlan plan;
  auto& [entry, parameters, threads, sharedBytes, cooperative, dependentLaunch, maps, residentBlocks, notes, terms,
         guards] = plan;
  entry = json.at("entry").text();
  for (const Json& item : json.at("parameters").items()) {
    parameters.push_back({item.at("name").text(), intAt(item, "bytes")});
  }
  threads = intAt(json, "threads");
  sharedBytes = intAt(json, "shared_bytes");
  cooperative = intAt(json, "cooperative") != 0;
  dependentLaunch = intAt(json, "dependent_launch") != 0;
  for (const Json& item : json.at("maps").items()) {
    maps.push_back({intAt(item, "parameter"), intAt(item, "base_offset"), intAt(item, "element_bytes"),
                    intsAt(item, "extents"), intsAt(item, "strides"), intsAt(item, "box"), intAt(item, "swizzle_bytes"),
                    TensorMapPlan::Numbers(intAt(item, "numbers")), intAt(item, "fills_with_nan") != 0});
  }
  residentBlocks = intAt(json, "resident_blocks");
  for (const Json& item : json.at("notes").items()) notes.push_back(item.text());
  for (const Json& item : json.at("terms").items()) {
    terms.push_back(
        {Term::Kind(intAt(item, "kind")), item.at("a").integer(), item.at("b").integer(), intAt(item, "bits")});
  }
  guards = intsAt(json, "guards");
  return plan;
}

}  // namespace tegula
