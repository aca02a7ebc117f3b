// SPDX-License-Identifier: MIT
#include <bit>
#include <charconv>
#include <utility>

#include "ptx/directives.h"
#include "ptx/fatbin.h"
#include "ptx/lexer.h"
#include "ptx/syntax.h"

namespace gpurt::ptx {
namespace {

using Kind = Expression::Kind;

// Zero for a token that is no binary operator. The levels are C's.
int precedence(const Token& token) {
  static constexpr std::pair<std::string_view, int> kLevels[] = {
      {"+", 9},  {"-", 9},  {"|", 3}, {"*", 10}, {"/", 10}, {"%", 10},
      {"<<", 8}, {">>", 8}, {"<", 7}, {">", 7},  {"<=", 7}, {">=", 7},
      {"==", 6}, {"!=", 6}, {"&", 5}, {"^", 4},  {"&&", 2}, {"||", 1}};
  if (token.kind != Token::Kind::kPunctuation || token.text == "," || token.text == ";") return 0;
  for (const auto& [text, level] : kLevels)
    if (token.text == text) return level;
  return 0;
}

template <class Number, class... Base>
bool convert(std::string_view text, Number& value, Base... base) {
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value, base...);
  return result.ec == std::errc() && result.ptr == end;
}

std::optional<Expression> number(std::string_view text) {
  Expression result{Kind::kInteger, std::string(text), 0, {}};
  const char prefix = text.size() > 2 && text[0] == '0' ? char(text[1] | ' ') : '\0';
  bool valid = false;
  if (prefix == 'f' || prefix == 'd') {
    result.kind = prefix == 'f' ? Kind::kFloat32 : Kind::kFloat64;
    valid = text.size() == (prefix == 'f' ? 10 : 18) && convert(text.substr(2), result.bits, 16);
  } else if (prefix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    double value = 0;
    valid = convert(text, value);
    result.kind = Kind::kFloat64;
    result.bits = std::bit_cast<uint64_t>(value);
  } else {
    if (text.ends_with('U')) text.remove_suffix(1);
    valid = prefix == 'x' || prefix == 'b'
                ? convert(text.substr(2), result.bits, prefix == 'x' ? 16 : 2)
                : convert(text, result.bits, text[0] == '0' ? 8 : 10);
  }
  if (!valid) return std::nullopt;
  return result;
}

Expression wrap(Kind kind, std::string_view text, Expression first) {
  Expression result{kind, std::string(text), 0, {}};
  result.items.push_back(std::move(first));
  return result;
}

// Recursive descent with one token of lookahead. Each `depth` counts the nodes above.
class Parser {
 public:
  explicit Parser(std::string_view text) : lexer_(text), token_(lexer_.next()) {}

  Module module() {
    if (token_.text != ".version") expected(".version");
    Module result;
    while (!at(Token::Kind::kEnd)) {
      if (!at(Token::Kind::kDirective)) expected("a directive");
      result.statements.push_back(statement(0));
    }
    return result;
  }

 private:
  bool at(Token::Kind kind) const { return token_.kind == kind; }

  std::string_view advance() { return std::exchange(token_, lexer_.next()).text; }

  bool accept(std::string_view text) {
    if (token_.text != text) return false;
    advance();
    return true;
  }

  [[noreturn]] void expected(std::string_view what) const {
    constexpr size_t kQuotedBytes = 40;  // a token can be as long as the text
    const std::string found = at(Token::Kind::kEnd)
                                  ? "the end of the text"
                                  : "'" + std::string(token_.text.substr(0, kQuotedBytes)) + "'";
    fail_at(token_.line, "expected " + std::string(what) + " but found " + found);
  }

  void expect(std::string_view text) {
    if (!accept(text)) expected("'" + std::string(text) + "'");
  }

  void check_depth(int depth) const {
    if (depth > kMaxNesting)
      fail_at(token_.line, "nested deeper than the limit of " + std::to_string(kMaxNesting));
  }

  std::string name() {
    if (!at(Token::Kind::kWord)) expected("a name");
    return std::string(advance());
  }

