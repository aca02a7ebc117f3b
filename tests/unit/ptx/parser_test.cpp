// SPDX-License-Identifier: MIT
#include <gtest/gtest.h>
#include <lz4.h>
#include <zstd.h>

#include <cstring>

#include "ptx/fatbin.h"
#include "ptx/syntax.h"

namespace gpurt::ptx {
namespace {

// In the printer's own layout.
constexpr std::string_view kEveryConstruct = R"(.version 9.0
.target sm_75, debug
.address_size 64
.extern .func (.param .b32 result) vprintf(.param .b64 format, .param .b64 values) ;
.global .attribute (.managed) .align 8 .u64 table[][2] = {{generic(x) + 4, 0xFF00(f)}, {-1, 7U}};
.visible .entry run(.param .u64 .ptr .global .align 16 p) .maxntid 256, 1, 1 .pragma "nounroll"; {
	.reg .b32 %r<8>, bare;
	.loc 1 20 3, function_name $L__name, inlined_at 1 9 2
	again:
	@!%p1 ld.global.L1::evict_last.v2.f32 {%f1, _}, [%rd1 + -8];
	shfl.sync.up.b32 %r1 | %p1, %tid.x, 0f3F800000, 1.5e-3, (.u64)~(1 << 4) ? 1 : 2;
	{
		prototype:
		.callprototype (.param .b32 _) _ (.param .b32 _);
		call (result), %rd2, (), prototype;
	}
	tex.2d.v4.f32.f32 {a, b, c, d}, [texture, {x, y}];
	ret;
}
.file 1 "a \"b\".cu"
.section .debug_str {
$L__name:
.b8 102,0
}
)";

template <class Action>
Error error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  ADD_FAILURE() << "no error";
  return {Error::Kind::kBadPtx, ""};
}

std::string complaint(const std::string& text) {
  return error_of([&] { parse(".version 9.0\n" + text); }).what();
}

Instruction instruction(const std::string& text) {
  const Module module = parse(".version 9.0 .entry k {" + text + "}");
  return std::get<Instruction>(
      std::get<Function>(module.statements[1].node).body->statements[0].node);
}

std::optional<int64_t> value(const std::string& text) {
  return evaluate(instruction("mov " + text + ";").operands[0]);
}

TEST(Parser, PrintsWhatItRead) {
  EXPECT_EQ(print(parse(kEveryConstruct)), kEveryConstruct);
}

TEST(Parser, SplitsAnInstruction) {
  const Instruction load = instruction("@p /* why */ ld.shared::cta .u32 r, [a+4]; // load\n");
  EXPECT_EQ(load.guard->text, "p");
  EXPECT_EQ(load.opcode, "ld");
  EXPECT_EQ(load.modifiers, (std::vector<std::string>{"shared::cta", "u32"}));
  ASSERT_EQ(load.operands.size(), 2u);
  EXPECT_EQ(load.operands[1].kind, Expression::Kind::kAddress);
}

TEST(Parser, EvaluatesConstants) {
  EXPECT_EQ(value("0x1e+010+0b11"), 41);
  EXPECT_EQ(value("2+3*4-6/2-1"), 10);
  EXPECT_EQ(value("-8>>1"), -4);
  EXPECT_EQ(value("-1<0U"), 0);
  EXPECT_EQ(value("1<=1 && 2>1 ? 5 : 6"), 5);
  EXPECT_EQ(value("(.s64)0x8000000000000000/-1"), INT64_MIN);
  EXPECT_EQ(value("1/0"), std::nullopt);
  EXPECT_EQ(value("x+1"), std::nullopt);
}

TEST(Parser, NamesTheLineOfAnError) {
  EXPECT_EQ(complaint(".entry k {\n/*\n*/ add a b; }"), "PTX line 4: expected ';' but found 'b'");
  EXPECT_EQ(complaint("/* open"), "PTX line 2: this comment is never closed");
  EXPECT_EQ(complaint(".global .u64 x = 18446744073709551616;"),
            "PTX line 2: expected a number of at most 64 bits but found '18446744073709551616'");
}

