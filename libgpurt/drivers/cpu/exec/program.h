// SPDX-License-Identifier: MIT
//
// The executor of the CPU device, as its driver sees it. A Program is loaded PTX; a Launch is one
// grid of one of its kernels. The executor starts no threads: the driver's workers call
// Launch::step(), which runs blocks for a short while and returns. A block that is unfinished by
// then is parked inside the launch, so blocks and launches that wait for each other through memory
// make progress on any number of workers, even one.
//
// Device pointers are host addresses. Every global access is checked against the driver's
// AddressMap, so a bad pointer is a Fault and never a signal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/error.h"

namespace gpurt::exec {

// Limits of the executor. The driver refuses launches beyond them, and may allow less.
inline constexpr uint32_t kWarpSize = 32;
inline constexpr uint32_t kMaxBlockThreads = 1024;
inline constexpr uint32_t kMaxSharedBytes = 96 << 10;  // static and dynamic, per block
inline constexpr uint32_t kMaxStackBytes = 512 << 10;  // local memory per thread, as on a GPU
inline constexpr uint32_t kMaxResidentBlocks = 256;    // per launch; bounds a cooperative grid

// The addresses [begin, end) of one mapping.
struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;
  bool writable = false;
};

// What kernels may touch. Called from several workers at once.
class AddressMap {
 public:
  virtual ~AddressMap() = default;

  // The mapping that holds `address`, or an empty range. The answer is remembered until the calling
  // Launch::step() returns, and the memory must stay mapped that long.
  virtual Range find(uint64_t address) const = 0;
};

// A __device__, __constant__ or __managed__ variable.
struct Variable {
  std::string name;
  void* address = nullptr;
  size_t size = 0;
  bool constant = false;
  bool managed = false;
};

struct Parameter {
  uint32_t offset = 0;
  uint32_t size = 0;
};

struct Function;

struct Kernel {
  std::string name;
  std::vector<Parameter> parameters;
  uint32_t parameter_bytes = 0;
  uint32_t static_shared_bytes = 0;
  uint32_t local_bytes = 0;                 // per thread, without its callees'
  uint32_t max_threads = kMaxBlockThreads;  // lowered by __launch_bounds__
  uint32_t target = 0;                      // 75 for `.target sm_75`
  const Function* function = nullptr;
};

// Returns device memory, which the AddressMap must know and which must outlive the Program, or
// null when there is none. The memory need not be zeroed.
using Allocator = std::function<void*(size_t size, size_t alignment)>;

// Immutable once loaded, and safe to share between threads.
class Program {
 public:
  // Loads and links the translation units that ptx::extract_ptx() returned. Calls `allocate` at
  // most once. Throws ptx::Error, or std::bad_alloc if `allocate` fails. An instruction that the
  // executor lacks is no error here: it faults the launch that reaches it.
  Program(std::span<const std::string> units, const Allocator& allocate);
  ~Program();

  std::span<const Kernel> kernels() const;
  std::span<const Variable> variables() const;

  // Null if there is none of that (mangled) name.
  const Kernel* find_kernel(std::string_view name) const;
  const Variable* find_variable(std::string_view name) const;

  struct Impl;

 private:
  std::unique_ptr<Impl> impl_;
};

struct Fault {
  enum class Kind {
    kNone,
    kIllegalAddress,
    kMisalignedAddress,
    kAssert,       // the message is the line that CUDA prints on standard error
    kTrap,         // also a deadlock at a barrier
    kUnsupported,  // the message names the instruction
    kStackOverflow,
    kOutOfMemory,  // the host has no memory for a block's registers
  };

  Kind kind = Kind::kNone;
  std::string message;  // names the kernel, block, thread and PTX line

  explicit operator bool() const { return kind != Kind::kNone; }
};

struct Dim3 {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;
};

// Backs malloc() and free() in kernels. Called from several workers at once.
class Heap {
 public:
  virtual ~Heap() = default;

  // Memory that the AddressMap knows, aligned to 16 bytes, or null.
  virtual void* allocate(size_t size) = 0;
  // False if `address` is not a live allocation. The memory must stay mapped.
  virtual bool release(void* address) = 0;
};

struct LaunchConfig {
  Dim3 grid;
  Dim3 block;
  uint32_t dynamic_shared_bytes = 0;
  std::span<const std::byte> parameters;  // laid out as Kernel::parameters says; copied
  bool cooperative = false;               // allows grid.sync(); at most kMaxResidentBlocks blocks
  uint32_t multiprocessors = 1;           // %nsmid
  Heap* heap = nullptr;                   // without one, malloc() is an unsupported call
};

class Launch {
 public:
  enum class Progress {
    kRan,       // work was done and more may remain: call again
    kPolling,   // the same, but the kernel seems to wait on memory: serve other launches first
    kDrained,   // other threads hold all that remains, and will finish it: do not call again
    kFinished,  // the launch is over, by completion or fault; returned to exactly one caller
  };

  // The kernel's Program and `memory` must outlive the launch, and `config` must be within the
  // limits above, with no dimension zero.
  Launch(const Kernel& kernel, const LaunchConfig& config, const AddressMap& memory);
  ~Launch();

  // Runs blocks on the calling thread for at most about a millisecond. Any number of threads may
  // call it at once. After kFinished it returns kDrained; keep the launch alive (in a shared_ptr,
  // say) until every call has returned.
  Progress step();

  // After kFinished: the first fault, if any.
  const Fault& fault() const;

  // From any thread: what printf() has written since the last call.
  std::string take_output();

  struct Impl;

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace gpurt::exec
