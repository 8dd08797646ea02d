#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <lz4.h>
#include <zstd.h>

#include <cstring>
#include <string>

#include "harness/simulator/ptx/fat_binary.h"
#include "harness/simulator/ptx/limits.h"
#include "harness/simulator/ptx/parser.h"

namespace lockstep::sim::ptx {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

auto is_refused(const std::string& cause) { return ThrowsMessage<Error>(HasSubstr(cause)); }

template <typename T>
void put(std::string& bytes, size_t offset, T value) {
  std::memcpy(&bytes[offset], &value, sizeof value);
}

enum Packing : uint16_t { kPlain = 0, kLz4 = 0x2000, kZstd = 0x8000 };
constexpr size_t kHeaderBytes = 16;
constexpr size_t kFullSizeOffset = 56;

std::string entry(uint32_t architecture, const std::string& text, Packing packing = kPlain,
                  uint16_t kind = 1) {
  std::string payload(text.size() + 64, '\0');
  size_t packed_bytes = 0;
  if (packing == kPlain) text.copy(payload.data(), text.size());
  if (packing == kZstd)
    packed_bytes = ZSTD_compress(payload.data(), payload.size(), text.data(), text.size(), 1);
  if (packing == kLz4)
    packed_bytes = LZ4_compress_default(text.data(), payload.data(), text.size(), payload.size());
  std::string header(72, '\0');
  put(header, 0, kind);
  put<uint32_t>(header, 4, header.size());
  put<uint64_t>(header, 8, payload.size());
  put<uint32_t>(header, 16, packed_bytes);
  put(header, 28, architecture);
  put<uint64_t>(header, 40, packing);
  put<uint64_t>(header, kFullSizeOffset, text.size());
  return header + payload;
}

std::string fat_binary(const std::string& entries) {
  std::string header(kHeaderBytes, '\0');
  put(header, 0, 0xba55ed50);
  put<uint16_t>(header, 6, kHeaderBytes);
  put<uint64_t>(header, 8, entries.size());
  return header + entries;
}

std::optional<Image> extract(const std::string& bytes, int architecture = 90) {
  return extract_image(std::as_bytes(std::span(bytes)), architecture);
}

TEST(FatBinary, GivesTheNewestPtxThatTheDeviceRuns) {
  const std::string bytes =
      fat_binary(entry(80, "for 80", kLz4) + entry(100, "for 100") + entry(90, "for 90", kZstd) +
                 entry(75, "for 75") + entry(70, "machine code", kPlain, 2));
  EXPECT_EQ(fat_binary_at(bytes.data()).size(), bytes.size());
  EXPECT_EQ(extract(bytes, 90)->text, "for 90");
  EXPECT_EQ(extract(bytes, 89)->text, "for 80");
  EXPECT_EQ(extract(bytes, 89)->architecture, 80);
  EXPECT_EQ(extract(bytes, 75)->text, "for 75");
  EXPECT_EQ(extract(bytes, 70), std::nullopt);
}

TEST(FatBinary, IsRefusedWhenCutShortOrDamaged) {
  std::string bytes = fat_binary(entry(90, "some text", kZstd));
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THAT([&] { extract(bytes.substr(0, size)); }, is_refused("ends inside"));
  }
  put<uint64_t>(bytes, kHeaderBytes + kFullSizeOffset, 5);
  EXPECT_THAT([&] { extract(bytes); }, is_refused("damaged"));
  put<uint64_t>(bytes, kHeaderBytes + kFullSizeOffset, kMaxTextBytes + 1);
  EXPECT_THAT([&] { extract(bytes); }, is_refused("the limit is"));
  EXPECT_THAT([] { extract(std::string(100, 'x')); }, is_refused("not a fat binary"));

  std::string entries;
  for (size_t i = 0; i <= kMaxFatBinaryEntries; ++i) entries += entry(90, "");
  EXPECT_THAT([&] { extract(fat_binary(entries)); }, is_refused("more than 1024 entries"));
}

// The syntax points into the text, so the two stay together.
struct Parsed {
  explicit Parsed(const std::string& declarations)
      : text(".version 9.0\r\n.target sm_90a, debug\n.address_size 64\n" + declarations),
        unit(parse_unit(text)) {
    if (!unit.functions.empty()) body = parse_body(unit.functions.back());
  }

  std::string text;
  Unit unit;
  Body body;
};

