// SPDX-License-Identifier: MIT
// Launches. The first of a function in some shape waits to hear that it is valid; later ones do
// not.
#include "drivers/arguments.h"
#include "drivers/remote/funnel.h"
#include "drivers/remote/records.h"

namespace gpurt::remote {
namespace {

constexpr size_t kMaxAcceptedShapes = 4096;
constexpr std::array kGridLimits{CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
                                 CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
                                 CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z};

void pack(std::string& packed, const Function& function, void** arguments, void** extra) {
  require(!arguments || !extra);
  packed.clear();
  if (function.parameters.empty()) return;
  const wire::Parameter last = function.parameters.back();
  packed.resize(size_t{last.offset} + last.bytes);
  if (extra) {
    const std::span<const std::byte> buffer = drivers::extra_buffer(extra);
    require(buffer.size() >= packed.size());
    std::memcpy(packed.data(), buffer.data(), packed.size());
    return;
  }
  require(arguments != nullptr);
  for (const auto [offset, bytes] : function.parameters) {
    require(*arguments != nullptr);
    std::memcpy(&packed[offset], *arguments++, bytes);
  }
}

void launch(CUfunction handle, wire::Dimensions grid, wire::Shape shape, CUstream on,
            void** arguments, void** extra) {
  for (size_t i = 0; i < grid.size(); ++i)
    require(grid[i] > 0 && grid[i] <= unsigned(device_attribute(kGridLimits[i])));
  const Id stream = stream_of(on);
  const Id id = function_of(handle);
  const Function& function = records().functions.at(id);
  static std::string& packed = *new std::string;
  pack(packed, function, arguments, extra);
  funnel::note_blocks(uint64_t{grid[0]} * grid[1] * grid[2]);

  const wire::Launch message{stream, id, grid, shape, packed};
  if (function.accepted.contains(shape)) return queue(message);
  ask(message);
  auto& accepted = find(records().functions, handle_of<CUfunction>(id)).accepted;
  // Whether a cooperative grid fits depends on its size too.
  if (!shape.cooperative && accepted.size() < kMaxAcceptedShapes) accepted.insert(shape);
}

}  // namespace

void api::cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                         unsigned block_x, unsigned block_y, unsigned block_z,
                         unsigned shared_bytes, CUstream stream, void** arguments, void** extra) {
  launch(function, {grid_x, grid_y, grid_z}, {{block_x, block_y, block_z}, shared_bytes, false},
         stream, arguments, extra);
}

void api::cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                    unsigned grid_z, unsigned block_x, unsigned block_y,
                                    unsigned block_z, unsigned shared_bytes, CUstream stream,
                                    void** arguments) {
  launch(function, {grid_x, grid_y, grid_z}, {{block_x, block_y, block_z}, shared_bytes, true},
         stream, arguments, nullptr);
}

void api::cuLaunchKernelEx(const CUlaunchConfig* given, CUfunction function, void** arguments,
                           void** extra) {
  const CUlaunchConfig& config = deref(given);
  wire::Shape shape{
      {config.blockDimX, config.blockDimY, config.blockDimZ}, config.sharedMemBytes, false};
  require(config.attrs || config.numAttrs == 0);
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
      shape.cooperative = attribute.value.cooperative != 0;
    } else if (attribute.id != CU_LAUNCH_ATTRIBUTE_IGNORE &&
               // It lets the kernel begin early, and need not be taken up.
               attribute.id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      fail(CUDA_ERROR_NOT_SUPPORTED, "the remote driver does not pass on launch attribute %d",
           attribute.id);
    }
  }
  launch(function, {config.gridDimX, config.gridDimY, config.gridDimZ}, shape, config.hStream,
         arguments, extra);
}

}  // namespace gpurt::remote
