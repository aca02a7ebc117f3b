// SPDX-License-Identifier: MIT
#pragma once

#include <string>
#include <system_error>

namespace gpurt::arbiter {

// Reads "WHAT: the errno's text; ADVICE".
class Error : public std::system_error {
 public:
  Error(int error, const std::string& what, const std::string& advice = {})
      : std::system_error(error, std::generic_category(), what),
        message_(std::system_error::what() + (advice.empty() ? advice : "; " + advice)) {}

  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // a string whose copy cannot throw
};

}  // namespace gpurt::arbiter