TEST(Parser, ReadsDeclarations) {
  const Parsed parsed(R"(
    .visible .global .align 16 .s16 rows[2][2] = {{-1}, {0x10, 010}};
    .const .u64 pointers[] = {generic(rows)+4, 0};
    .global .u8 packed[2] = {0xFF(rows), 0xFF00(rows)};
    .extern .shared .align 8 .b8 dynamic[];
    .file 3 "a {b}.cu", 17, 4
    .file 4 "jos\303\2511/\"q\"\t\\"
    .section .debug_info { .b8 1 /* } */ }
    .entry kernel(.param .u8 flag, .param .u64 .ptr .global .align 1 data, .param .align 16 .b8 all[32])
    .maxntid 16, 4, 2 .minnctapersm 2 { ret; })");
  const Unit& unit = parsed.unit;
  EXPECT_EQ(unit.architecture, 90);
  EXPECT_EQ(unit.files.at(3), "a {b}.cu");
  EXPECT_EQ(unit.files.at(4), "josé1/\"q\"\t\\");
  const int16_t rows[] = {-1, 0, 16, 8};
  EXPECT_THAT(unit.variables[0].initial_bytes,
              testing::ElementsAreArray(std::as_bytes(std::span(rows)).data(), 8));
  EXPECT_EQ(unit.variables[1].size_bytes, 16);
  EXPECT_THAT(unit.variables[1].relocations, ElementsAre(testing::FieldsAre(0, 8, 0, "rows", 4)));
  EXPECT_THAT(unit.variables[2].relocations.back(), testing::FieldsAre(1, 1, 8, "rows", 0));
  EXPECT_TRUE(unit.variables[3].is_extern);

  const Function& kernel = unit.functions.front();
  EXPECT_EQ(kernel.max_threads, 128);
  EXPECT_EQ(kernel.parameters[1].alignment, 8);
  EXPECT_EQ(kernel.parameters[2].size_bytes, 32);
}

TEST(Parser, ReadsALongListOfBytesInEverySpelling) {
  const Unit unit =
      parse_unit(".version 8.0\n.global .b8 table[] = {1, 22, 255, 010, 0x10, 7, 0, 3,4, 5, 6};");
  std::vector<int> bytes;
  for (const std::byte each : unit.variables.at(0).initial_bytes)
    bytes.push_back(static_cast<int>(each));
  EXPECT_EQ(bytes, (std::vector{1, 22, 255, 8, 16, 7, 0, 3, 4, 5, 6}));
}

TEST(Parser, CountsTheLinesOfBodiesThatItSkips) {
  const Unit unit =
      parse_unit(".version 8.0\n.entry a() {\n\n" + std::string(40, ' ') +
                 "\n{ ret; } // }\n/* {\n */" + std::string(20, '\n') + "}\n.entry b() { ret; }");
  EXPECT_EQ(unit.functions.at(1).body_line, 28U);
}

TEST(Parser, ResolvesNamesInTheScopesOfInlineAssembly) {
  const Parsed parsed(R"(.entry kernel() {
    .reg .b32 %r<2>, t;
    {.reg.b16 t; bra DONE; mov.b16 t,1; DONE:} {bra DONE; ld.shared::cta.u32 t, [%r1+-4]; DONE:}
    @!%r2 shfl.sync.up.b32 %r1|t, %r1, 1, 0, -1; })");
  const Body& body = parsed.body;
  const auto operand = [&](size_t statement, size_t index) {
    return body.statements[statement].operands[index];
  };
  EXPECT_EQ(body.labels[operand(0, 0).value].statement, 2);
  EXPECT_EQ(body.labels[operand(2, 0).value].statement, 4);
  EXPECT_EQ(body.register_bits[operand(1, 0).value], 16);
  EXPECT_EQ(body.register_bits[operand(3, 0).value], 32);
  EXPECT_EQ(body.statements[3].opcode, "ld.shared::cta.u32");
  EXPECT_EQ(static_cast<int64_t>(operand(3, 1).elements[0].offset), -4);
  EXPECT_EQ(operand(4, 0).elements[0].value, operand(3, 1).elements[0].value);
  EXPECT_EQ(body.statements[4].guard[0].kind, OperandKind::kSymbol) << "%r<2> ends at %r1";
  EXPECT_EQ(body.statements[4].line, 7);
}

TEST(Parser, FollowsTheChainOfInlining) {
  const Parsed parsed(R"(.entry kernel() {
    .loc 1 10 7
    .loc 3 40 5, function_name $L__info_string2, inlined_at 1 10 7
    .loc 2 90 1, function_name $L__info_string0+8, inlined_at 3 40 5
    ret; })");
  std::vector<uint32_t> lines;
  for (uint32_t at = parsed.body.statements[0].location; at != kNoLocation;
       at = parsed.body.locations[at].inlined_at) {
    lines.push_back(parsed.body.locations[at].line);
  }
  EXPECT_THAT(lines, ElementsAre(90, 40, 10));
}

TEST(Parser, SaysWhereAndWhyTextIsRefused) {
  const std::string deep(100'000, '(');
  const std::pair<std::string, std::string> cases[] = {
      {"\n.entry k() { add.u32 a b; }", "PTX line 5: expected `;`, but found `b`"},
      {".entry k() { ret;", "never closed"},
      {"/* ", "never closed"},
      {".global .u32 x = 99999999999999999999;", "is not a number"},
      {".global .u8 x[1] = {1, 2};", "longer than its variable"},
      {".global .align 3 .u8 x;", "power of two"},
      {".global .u64 x[65536][65536][65536][65536];", "larger than"},
      {".global .u8 x[2][1000000000] = {{1}, {2}};", "too long"},
      {".entry k() " + std::string(100'000, '{'), "more than 64 deep"},
      {".entry k() { call " + deep + " }", "more than 64 deep"},
      {".global .u32 x = " + deep, "more than 64 deep"},
      {".global .u32 x = " + std::string(100'000, '{'), "more than 64 deep"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { return Parsed(each.first).unit.architecture; }, is_refused(each.second));
  }
}

}  // namespace
}  // namespace lockstep::sim::ptx
