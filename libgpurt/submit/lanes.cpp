// SPDX-License-Identifier: MIT
#include "submit/lanes.h"

#include <algorithm>
#include <utility>

namespace gpurt {
namespace {

// Slices stay open on all lanes but these, so that a stream never waits long for one.
constexpr uint32_t kSpareLanes = 4;

bool is_obstructed(const Lane& lane) {
  return !lane.reached(lane.position) && lane.has_wait_ahead();
}

}  // namespace

Lanes::Lanes(Tenancy& tenancy, gpurt_engine_id engine)
    : tenancy_(tenancy), control_(tenancy.page().engine(engine)) {
  for (uint32_t i = 0; i < GPURT_LANES; ++i) lanes_[i] = {engine, i, &control_.lanes[i]};
}

Lanes::Claim Lanes::claim(uint64_t stream, const EventPool& context) {
  std::unique_lock lock(mutex_);
  released_.wait(lock, [this] { return claimed_ < GPURT_LANES; });

  auto* lane = std::ranges::find_if(
      lanes_, [&](const Lane& each) { return !each.claimed && each.user == stream; });
  if (lane == lanes_.end()) {
    lane = std::ranges::find_if(
        lanes_, [](const Lane& each) { return !each.claimed && each.reached(each.position); });
  }
  const bool behind_another = lane == lanes_.end();
  for (uint32_t tries = 0; lane == lanes_.end(); ++tries) {
    if (tries == GPURT_LANES) return {};
    Lane& next = lanes_[next_shared_++ % GPURT_LANES];
    if (!next.claimed && !is_obstructed(next)) lane = &next;
  }

  if (!is_obstructed(*lane)) lane->obstructed_until.reset();
  lane->claimed = true;
  lane->user = stream;
  lane->context = &context;
  if (lane->index >= shared(control_.nr_lanes)) shared(control_.nr_lanes) = lane->index + 1;
  return {lane, behind_another, ++claimed_ > GPURT_LANES - kSpareLanes};
}

void Lanes::release(Lane& lane, uint32_t position) {
  const std::lock_guard lock(mutex_);
  lane.position = position;
  lane.claimed = false;
  --claimed_;
  released_.notify_one();
}

void Lanes::mark_done(const Slice& slice) {
  const Lane& lane = *slice.lane;
  const __u64 done = GPURT_MARK(slice.reach(), slice.reach());
  // The device may already have marked the arrival of a later slice, which says as much.
  __u64 mark = shared(lane.words->mark);
  while (after(slice.reach(), GPURT_MARK_DONE(mark)) &&
         !shared(lane.words->mark).compare_exchange_weak(mark, done)) {
  }
  if (!tenancy_.gated()) tenancy_.complete(lane.engine, lane.index, slice.end);
}

void Lanes::finish(const Slice& slice) {
  const std::lock_guard lock(pending_mutex_);
  std::deque<Pending>& pending = pending_[slice.lane->index];
  if (pending.empty()) return mark_done(slice);
  pending.push_back({slice, nullptr, nullptr});
  ++pending_count_;
}

void Lanes::finish_after(const Slice& slice, CUevent event, EventPool& pool) {
  const std::lock_guard lock(pending_mutex_);
  pending_[slice.lane->index].push_back({slice, event, &pool});
  ++pending_count_;
}

void Lanes::update_pending(const Slice& slice, FunctionRef<void(Pending&)> update) {
  if (pending_count_ == 0) return;
  const std::lock_guard lock(pending_mutex_);
  for (Pending& each : pending_[slice.lane->index]) {
    if (each.slice.start == slice.start && each.event) update(each);
  }
}

void Lanes::note_awaited(const Slice& slice) {
  update_pending(slice, [](Pending& pending) {
    pending.awaited_until = Clock::now() + std::chrono::nanoseconds(2 * pending.slice.used_ns);
  });
}

void Lanes::note_over(const Slice& slice) {
  update_pending(slice, [](Pending& pending) {
    pending.pool->give_back(std::exchange(pending.event, nullptr));
  });
}

uint32_t Lanes::reap() {
  if (pending_count_ == 0) return 0;
  const std::lock_guard lock(pending_mutex_);
  uint32_t shortest_us = 0;
  for (std::deque<Pending>& pending : pending_) {
    for (; !pending.empty(); pending.pop_front(), --pending_count_) {
      const auto& [slice, event, pool, awaited_until] = pending.front();
      if (event && (Clock::now() < awaited_until || !pool->is_over(event))) {
        const uint32_t us = slice.reach() - slice.start;
        shortest_us = shortest_us ? std::min(shortest_us, us) : us;
        break;
      }
      if (event) pool->give_back(event);
      mark_done(slice);
    }
  }
  return shortest_us;
}

bool Lanes::in_use_by(const EventPool& context) {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(lanes_, [&](const Lane& lane) {
    return lane.context == &context && !lane.reached(lane.position);
  });
}

void Lanes::abandon(const EventPool& context) {
  if (const std::lock_guard lock(pending_mutex_); true) {
    for (std::deque<Pending>& pending : pending_) {
      for (Pending& each : pending) {
        if (each.pool == &context) each.event = nullptr;
      }
    }
  }
  reap();
  if (!tenancy_.gated()) return;
  const std::lock_guard lock(mutex_);
  for (const Lane& lane : lanes_) {
    if (lane.context != &context || lane.claimed) continue;
    shared(lane.words->mark) = GPURT_MARK(lane.position, lane.position);
  }
}

}  // namespace gpurt