TEST(Parser, RefusesDeepNesting) {
  for (const char* step : {"{", "(", "-", "1+", "1?1:"}) {
    std::string text = step == std::string("{") ? ".entry k " : ".global .u32 x = ";
    for (int i = 0; i < 100'000; ++i) text += step;
    EXPECT_EQ(complaint(text), "PTX line 2: nested deeper than the limit of 100") << step;
  }
}

template <class T>
void put(std::string& bytes, size_t offset, T value) {
  std::memcpy(&bytes[offset], &value, sizeof value);
}

enum Packing : uint64_t { kPlain = 0, kLz4 = 0x2000, kZstd = 0x8000 };

std::string entry(uint16_t kind, uint32_t architecture, Packing packing, const std::string& text) {
  std::string payload = text;
  payload.resize(text.size() + 128);
  size_t size = 0;
  if (packing == kZstd) size = ZSTD_compress(&payload[0], payload.size(), &text[0], text.size(), 1);
  if (packing == kLz4)
    size = LZ4_compress_default(&text[0], &payload[0], int(text.size()), int(payload.size()));
  std::string header(80, '\0');
  put(header, 0, kind);
  put(header, 4, uint32_t(header.size()));
  put(header, 8, payload.size());
  put(header, 16, uint32_t(size));
  put(header, 28, architecture);
  put(header, 40, packing);
  put(header, 56, text.size());
  return header + payload;
}

std::string container(const std::string& entries) {
  std::string header(16, '\0');
  put(header, 0, 0x0010'0001'BA55ED50);
  put(header, 8, entries.size());
  return header + entries;
}

using Texts = std::vector<std::string>;

TEST(Fatbin, TakesTheOldestPtxHoweverItIsPacked) {
  for (const Packing packing : {kPlain, kLz4, kZstd}) {
    const std::string image = container(
        entry(2, 50, kPlain, "code") + entry(1, 90, packing, "new") + entry(1, 75, packing, "old"));
    EXPECT_EQ(extract_ptx(image.data()), Texts{"old"});
  }
}

TEST(Fatbin, FollowsAWrapperToItsUnits) {
  const std::string linked = container(entry(2, 75, kPlain, "code"));
  const std::string first = container(entry(1, 75, kZstd, "first"));
  const std::string second = container(entry(1, 75, kZstd, "second"));
  const char* const units[] = {first.data(), second.data(), nullptr};
  struct {
    uint32_t magic, version;
    const void *data, *units;
  } wrapper = {0x466243b1, 2, linked.data(), units};
  EXPECT_EQ(extract_ptx(&wrapper), (Texts{"first", "second"}));
  wrapper.version = 1;
  EXPECT_EQ(error_of([&] { extract_ptx(&wrapper); }).kind(), Error::Kind::kNoPtx);
}

TEST(Fatbin, TellsTextFromOtherThings) {
  EXPECT_EQ(extract_ptx(".version 9.0"), Texts{".version 9.0"});
  EXPECT_EQ(error_of([] { extract_ptx("\177ELF"); }).kind(), Error::Kind::kNoPtx);
  EXPECT_EQ(error_of([] { extract_ptx(""); }).kind(), Error::Kind::kBadImage);
}

TEST(Fatbin, RefusesDamage) {
  const std::string image = container(entry(1, 75, kZstd, "text"));
  const auto kind = [](const std::string& bytes) {
    return error_of([&] { extract_ptx_from_bytes(bytes); }).kind();
  };
  for (size_t size = 0; size < image.size(); ++size)
    EXPECT_EQ(kind(image.substr(0, size)), Error::Kind::kBadImage) << size;
  // Each size, and the compressed bytes.
  for (const size_t offset : {8, 16 + 4, 16 + 8, 16 + 16, 16 + 56, 16 + 80}) {
    std::string damaged = image;
    put(damaged, offset, UINT32_MAX);
    EXPECT_EQ(kind(damaged), Error::Kind::kBadImage) << offset;
  }
}

}  // namespace
}  // namespace gpurt::ptx
