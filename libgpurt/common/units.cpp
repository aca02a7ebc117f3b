// SPDX-License-Identifier: MIT
#include "common/units.h"

#include <charconv>
#include <cmath>
#include <string>

namespace gpurt {
namespace {

struct Quantity {
  double number;
  std::string unit;  // in lower case
};

std::optional<Quantity> split(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  text = text.substr(0, text.find_last_not_of(kBlanks) + 1);

  Quantity quantity{};
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), quantity.number, std::chars_format::fixed);
  if (error != std::errc() || std::signbit(quantity.number)) return std::nullopt;
  text.remove_prefix(end - text.begin());
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  for (const char c : text) quantity.unit += c >= 'A' && c <= 'Z' ? char(c - 'A' + 'a') : c;
  return quantity;
}

std::optional<int64_t> scale(double number, double factor) {
  const double product = number * factor;
  if (!(product < 0x1p63)) return std::nullopt;
  return std::llround(product);
}

}  // namespace

std::optional<uint64_t> parse_size(std::string_view text) {
  const auto quantity = split(text);
  if (!quantity) return std::nullopt;
  const std::string& unit = quantity->unit;
  if (unit.empty() || unit == "b") {
    if (quantity->number != std::floor(quantity->number)) return std::nullopt;
    return scale(quantity->number, 1);
  }
  const size_t power = std::string_view("kmgtp").find(unit[0]);
  const std::string tail = unit.substr(1);
  if (power == std::string_view::npos ||
      !(tail.empty() || tail == "i" || tail == "b" || tail == "ib"))
    return std::nullopt;
  return scale(quantity->number, std::ldexp(1, 10 * int(power + 1)));
}

std::optional<std::chrono::nanoseconds> parse_time(std::string_view text) {
  // The micro sign and the Greek mu look the same, and keyboards give either.
  static constexpr std::pair<std::string_view, double> kUnits[] = {
      {"ns", 1}, {"us", 1e3}, {"\u00b5s", 1e3}, {"\u03bcs", 1e3}, {"ms", 1e6}, {"s", 1e9}};
  const auto quantity = split(text);
  if (!quantity) return std::nullopt;
  for (const auto& [unit, factor] : kUnits) {
    if (unit != quantity->unit) continue;
    if (const auto ns = scale(quantity->number, factor)) return std::chrono::nanoseconds(*ns);
  }
  return std::nullopt;
}

}  // namespace gpurt
