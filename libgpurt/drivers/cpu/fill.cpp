// SPDX-License-Identifier: MIT
#include <algorithm>
#include <cstring>

#include "drivers/cpu/operations.h"
#include "drivers/cpu/transfer.h"

namespace gpurt::cpu {
namespace {

Extent extent_of(const CUDA_MEMSET_NODE_PARAMS& params) {
  return {checked_product(params.width, params.elementSize), params.height};
}

Layout layout_of(const CUDA_MEMSET_NODE_PARAMS& params) {
  return {params.dst, params.pitch};
}

class FillTask final : public Transfer {
 public:
  FillTask(Context& context, const CUDA_MEMSET_NODE_PARAMS& params)
      : Transfer(context, layout_of(params), {.pageable = true}, extent_of(params)),
        value_(params.value),
        element_bytes_(params.elementSize) {}

 private:
  void move(std::byte* target, const std::byte* /*source*/, size_t bytes) override {
    if (element_bytes_ == 1) {
      std::memset(target, static_cast<int>(value_), bytes);
    } else if (element_bytes_ == 2) {
      std::fill_n(reinterpret_cast<uint16_t*>(target), bytes / 2, value_);
    } else {
      std::fill_n(reinterpret_cast<uint32_t*>(target), bytes / 4, value_);
    }
  }

  unsigned value_;
  unsigned element_bytes_;
};

template <typename Element>
void fill_async(CUdeviceptr address, size_t pitch, Element value, size_t width, size_t height,
                CUstream stream) {
  if (width == 0 || height == 0) {
    stream_for_work(stream);
    return;
  }
  submit_new<Fill>(stream,
                   CUDA_MEMSET_NODE_PARAMS{address, pitch, value, sizeof value, width, height});
}

// CUDA waits for these only where the host could see the difference.
template <typename Element>
void fill(CUdeviceptr address, size_t pitch, Element value, size_t width, size_t height) {
  fill_async(address, pitch, value, width, height, nullptr);
  const StreamPtr stream = stream_at(nullptr);
  if (!stream->capture && host_sees_writes(address)) stream->synchronize();
}

}  // namespace

Fill::Fill(const CUDA_MEMSET_NODE_PARAMS& params) : params(params) {
  const unsigned element = params.elementSize;
  const Extent extent = extent_of(params);
  require((element == 1 || element == 2 || element == 4) && params.dst % element == 0);
  require(params.height == 1 ||
          (params.pitch >= extent.width_bytes && params.pitch % element == 0));
  require(!extent.empty() &&
          !address_space::cover(params.dst, layout_of(params).span(extent)).empty());
}

void Fill::enqueue(Stream& stream) const {
  stream.push(std::make_shared<FillTask>(*stream.context, params));
}

void api::cuMemsetD8_v2(CUdeviceptr address, unsigned char value, size_t count) {
  fill(address, 0, value, count, 1);
}

void api::cuMemsetD16_v2(CUdeviceptr address, unsigned short value, size_t count) {
  fill(address, 0, value, count, 1);
}

void api::cuMemsetD32_v2(CUdeviceptr address, unsigned value, size_t count) {
  fill(address, 0, value, count, 1);
}

void api::cuMemsetD2D8_v2(CUdeviceptr address, size_t pitch, unsigned char value, size_t width,
                          size_t height) {
  fill(address, pitch, value, width, height);
}

void api::cuMemsetD2D16_v2(CUdeviceptr address, size_t pitch, unsigned short value, size_t width,
                           size_t height) {
  fill(address, pitch, value, width, height);
}

void api::cuMemsetD2D32_v2(CUdeviceptr address, size_t pitch, unsigned value, size_t width,
                           size_t height) {
  fill(address, pitch, value, width, height);
}

void api::cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count, CUstream stream) {
  fill_async(address, 0, value, count, 1, stream);
}

void api::cuMemsetD16Async(CUdeviceptr address, unsigned short value, size_t count,
                           CUstream stream) {
  fill_async(address, 0, value, count, 1, stream);
}

void api::cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream) {
  fill_async(address, 0, value, count, 1, stream);
}

void api::cuMemsetD2D8Async(CUdeviceptr address, size_t pitch, unsigned char value, size_t width,
                            size_t height, CUstream stream) {
  fill_async(address, pitch, value, width, height, stream);
}

void api::cuMemsetD2D16Async(CUdeviceptr address, size_t pitch, unsigned short value, size_t width,
                             size_t height, CUstream stream) {
  fill_async(address, pitch, value, width, height, stream);
}

void api::cuMemsetD2D32Async(CUdeviceptr address, size_t pitch, unsigned value, size_t width,
                             size_t height, CUstream stream) {
  fill_async(address, pitch, value, width, height, stream);
}

}  // namespace gpurt::cpu
