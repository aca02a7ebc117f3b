// SPDX-License-Identifier: MIT
// An ordinary CUDA program that loads a GPU through the driver API. It knows nothing of gpurt.
//
// A kernel is a fixed amount of arithmetic, not a timed spin, so time off the GPU is never
// progress, and the program's throughput tells how much of the GPU it got.
#include <cuda.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdint>
#include <iomanip>
#include <iostream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr char kUsage[] = R"(usage: gpurt-load hog ITERS BLOCKS DEPTH SECONDS [START]
       gpurt-load periodic ITERS BLOCKS CHAIN PERIOD_US SECONDS [START]
       gpurt-load calibrate

A kernel has BLOCKS blocks of 256 threads, and each thread does ITERS rounds of arithmetic.
hog runs kernels back to back, and synchronises after every DEPTH. periodic runs CHAIN kernels
in each period. calibrate picks a hog that suits the device, and runs it briefly.
START is a Unix time at which to begin, to line several programs up. If it is -, the program
prints "ready" once it is, and then reads the time from its standard input.
The result is one line of JSON.
)";

constexpr int kThreads = 256;

// The PTX must agree with expected().
constexpr char kPtx[] = R"(
.version 6.0
.target sm_50
.address_size 64

.visible .entry churn(.param .u64 out, .param .u32 iters)
{
  .reg .pred %more;
  .reg .b32 %block, %width, %id, %x, %high, %left;
  .reg .b64 %address, %offset;

  mov.u32 %block, %ctaid.x;
  mov.u32 %width, %ntid.x;
  mov.u32 %id, %tid.x;
  mad.lo.u32 %id, %block, %width, %id;
  mov.u32 %x, %id;
  ld.param.u32 %left, [iters];
round:
  shr.u32 %high, %x, 7;
  xor.b32 %x, %x, %high;
  mad.lo.u32 %x, %x, 1664525, 1013904223;
  sub.u32 %left, %left, 1;
  setp.ne.u32 %more, %left, 0;
  @%more bra round;

  ld.param.u64 %address, [out];
  cvta.to.global.u64 %address, %address;
  mul.wide.u32 %offset, %id, 4;
  add.u64 %address, %address, %offset;
  st.global.u32 [%address], %x;
  ret;
}
)";

uint32_t expected(uint32_t x, int iters) {
  for (int i = 0; i < iters; ++i) x = (x ^ (x >> 7)) * 1664525U + 1013904223U;
  return x;
}

using Seconds = std::chrono::duration<double>;

double now_s() {
  return Seconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void wait_until(double time_s) {
  constexpr double kSpinS = 300e-6;  // more than a sleep usually overshoots
  std::this_thread::sleep_for(Seconds(time_s - now_s() - kSpinS));
  while (now_s() < time_s) {
  }
}

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  cuGetErrorString(result, &reason);
  throw std::runtime_error(std::string(call) + ": " + (reason ? reason : "unknown error"));
}

#define CHECK(function, ...) check(function(__VA_ARGS__), #function)

struct Plan {
  std::string mode;
  int iters = 1;
  int blocks = 1;
  int batch = 1;
  double period_s = 0;
  double length_s = 0;
  bool start_from_input = false;
  double start_unix_s = 0;
};

// The first device, with the kernel loaded. The driver frees all of it when the program ends.
class Gpu {
 public:
  Gpu() {
    CUcontext context;
    CUmodule module;
    CHECK(cuInit, 0);
    CHECK(cuDeviceGet, &device_, 0);
    CHECK(cuDevicePrimaryCtxRetain, &context, device_);
    CHECK(cuCtxSetCurrent, context);
    CHECK(cuModuleLoadData, &module, kPtx);
    CHECK(cuModuleGetFunction, &kernel_, module, "churn");
    CHECK(cuStreamCreate, &stream_, CU_STREAM_DEFAULT);
  }

  std::string name() const {
    char text[256] = {};
    CHECK(cuDeviceGetName, text, sizeof text - 1, device_);
    return text;
  }

  int blocks_to_fill() const {
    int processors, threads;
    CHECK(cuDeviceGetAttribute, &processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device_);
    CHECK(cuDeviceGetAttribute, &threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
          device_);
    return processors * (threads / kThreads);
  }

  void allocate(int blocks) {
    threads_ = size_t(blocks) * kThreads;
    CHECK(cuMemAlloc, &out_, threads_ * sizeof(uint32_t));
  }

  void clear() {
    CHECK(cuMemsetD32Async, out_, 0, threads_, stream_);
    CHECK(cuStreamSynchronize, stream_);
  }

  // Returns the seconds that it took.
  double run(int iters, int blocks, int kernels) {
    const double begin_s = now_s();
    void* arguments[] = {&out_, &iters};
    for (int i = 0; i < kernels; ++i)
      CHECK(cuLaunchKernel, kernel_, blocks, 1, 1, kThreads, 1, 1, 0, stream_, arguments, nullptr);
    CHECK(cuStreamSynchronize, stream_);
    return now_s() - begin_s;
  }

  bool computed_rightly(int iters) const {
    constexpr size_t kSamples = 64;  // the host is far slower than a GPU
    std::vector<uint32_t> results(threads_);
    CHECK(cuMemcpyDtoH, results.data(), out_, threads_ * sizeof(uint32_t));
    for (size_t sample = 0; sample < kSamples; ++sample) {
      const size_t id = (threads_ - 1) * sample / (kSamples - 1);
      if (results[id] != expected(id, iters)) return false;
    }
    return true;
  }

