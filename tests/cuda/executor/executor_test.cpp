// SPDX-License-Identifier: MIT
// The executor's CUDA side and the example's AES kernel, without gpurt.ko.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <numeric>
#include <utility>

#include "executor/runner.h"

namespace gpurt::test {
namespace {

using Bytes = std::vector<uint8_t>;

constexpr size_t kBlock = 16;
enum Mode { kEncrypt, kDecrypt, kCounter };

Bytes hex(const std::string& text) {
  Bytes bytes;
  for (size_t i = 0; i < text.size(); i += 2)
    bytes.push_back(std::stoi(text.substr(i, 2), nullptr, 16));
  return bytes;
}

// In FIPS 197's field.
uint8_t times(uint8_t a, uint8_t b) {
  return b ? (b & 1 ? a : 0) ^ times(a << 1 ^ (a >> 7) * 0x1b, b >> 1) : 0;
}

uint8_t substitute(uint8_t byte) {
  uint8_t inverse = 255, result = 0x63;
  while (inverse && times(byte, inverse) != 1) --inverse;
  for (int i = 0; i < 5; ++i) result ^= std::rotl(inverse, i);
  return result;
}

Bytes expand(const Bytes& key) {
  Bytes keys = key;
  for (uint8_t constant = 1; keys.size() < (key.size() / 4 + 7) * kBlock;) {
    Bytes word(keys.end() - 4, keys.end());
    const size_t place = keys.size() % key.size();
    if (place == 0 || (key.size() == 32 && place == 16))
      std::ranges::transform(word, word.begin(), substitute);
    if (place == 0) {
      std::ranges::rotate(word, word.begin() + 1);
      word[0] ^= std::exchange(constant, times(constant, 2));
    }
    for (const uint8_t byte : word) keys.push_back(byte ^ keys[keys.size() - key.size()]);
  }
  return keys;
}

// For the equivalent inverse cipher.
Bytes invert(const Bytes& keys) {
  Bytes inverse(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    const uint8_t* column = &keys[keys.size() - kBlock - i / kBlock * kBlock + (i & 12)];
    const auto row = [&](size_t below) { return column[(i + below) % 4]; };
    const bool outer = i < kBlock || i >= keys.size() - kBlock;
    inverse[i] = outer
                     ? row(0)
                     : times(row(0), 14) ^ times(row(1), 11) ^ times(row(2), 13) ^ times(row(3), 9);
  }
  return inverse;
}

class Executor : public testing::Test {
 protected:
  // Buffers go into the window as gpurt.ko puts them.
  gpurt_executor_arg buffer(const Bytes& bytes, uint32_t flags = GPURT_ARG_IN | GPURT_ARG_OUT) {
    const size_t offset = used_;
    std::ranges::copy(bytes, &window_[offset]);
    used_ += (bytes.size() + GPURT_BUFFER_ALIGN - 1) / GPURT_BUFFER_ALIGN * GPURT_BUFFER_ALIGN;
    return {offset, static_cast<uint32_t>(bytes.size()), flags};
  }

  int run(const char* kernel, uint32_t blocks, uint32_t threads,
          const std::vector<gpurt_executor_arg>& arguments) {
    gpurt_executor_take job{};
    std::snprintf(job.kernel, sizeof job.kernel, "%s", kernel);
    std::ranges::copy(std::array{blocks, 1U, 1U}, job.grid);
    std::ranges::copy(std::array{threads, 1U, 1U}, job.block);
    job.nr_args = arguments.size();
    std::ranges::copy(arguments, job.args);
    used_ = 0;
    return runner_.run(job, reinterpret_cast<std::byte*>(window_.data()));
  }

  Bytes result(size_t size) const { return {window_.begin(), window_.begin() + size}; }

  Bytes aes(Mode mode, const Bytes& key, const Bytes& text, uint64_t high = 0, uint64_t low = 0) {
    const uint32_t words = (text.size() + 3) / 4;
    const Bytes keys = mode == kDecrypt ? invert(expand(key)) : expand(key);
    EXPECT_EQ(run("gpurt_aes", (words + 255) / 256, 256,
                  {buffer(text),
                   buffer(keys, GPURT_ARG_IN),
                   {words, 4, 0},
                   {keys.size() / kBlock - 1, 4, 0},
                   {mode, 4, 0},
                   {high, 8, 0},
                   {low, 8, 0}}),
              0);
    return result(text.size());
  }

