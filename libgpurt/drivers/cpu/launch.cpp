// SPDX-License-Identifier: MIT
#include <sched.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "drivers/arguments.h"
#include "drivers/cpu/function.h"
#include "drivers/cpu/heap.h"
#include "drivers/cpu/operations.h"

namespace gpurt::cpu {
namespace {

// The regions that the step in progress on this thread has been told of.
thread_local std::vector<RegionPtr> pins;

class ContextMemory final : public exec::AddressMap {
 public:
  explicit ContextMemory(const Context& context) : context_(context) {}

  exec::Range find(uint64_t address) const override {
    RegionPtr region = address_space::reach(address);
    if (!region) return {};
    DeviceSet as = context_.device.bit();
    if (region->kind == Region::Kind::kDevice || region->kind == Region::Kind::kInternal) {
      as |= context_.peers;
    }
    if (!(region->readers & as)) return {};
    const exec::Range range{region->reach_begin, region->reach_end, (region->writers & as) != 0};
    if (std::ranges::find(pins, region) == pins.end()) pins.push_back(std::move(region));
    return range;
  }

 private:
  const Context& context_;
};

CUresult error_of(const exec::Fault& fault) {
  switch (fault.kind) {
    case exec::Fault::Kind::kIllegalAddress:
      return CUDA_ERROR_ILLEGAL_ADDRESS;
    case exec::Fault::Kind::kMisalignedAddress:
      return CUDA_ERROR_MISALIGNED_ADDRESS;
    case exec::Fault::Kind::kAssert:
      return CUDA_ERROR_ASSERT;
    case exec::Fault::Kind::kUnsupported:
      return CUDA_ERROR_ILLEGAL_INSTRUCTION;
    case exec::Fault::Kind::kStackOverflow:
      return CUDA_ERROR_HARDWARE_STACK_ERROR;
    default:
      return CUDA_ERROR_LAUNCH_FAILED;
  }
}

uint64_t block_count(const CUDA_KERNEL_NODE_PARAMS& params) {
  return uint64_t{params.gridDimX} * params.gridDimY * params.gridDimZ;
}

class KernelTask final : public Task {
 public:
  KernelTask(Context& context, const KernelLaunch& launch)
      : context_(context.shared_from_this()),
        memory_(context),
        image_(launch.function->image),
        heap_(heap_of(context)),
        width_(std::min<uint64_t>(block_count(launch.params), engine::worker_count())),
        launch_(*launch.function->code, config_of(launch), memory_) {}

  State poll() override { return state_; }
  unsigned width() const override { return width_; }

  void step() override {
    const exec::Launch::Progress progress = run_blocks();
    context_->output += launch_.take_output();
    if (context_->output.size() > context_->limits[CU_LIMIT_PRINTF_FIFO_SIZE])
      context_->flush_output();
    if (progress == exec::Launch::Progress::kFinished) {
      state_ = State::kDone;
      if (launch_.fault()) report(launch_.fault());
    } else if (progress == exec::Launch::Progress::kDrained) {
      width_ = std::max(width_ - 1, 1U);  // the others hold what remains
    }
  }

 private:
  exec::LaunchConfig config_of(const KernelLaunch& launch) const {
    const CUDA_KERNEL_NODE_PARAMS& params = launch.params;
    return {.grid = {params.gridDimX, params.gridDimY, params.gridDimZ},
            .block = {params.blockDimX, params.blockDimY, params.blockDimZ},
            .dynamic_shared_bytes = params.sharedMemBytes,
            .parameters = launch.arguments,
            .cooperative = launch.cooperative,
            .multiprocessors = static_cast<uint32_t>(multiprocessor_count()),
            .heap = heap_.get()};
  }

  exec::Launch::Progress run_blocks() {
    const Unlocked unlocked;
    const exec::Launch::Progress progress = launch_.step();
    pins.clear();
    // What it waits for may be another process, which needs a core.
    if (progress == exec::Launch::Progress::kPolling) sched_yield();
    return progress;
  }

  void report(const exec::Fault& fault) {
    context_->flush_output();
    const char* prefix = fault.kind == exec::Fault::Kind::kAssert ? "" : "gpurt: ";
    std::fprintf(stderr, "%s%s\n", prefix, fault.message.c_str());
    if (context_->fault == CUDA_SUCCESS) context_->fault = error_of(fault);
  }

