// SPDX-License-Identifier: MIT
// A CUDA program for the end-to-end tests. Once it is ready it prints a line, and waits for one.
//
//   tenant hog FORM          loads the device in that way. For each further line of input it prints
//                            how many rounds it has done, and when; at the end of input it exits.
//   tenant fork              the same with plain launches, after forking a child that sleeps on
//   tenant stray STREAM      launches once, never synchronises, and sleeps until the end of input
//   tenant fault             the same after a kernel that faults, and a copy that shows it
//   tenant held              launches behind a host function that takes 600 ms, and synchronises
//   tenant trailing          the reverse order, with a kernel that has become short
//   tenant rank FILE RANK    meets the other rank 30 times, on device RANK, through the mapped FILE
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <iostream>
#include <string>
#include <thread>

#include "kernels.h"

namespace gpurt::test {
namespace {

constexpr int kLaunchesPerRound = 8;
constexpr size_t kBufferBytes = 16 << 20;

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::cerr << "tenant: " << cudaGetErrorString(error) << '\n';
  _exit(1);
}

bool next_line() {
  std::string line;
  return static_cast<bool>(std::getline(std::cin, line));
}

void report_ready(pid_t child = 0) {
  std::cout << "ready " << child << std::endl;
  next_line();
}

unsigned* device_buffer() {
  void* buffer;
  check(cudaMalloc(&buffer, kBufferBytes));
  return static_cast<unsigned*>(buffer);
}

cudaStream_t stream_for(const std::string& form) {
  if (form == "null") return nullptr;
  if (form == "legacy") return cudaStreamLegacy;
  if (form == "per-thread") return cudaStreamPerThread;
  cudaStream_t stream;
  check(cudaStreamCreate(&stream));
  return stream;
}

// Half a millisecond or so, in a grid that a cooperative launch can take.
std::function<void()> launcher(const std::string& form, cudaStream_t stream) {
  int blocks;
  check(cudaDeviceGetAttribute(&blocks, cudaDevAttrMultiProcessorCount, 0));
  const bool slow = std::getenv("GPURT_TEST_SLOW");
  const int iterations = blocks > 64 ? 50000 : slow ? 100 : 2000;
  unsigned* out = device_buffer();
  if (form == "memset") return [=] { check(cudaMemsetAsync(out, 1, kBufferBytes, stream)); };
  if (form == "copy") {
    const size_t bytes = slow ? kBufferBytes / 4 : kBufferBytes;
    void* host;
    check(cudaMallocHost(&host, bytes));
    return [=] { check(cudaMemcpyAsync(out, host, bytes, cudaMemcpyDefault, stream)); };
  }
  if (form == "graph") {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    work(stream, out, blocks, iterations);
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&executable, graph, 0));
    return [=] { check(cudaGraphLaunch(executable, stream)); };
  }
  const Form how = form == "ex"            ? Form::kEx
                   : form == "cooperative" ? Form::kCooperative
                                           : Form::kPlain;
  return [=] { work(stream, out, blocks, iterations, how); };
}

void hog(const std::string& form, bool with_child) {
  cudaStream_t stream = stream_for(form);
  const auto launch = launcher(form, stream);
  launch();
  const pid_t child = with_child ? fork() : -1;
  if (child == 0) {
    for (int fd = 0; fd <= STDERR_FILENO; ++fd) close(fd);
    sleep(120);
    _exit(0);
  }
  check(cudaStreamSynchronize(stream));
  report_ready(child);

  std::atomic<unsigned> rounds = 0;
  const std::jthread worker([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++rounds) {
      for (int i = 0; i < kLaunchesPerRound; ++i) launch();
      check(cudaGetLastError());
      check(cudaStreamSynchronize(stream));
    }
  });
  while (next_line()) {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    std::cout << rounds << ' ' << now.count() << std::endl;
  }
}

void linger() {
  report_ready();
  while (next_line()) {
  }
}

// The kernel takes 200 ms until the program is ready, and no time after that.
void trailing() {
  unsigned* words;
  check(cudaHostAlloc(reinterpret_cast<void**>(&words), 3 * sizeof *words, cudaHostAllocMapped));
  words[1] = words[2] = 0;
  for (unsigned round = 1; round <= 2; ++round) {
    meet(nullptr, words, words + 1, round, words + 2);
    usleep(200'000);
    std::atomic_ref(words[1]).store(round);
    check(cudaStreamSynchronize(nullptr));
  }
  report_ready();
  meet(nullptr, words, words + 1, 0, words + 2);
  check(cudaLaunchHostFunc(
      nullptr, [](void*) { usleep(600'000); }, nullptr));
  check(cudaStreamSynchronize(nullptr));
}

void rank(const char* file, int me) {
  constexpr size_t kPage = 4096;
  void* page = mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_SHARED, open(file, O_RDWR), 0);
  unsigned* words;
  check(cudaSetDevice(me));
  check(cudaHostRegister(page, kPage, cudaHostRegisterMapped));
  check(cudaHostGetDevicePointer(reinterpret_cast<void**>(&words), page, 0));
  report_ready();
  for (unsigned round = 1; round <= 30; ++round) {
    meet(nullptr, words + me, words + 1 - me, round, words + 2);
  }
  check(cudaDeviceSynchronize());
}

}  // namespace
}  // namespace gpurt::test

int main(int argc, char** argv) {
  using namespace gpurt::test;
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "hog" && argc == 3) {
    hog(argv[2], false);
  } else if (mode == "fork") {
    hog("plain", true);
  } else if (mode == "stray" && argc == 3) {
    fold(stream_for(argv[2]), device_buffer(), 1);
    linger();
  } else if (mode == "fault") {
    const unsigned* buffer = device_buffer();
    fold(nullptr, nullptr, 1);
    if (cudaMemcpy(&argc, buffer, sizeof argc, cudaMemcpyDefault) == cudaSuccess) return 1;
    linger();
  } else if (mode == "held") {
    unsigned* buffer = device_buffer();
    check(cudaLaunchHostFunc(
        cudaStreamPerThread, [](void*) { usleep(600'000); }, nullptr));
    std::thread([=] { check(cudaMemsetAsync(buffer + 1, 0, 1, cudaStreamPerThread)); }).join();
    check(cudaMemsetAsync(buffer, 0, 1, cudaStreamPerThread));
    check(cudaDeviceSynchronize());
  } else if (mode == "trailing") {
    trailing();
  } else if (mode == "rank" && argc == 4) {
    rank(argv[2], argv[3][0] - '0');
  } else {
    return 2;
  }
  return 0;
}
