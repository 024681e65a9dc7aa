#include "ptx/version.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "support/format.h"

namespace tegula::ptx {
namespace {

// An instruction, type or register whose name starts with one part and holds the others.
struct Feature {
  int version;
  std::string_view start, part = {}, otherPart = {};
  int onlyCapability = 0;  // where later GPUs had it first
};

// clang-format off
constexpr Feature kFeatures[] = {
    {81, "atom.", ".v2"},  {81, "atom.", ".v4"},  {81, "atom.", ".v8"},
    {81, "red.", ".v2"},   {81, "red.", ".v4"},   {81, "red.", ".v8"},
    {81, "cvt.", ".e4m3x2", "", 89},        {81, "cvt.", ".e5m2x2", "", 89},
    {81, "cvt.", ".satfinite", "f16.f32"},  {81, "cvt.", ".satfinite", "f16x2.f32"},  {81, "cvt.", ".satfinite", "tf32"},
    {81, "st.async"},      {81, "red.async"},     {81, "multimem."},     {81, "fma.", ".oob"},  {81, "%aggr_smem_size"},
    {82, "multimem.", ".acc::f32"},         {82, "ld.", ".mmio"},        {82, "st.", ".mmio"},
    {82, "lop3.or"},       {82, "lop3.and"},      {82, "wgmma.mma_async.sp"},
    {83, ".b128"},         {83, "tensormap."},    {83, "fence.proxy.tensormap"},               {83, "\"used_bytes_mask"},
    {84, "ld.", ".sys", ".b128"},           {84, "st.", ".sys", ".b128"},             {84, "atom.", ".sys", ".b128"},
    {84, "mma.", ".e4m3"}, {84, "mma.", ".e5m2"}, {84, "wgmma.", ".s8.u8"},           {84, "wgmma.", ".u8.s8"},
    {86, "tensormap.replace.", ".global_stride"},  // which earlier assemblers take, but in units of 16 bytes
};
// clang-format on

bool uses(const std::set<std::string_view>& words, const Feature& feature) {
  for (auto word = words.lower_bound(feature.start); word != words.end() && word->starts_with(feature.start); ++word) {
    const auto holds = [&](std::string_view part) { return word->find(part) != std::string_view::npos; };
    if (holds(feature.part) && holds(feature.otherPart)) return true;
  }
  return false;
}

// Without the numbered registers, which are most of them.
std::set<std::string_view> wordsOf(std::string_view code) {
  const auto isBreak = [](char letter) {
    return letter <= ' ' || letter == ',' || letter == ';' || letter == '{' || letter == '}';
  };
  std::set<std::string_view> words;
  for (const char *first = code.begin(), *last = first; first != code.end();
       first = std::find_if_not(last, code.end(), isBreak)) {
    last = std::find_if(first, code.end(), isBreak);
    const bool isRegister = *first == '%' && std::isdigit(static_cast<unsigned char>(last[-1])) != 0;
    if (!isRegister) words.emplace(first, last);
  }
  return words;
}

}  // namespace

std::string leastVersion(std::string_view code, const Target& target) {
  const std::set<std::string_view> words = wordsOf(code);
  int version = target.ptxVersion;
  for (const Feature& feature : kFeatures) {
    const bool applies = feature.onlyCapability == 0 || feature.onlyCapability == target.capability;
    if (applies && feature.version > version && uses(words, feature)) version = feature.version;
  }
  return format("$0.$1", version / 10, version % 10);
}

bool buildsMaps(std::string_view code) { return code.find("tensormap.replace.") != std::string_view::npos; }

}  // namespace tegula::ptx
