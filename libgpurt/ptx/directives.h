// SPDX-License-Identifier: MIT
//
// How each directive ends, which the parser and the printer must agree on.
#pragma once

#include <optional>
#include <string_view>

namespace gpurt::ptx {

enum class DirectiveForm {
  kArguments,
  kArgumentsAndSemicolon,
  kTextToEndOfLine,
  kTextToSemicolon,
  kTextToBrace,
};

// Nothing for the qualifiers that open a declaration or a function.
inline std::optional<DirectiveForm> directive_form(std::string_view name) {
  if (name == "loc" || name == "file") return DirectiveForm::kTextToEndOfLine;
  if (name == "version" || name == "target" || name == "address_size")
    return DirectiveForm::kArguments;
  if (name == "pragma" || name == "alias" || name == "branchtargets" || name == "calltargets")
    return DirectiveForm::kArgumentsAndSemicolon;
  if (name == "callprototype") return DirectiveForm::kTextToSemicolon;
  if (name == "section") return DirectiveForm::kTextToBrace;
  return std::nullopt;
}

}  // namespace gpurt::ptx
