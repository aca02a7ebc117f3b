// SPDX-License-Identifier: MIT
// Formatting, printing and failing. All of {fmt} is compiled into text.cpp alone, so that the
// command needs no library at run time and its other files stay quick to build.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace gpurt::command {

// The command line is wrong, whatever the state of the machine.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::string vformatted(fmt::string_view format, fmt::format_args args);

template <typename... Args>
std::string formatted(fmt::format_string<const Args&...> format, const Args&... args) {
  return vformatted(format, fmt::make_format_args(args...));
}

template <typename Error = std::runtime_error, typename... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  throw Error(formatted(format, args...));
}

// A line on standard output. Throws if it cannot be written.
void print_line(std::string_view line);

// A line on standard error, after the program's name.
void say(std::string_view message);

using Row = std::vector<std::string>;

// `alignment` has a '<' or a '>' for each column.
void print_table(std::string_view alignment, const std::vector<Row>& rows);

// The parts between separators, empty ones included.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

// Rounded for people, in units that the options take.
std::string show_size(uint64_t bytes);
std::string show_time(uint64_t ns);

}  // namespace gpurt::command
