// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace gpurt::ptx {

// Why an image or a PTX text was refused. what() is a sentence for the user.
class Error : public std::runtime_error {
 public:
  enum class Kind {
    kBadImage,  // not a fat binary or PTX, damaged, or past a size limit
    kNoPtx,     // machine code only
    kBadPtx,    // the message names the line
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

[[noreturn]] inline void fail_at(uint32_t line, const std::string& why) {
  throw Error(Error::Kind::kBadPtx, "PTX line " + std::to_string(line) + ": " + why);
}

}  // namespace gpurt::ptx
