// SPDX-License-Identifier: MIT
//
// A warp is a set of paths: groups of lanes at the same op of the same call. It runs the path that
// is furthest behind (the deepest call, then the lowest op) until that catches up with another, and
// merges the two. A path that seems to spin steps aside for the others, so a lane may wait for a
// lock that its neighbour holds.
#pragma once

#include "drivers/cpu/exec/code.h"

namespace gpurt::exec {

class Block;

// One call of a function, by some lanes of a warp.
struct Frame {
  const Function* function = nullptr;
  Registers registers = {};
  std::vector<Row> storage;
  Frame* caller = nullptr;
  const Op* call = nullptr;  // in the caller
  Mask lanes = 0;            // those still inside it
  u32 depth = 0;
  u32 local_begin = 0;  // its part of each lane's stack
  u32 local_end = 0;
};

// Where lanes leave their operands for a collective or a barrier's reduction.
struct Exchange {
  alignas(64) std::array<u64, kWarpSize> wide;
  std::array<u32, kWarpSize> narrow;
  Mask votes;
  Mask present;  // the lanes that take part
};

// Addresses [begin, begin + size) of some space, which lane n finds from host + n * lane_stride.
struct Window {
  u64 begin = 0;
  u64 size = 0;
  u64 host = 0;
  u64 lane_stride = 0;
};

// A warp's arrival at a barrier.
struct Arrival {
  u32 barrier;
  u32 expected_threads;  // zero for the whole block
  Mask voters;           // none unless the barrier reduces
  Mask votes;
  bool waits;
};

class Warp {
 public:
  enum class Status { kRunnable, kSpinning, kWaiting, kExited };

  Warp(Block& block, u32 index);

  void restart();
  // Runs until the warp waits, exits or has had its turn. Throws Fault.
  Status run();
  void leave_barrier();
  // Throws the fault of a warp that will wait for ever.
  [[noreturn]] void report_deadlock() const;

  // The rest is for handlers.
  Block& block() const { return block_; }
  u32 index() const { return index_; }
  const Row& thread_index(size_t dimension) const { return thread_index_[dimension]; }
  Frame& frame() const { return *frame_; }
  Exchange& exchange() { return exchange_; }

  // The window that holds `address`; if there is none, one that does not.
  Window window(Space space, u64 address, bool write);
  // The host address of an aligned access. Throws Trap.
  std::byte* translate(Space space, u64 address, u32 bytes, bool write, u32 lane);
  // Makes the stacks reach `end`. Throws Trap.
  void reserve_stack(u64 end, u32 lane);

  // `op` has read memory that another thread may change.
  void note_poll(const Op& op, u64 host_address);
  // Steps aside at the next turn of a loop.
  void yield();

  // "block: [0,0,0], thread: [1,0,0]"
  std::string describe(u32 lane) const;

 private:
  enum class State : u8 { kReady, kAside, kAtCollective, kAtBarrier };

  struct Path {
    Frame* frame;
    const Op* op;
    Mask lanes;
    State state = State::kReady;
  };

  void add(const Path& path);
  bool take_ready(Path& path);
  Mask lanes_in(State state) const;
  void resume(State state, Mask lanes);

  void execute(Path path);
  void compute(const Op& op, Registers registers, Mask lanes);
  void transfer(const Path& path);
  void pause(Path path);
  bool complete(const Op& op, Registers registers, Mask lanes) const;
  void release_collectives();
  bool arrive_at_barrier();

  void enter(const Function& function, const Path& from);
  void call(const Path& path);
  void call_builtin(const Function& callee, const Path& path);
  void return_from(const Path& path);
  void leave(Frame& frame, Mask lanes);
  std::byte* stack(u32 lane, u32 offset);

  Fault locate(const Trap& trap, const Function& function, const Op& op) const;

  Exchange exchange_ = {};
  std::array<Row, 2> scratch_ = {};
  std::array<Row, 3> thread_index_ = {};

  Block& block_;
  u32 index_;
  Mask threads_ = 0;
  Mask live_ = 0;
  bool started_ = false;
  std::array<Path, kWarpSize> paths_ = {};
  u32 path_count_ = 0;
  Frame* frame_ = nullptr;  // of the running path

  std::vector<Row> stacks_;
  u32 stack_bytes_ = 0;  // per lane

  s64 fuel_ = 0;  // ops left in this turn
  u32 long_turns_ = 0;
  u32 repeated_polls_ = 0;
  std::array<u64, 8> polled_ = {};  // the last address, by a hash of the op
};

}  // namespace gpurt::exec
