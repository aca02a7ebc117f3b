// SPDX-License-Identifier: MIT
#include "drivers/cpu/exec/builtins.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "drivers/cpu/exec/block.h"

namespace gpurt::exec {
namespace {

// Bounds a string, and the width or precision of a field, that a kernel prints.
constexpr int kMaxFieldBytes = 1 << 20;

std::string read_string(Warp& warp, u32 lane, u64 address, size_t limit = kMaxFieldBytes) {
  if (!address) return "(null)";
  std::string text;
  while (text.size() < limit) {
    const auto c = char(*warp.translate(Space::kGeneric, address++, 1, false, lane));
    if (!c) break;
    text += c;
  }
  return text;
}

// One call of printf. The compiler packs its arguments, promoted and aligned, into a buffer.
class Formatter {
 public:
  Formatter(Warp& warp, u32 lane, std::string_view format, u64 arguments)
      : warp_(warp), lane_(lane), rest_(format), next_(arguments) {}

  std::string run() {
    while (!rest_.empty()) {
      const size_t plain = std::min(rest_.find('%'), rest_.size());
      text_ += rest_.substr(0, plain);
      rest_.remove_prefix(plain);
      if (!rest_.empty()) conversion();
    }
    return std::move(text_);
  }

  u32 arguments_used() const { return used_; }

 private:
  template <class T>
  T argument() {
    T value;
    next_ = align_up(next_, sizeof value);
    std::memcpy(&value, warp_.translate(Space::kGeneric, next_, sizeof value, false, lane_),
                sizeof value);
    next_ += sizeof value;
    ++used_;
    return value;
  }

  std::string_view take(std::string_view characters, size_t most = std::string_view::npos) {
    const auto taken = rest_.substr(0, std::min(rest_.find_first_not_of(characters), most));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  int number() {
    if (!take("*", 1).empty()) return std::clamp(argument<int>(), -kMaxFieldBytes, kMaxFieldBytes);
    int value = 0;
    for (const char digit : take("0123456789"))
      value = std::min(value * 10 + (digit - '0'), kMaxFieldBytes);
    return value;
  }

  // `specification` is made here from checked parts, so it takes exactly these arguments.
  template <class T>
  void append(const std::string& specification, T value) {
    char* field = nullptr;
    const int size = asprintf(&field, specification.c_str(), width_, precision_, value);
    if (size < 0) throw std::bad_alloc();
    const std::unique_ptr<char, decltype(&std::free)> owner(field, &std::free);
    text_.append(field, size);
  }

  void conversion() {
    const std::string_view start = rest_;
    rest_.remove_prefix(1);
    const std::string head = "%" + std::string(take("-+ #0")) + "*.*";
    width_ = number();
    precision_ = take(".", 1).empty() ? -1 : number();
    const std::string_view size = take("hlzjtL", 2);
    const std::string letter(take("diouxXeEfFgGaAcsp%", 1));

    if (letter.empty()) {
      text_ += start.substr(0, start.size() - rest_.size());
    } else if (letter == "%") {
      text_ += '%';
    } else if (letter == "s") {
      const size_t limit = precision_ < 0 ? kMaxFieldBytes : precision_;
      append(head + letter, read_string(warp_, lane_, argument<u64>(), limit).c_str());
    } else if (letter == "p") {
      append(head + letter, argument<void*>());
    } else if (letter.find_first_of("eEfFgGaA") == 0) {
      append(head + letter, argument<double>());
    } else if (letter == "c" || size.empty()) {
      append(head + letter, argument<int>());
    } else if (size[0] == 'h') {
      append(head + (size == "hh" ? "hh" : "h") + letter, argument<int>());
    } else {
      append(head + "ll" + letter, argument<long long>());
    }
  }

  Warp& warp_;
  u32 lane_;
  std::string_view rest_;
  u64 next_;
  u32 used_ = 0;
  int width_ = 0;
  int precision_ = 0;
  std::string text_;
};

// Unlike C's, CUDA's printf returns the number of arguments.
u64 print(Warp& warp, u32 lane, std::span<const u64> arguments) {
  if (!arguments[0]) return u64(-1);
  const std::string format = read_string(warp, lane, arguments[0]);
  Formatter formatter(warp, lane, format, arguments[1]);
  warp.block().grid().print(formatter.run());
  return formatter.arguments_used();
}

u64 assert_fail(Warp& warp, u32 lane, std::span<const u64> arguments) {
  const auto text = [&](size_t i) { return read_string(warp, lane, arguments[i]); };
  throw Trap{Fault::Kind::kAssert,
             text(1) + ":" + std::to_string(u32(arguments[2])) + ": " + text(3) + ": " +
                 warp.describe(lane) + " Assertion `" + text(0) + "` failed.",
             lane};
}

Heap& heap(Warp& warp, u32 lane) {
  if (Heap* heap = warp.block().grid().config().heap) return *heap;
  throw Trap{Fault::Kind::kUnsupported, "this launch has no heap for malloc() and free()", lane};
}

u64 allocate(Warp& warp, u32 lane, std::span<const u64> arguments) {
  return u64(heap(warp, lane).allocate(arguments[0]));
}

u64 release(Warp& warp, u32 lane, std::span<const u64> arguments) {
  if (arguments[0] && !heap(warp, lane).release(host_pointer<void>(arguments[0])))
    throw Trap{Fault::Kind::kIllegalAddress, "free() of what malloc() did not return", lane};
  return 0;
}

}  // namespace

Builtin find_builtin(std::string_view name) {
  if (name == "vprintf") return print;
  if (name == "__assertfail") return assert_fail;
  if (name == "malloc") return allocate;
  if (name == "free") return release;
  return nullptr;
}

}  // namespace gpurt::exec
