// SPDX-License-Identifier: MIT
#include "ptx/lexer.h"

#include <algorithm>

#include "ptx/error.h"

namespace gpurt::ptx {
namespace {

// <cctype> would follow the locale of the program that loaded us.
bool is_digit(char c) {
  return c >= '0' && c <= '9';
}
bool is_letter(char c) {
  return (c | ' ') >= 'a' && (c | ' ') <= 'z';
}
bool is_word(char c) {
  return is_letter(c) || is_digit(c) || c == '_' || c == '$';
}

}  // namespace

char Lexer::peek(size_t ahead) const {
  return position_ + ahead < text_.size() ? text_[position_ + ahead] : '\0';
}

void Lexer::skip_blanks() {
  for (;;) {
    const char c = peek();
    if (c == ' ' || (c >= '\t' && c <= '\r')) {
      line_ += c == '\n';
      ++position_;
    } else if (c == '/' && peek(1) == '/') {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else if (c == '/' && peek(1) == '*') {
      const size_t end = text_.find("*/", position_ + 2);
      if (end == std::string_view::npos) fail_at(line_, "this comment is never closed");
      line_ += std::count(&text_[position_], &text_[end], '\n');
      position_ = end + 2;
    } else {
      return;
    }
  }
}

void Lexer::skip_word(bool dotted) {
  for (++position_;; ++position_) {
    if (peek() == ':' && peek(1) == ':') {
      ++position_;
    } else if (!is_word(peek()) && !(dotted && peek() == '.' && is_word(peek(1)))) {
      return;
    }
  }
}

void Lexer::skip_number() {
  const bool decimal = peek() != '0' || !is_letter(peek(1)) || (peek(1) | ' ') == 'e';
  while (is_word(peek()) || peek() == '.') {
    const bool exponent = decimal && (peek() | ' ') == 'e';
    position_ += exponent && (peek(1) == '+' || peek(1) == '-') ? 2 : 1;
  }
}

void Lexer::skip_string() {
  for (++position_; peek() != '"'; ++position_) {
    if (peek() == '\\') ++position_;
    if (peek() == '\n' || peek() == '\0') fail_at(line_, "this string is never closed");
  }
  ++position_;
}

void Lexer::skip_punctuation() {
  if (std::string_view(",;:()[]{}<>=+-*/%&|^~!?@").find(peek()) == std::string_view::npos)
    fail_at(line_, "unexpected character with code " + std::to_string(uint8_t(peek())));
  for (const std::string_view pair : {"<<", ">>", "<=", ">=", "==", "!=", "&&", "||"}) {
    if (peek() == pair[0] && peek(1) == pair[1]) {
      ++position_;
      break;
    }
  }
  ++position_;
}

Token Lexer::next() {
  skip_blanks();
  const size_t begin = position_;
  const char c = peek();
  Token::Kind kind = Token::Kind::kEnd;
  if (is_digit(c) || (c == '.' && is_digit(peek(1)))) {
    kind = Token::Kind::kNumber;
    skip_number();
  } else if (is_word(c) || (c == '%' && is_word(peek(1)))) {
    kind = Token::Kind::kWord;
    skip_word(true);
  } else if (c == '.' && is_word(peek(1))) {
    kind = Token::Kind::kDirective;
    skip_word(false);
  } else if (c == '"') {
    kind = Token::Kind::kString;
    skip_string();
  } else if (position_ < text_.size()) {
    kind = Token::Kind::kPunctuation;
    skip_punctuation();
  }
  return {kind, text_.substr(begin, position_ - begin), line_};
}

}  // namespace gpurt::ptx
