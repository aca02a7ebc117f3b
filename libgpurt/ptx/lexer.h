// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string_view>

namespace gpurt::ptx {

struct Token {
  enum class Kind {
    kEnd,
    kWord,       // with its dotted parts: ld.shared::cta.u32, %tid.x
    kDirective,  // one dotted part: .reg
    kNumber,
    kString,
    kPunctuation,
  };

  Kind kind = Kind::kEnd;
  std::string_view text;
  uint32_t line = 1;
};

class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) {}

  // Throws Error.
  Token next();

 private:
  char peek(size_t ahead = 0) const;
  void skip_blanks();
  void skip_word(bool dotted);
  void skip_number();
  void skip_string();
  void skip_punctuation();

  std::string_view text_;
  size_t position_ = 0;
  uint32_t line_ = 1;
};

}  // namespace gpurt::ptx
