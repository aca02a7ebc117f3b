// SPDX-License-Identifier: MIT
//
// The PTX that rewriting adds to a kernel: the device's side of round.h.
//
// A block's threads decide nothing alone. One at a time looks for the request, and publishes the
// block's verdict in shared memory. The others find it there when they next check at the head of a
// loop, or learn of it at the program's next barrier: a thread that leaves stands in at that, and
// notes the barrier's number in shared memory. One that has finished, and would have exited, also
// stands in while it waits for the next logical block. Do not use barrier.red for this: threads
// meet at different instructions, and with reductions that hangs an H200.
#pragma once

#include <string>
#include <string_view>

namespace gpurt::ptx {

// Text in which #0 to #9 stand for arguments, <name> for an address or a constant of the protocol,
// and ? for a number that makes labels unique. A line that begins with [x] or [!x] is kept only if
// the trait x holds, or does not.
class Code {
 public:
  struct Traits {
    bool loops;      // [l]
    bool parks;      // [p]: it can flush or switch
    bool switches;   // [s]
    bool together;   // [t]: a warp's lanes must leave together
    bool barriers;   // [b]: the program has some
    bool in_flight;  // [a]: it has asynchronous copies
    bool free;  // [f]: threads share nothing, so each goes through a chunk's blocks at its own pace
  };

  explicit Code(const Traits& traits) : traits_(traits) {}

  template <class... Arguments>
  void add(std::string_view routine, const Arguments&... arguments) {
    expand(routine, {text_of(arguments)...});
  }
  void verbatim(std::string_view text) { text_ += text; }
  const std::string& text() const { return text_; }

 private:
  static std::string text_of(std::string text) { return text; }
  static std::string text_of(uint64_t number) { return std::to_string(number); }
  bool keeps(std::string_view& line) const;
  void expand(std::string_view routine, std::initializer_list<std::string> arguments);

  Traits traits_;
  std::string text_;
  unsigned expansions_ = 0;
};

// routines.cpp says what each takes and leaves.
namespace routine {
extern const std::string_view kDeclare, kStart, kCheck, kMeasureStrip, kUnlessAll, kLook, kCommit,
    kBarrier, kFindContext, kBeginSave, kFinish, kLeave, kBeginSharedSave, kCopyShared, kCopyLocal,
    kFindPoint, kResumed;
}  // namespace routine

}  // namespace gpurt::ptx
