// SPDX-License-Identifier: MIT
#include "common/units.h"

#include <gtest/gtest.h>

#include <random>

namespace gpurt {
namespace {

using namespace std::chrono_literals;
using namespace std::string_view_literals;

TEST(Size, EverySpellingOfAUnitIsBinary) {
  for (const char* text : {"4g", "4G", "4Gi", "4GiB", "4GB", "4gib", "4096m", "4194304K",
                           "4294967296", "4294967296B", "4 GiB", " 4g\n"})
    EXPECT_EQ(parse_size(text), 4ULL << 30) << text;
}

TEST(Size, FractionsRoundToTheNearestByte) {
  EXPECT_EQ(parse_size("1.5g"), 3ULL << 29);
  EXPECT_EQ(parse_size("0.1k"), 102U);
  EXPECT_EQ(parse_size("0.9k"), 922U);
  EXPECT_EQ(parse_size("0"), 0U);
}

TEST(Size, RefusesWhatIsNotASize) {
  for (const char* text :
       {"",      " ",   "g",    "-1",   "-0",    "+1",  "1.5", "1.5b", "4x",    "4gg", "4gibs",
        "4 g b", "1e3", "0x10", "1,5g", "1..5g", "inf", "nan", "infg", "4g 4g", "4%"})
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
  EXPECT_EQ(parse_size("4\0g"sv), std::nullopt);
}

TEST(Size, RefusesWhatOverflows) {
  EXPECT_EQ(parse_size("8191p"), 8191ULL << 50);
  EXPECT_EQ(parse_size("8192p"), std::nullopt);
  EXPECT_EQ(parse_size("18446744073709551616"), std::nullopt);
  EXPECT_EQ(parse_size(std::string(1000, '9')), std::nullopt);
}

TEST(Size, WholeNumbersOfAnyUnitAreExact) {
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable
  for (int i = 0; i < 10000; ++i) {
    const int power = int(random() % 6);
    const uint64_t number = random() >> std::max(11, 10 * power + 1);
    const std::string text = std::to_string(number) + "bkmgtp"[power];
    ASSERT_EQ(parse_size(text), number << 10 * power) << text;
  }
}

TEST(Time, KnowsEachUnit) {
  EXPECT_EQ(parse_time("7ns"), 7ns);
  EXPECT_EQ(parse_time("10ms"), 10ms);
  EXPECT_EQ(parse_time("1s"), 1s);
  for (const char* text : {"250us", "250\u00b5s", "250\u03bcs", "250 us", "0.25ms", "0.00025s"})
    EXPECT_EQ(parse_time(text), 250us) << text;
}

TEST(Time, RefusesWhatIsNotATime) {
  for (const char* text :
       {"", "10", "0", "ms", "-1ms", "1m", "1h", "1sec", "1e3us", "1s1ms", "nans"})
    EXPECT_EQ(parse_time(text), std::nullopt) << text;
}

TEST(Time, RefusesWhatOverflows) {
  EXPECT_EQ(parse_time("9000000000s"), 9'000'000'000s);
  EXPECT_EQ(parse_time("9300000000s"), std::nullopt);
}

TEST(Units, ReadOnlyWithinTheView) {
  EXPECT_EQ(parse_size("12k"sv.substr(0, 1)), 1U);
  EXPECT_EQ(parse_time("1ms"sv.substr(0, 2)), std::nullopt);
}

}  // namespace
}  // namespace gpurt