  Expression literal() {
    auto result = at(Token::Kind::kNumber) ? number(token_.text) : std::nullopt;
    if (!result) expected("a number of at most 64 bits");
    advance();
    return std::move(*result);
  }

  uint64_t integer() {
    const uint32_t line = token_.line;
    const Expression result = literal();
    if (result.kind != Kind::kInteger) fail_at(line, "expected an integer");
    return result.bits;
  }

  std::vector<Expression> expressions(int depth) {
    std::vector<Expression> result;
    do {
      result.push_back(expression(depth));
    } while (accept(","));
    return result;
  }

  Expression bracketed(Kind kind, std::string_view close, int depth) {
    Expression result{kind, {}, 0, {}};
    if (token_.text != close) result.items = expressions(depth + 1);
    expect(close);
    return result;
  }

  Expression primary(int depth) {
    if (at(Token::Kind::kString)) return {Kind::kString, std::string(advance()), 0, {}};
    if (accept("[")) return bracketed(Kind::kAddress, "]", depth);
    if (accept("{")) return bracketed(Kind::kVector, "}", depth);
    if (at(Token::Kind::kPunctuation) || at(Token::Kind::kEnd)) expected("an operand");

    Expression atom = at(Token::Kind::kNumber)
                          ? literal()
                          : Expression{Kind::kName, std::string(advance()), 0, {}};
    if (token_.text != "(" && token_.text != "[") return atom;
    Expression result = advance() == "(" ? bracketed(Kind::kApply, ")", depth)
                                         : bracketed(Kind::kIndex, "]", depth);
    result.items.insert(result.items.begin(), std::move(atom));
    return result;
  }

  Expression unary(int depth) {
    check_depth(depth);
    if (!at(Token::Kind::kPunctuation)) return primary(depth);
    if (token_.text == "-" || token_.text == "+" || token_.text == "!" || token_.text == "~") {
      const std::string_view sign = advance();
      return wrap(Kind::kUnary, sign, unary(depth + 1));
    }
    if (!accept("(")) return primary(depth);
    if (token_.text != ".s64" && token_.text != ".u64") return bracketed(Kind::kList, ")", depth);
    const std::string cast = "(" + std::string(advance()) + ")";
    expect(")");
    return wrap(Kind::kUnary, cast, unary(depth + 1));
  }

  Expression binary(int lowest, int depth) {
    Expression left = unary(depth);
    for (int level = 0; (level = precedence(token_)) >= lowest;) {
      left = wrap(Kind::kBinary, advance(), std::move(left));
      left.items.push_back(binary(level + 1, ++depth));
    }
    return left;
  }

  Expression expression(int depth) {
    Expression result = binary(1, depth);
    if (!accept("?")) return result;
    result = wrap(Kind::kConditional, {}, std::move(result));
    result.items.push_back(expression(depth + 1));
    expect(":");
    result.items.push_back(expression(depth + 1));
    return result;
  }

  std::vector<Qualifier> qualifiers() {
    std::vector<Qualifier> result;
    while (at(Token::Kind::kDirective)) {
      Qualifier& qualifier = result.emplace_back();
      qualifier.name = advance().substr(1);
      if (qualifier.name == "attribute") {
        qualifier.arguments.push_back(unary(0));
      } else if (qualifier.name == "pragma") {
        qualifier.arguments = expressions(0);
        expect(";");
      } else if (at(Token::Kind::kNumber)) {
        do {
          qualifier.arguments.push_back(literal());
        } while (accept(","));
      }
    }
    return result;
  }

  Declarator declarator() {
    Declarator result;
    result.name = name();
    if (accept("<")) {
      result.count = integer();
      expect(">");
    }
    while (accept("[")) {
      result.dimensions.push_back(token_.text == "]" ? std::nullopt : std::optional(integer()));
      expect("]");
    }
    if (accept("=")) result.initializer = expression(0);
    return result;
  }

  std::vector<Declaration> parameters() {
    std::vector<Declaration> result;
    if (!accept("(") || accept(")")) return result;
    do {
      if (!at(Token::Kind::kDirective)) expected("a parameter");
      Declaration& parameter = result.emplace_back();
      parameter.qualifiers = qualifiers();
      parameter.declarators.push_back(declarator());
    } while (accept(","));
    expect(")");
    return result;
  }

