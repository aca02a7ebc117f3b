// SPDX-License-Identifier: MIT
#include "config/document.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>

#include "common/unique_fd.h"
#include "report/encode.h"

// toml++ is compiled in, so that the command runs on a machine without it. It asserts on some
// malformed headers that it otherwise reports, and NDEBUG would make assumptions of those asserts.
#undef NDEBUG
#define TOML_ASSERT(condition) static_assert(true)
#define TOML_ENABLE_FORMATTERS 0
#define TOML_MAX_NESTED_VALUES 6
#include <toml++/toml.h>

namespace gpurt::config {
namespace {

using command::formatted;

constexpr uint64_t kVersion = 1;
// A kilobyte for each vGPU that an arbiter can hold.
constexpr size_t kMaxFileBytes = 1 << 20;
// With the limit on nested values, this bounds the recursion over a key of many dots.
constexpr size_t kMaxLineBytes = 2048;
constexpr std::string_view kByteOrderMark = "\uFEFF";

std::string read_file(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  char buffer[1 << 16];
  for (;;) {
    const ssize_t length = file ? read(file.get(), buffer, sizeof buffer) : -1;
    if (length < 0) command::fail("cannot read '{}': {}", path, std::strerror(errno));
    if (length == 0) return text;
    text.append(buffer, length);
    if (text.size() > kMaxFileBytes)
      fail_at(path, "a configuration may have {} at most", command::show_size(kMaxFileBytes));
  }
}

bool is_control(unsigned char c) {
  return c < ' ' || c == 0x7f;
}

// Where the line first leaves ASCII outside quotes and comments, or npos. TOML allows that nowhere,
// and toml++ reaches undefined behaviour on a letter such as U+00E9 there.
size_t find_bare_non_ascii(std::string_view line) {
  char quote = 0;
  bool escaped = false;
  for (size_t i = 0; i < line.size() && (quote || line[i] != '#'); ++i) {
    const char c = line[i];
    if ((c & 0x80) && (!quote || escaped)) return i;
    if (!escaped && (quote ? c == quote : c == '"' || c == '\'')) quote = quote ? '\0' : c;
    escaped = !escaped && quote == '"' && c == '\\';
  }
  return line.npos;
}

// What a word processor or a web page has left in the line, or nothing.
std::string find_typography(std::string_view line) {
  for (const char* quote : {"\u201c", "\u201d", "\u201e", "\u2018", "\u2019"})
    if (line.find(quote) != line.npos) return formatted("{} is no quote here; type \"", quote);
  return line.find("\u00a0") != line.npos ? "this has a no-break space; type a plain one" : "";
}

void check_line(std::string_view line, const std::string& where) {
  if (line.find('\0') != line.npos || report::valid_utf8(line) != line)
    fail_at(where, "this is not UTF-8 text; save the file as UTF-8");
  if (line.find('\r') < line.size() - 1)
    fail_at(where, "a line ends with CR alone; save the file with LF or CRLF");
  if (line.size() > kMaxLineBytes)
    fail_at(where, "a line may have {} bytes at most", kMaxLineBytes);
  const size_t stray = find_bare_non_ascii(line);
  if (stray == line.npos) return;
  const std::string typography = find_typography(line.substr(stray));
  fail_at(where, "{}",
          typography.empty() ? "only ASCII may stand outside quotes and comments" : typography);
}

// The value in which the parser stopped, if it lacks the quotes that it needs.
std::string find_unquoted(std::string_view line, size_t column) {
  const size_t equals = line.substr(0, column).rfind('=');
  const size_t start = line.find_first_not_of(" \t[", equals + 1);
  if (equals == line.npos || start == line.npos) return "";
  std::string word(line.substr(start, line.find_first_of(",]}#\r", start) - start));
  if (start + word.size() + 1 < column) return "";
  word.erase(word.find_last_not_of(' ') + 1);
  const bool plain = !word.empty() && word.find_first_of("\"'{=") == word.npos &&
                     std::none_of(word.begin(), word.end(), is_control) && word != "true" &&
                     word != "false" && word.find_first_not_of("0123456789") != word.npos;
  return plain ? formatted("text needs quotes: write \"{}\"", word) : "";
}

std::string explain(const toml::parse_error& error, std::string_view line) {
  if (std::string cause = find_typography(line.substr(0, line.find('#'))); !cause.empty())
    return cause;
  const std::string_view description = error.description();
  const std::string cause = description.find("redefine") == description.npos
                                ? find_unquoted(line, error.source().begin.column)
                                : "";
  return cause.empty() ? report::valid_utf8(description) : cause;
}

toml::table parse(const std::string& path) {
  std::string text = read_file(path);
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  const std::vector<std::string> lines = command::split(text, '\n');
  for (size_t i = 0; i < lines.size(); ++i)
    if (!lines[i].empty()) check_line(lines[i], formatted("{}:{}", path, i + 1));
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    const size_t number = std::clamp<size_t>(error.source().begin.line, 1, lines.size());
    command::fail("{}:{}: {}", path, number, explain(error, lines[number - 1]));
  }
}

std::string where_is(const toml::node& source, const std::string& path) {
  return formatted("{}:{}", path, source.source().begin.line);
}

// A later version may hold anything, so this looks at nothing else.
void check_version(const toml::table& root, const std::string& path) {
  const toml::node* given = root.get("version");
  if (!given) return;
  const int64_t version = given->is_integer() ? given->as_integer()->get() : 0;
  if (version < 1) fail_at(where_is(*given, path), "bad version: write version = {}", kVersion);
  if (uint64_t(version) > kVersion) {
    fail_at(where_is(*given, path),
            "the file is of version {}, and gpurt {} reads version {}; install a newer gpurt",
            version, GPURT_VERSION, kVersion);
  }
}

Node convert(const toml::node& source, std::string_view key, const std::string& path) {
  Node node{std::string(key), where_is(source, path), Node::Kind::kValue};
  if (const auto* text = source.as_string()) node.text = text->get();
  for (const char c : node.key + node.text)
    if (is_control(c)) fail_at(node.where, "a key or value holds a control character");

  if (const auto* table = source.as_table()) {
    node.kind = Node::Kind::kTable;
    std::map<toml::source_position, std::pair<std::string_view, const toml::node*>> in_order;
    for (const auto& [name, child] : *table) in_order[name.source().begin] = {name.str(), &child};
    for (const auto& [position, entry] : in_order)
      node.children.push_back(convert(*entry.second, entry.first, path));
  } else if (const auto* list = source.as_array()) {
    node.kind = Node::Kind::kList;
    for (const toml::node& item : *list) node.children.push_back(convert(item, key, path));
  } else if (const auto* number = source.as_integer()) {
    node.text = std::to_string(number->get());
  } else if (const auto* truth = source.as_boolean()) {
    node.text = truth->get() ? "true" : "false";
  } else if (!source.is_string()) {
    fail_at(node.where, "'{}' takes no fraction or date: give a whole number, or text in quotes",
            key);
  }
  return node;
}

}  // namespace

const std::string& Node::value() const {
  if (kind != Kind::kValue)
    fail_at(where, "'{}' takes one value, not a {}", key, kind == Kind::kList ? "list" : "table");
  return text;
}

std::span<const Node> Node::items() const {
  return kind == Kind::kList ? std::span(children) : std::span(this, 1);
}

std::span<const Node> Node::entries() const {
  if (kind != Kind::kTable) {
    fail_at(where, "'{0}' must be a table: a [header] in single brackets, or {0} = {{ ... }}", key);
  }
  return children;
}

const Node* Node::find(std::string_view name) const {
  for (const Node& entry : entries())
    if (entry.key == name) return &entry;
  return nullptr;
}

void Node::refuse_key(const std::vector<std::string>& known) const {
  fail_at(where, "unknown key '{}': give one of {}", key, command::join(known, ", "));
}

Node read_document(const std::string& path) {
  const toml::table root = parse(path);
  check_version(root, path);
  Node document = convert(root, "", path);
  document.where = path;
  const std::vector<std::string> known = {"version", "defaults", "vgpu", "device", "bypass"};
  for (const Node& section : document.entries())
    if (std::count(known.begin(), known.end(), section.key) == 0) section.refuse_key(known);
  return document;
}

}  // namespace gpurt::config
