// SPDX-License-Identifier: MIT
#include "session.h"

#include <algorithm>

#include "output.h"
#include "wire/codec.h"
#include "wire/patience.h"

namespace gpurt::serve {
namespace {

constexpr size_t kMaxPendingWaits = 1024;
constexpr int kCallsBetweenPolls = 16;

// Thrown when any session has met a fault.
struct Faulted {};

void stop_on_fault() {
  if (fault() != CUDA_SUCCESS) throw Faulted();
}

}  // namespace

Session::Session(Gpu& gpu, wire::Pipe& pipe, std::optional<Seat> seat)
    : pipe_(pipe),
      frames_(pipe),
      client_(gpu, seat, [this](const Event& event) { await(event); }) {}

void Session::forward_output(int descriptor) {
  if (const std::string text = take_output(descriptor); !text.empty())
    write_frame(pipe_, {0, wire::kOutput, wire::u32(descriptor), 0}, text);
}

void Session::reply(wire::u32 tag, CUresult result, wire::Bytes body) {
  if (result != CUDA_SUCCESS) forward_output(STDERR_FILENO);
  if (tag) {
    write_frame(pipe_, {0, wire::kReply, tag, result}, body);
  } else if (client_.posted_failure == CUDA_SUCCESS) {
    client_.posted_failure = result;
  }
}

// A fault is not one call's result: the farewell gives it to all of them.
void Session::attempt(wire::u32 tag, FunctionRef<void()> action) try {
  action();
} catch (const Failure& failure) {
  stop_on_fault();
  reply(tag, failure.error, {});
} catch (const std::bad_alloc&) {
  reply(tag, CUDA_ERROR_OUT_OF_MEMORY, {});
} catch (const std::system_error&) {
  reply(tag, CUDA_ERROR_OPERATING_SYSTEM, {});
}

template <class Call>
void Session::carry_out(wire::u32 tag, const Call& call) {
  using Result = decltype(handle(client_, call));
  if constexpr (std::is_same_v<Result, Wait>) {
    while (pending_.size() == kMaxPendingWaits && !finish_waits())
      await(*Fence(pending_.front().wait.fences.back()));
    pending_.push_back({tag, handle(client_, call)});
  } else if constexpr (std::is_void_v<Result>) {
    handle(client_, call);
    reply(tag, CUDA_SUCCESS, {});
  } else {
    reply(tag, CUDA_SUCCESS, wire::encode(handle(client_, call)));
  }
}

void Session::dispatch(const wire::Frame& frame) {
  if (!greeted_ && frame.header.kind != wire::Greet::kKind) throw wire::Closed("it did not greet");
  const bool known = wire::visit_kind(frame.header.kind, [&]<class Call>(const Call&) {
    const auto call = wire::decode<Call>(frame.body);
    attempt(frame.header.tag, [&] { carry_out(frame.header.tag, call); });
    if constexpr (std::is_same_v<Call, wire::Greet>) {
      if (call.protocol != wire::kProtocol) throw wire::Closed("it is of another release");
      greeted_ = true;
    }
  });
  if (!known) throw wire::Closed("it made a call that does not exist");
}

// Returns whether any ended.
bool Session::finish_waits() {
  return pending_.remove_if([this](Pending& pending) {
    bool ended = true;
    attempt(pending.tag, [&] {
      auto& [fences, held, make_reply, afterwards] = pending.wait;
      for (; !fences.empty(); fences.pop_back()) {
        if (!fences.back()->is_over()) return void(ended = false);
        // Only a call that may block makes the driver write out what kernels have printed.
        if (fences.size() == 1) check(CU(cuEventSynchronize)(fences.back()->handle));
      }
      held.clear();
      forward_output(STDOUT_FILENO);
      reply(pending.tag, CUDA_SUCCESS, make_reply ? make_reply() : "");
      if (afterwards) afterwards();
    });
    return ended;
  });
}

// Any wait for the same event has been answered when this returns.
void Session::await(const Event& event) {
  for (const wire::Patience patience(client_.gpu.spin());; patience.pause()) {
    const bool over = event.is_over();
    finish_waits();
    if (over) return;
    stop_on_fault();
    if (pipe_.peer_has_gone()) throw wire::Gone();
  }
}

void Session::serve() {
  wire::Patience patience(client_.gpu.spin());
  for (;;) {
    stop_on_fault();
    int calls = 0;
    for (; calls < kCallsBetweenPolls; ++calls) {
      const auto frame = frames_.next();
      if (!frame) break;
      dispatch(*frame);
    }
    // What a dead client has left in the pipe is not begun.
    if (calls > 0 && client_.seat && pipe_.peer_has_gone()) throw wire::Gone();
    if (finish_waits() || calls > 0) {
      patience = wire::Patience(client_.gpu.spin());
      continue;
    }
    patience.pause(pipe_, /*all=*/pending_.empty());
    if (pending_.empty() && !patience.spins()) attempt(0, [this] { client_.gpu.probe(); });
  }
}

void Session::drain() {
  client_.streams.abandon_captures(0);
  const Fences fences = client_.streams.fences_of_context(0);
  for (const wire::Patience patience; !std::ranges::all_of(fences, &Event::is_over);
       patience.pause())
    client_.word_waits.release_some();
}

void Session::run() try {
  client_.gpu.make_current();
  try {
    serve();
  } catch (const Faulted&) {
    forward_output(STDOUT_FILENO);
    forward_output(STDERR_FILENO);
    write_frame(pipe_, {0, wire::kFarewell, 0, fault()}, {});
  } catch (const wire::Gone&) {
    drain();
  } catch (const std::exception& error) {
    log(std::string("dropped a client: ") + error.what());
    drain();
  }
} catch (const Failure&) {
  // A fault has ended its work.
} catch (const wire::Closed&) {
  // It did not stay for the farewell.
}

}  // namespace gpurt::serve
