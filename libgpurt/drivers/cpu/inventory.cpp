// SPDX-License-Identifier: MIT
#include "drivers/cpu/inventory.h"

#include <charconv>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "common/units.h"

namespace gpurt::cpu {
namespace {

// Pages are touched only when used, so this need not fit the host.
constexpr size_t kDefaultMemoryBytes = size_t{4} << 30;
constexpr size_t kLeastMemoryBytes = size_t{1} << 20;
// All devices together must leave room in a 47-bit address space.
constexpr size_t kMostMemoryBytes = size_t{1} << 40;

std::optional<int> parse_number(std::string_view text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::string uuid_text(int index) {
  std::string text = "GPU";
  for (size_t i = 0; const unsigned char byte : uuid_of(index)) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += "0123456789abcdef"[byte >> 4];
    text += "0123456789abcdef"[byte & 15];
    ++i;
  }
  return text;
}

}  // namespace

int configured_count() {
  const char* text = std::getenv("GPURT_CPU_DEVICES");
  if (!text) return 1;
  const int count = parse_number(text).value_or(0);
  if (count >= 1 && count <= kMaxDevices) return count;
  throw std::runtime_error("GPURT_CPU_DEVICES is '" + std::string(text) +
                           "': give a number from 1 to " + std::to_string(kMaxDevices));
}

size_t configured_bytes() {
  const char* text = std::getenv("GPURT_CPU_MEMORY");
  if (!text) return kDefaultMemoryBytes;
  const size_t bytes = parse_size(text).value_or(0);
  if (bytes >= kLeastMemoryBytes && bytes <= kMostMemoryBytes) return bytes;
  throw std::runtime_error("GPURT_CPU_MEMORY is '" + std::string(text) +
                           "': give a size from 1m to 1024g");
}

// The index comes first, so that a short prefix names the device.
std::array<unsigned char, 16> uuid_of(int index) {
  return {static_cast<unsigned char>(0xc0 + index),
          0,
          0,
          0,
          'g',
          'p',
          'u',
          'r',
          't',
          '-',
          'c',
          'p',
          'u'};
}

std::optional<int> index_named(std::string_view name, int count) {
  std::optional<int> found;
  for (int index = 0; index < count; ++index) {
    const bool named =
        name.starts_with("GPU-") ? uuid_text(index).starts_with(name) : parse_number(name) == index;
    if (named && found) return std::nullopt;
    if (named) found = index;
  }
  return found;
}

}  // namespace gpurt::cpu