 private:
  executor::Runner runner_{
      {SOURCE_ROOT "/tools/examples/aes/aes.ptx", SOURCE_ROOT "/tests/cuda/executor/kernels.ptx"}};
  Bytes window_ = Bytes(GPURT_WINDOW_SIZE);
  size_t used_ = 0;
};

TEST_F(Executor, AesMatchesThePublishedVectors) {
  // FIPS 197, appendix C.
  const Bytes plain = hex("00112233445566778899aabbccddeeff");
  Bytes key = hex("0001020304050607");
  for (const char* cipher : {"69c4e0d86a7b0430d8cdb78070b4c55a", "dda97ca4864cdfe06eaf70a0ec0d7191",
                             "8ea2b7ca516745bfeafc49904b496089"}) {
    for (int i = 0; i < 8; ++i) key.push_back(key.size());
    EXPECT_EQ(aes(kEncrypt, key, plain), hex(cipher));
    EXPECT_EQ(aes(kDecrypt, key, hex(cipher)), plain);
  }
  // SP 800-38A, F.5.1.
  EXPECT_EQ(aes(kCounter, hex("2b7e151628aed2a6abf7158809cf4f3c"),
                hex("6bc1bee22e409f96e93d7e117393172aae2d8a571e03ac9c9eb76fac45af8e51"),
                0xf0f1f2f3f4f5f6f7, 0xf8f9fafbfcfdfeff),
            hex("874d6191b620e3261bef6864990db6ce9806f66b7970fdff8617187bb9fffdff"));
}

TEST_F(Executor, AesModesAgreeOverManyBlocksAndACarry) {
  constexpr uint64_t kHigh = 0x1ffffffff, kLow = -1000;
  Bytes key(32), text(100003), counters;
  std::iota(key.begin(), key.end(), 0x70);
  std::iota(text.begin(), text.end(), 0);
  for (uint64_t low = kLow; counters.size() < text.size(); ++low) {
    for (const uint64_t half : {kHigh + (low < kLow), low})
      for (int shift = 56; shift >= 0; shift -= 8) counters.push_back(half >> shift);
  }

  Bytes stream = aes(kEncrypt, key, counters);
  EXPECT_TRUE(aes(kDecrypt, key, stream) == counters);
  stream.resize(text.size());
  std::ranges::transform(stream, text, stream.begin(), std::bit_xor());
  EXPECT_TRUE(aes(kCounter, key, text, kHigh, kLow) == stream);
}

TEST_F(Executor, RefusesWhatNoKernelTakesAndGoesOn) {
  const gpurt_executor_arg narrow{2, 4, 0}, wide{0, 8, 0};
  EXPECT_EQ(run("missing", 1, 1, {}), ENOENT);
  EXPECT_EQ(run("add", 1, 4096, {narrow, buffer({1, 0, 0, 0}), wide}), EINVAL);
#if CUDA_VERSION >= 12040
  EXPECT_EQ(run("add", 1, 1, {narrow, buffer({1, 0, 0, 0})}), EINVAL);
  EXPECT_EQ(run("add", 1, 1, {wide, buffer({1, 0, 0, 0}), wide}), EINVAL);
  EXPECT_EQ(run("nothing", 1, 1, {narrow}), EINVAL);
#endif
  EXPECT_EQ(run("nothing", 1, 1, {}), 0);
  EXPECT_EQ(run("add", 1, 1, {narrow, buffer({1, 0, 0, 0}), wide}), 0);
  EXPECT_EQ(result(4), (Bytes{3, 0, 0, 0}));
}

TEST_F(Executor, LeavesNothingOfAJobOnTheDevice) {
  EXPECT_EQ(run("add", 1, 1, {{0, 4, 0}, buffer(Bytes(1024, 7)), {1020, 8, 0}}), 0);
  EXPECT_EQ(result(4), Bytes(4, 7));
  EXPECT_EQ(run("add", 1, 1, {{0, 4, 0}, buffer(Bytes(4, 9), GPURT_ARG_OUT), {1020, 8, 0}}), 0);
  EXPECT_EQ(result(4), Bytes(4, 0));
}

// It must be the last, or run alone.
TEST_F(Executor, ReportsAFault) {
  EXPECT_EQ(run("add", 1, 1, {{0, 4, 0}, buffer(Bytes(4)), {1ULL << 44, 8, 0}}), EFAULT);
}

}  // namespace
}  // namespace gpurt::test
