// SPDX-License-Identifier: MIT
#include "drivers/cpu/exec/warp.h"

#include <algorithm>
#include <cfenv>

#include "drivers/cpu/exec/block.h"
#include "drivers/cpu/exec/lanes.h"

namespace gpurt::exec {
namespace {

// A turn of a warp, in ops: about 100 µs.
constexpr s64 kTurnOps = 1 << 14;
// Polls of one address after which a loop counts as a spin.
constexpr u32 kSpinPolls = 8;
// Full turns after which any loop steps aside once, in case it spins in a way that is not seen.
constexpr u32 kPatientTurns = 64;

}  // namespace

Warp::Warp(Block& block, u32 index) : block_(block), index_(index) {
  const Dim3 size = block.grid().config().block;
  const u32 first = index * kWarpSize;
  Dim3 at = {first % size.x, first / size.x % size.y, first / size.x / size.y};
  for (u32 lane = 0; lane < kWarpSize && at.z < size.z; ++lane) {
    threads_ |= kLaneBit[lane];
    thread_index_[0].words[lane] = at.x;
    thread_index_[1].words[lane] = at.y;
    thread_index_[2].words[lane] = at.z;
    if (++at.x < size.x) continue;
    at.x = 0;
    if (++at.y < size.y) continue;
    at.y = 0;
    ++at.z;
  }
}

void Warp::restart() {
  live_ = threads_;
  started_ = false;
  long_turns_ = 0;
}

void Warp::add(const Path& path) {
  for (Path& other : std::span(paths_.data(), path_count_)) {
    if (other.op == path.op && other.frame == path.frame && other.state == path.state) {
      other.lanes |= path.lanes;
      return;
    }
  }
  paths_[path_count_++] = path;
}

bool Warp::take_ready(Path& path) {
  Path* best = nullptr;
  for (Path& other : std::span(paths_.data(), path_count_)) {
    if (other.state != State::kReady) continue;
    if (!best || other.frame->depth > best->frame->depth ||
        (other.frame == best->frame && other.op < best->op))
      best = &other;
  }
  if (!best) return false;
  path = std::exchange(*best, paths_[--path_count_]);
  return true;
}

Mask Warp::lanes_in(State state) const {
  Mask lanes = 0;
  for (const Path& path : std::span(paths_.data(), path_count_))
    if (path.state == state) lanes |= path.lanes;
  return lanes;
}

// Makes those of `lanes` that are in `state` ready. If they wait at an op, it runs for all of them
// now, before any can overwrite the exchange.
void Warp::resume(State state, Mask lanes) {
  for (u32 i = path_count_; i-- > 0;) {
    if (paths_[i].state != state || !(paths_[i].lanes & lanes)) continue;
    Path path = {paths_[i].frame, paths_[i].op, paths_[i].lanes & lanes};
    if (!(paths_[i].lanes &= ~lanes)) paths_[i] = paths_[--path_count_];
    if (state != State::kAside) {
      if (path.op->handler) compute(*path.op, path.frame->registers, path.lanes);
      ++path.op;
    }
    add(path);
  }
}

inline void Warp::compute(const Op& op, Registers registers, Mask lanes) {
  std::byte* out = registers.frame + op.out;
  if (lanes == live_ || op.preserve == Width::kNone) [[likely]] {
    op.handler(out, op, registers, lanes, *this);
  } else {
    op.handler(scratch_.data(), op, registers, lanes, *this);
    merge_lanes(out, scratch_.data(), op.preserve, lanes);
  }
}

// Whether `lanes` need no others for this collective.
bool Warp::complete(const Op& op, Registers registers, Mask lanes) const {
  if (lanes == live_) return true;
  const Mask* members = registers.at<Mask>(op.in[0]);
  Mask needed = 0;
  for_each_lane(lanes, [&](u32 lane) { needed |= members[lane]; });
  return !(needed & live_ & ~lanes);
}

void Warp::execute(Path path) {
  frame_ = path.frame;
  const Registers registers = frame_->registers;
  const Op* rendezvous = std::to_address(frame_->function->ops.end());
  for (const Path& other : std::span(paths_.data(), path_count_))
    if (other.frame == frame_ && other.state == State::kReady)
      rendezvous = std::min(rendezvous, other.op);

  const Op* op = path.op;
  try {
    while (op < rendezvous) {
      Mask lanes = path.lanes;
      if (op->guarded) {
        lanes &= *registers.at<Mask>(op->guard) ^ -Mask{op->guard_negated};
        if (!lanes) {
          ++op;
          continue;
        }
      }
      if (op->flow == Flow::kNext) [[likely]] {
        compute(*op, registers, lanes);
      } else if (op->flow == Flow::kBranch) {
        if (lanes != path.lanes) add({frame_, op + 1, path.lanes & ~lanes});
        const s64 distance = op->immediate;
        if (distance <= 0 && ((fuel_ += distance - 1) < 0 || repeated_polls_ >= kSpinPolls))
          return pause({frame_, op + distance, lanes});
        if (lanes != std::exchange(path.lanes, lanes)) rendezvous = op + 1;
        op += distance;
        continue;
      } else if (op->flow == Flow::kRounded) {
        std::fesetround(int(op->immediate));
        compute(*op, registers, lanes);
        std::fesetround(FE_TONEAREST);
      } else if (op->flow == Flow::kCollective && complete(*op, registers, lanes)) {
        exchange_.present = lanes;
        if (op->handler) compute(*op, registers, lanes);
      } else {
        if (lanes != path.lanes) add({frame_, op + 1, path.lanes & ~lanes});
        return transfer({frame_, op, lanes});
      }
      ++op;
    }
  } catch (const Trap& trap) {
    throw locate(trap, *path.frame->function, *op);
  }
  add({frame_, op, path.lanes});
}

void Warp::pause(Path path) {
  if (repeated_polls_ >= kSpinPolls || ++long_turns_ % kPatientTurns == 0) {
    path.state = State::kAside;
    repeated_polls_ = 0;
  }
  add(path);
}

void Warp::transfer(const Path& path) {
  switch (path.op->flow) {
    case Flow::kCollective:
      add({path.frame, path.op, path.lanes, State::kAtCollective});
      return release_collectives();
    case Flow::kBarrier:
    case Flow::kArrive:
      return add({path.frame, path.op, path.lanes, State::kAtBarrier});
    case Flow::kCall:
      fuel_ -= s64(path.frame->function->ops.size());
      return call(path);
    case Flow::kReturn:
      return return_from(path);
    default:
      for (Frame* frame = path.frame; frame; frame = frame->caller) leave(*frame, path.lanes);
      live_ &= ~path.lanes;
      block_.note_progress();
      if (live_) release_collectives();
  }
}

// Lanes at different ops may meet, if they name the same members.
void Warp::release_collectives() {
  std::array<Mask, kWarpSize> members;
  Mask waiting = 0;
  for (const Path& path : std::span(paths_.data(), path_count_)) {
    if (path.state != State::kAtCollective) continue;
    waiting |= path.lanes;
    for_each_lane(path.lanes, [&](u32 lane) {
      members[lane] = path.frame->registers.at<Mask>(path.op->in[0])[lane] & live_;
    });
  }
  while (waiting) {
    const Mask wanted = members[first_lane(waiting)];
    Mask group = 0;
    for_each_lane(waiting, [&](u32 lane) { group |= Mask{members[lane] == wanted} << lane; });
    waiting &= ~group;
    if (wanted & ~group) continue;
    exchange_.present = group;
    resume(State::kAtCollective, group);
  }
}

// A warp arrives once all its live lanes have. Returns whether it may go on.
bool Warp::arrive_at_barrier() {
  if (lanes_in(State::kAtBarrier) != live_) return false;
  const Path& path = paths_[0];
  const u32 lane = first_lane(path.lanes);
  const auto operand = [&](size_t i) {
    return path.frame->registers.at<u32>(path.op->in[i])[lane];
  };
  const bool waits = path.op->flow == Flow::kBarrier;
  block_.arrive(*this,
                {operand(0), operand(1), path.op->handler ? live_ : 0, exchange_.votes, waits});
  if (!waits) leave_barrier();
  return !waits;
}

void Warp::leave_barrier() {
  resume(State::kAtBarrier, kAllLanes);
}

Warp::Status Warp::run() {
  if (!std::exchange(started_, true)) enter(block_.grid().function(), {nullptr, nullptr, live_});
  fuel_ = kTurnOps;
  repeated_polls_ = 0;
  for (Path path; fuel_ >= 0;) {
    if (take_ready(path)) {
      execute(path);
    } else if (!live_) {
      return Status::kExited;
    } else if (lanes_in(State::kAside)) {
      resume(State::kAside, kAllLanes);
      return Status::kSpinning;
    } else if (!arrive_at_barrier()) {
      return Status::kWaiting;
    }
  }
  // Lanes that stepped aside get their turn again, however long the others run.
  if (long_turns_ % kPatientTurns == kPatientTurns / 2) resume(State::kAside, kAllLanes);
  return Status::kRunnable;
}

void Warp::note_poll(const Op& op, u64 host_address) {
  u64& last = polled_[u64(&op) / sizeof op % polled_.size()];
  if (std::exchange(last, host_address) == host_address) ++repeated_polls_;
  block_.note_poll(host_address);
}

void Warp::yield() {
  repeated_polls_ = kSpinPolls;
  block_.note_poll(0);
}

std::string Warp::describe(u32 lane) const {
  const auto triple = [](u32 x, u32 y, u32 z) {
    return "[" + std::to_string(x) + "," + std::to_string(y) + "," + std::to_string(z) + "]";
  };
  const Dim3 block = block_.index();
  return "block: " + triple(block.x, block.y, block.z) + ", thread: " +
         triple(thread_index_[0].words[lane], thread_index_[1].words[lane],
                thread_index_[2].words[lane]);
}

Fault Warp::locate(const Trap& trap, const Function& function, const Op& op) const {
  if (trap.kind == Fault::Kind::kAssert) return {trap.kind, trap.message};
  const std::string inside = function.is_kernel ? "" : ", function " + function.name;
  return {trap.kind, trap.message + " (kernel " + block_.grid().function().name + inside + ", " +
                         describe(trap.lane) + ", PTX line " + std::to_string(op.line) + ")"};
}

void Warp::report_deadlock() const {
  const Path& path = paths_[0];
  throw locate({Fault::Kind::kTrap,
                "deadlock: every thread of the block waits at a barrier or a warp-wide operation "
                "for threads that wait at another",
                first_lane(path.lanes)},
               *path.frame->function, *path.op);
}

}  // namespace gpurt::exec