  Function function(std::vector<Qualifier> leading) {
    Function result;
    result.qualifiers = std::move(leading);
    result.results = parameters();
    result.name = name();
    result.parameters = parameters();
    result.tuning = qualifiers();
    if (!accept(";")) result.body = block(1);
    return result;
  }

  Declaration declaration(std::vector<Qualifier> leading) {
    Declaration result{std::move(leading), {}};
    do {
      result.declarators.push_back(declarator());
    } while (accept(","));
    expect(";");
    return result;
  }

  // The source text up to and with `last`, or without one, to the end of the line.
  std::string verbatim(uint32_t line, std::string_view last) {
    const char* begin = token_.text.data();
    const char* end = begin;
    while (!last.empty() || (token_.line == line && !at(Token::Kind::kEnd))) {
      if (at(Token::Kind::kEnd)) expect(last);
      const std::string_view text = advance();
      end = text.data() + text.size();
      if (text == last) break;
    }
    return {begin, end};
  }

  Directive directive(DirectiveForm form) {
    const uint32_t line = token_.line;
    Directive result{std::string(advance().substr(1)), {}, {}};
    switch (form) {
      case DirectiveForm::kArguments:
      case DirectiveForm::kArgumentsAndSemicolon:
        result.arguments = expressions(0);
        if (form == DirectiveForm::kArgumentsAndSemicolon) expect(";");
        break;
      case DirectiveForm::kTextToEndOfLine:
        result.verbatim = verbatim(line, {});
        break;
      case DirectiveForm::kTextToSemicolon:
        result.verbatim = verbatim(line, ";");
        break;
      case DirectiveForm::kTextToBrace:
        result.verbatim = verbatim(line, "}");
        break;
    }
    return result;
  }

  Instruction instruction(std::optional<Expression> guard, std::string mnemonic) {
    while (at(Token::Kind::kDirective)) mnemonic += advance();
    size_t dot = mnemonic.find('.');
    Instruction result{std::move(guard), mnemonic.substr(0, dot), {}, {}};
    while (dot != std::string::npos) {
      const size_t begin = dot + 1;
      dot = mnemonic.find('.', begin);
      result.modifiers.push_back(mnemonic.substr(begin, dot - begin));
    }
    if (token_.text != ";") result.operands = expressions(0);
    expect(";");
    return result;
  }

  Block block(int depth) {
    check_depth(depth);
    expect("{");
    Block result;
    while (!accept("}"))
      if (!accept(";")) result.statements.push_back(statement(depth));
    return result;
  }

  Statement statement(int depth) {
    const uint32_t line = token_.line;
    if (at(Token::Kind::kDirective)) {
      if (const auto form = directive_form(token_.text.substr(1))) return {line, directive(*form)};
      std::vector<Qualifier> leading = qualifiers();
      if (!find_qualifier(leading, "entry") && !find_qualifier(leading, "func"))
        return {line, declaration(std::move(leading))};
      if (depth > 0) fail_at(line, "a function cannot be inside another");
      return {line, function(std::move(leading))};
    }
    if (token_.text == "{") return {line, block(depth + 1)};
    if (accept("@")) {
      const bool negated = accept("!");
      Expression guard{Kind::kName, name(), 0, {}};
      if (negated) guard = wrap(Kind::kUnary, "!", std::move(guard));
      return {line, instruction(std::move(guard), name())};
    }
    if (!at(Token::Kind::kWord)) expected("an instruction or '}'");
    std::string word = name();
    if (accept(":")) return {line, Label{std::move(word)}};
    return {line, instruction(std::nullopt, std::move(word))};
  }

  Lexer lexer_;
  Token token_;
};

}  // namespace

Module parse(std::string_view text) {
  if (text.size() > kMaxTextBytes)
    fail_at(1, "the text is larger than the limit of " + std::to_string(kMaxTextBytes) + " bytes");
  return Parser(text).module();
}

}  // namespace gpurt::ptx
