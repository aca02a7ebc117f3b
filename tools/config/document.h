// SPDX-License-Identifier: MIT
// A configuration file as a tree of text, in which each key knows its line. Values are left as the
// command line would give them, so that its parsers serve both.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gpurt/text.h"

namespace gpurt::config {

template <typename... Args>
[[noreturn]] void fail_at(const std::string& where, fmt::format_string<const Args&...> format,
                          const Args&... args) {
  command::fail("{}: {}", where, command::formatted(format, args...));
}

// The accessors throw if it is of another kind. No text holds a control character.
struct Node {
  enum class Kind { kTable, kList, kValue };

  std::string key;    // an item has its list's
  std::string where;  // FILE:LINE
  Kind kind = Kind::kTable;
  std::string text = {};
  std::vector<Node> children = {};

  const std::string& value() const;
  // A single value counts as a list of one.
  std::span<const Node> items() const;
  // In the order of the file.
  std::span<const Node> entries() const;
  // Null if the table lacks it.
  const Node* find(std::string_view name) const;

  [[noreturn]] void refuse_key(const std::vector<std::string>& known) const;
};

// Checks the syntax, the version and the names of the sections.
Node read_document(const std::string& path);

}  // namespace gpurt::config
