// SPDX-License-Identifier: MIT
#include "drivers/cpu/exec/types.h"

#include <algorithm>

namespace gpurt::exec {
namespace {

using Kind = ptx::Expression::Kind;

// More than any device has, and far from overflow when variables are summed.
constexpr u64 kMaxVariableBytes = u64{1} << 38;
constexpr u64 kMaxAlignment = 1 << 16;

u64 element_count(const ptx::Declarator& declarator, u32 vector, u32 line) {
  u64 count = vector;
  for (const auto& dimension : declarator.dimensions) {
    const u64 implied = declarator.initializer ? declarator.initializer->items.size() : 0;
    if (__builtin_mul_overflow(count, dimension.value_or(implied), &count) ||
        count > kMaxVariableBytes)
      ptx::fail_at(line, declarator.name + " is too large");
  }
  return count;
}

}  // namespace

std::optional<Type> parse_type(std::string_view name) {
  static constexpr std::pair<std::string_view, Type> kOthers[] = {{"f32", kF32},
                                                                  {"f64", kF64},
                                                                  {"pred", kPred},
                                                                  {"f16", {Type::kFloat, 16}},
                                                                  {"f16x2", {Type::kFloat, 32, 2}},
                                                                  {"bf16", {Type::kBrain, 16}},
                                                                  {"bf16x2", {Type::kBrain, 32, 2}},
                                                                  {"tf32", {Type::kTf32, 32}},
                                                                  {"e4m3x2", {Type::kE4M3, 16, 2}},
                                                                  {"e5m2x2", {Type::kE5M2, 16, 2}}};
  static constexpr std::pair<std::string_view, u8> kSizes[] = {
      {"32", 32}, {"64", 64}, {"16", 16}, {"8", 8}};
  if (name.empty()) return std::nullopt;
  if (const size_t kind = std::string_view("bus").find(name[0]); kind != std::string_view::npos) {
    for (const auto& [digits, bits] : kSizes)
      if (name.substr(1) == digits) return Type{Type::Kind(kind), bits};
  }
  for (const auto& [other, type] : kOthers)
    if (name == other) return type;
  return std::nullopt;
}

std::optional<u64> constant_bits(const ptx::Expression& expression, Type type) {
  const bool negated = expression.kind == Kind::kUnary && expression.text == "-";
  const ptx::Expression& literal = negated ? expression.items[0] : expression;
  double number = 0;
  if (literal.kind == Kind::kFloat32 || literal.kind == Kind::kFloat64) {
    const u32 bits = literal.kind == Kind::kFloat32 ? 32 : 64;
    const u64 value = literal.bits ^ u64 { negated } << (bits - 1);
    if (type.bits == bits) return value;
    number = bits == 32 ? std::bit_cast<float>(u32(value)) : std::bit_cast<double>(value);
  } else {
    const auto integer = ptx::evaluate(expression);
    if (!integer || (type != kF32 && type != kF64)) return integer;
    number = double(*integer);
  }
  if (type == kF32) return std::bit_cast<u32>(float(number));
  if (type == kF64) return std::bit_cast<u64>(number);
  return std::nullopt;
}

Storage describe(const ptx::Declaration& declaration, const ptx::Declarator& declarator, u32 line) {
  Storage storage;
  u64 element_bytes = 8;  // of a texture's or surface's handle
  for (const ptx::Qualifier& qualifier : declaration.qualifiers) {
    const std::string_view name = qualifier.name;
    if (name == "ptr") break;  // the rest describes what it points to
    if (const auto type = parse_type(name)) {
      storage.type = type;
      element_bytes = std::max(type->bytes(), 1u);
    } else if (name == "b128") {
      element_bytes = 16;
    } else if (name == "v2" || name == "v4") {
      storage.vector = name[1] - '0';
    } else if (name == "extern") {
      storage.external = true;
    } else if (name == "align") {
      storage.alignment = qualifier.arguments.empty() ? 0 : qualifier.arguments[0].bits;
      if (!std::has_single_bit(storage.alignment) || storage.alignment > kMaxAlignment)
        ptx::fail_at(line, "an alignment must be a power of two, at most 65536");
    } else if (name == "reg" || name == "param" || name == "global" || name == "const" ||
               name == "shared" || name == "local") {
      storage.space = name;
    }
  }
  if (storage.space.empty()) ptx::fail_at(line, declarator.name + " has no state space");
  storage.alignment = std::max(storage.alignment, element_bytes * storage.vector);
  storage.size = element_count(declarator, storage.vector, line) * element_bytes;
  return storage;
}

Displaced split_offset(const ptx::Expression& expression) {
  if (expression.kind != Kind::kBinary || (expression.text != "+" && expression.text != "-"))
    return {&expression, 0};
  const auto offset = ptx::evaluate(expression.items[1]);
  if (!offset) return {&expression, 0};
  Displaced result = split_offset(expression.items[0]);
  result.offset += expression.text == "+" ? u64(*offset) : -u64(*offset);
  return result;
}

}  // namespace gpurt::exec
