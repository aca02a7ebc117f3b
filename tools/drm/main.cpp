// SPDX-License-Identifier: MIT
// gpurt-drm does for the command what needs libdrm. WAY is pushbuf or exec; where the kernel or the
// chip has no such way, the only output is "unavailable".
//
//   devices                         lists the supported GPUs
//   calibrate DEVICE WAY            prints a job's length in bytes, and such jobs per second
//   hog DEVICE WAY BYTES SECONDS    prints "ready", reads when to start, and prints jobs per second
//   fill DEVICE WAY BYTES COUNT     allocates up to COUNT buffers, frees them and does so again;
//                                   prints how many it got each time
#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <system_error>
#include <thread>
#include <vector>

#include "drm/card.h"
#include "drm/gpus.h"

namespace gpurt::drm {
namespace {

using Seconds = std::chrono::duration<double>;
using WallClock = std::chrono::system_clock;

// Long beside a change of channel, and no longer than a turn. On a slow machine a job is longer,
// so that it takes this many times what an empty one does, up to a limit.
constexpr Seconds kJobTime{0.003};
constexpr Seconds kLongestJobTime{0.02};
constexpr int kOverheads = 8;

constexpr Seconds kCalibrationTime{0.2};

// Jobs per second, over at least one. It waits only at the end, so it always wants the GPU.
double measure(Card& card, uint64_t bytes, WallClock::time_point start, Seconds length) {
  int jobs = 0;
  for (; jobs == 0 || WallClock::now() - start < length; ++jobs) card.submit(bytes);
  card.finish();
  return jobs / Seconds(WallClock::now() - start).count();
}

// The quickest of several, since the machine may stall; or the first that is below `enough`.
Seconds job_time(Card& card, uint64_t bytes, Seconds enough = {}) {
  constexpr int kTries = 8;
  Seconds best = Seconds::max();
  for (int i = 0; i < kTries && best >= enough; ++i)
    best = std::min(best, Seconds(1 / measure(card, bytes, WallClock::now(), {})));
  return best;
}

void calibrate(Card& card) {
  const Seconds overhead = job_time(card, sizeof(uint32_t));
  const Seconds wanted = std::clamp(kOverheads * overhead, kJobTime, kLongestJobTime);
  uint64_t bytes = Card::kPushBytes / 16;
  while (job_time(card, bytes, wanted) < wanted) {
    bytes *= 2;
    if (bytes > Card::kMaxJobBytes)
      throw std::runtime_error("even the longest job takes no time, so the GPU is not running it");
  }
  std::printf("%" PRIu64 " %f\n", bytes, measure(card, bytes, WallClock::now(), kCalibrationTime));
}

void hog(Card& card, uint64_t bytes, Seconds length) {
  measure(card, bytes, WallClock::now(), {});  // attaches, and gives the first prediction
  std::puts("ready");
  std::fflush(stdout);
  char line[64];
  if (!std::fgets(line, sizeof line, stdin)) throw std::runtime_error("was not told when to start");
  const WallClock::time_point start(duration_cast<WallClock::duration>(Seconds(std::stod(line))));
  std::this_thread::sleep_until(start);
  std::printf("%f\n", measure(card, bytes, start, length));
}

size_t fill(const Card& card, uint64_t bytes, size_t count) {
  std::vector<Owned<nouveau_bo>> buffers;
  while (buffers.size() < count) {
    auto buffer = card.allocate(bytes);
    if (!buffer) break;
    buffers.push_back(std::move(buffer));
  }
  return buffers.size();
}

void dispatch(const std::vector<std::string>& words) {
  if (words == std::vector<std::string>{"devices"}) return list_gpus();
  const bool known = words.size() == 3
                         ? words[0] == "calibrate"
                         : words.size() == 5 && (words[0] == "hog" || words[0] == "fill");
  if (!known || (words[2] != "pushbuf" && words[2] != "exec"))
    throw std::runtime_error("this is a part of `gpurt doctor --drm --verify`; run that");

  const UniqueFd fd = open_gpu(words[1]);
  Card card(fd.get(), words[2] == "exec" ? Card::Way::kExec : Card::Way::kPushbuf);
  if (words[0] == "calibrate") return calibrate(card);
  const uint64_t bytes = std::stoull(words[3]);
  if (words[0] == "hog") return hog(card, bytes, Seconds(std::stod(words[4])));
  const size_t first = fill(card, bytes, std::stoul(words[4]));
  std::printf("%zu %zu\n", first, fill(card, bytes, std::stoul(words[4])));
}

}  // namespace
}  // namespace gpurt::drm

int main(int argc, char** argv) try {
  gpurt::drm::dispatch({argv + 1, argv + argc});
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  const auto* system = dynamic_cast<const std::system_error*>(&error);
  if (system && system->code().value() == ENOTSUP) return std::puts("unavailable") < 0;
  std::fprintf(stderr, "gpurt-drm: %s\n", error.what());
  return EXIT_FAILURE;
}
