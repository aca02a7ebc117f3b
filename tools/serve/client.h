// SPDX-License-Identifier: MIT
// What the server keeps for one client process. Only that client's thread touches it. The handlers
// that wire/handlers.h declares work on it, and lie in the files named *_calls.cpp.
#pragma once

#include <optional>

#include "gpu.h"
#include "staging.h"
#include "streams.h"
#include "window.h"
#include "wire/handlers.h"
#include "word_waits.h"

namespace gpurt::serve {

// What a client has besides its pipe, if it shares memory with us.
struct Seat {
  Window& window;
  unsigned slot;
  int connection;
};

// What a handler returns for a call that waits.
struct Wait {
  Fences fences;
  Held held = {};                           // ends when they are over
  std::function<std::string()> reply = {};  // makes the body then, if there is one
  std::function<void()> afterwards = {};    // runs after the reply, so must not throw
};

struct Client {
  Client(Gpu& used, std::optional<Seat> taken, const Streams::Await& await)
      : gpu(used), seat(taken), streams(objects, await), staging(await) {}

  // A handler that reports progress calls this first.
  void report_posted_failure() { check(std::exchange(posted_failure, CUDA_SUCCESS)); }

  Gpu& gpu;
  std::optional<Seat> seat;
  bool urgent = false;
  Partitions::Lease partition;
  CUresult posted_failure = CUDA_SUCCESS;
  Objects objects;
  Streams streams;
  Staging staging;
  WordWaits word_waits;
};

}  // namespace gpurt::serve
