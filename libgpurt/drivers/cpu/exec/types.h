// SPDX-License-Identifier: MIT
#pragma once

#include <optional>
#include <string_view>

#include "drivers/cpu/exec/code.h"
#include "ptx/syntax.h"

namespace gpurt::exec {

struct Type {
  enum Kind : u8 { kBits, kUnsigned, kSigned, kPredicate, kFloat, kBrain, kTf32, kE4M3, kE5M2 };

  Kind kind = kBits;
  u8 bits = 32;  // in all
  u8 count = 1;  // two for the packed types, such as f16x2

  bool operator==(const Type&) const = default;
  bool is_signed() const { return kind == kSigned; }
  bool is_integer() const { return kind <= kSigned; }
  bool is_float() const { return kind >= kFloat; }
  // A float that the host cannot compute with.
  bool is_small_float() const { return is_float() && (kind != kFloat || bits / count < 32); }
  Type element() const { return {kind, u8(bits / count)}; }
  u32 bytes() const { return bits / 8; }
  Width width() const {
    return kind == kPredicate ? Width::kPredicate : bits == 64 ? Width::k64 : Width::k32;
  }
};

inline constexpr Type kPred = {Type::kPredicate, 1};
inline constexpr Type kU32 = {Type::kUnsigned, 32};
inline constexpr Type kS32 = {Type::kSigned, 32};
inline constexpr Type kU64 = {Type::kUnsigned, 64};
inline constexpr Type kF32 = {Type::kFloat, 32};
inline constexpr Type kF64 = {Type::kFloat, 64};

std::optional<Type> parse_type(std::string_view name);

// The bits of a constant as a value of `type`; nothing if it is no constant.
std::optional<u64> constant_bits(const ptx::Expression& expression, Type type);

// What a declaration says of one of its names.
struct Storage {
  std::string_view space;    // reg, param, global, const, shared or local
  std::optional<Type> type;  // none for .texref, .b128 and the like
  u32 vector = 1;
  u64 alignment = 1;
  u64 size = 0;
  bool external = false;
};

// Throws ptx::Error.
Storage describe(const ptx::Declaration& declaration, const ptx::Declarator& declarator, u32 line);

// An expression of the form name, name+4 or name-4.
struct Displaced {
  const ptx::Expression* base;
  u64 offset;
};
Displaced split_offset(const ptx::Expression& expression);

}  // namespace gpurt::exec
