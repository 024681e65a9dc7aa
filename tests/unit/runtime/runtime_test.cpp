#include <gtest/gtest.h>

#include "compile/assemble.h"
#include "runtime/cache/digest.h"
#include "runtime/executors/arguments.h"
#include "runtime/records/records.h"
#include "support/error.h"

namespace tegula {
namespace {

TEST(Digest, IsSha256) {
  EXPECT_EQ(digest(""), "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  EXPECT_EQ(digest("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(digest(std::string(55, '\xF0')), "bd5b19c848fd12f8c0ca09caf443ded9bc45c0e0d7a1c69e4bfb833d8b3bd4ca");
  EXPECT_EQ(digest(std::string(56, '\xF0')), "b9383d7e48796fd359f74070c3700ad667ac020bf18f8d568b8c1a5b72533e49");
  EXPECT_EQ(digest(std::string(1000, '\xF0')), "3e022e1be47239953f01b5dbf53d46c859023f59283376cd9770bb7fad596d16");
}

TEST(Json, ReadsWhatItPrints) {
  const std::string text = std::string("a \"b\"\\\n\t\x01") + '\0' + "\xC3\xA9";
  const Json json = Json().set("text", text).set("list", std::vector<Json>{INT64_MIN, Json(), std::vector<Json>{}});
  const Json read = Json::parse(json.print());
  EXPECT_EQ(read.at("text").text(), text);
  EXPECT_EQ(read.at("list").items()[0].integer(), INT64_MIN);
  EXPECT_EQ(read.print(), json.print());
  EXPECT_THROW(read.at("other"), BadJson);
  EXPECT_THROW(read.at("text").integer(), BadJson);
}

// The keys of dumped stages are digests of such text.
TEST(Json, PrintsAsTheFirstReleaseDid) {
  const Json inner = Json().set("z", -1).set("deep", Json().set("a", 1).set("b", Json()));
  const Json json = Json()
                        .set("text", std::string("\"\\/\n\t\r\x7F\xC3\xA9\xFF"))
                        .set("list", std::vector<Json>{1, std::vector<Json>{}})
                        .set("inner", inner);
  EXPECT_EQ(json.print(),
            "{\n"
            "  \"text\": \"\\\"\\\\/\\n\\u0009\\u000d\x7F\xC3\xA9\xFF\",\n"
            "  \"list\": [1, []],\n"
            "  \"inner\": {\n"
            "    \"z\": -1,\n"
            "    \"deep\": {\"a\": 1, \"b\": {}}\n"
            "  }\n"
            "}\n");
  EXPECT_EQ(Json::parse(json.print()).print(), json.print());
}

TEST(Json, KeepsBytesThatAreNotUtf8) {
  std::string text = "\xEF\x9E\x80\xEF\x9F\xBF";  // what stands for two of them while they are parsed
  for (int byte = 0; byte < 256; ++byte) text += char(byte);
  EXPECT_EQ(Json::parse(Json().set(text, text).print()).at(text).text(), text);
}

TEST(Json, ReadsWhatOtherProgramsWrite) {
  EXPECT_EQ(Json::parse("\t\"\\t\\u00e9\\ud83d\\ude00\"\r\n").text(), "\t\xC3\xA9\xF0\x9F\x98\x80");
  EXPECT_EQ(Json::parse("9223372036854775807").integer(), INT64_MAX);
  for (const char* text : {"9223372036854775808", "-9223372036854775809", "1.5", "1e999", "true", "null", "1 1"}) {
    EXPECT_THROW(Json::parse(text), BadJson) << text;
  }
}

TEST(Json, RefusesEveryTruncation) {
  const std::string text = R"({"a": [1, -2, {"b": "c\u0001\n"}], "d": 3})";
  EXPECT_EQ(Json::parse(text).at("d").integer(), 3);
  for (size_t size = 0; size < text.size(); ++size) EXPECT_THROW(Json::parse(text.substr(0, size)), BadJson) << size;
  EXPECT_THROW(Json::parse(std::string(100000, '[')), BadJson);
  EXPECT_THROW(Json::parse(std::string(100000, '[') + std::string(100000, ']')), BadJson);
}

TEST(Records, KeepAWholePlan) {
  LaunchPlan plan{.entry = "f", .parameters = {{"x", 8}, {"n", 4}}, .threads = 256, .sharedBytes = 99};
  plan.dependentLaunch = true;
  plan.terms = {{Term::Kind::Argument, 1}, {Term::Kind::Range, -5, int64_t(1) << 40, 64}};
  plan.guards = {{0, "guard-signs"}};
  const LaunchPlan read = planFromJson(Json::parse(toJson(plan).print()));
  EXPECT_EQ(toJson(read).print(), toJson(plan).print());
  EXPECT_EQ(read.terms[1].b, int64_t(1) << 40);
  EXPECT_FALSE(read.guardsHold(std::vector<uint64_t>{0, ~uint64_t(0)}, {1, 1, 1}));
}

TEST(Assembler, ReportsAreRead) {
  const ResourceUse use = resourcesIn(
      "ptxas info    : Function properties for f\n    24 bytes stack frame, 20 bytes spill stores\n"
      "ptxas info    : (C7510) wgmma is serialized for lack of registers\nptxas info    : Used 168 registers\n");
  EXPECT_EQ(use.registers, 168);
  EXPECT_EQ(use.localBytes, 24);
}

TEST(Arguments, ClassIntegers) {
  Arguments arguments;
  const ParameterRule free{"n"};
  for (const auto& [value, divisor] : {std::pair{0, 16}, {-32, 16}, {5000, 8}, {-8, 8}, {12, 1}, {-1, 1}}) {
    EXPECT_EQ(arguments.addInteger(free, value).divisor, divisor) << value;
  }
  EXPECT_EQ(arguments.addInteger(free, INT32_MIN).dtype, DType::I32);
  EXPECT_EQ(arguments.addInteger(free, uint64_t(1) << 31).dtype, DType::I64);
  EXPECT_EQ(arguments.addInteger(free, uint64_t(1) << 63, true).dtype, DType::U64);

  arguments.clear();
  EXPECT_TRUE(arguments.addInteger(free, 1).isOne);
  EXPECT_TRUE(arguments.words().empty());
  EXPECT_FALSE(arguments.addInteger({"n", DType::I64}, 1).isOne);
  EXPECT_EQ(arguments.words().size(), 1);
  EXPECT_THROW(arguments.addInteger({"n", DType::I8}, 256), UserError);
}

TEST(Target, AGpuGetsTheNewestThatRunsOnIt) {
  for (const Target& target : allTargets()) EXPECT_EQ(&targetWithCapability(target.capability), &target);
  EXPECT_EQ(targetWithCapability(87).name, "sm_86");
  EXPECT_EQ(targetWithCapability(91).name, "sm_89");  // sm_90a runs on nothing else
  EXPECT_EQ(targetWithCapability(110).name, "sm_100");
  EXPECT_EQ(targetWithCapability(130).name, "sm_120");
  EXPECT_THROW(targetWithCapability(70), UserError);
}

TEST(Executors, AreNamed) {
  EXPECT_EQ(toText(Executor::named("sim")), "sim:sm_90");
  EXPECT_EQ(toText(Executor::named("cuda:3")), "cuda:3");
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "sim:sm_1"}) {
    EXPECT_THROW(Executor::named(name), UserError) << name;
  }
}

}  // namespace
}  // namespace tegula
