// SPDX-License-Identifier: MIT
// The one device that a server process uses, and the one context that all its clients share.
#pragma once

#include <chrono>

#include "driver.h"
#include "partitions.h"
#include "wire/messages.h"

namespace gpurt::serve {

class Gpu {
 public:
  enum class Purpose {
    kFunnel,        // the clients are tenants themselves, so it calls the bare driver
    kGuest,         // the server is the tenant, through libgpurt
    kTrustedGuest,  // whose kernels may be able to reach the server's own memory
  };

  // Throws std::runtime_error.
  explicit Gpu(Purpose purpose);

  bool is_funnel() const { return purpose_ == Purpose::kFunnel; }
  const wire::Join::Reply& description() const { return description_; }
  std::chrono::microseconds spin() const {
    return std::chrono::microseconds(description_.terms.spin_us);
  }
  Partitions& partitions() { return partitions_; }

  void make_current() const;
  // Throws if a fault has ended the context.
  void probe() const;

 private:
  void open();
  void describe();

  Purpose purpose_;
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  CUevent probe_ = nullptr;  // never recorded
  wire::Join::Reply description_;
  Partitions partitions_;
};

}  // namespace gpurt::serve
