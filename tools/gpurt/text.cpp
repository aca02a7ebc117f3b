// SPDX-License-Identifier: MIT
#define FMT_HEADER_ONLY
#include "text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace gpurt::command {

std::string vformatted(fmt::string_view format, fmt::format_args args) {
  return fmt::vformat(format, args);
}

void print_line(std::string_view line) {
  if (std::fputs(formatted("{}\n", line).c_str(), stdout) == EOF || std::fflush(stdout) == EOF)
    fail("cannot write the output: {}", std::strerror(errno));
}

void say(std::string_view message) {
  (void)std::fputs(formatted("gpurt: {}\n", message).c_str(), stderr);
}

void print_table(std::string_view alignment, const std::vector<Row>& rows) {
  std::vector<size_t> widths(alignment.size());
  for (const Row& row : rows)
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());

  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line += alignment[i] == '<' ? formatted("{:<{}}  ", row[i], widths[i])
                                  : formatted("{:>{}}  ", row[i], widths[i]);
    }
    print_line(line.erase(line.find_last_not_of(' ') + 1));
  }
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator)
      parts.emplace_back();
    else
      parts.back() += c;
  }
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) text.append(i ? separator : "").append(parts[i]);
  return text;
}

namespace {

std::string show_scaled(double number, double step, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; number >= step && unit + 1 != units.end(); ++unit) number /= step;
  return number < 1000 ? formatted("{:.4g}{}", number, *unit)
                       : formatted("{:.0f}{}", number, *unit);
}

}  // namespace

std::string show_size(uint64_t bytes) {
  return bytes ? show_scaled(double(bytes), 1024, {"B", "KiB", "MiB", "GiB", "TiB", "PiB"}) : "0";
}

std::string show_time(uint64_t ns) {
  return ns ? show_scaled(double(ns), 1000, {"ns", "us", "ms", "s"}) : "0";
}

}  // namespace gpurt::command
