// SPDX-License-Identifier: MIT
#include "ptx/syntax.h"

namespace gpurt::ptx {
namespace {

using Kind = Expression::Kind;

// PTX computes in 64 bits, signed unless either side is unsigned.
struct Integer {
  uint64_t bits;
  bool is_unsigned = false;
};

Integer unary(const std::string& op, Integer a) {
  if (op == "-") return {-a.bits, a.is_unsigned};
  if (op == "!") return {a.bits == 0};
  if (op == "~") return {~a.bits, true};
  return {a.bits, op == "+" ? a.is_unsigned : op == "(.u64)"};
}

std::optional<Integer> binary(const std::string& op, Integer left, Integer right) {
  const uint64_t a = left.bits;
  const uint64_t b = right.bits;
  const bool is_unsigned = left.is_unsigned || right.is_unsigned;
  if (op == "+") return Integer{a + b, is_unsigned};
  if (op == "-") return Integer{a - b, is_unsigned};
  if (op == "*") return Integer{a * b, is_unsigned};
  if (op == "/" || op == "%") {
    if (b == 0) return std::nullopt;
    if (op == "%") return Integer{a % b};
    if (is_unsigned) return Integer{a / b, true};
    return Integer{int64_t(b) == -1 ? -a : uint64_t(int64_t(a) / int64_t(b))};
  }
  if (op == "<<") return Integer{a << (b % 64), left.is_unsigned};
  if (op == ">>")
    return Integer{left.is_unsigned ? a >> (b % 64) : int64_t(a) >> (b % 64), left.is_unsigned};
  if (op == "&") return Integer{a & b, true};
  if (op == "|") return Integer{a | b, true};
  if (op == "^") return Integer{a ^ b, true};
  if (op == "&&") return Integer{a && b};
  if (op == "||") return Integer{a || b};
  if (op == "!=") return Integer{a != b};
  if (a == b) return Integer{op.ends_with('=')};
  const bool less = is_unsigned ? a < b : int64_t(a) < int64_t(b);
  return Integer{op.starts_with(less ? '<' : '>')};
}

std::optional<Integer> fold(const Expression& expression) {
  if (expression.kind == Kind::kInteger)
    return Integer{expression.bits, expression.text.ends_with('U') || expression.bits > INT64_MAX};

  std::vector<Integer> items;
  for (const Expression& item : expression.items) {
    const auto value = fold(item);
    if (!value) return std::nullopt;
    items.push_back(*value);
  }
  if (expression.kind == Kind::kList && items.size() == 1) return items[0];
  if (expression.kind == Kind::kUnary) return unary(expression.text, items[0]);
  if (expression.kind == Kind::kBinary) return binary(expression.text, items[0], items[1]);
  if (expression.kind == Kind::kConditional) return items[items[0].bits ? 1 : 2];
  return std::nullopt;
}

}  // namespace

const Qualifier* find_qualifier(const std::vector<Qualifier>& qualifiers, std::string_view name) {
  for (const Qualifier& qualifier : qualifiers)
    if (qualifier.name == name) return &qualifier;
  return nullptr;
}

std::string Instruction::mnemonic() const {
  std::string result = opcode;
  for (const std::string& modifier : modifiers) result += "." + modifier;
  return result;
}

std::optional<int64_t> evaluate(const Expression& expression) {
  const auto value = fold(expression);
  if (!value) return std::nullopt;
  return int64_t(value->bits);
}

}  // namespace gpurt::ptx
