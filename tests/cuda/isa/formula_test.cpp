// SPDX-License-Identifier: MIT
#include "formula.h"

#include <bit>
#include <limits>
#include <random>

#include "device.h"

namespace {

constexpr u32 kThreads = 100;  // the last warp is partial
constexpr u32 kBlocks = 40;
constexpr u64 kSeed = 1;

template <class Float, class Bits>
u64 float_input(std::mt19937_64& random) {
  using Limits = std::numeric_limits<Float>;
  static constexpr Float kEdges[] = {0,
                                     0.5,
                                     1,
                                     1.5,
                                     2.5,
                                     65520,
                                     0x1p-25,
                                     0x1p31,
                                     0x1p32,
                                     0x1p63,
                                     Limits::min(),
                                     Limits::max(),
                                     Limits::denorm_min(),
                                     Limits::infinity(),
                                     Limits::quiet_NaN()};
  const u64 kind = random() % 4;
  if (kind == 0) return Bits(random());
  const Float value = kind == 1 ? kEdges[random() % std::size(kEdges)]
                                : std::ldexp(Float(random()), int(random() % 40) - 84);
  return std::bit_cast<Bits>(random() % 2 ? value : -value);
}

// Random bits alone would never be small, equal or at the edge of a type.
u64 input(Domain domain, std::mt19937_64& random) {
  if (domain == Domain::kFloat) return float_input<float, u32>(random);
  if (domain == Domain::kDouble) return float_input<double, u64>(random);
  const u64 kind = random() % 4;
  if (kind == 0) return random() % 80 - 8;
  if (kind == 1) return (u64{1} << (random() % 8 * 8 + 7)) - random() % 2;
  return random() >> (kind == 2 ? random() % 64 : 0);
}

bool is_nan(Domain domain, u64 bits) {
  return domain == Domain::kFloat
             ? std::isnan(std::bit_cast<float>(u32(bits)))
             : domain == Domain::kDouble && std::isnan(std::bit_cast<double>(bits));
}

bool agree(const Formula& formula, u64 got, u64 expected) {
  if (is_nan(formula.result, expected)) return is_nan(formula.result, got);
  return std::max(got, expected) - std::min(got, expected) <= formula.tolerance_ulps;
}

class Formulas : public testing::TestWithParam<std::string> {};

TEST_P(Formulas, AgreeWithTheHost) {
  std::mt19937_64 random(kSeed);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat
  int checked = 0;
  for (const Formula& formula : formulas) {
    if (formula.group != GetParam()) continue;
    ++checked;
    std::vector<u64> rows(size_t{3} * kBlocks * kThreads);
    for (u64& value : rows) value = input(formula.inputs, random);
    const std::vector<u64> results = run(formula.kernel, kBlocks, kThreads, rows);
    for (size_t i = 0; i < rows.size(); i += 3) {
      const u64 expected = formula.reference(&rows[i]);
      if (agree(formula, results[i], expected)) continue;
      ADD_FAILURE() << formula.text << std::hex << " gave " << results[i] << " and not " << expected
                    << " for " << rows[i] << ", " << rows[i + 1] << ", " << rows[i + 2];
      break;
    }
  }
  EXPECT_GT(checked, 0);
}

INSTANTIATE_TEST_SUITE_P(Isa, Formulas,
                         testing::Values("IntegerArithmetic", "Bits", "FloatArithmetic", "Rounding",
                                         "Halves", "MathLibrary"),
                         [](const auto& info) { return info.param; });

}  // namespace