  // The launch is retired as soon as one worker finishes it, while others may still be in step().
  std::shared_ptr<Context> context_;
  ContextMemory memory_;
  std::shared_ptr<const Image> image_;
  std::shared_ptr<exec::Heap> heap_;
  unsigned width_;
  exec::Launch launch_;
  State state_ = State::kRunnable;
};

void require_shape(const CUDA_KERNEL_NODE_PARAMS& p, const Function& function, bool cooperative) {
  require(p.gridDimX <= kMaxGridWidth && std::max(p.gridDimY, p.gridDimZ) <= kMaxGridHeight &&
          block_count(p) > 0);
  require(std::max(p.blockDimX, p.blockDimY) <= exec::kMaxBlockThreads &&
          p.blockDimZ <= kMaxBlockDepth);
  const int threads = static_cast<int>(p.blockDimX * p.blockDimY * p.blockDimZ);
  const uint64_t resident = resident_blocks(function, threads, p.sharedMemBytes);
  require(resident > 0);
  require(!cooperative || block_count(p) <= resident * multiprocessor_count(),
          CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
}

void launch(const CUlaunchConfig& config, CUfunction function, void** arguments, void** extra,
            bool cooperative) {
  const StreamPtr stream = stream_for_work(config.hStream);
  const CUDA_KERNEL_NODE_PARAMS params{
      function,         config.gridDimX,  config.gridDimY,       config.gridDimZ, config.blockDimX,
      config.blockDimY, config.blockDimZ, config.sharedMemBytes, arguments,       extra,
      nullptr,          nullptr};
  submit(*stream, std::make_shared<KernelLaunch>(params, *stream->context, cooperative));
}

}  // namespace

KernelLaunch::KernelLaunch(const CUDA_KERNEL_NODE_PARAMS& given, Context& context, bool cooperative)
    : params(given), cooperative(cooperative) {
  function = given.func ? function_at(given.func, context) : function_at(given.kern, context);
  require(function->context == &context, CUDA_ERROR_INVALID_HANDLE);
  require_shape(given, *function, cooperative);

  const exec::Kernel& code = *function->code;
  arguments.resize(code.parameter_bytes);
  for (const exec::Parameter& parameter : code.parameters) {
    argument_pointers.push_back(arguments.data() + parameter.offset);
  }
  if (given.extra) {
    const std::span<const std::byte> buffer = drivers::extra_buffer(given.extra);
    require(!given.kernelParams && buffer.size() >= arguments.size());
    std::copy_n(buffer.begin(), arguments.size(), arguments.begin());
  } else {
    for (size_t i = 0; i < code.parameters.size(); ++i) {
      require(given.kernelParams && given.kernelParams[i]);
      std::memcpy(argument_pointers[i], given.kernelParams[i], code.parameters[i].size);
    }
  }
  params.func = handle_of(function.get());
  params.ctx = handle_of(&context);
  params.kernelParams = argument_pointers.data();
  params.extra = nullptr;
}

void KernelLaunch::enqueue(Stream& stream) const {
  stream.push(std::make_shared<KernelTask>(*stream.context, *this));
}

void api::cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                         unsigned block_x, unsigned block_y, unsigned block_z,
                         unsigned shared_bytes, CUstream stream, void** arguments, void** extra) {
  launch({grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, nullptr, 0},
         function, arguments, extra, false);
}

void api::cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                    unsigned grid_z, unsigned block_x, unsigned block_y,
                                    unsigned block_z, unsigned shared_bytes, CUstream stream,
                                    void** arguments) {
  launch({grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, nullptr, 0},
         function, arguments, nullptr, true);
}

void api::cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments,
                           void** extra) {
  require(deref(config).attrs || config->numAttrs == 0);
  bool cooperative = false;
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
      cooperative = attribute.value.cooperative != 0;
    } else {
      require_hint(attribute.id, attribute.value);
    }
  }
  launch(*config, function, arguments, extra, cooperative);
}

void require_hint(CUlaunchAttributeID id, const CUlaunchAttributeValue& value) {
  switch (id) {
    case CU_LAUNCH_ATTRIBUTE_IGNORE:
    case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
    case CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY:
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:  // permits an overlap
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
#if CUDA_VERSION >= 12050
    case CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
#endif
      return;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
      if (std::max({value.clusterDim.x, value.clusterDim.y, value.clusterDim.z}) <= 1) return;
      fail(CUDA_ERROR_NOT_SUPPORTED, "the CPU device has no thread block clusters");
    default:
      fail(CUDA_ERROR_NOT_SUPPORTED, "the CPU device does not support launch attribute %d", id);
  }
}

}  // namespace gpurt::cpu