 private:
  CUdevice device_ = 0;
  CUfunction kernel_ = nullptr;
  CUstream stream_ = nullptr;
  CUdeviceptr out_ = 0;
  size_t threads_ = 0;
};

// Sizes a hog whose kernels fill the device, and last long beside the cost of a launch.
void calibrate(Gpu& gpu, Plan& plan) {
  constexpr double kLaunchesPerKernel = 20;
  constexpr double kShortestS = 200e-6;
  constexpr double kLongestS = 4e-3;  // even in an emulator, a short run needs many batches
  constexpr int kMaxIters = 1 << 24;
  constexpr int kTries = 5;  // noise only ever adds time, so the best of a few is taken
  const auto best_s = [&](int iters, int blocks) {
    double best = gpu.run(iters, blocks, 1);
    for (int i = 1; i < kTries; ++i) best = std::min(best, gpu.run(iters, blocks, 1));
    return best;
  };

  const double target_s = std::clamp(kLaunchesPerKernel * best_s(1, 1), kShortestS, kLongestS);
  double kernel_s;
  while ((kernel_s = best_s(plan.iters, plan.blocks)) < target_s && plan.iters < kMaxIters)
    plan.iters *= 2;
  plan.iters = std::max(1, int(plan.iters * std::min(target_s / kernel_s, 1.0)));
  plan.batch = 8;
  plan.length_s = 0.5;
}

template <typename Number>
Number parse(const char* what, const std::string& text, Number min, Number max) {
  Number number{};
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number);
  if (error == std::errc() && end == last && number >= min && number <= max) return number;
  throw std::invalid_argument("bad value '" + text + "' for " + what);
}

double parse_start(const std::string& text) {
  return parse("START", text, 0.0, 1e10);
}

Plan parse_plan(const std::vector<std::string>& words) {
  Plan plan{.mode = words.empty() ? "" : words[0]};
  if (plan.mode == "calibrate" && words.size() == 1) return plan;

  const bool periodic = plan.mode == "periodic";
  const size_t required = periodic ? 6 : 5;
  if ((!periodic && plan.mode != "hog") || words.size() < required || words.size() > required + 1)
    throw std::invalid_argument("wrong arguments");
  plan.iters = parse("ITERS", words[1], 1, INT32_MAX);
  plan.blocks = parse("BLOCKS", words[2], 1, INT32_MAX / kThreads);
  plan.batch = parse(periodic ? "CHAIN" : "DEPTH", words[3], 1, INT32_MAX);
  if (periodic) plan.period_s = parse("PERIOD_US", words[4], 1.0, 1e9) * 1e-6;
  plan.length_s = parse("SECONDS", words[required - 1], 1e-6, 1e9);
  if (words.size() > required) {
    plan.start_from_input = words.back() == "-";
    if (!plan.start_from_input) plan.start_unix_s = parse_start(words.back());
  }
  return plan;
}

// Returns whether the time had already passed.
bool await_start(const Plan& plan) {
  double start_unix_s = plan.start_unix_s;
  if (plan.start_from_input) {
    std::string line;
    std::cout << "ready" << std::endl;
    std::getline(std::cin, line);
    start_unix_s = parse_start(line);
  }
  const double left_s =
      start_unix_s - Seconds(std::chrono::system_clock::now().time_since_epoch()).count();
  wait_until(now_s() + left_s);
  return start_unix_s > 0 && left_s < 0;
}

bool load(Plan plan) {
  Gpu gpu;
  const bool calibrating = plan.mode == "calibrate";
  if (calibrating) plan.blocks = gpu.blocks_to_fill();
  gpu.allocate(plan.blocks);
  if (calibrating) calibrate(gpu, plan);
  gpu.run(plan.iters, plan.blocks, 1);
  gpu.clear();

  const bool late = await_start(plan);
  const double begin_s = now_s();
  std::vector<double> batches_us;
  double release_s = begin_s;
  do {
    wait_until(release_s);
    batches_us.push_back(gpu.run(plan.iters, plan.blocks, plan.batch) * 1e6);
    release_s = std::max(release_s + plan.period_s, now_s());
  } while (now_s() < begin_s + plan.length_s);
  const size_t batches = batches_us.size();
  const double kernels_per_s = double(batches) * plan.batch / (now_s() - begin_s);

  const bool right = gpu.computed_rightly(plan.iters);
  std::sort(batches_us.begin(), batches_us.end());
  std::cout << std::fixed << std::boolalpha << std::setprecision(2)  //
            << R"({"mode":)" << std::quoted(plan.mode)               //
            << R"(,"device":)" << std::quoted(gpu.name())            //
            << R"(,"iters":)" << plan.iters                          //
            << R"(,"blocks":)" << plan.blocks                        //
            << R"(,"batch":)" << plan.batch                          //
            << R"(,"kernels_per_s":)" << kernels_per_s << std::setprecision(0) << R"(,"p50_us":)"
            << batches_us[batches / 2]                            //
            << R"(,"p99_us":)" << batches_us[batches * 99 / 100]  //
            << R"(,"max_us":)" << batches_us.back()               //
            << R"(,"right":)" << right << R"(,"late":)" << late << '}' << std::endl;
  return right && std::cout;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc == 2 && argv[1] == std::string("--help")) {
    std::cout << kUsage;
    return 0;
  }
  return load(parse_plan({argv + 1, argv + argc})) ? 0 : 1;
} catch (const std::invalid_argument& error) {
  std::cerr << "gpurt-load: " << error.what() << '\n' << kUsage;
  return 2;
} catch (const std::exception& error) {
  std::cerr << "gpurt-load: " << error.what() << '\n';
  return 1;
}
