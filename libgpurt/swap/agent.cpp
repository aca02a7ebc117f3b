// SPDX-License-Identifier: MIT
#include "swap/agent.h"

#include <system_error>

#include "common/thread.h"
#include "swap/door.h"
#include "swap/steward.h"

namespace gpurt::swap {

Agent& Agent::get() {
  static auto* const instance = new Agent;
  return *instance;
}

Agent::Agent() {
  // Registered after the driver's own handlers, so it runs before the driver is taken down.
  (void)std::atexit([] {
    if (!Tenancy::in_forked_child()) get().stop();
  });
}

void Agent::stop() {
  if (const std::scoped_lock lock(step_mutex_, mutex_); true) stopped_ = true;
  answered_.notify_all();
  Door::abandon();
}

void Agent::adopt(memory::Account& account) {
  if (const std::lock_guard lock(mutex_); true) accounts_.push_back(&account);
  account.tenancy().listen([this, &account] {
    const auto order = account.tenancy().order();
    const std::lock_guard lock(mutex_);
    if (!started_ && !(order && (order->wish.id || order->keep_bytes != GPURT_NONE))) return;
    try {
      stir_locked();
    } catch (const std::system_error& error) {
      say(std::string("cannot start the thread that moves memory: ") + error.what());
    }
  });
}

void Agent::stir() {
  const std::lock_guard lock(mutex_);
  stir_locked();
}

void Agent::stir_locked() {
  if (!started_) start_background_thread("gpurt-agent", [this] { run(); });
  started_ = true;
  has_news_ = true;
  stirred_.notify_one();
}

bool Agent::demand(Demand& demand, memory::Account& account, uint64_t bytes) {
  std::unique_lock lock(mutex_);
  stir_locked();
  if (!demand.account) demands_.push_back(&demand);
  demand = {&account, bytes};
  answered_.wait(lock, [&] { return demand.state != Demand::State::kOpen || stopped_; });
  return demand.state == Demand::State::kMet;
}

void Agent::withdraw(Demand& demand) {
  if (!demand.account) return;
  const std::lock_guard lock(mutex_);
  demands_.remove(&demand);
  stir_locked();
}

std::vector<memory::Account*> Agent::accounts() {
  const std::lock_guard lock(mutex_);
  return accounts_;
}

std::optional<Demand> Agent::first_demand() {
  const std::lock_guard lock(mutex_);
  return demands_.empty() ? std::nullopt : std::optional(*demands_.front());
}

void Agent::answer(Demand::State state) {
  const std::lock_guard lock(mutex_);
  demands_.front()->state = state;
  answered_.notify_all();
}

void Agent::run() {
  Steward steward(*this);
  for (;;) {
    std::unique_lock working(step_mutex_);
    if (stopped_) return;
    const auto next = steward.step();
    working.unlock();

    std::unique_lock lock(mutex_);
    const auto has_news = [this] { return std::exchange(has_news_, false); };
    if (next)
      stirred_.wait_until(lock, *next, has_news);
    else
      stirred_.wait(lock, has_news);
  }
}

}  // namespace gpurt::swap
