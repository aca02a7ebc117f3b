// SPDX-License-Identifier: MIT
// What copies and fills have in common: they go through a box of rows, a piece at a step.
#pragma once

#include "drivers/cpu/address_space.h"
#include "drivers/cpu/stream.h"

namespace gpurt::cpu {

struct Extent {
  bool empty() const { return width_bytes == 0 || height == 0 || depth == 0; }

  size_t width_bytes = 0;
  size_t height = 1;
  size_t depth = 1;
};

// Where the rows of a box are.
struct Layout {
  // From the first byte to the last.
  size_t span(const Extent& extent) const;
  std::byte* row(const Extent& extent, size_t index) const;

  CUdeviceptr address = 0;
  size_t pitch = 0;
  size_t slice_pitch = 0;
  bool pageable = false;  // the program's own memory, which is no region
};

// Whether a call that writes there, and is not called Async, must wait until it has.
bool host_sees_writes(CUdeviceptr address);

class Transfer : public Task {
 public:
  State poll() final;
  void step() final;

 protected:
  // The source of a fill is a null pageable one.
  Transfer(Context& context, const Layout& target, const Layout& source, const Extent& extent);

  // Without the lock. Pieces begin at multiples of 4 bytes into a row.
  virtual void move(std::byte* target, const std::byte* source, size_t bytes) = 0;

 private:
  bool pin(const Layout& layout, bool write, std::vector<RegionPtr>& pins) const;

  Context& context_;
  Layout target_;
  Layout source_;
  Extent extent_;
  size_t row_ = 0;  // these two say how far it has got, and belong to the worker in step()
  size_t column_ = 0;
};

}  // namespace gpurt::cpu
