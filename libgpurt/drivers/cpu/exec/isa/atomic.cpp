// SPDX-License-Identifier: MIT
//
// Atomics and fences. They are the host's own, so they hold against other threads and processes,
// whatever scope they name.
#include <atomic>
#include <cmath>

#include "drivers/cpu/exec/isa/access.h"
#include "drivers/cpu/exec/isa/floats.h"

namespace gpurt::exec {
namespace {

// clang-format off
template <class T> T bit_and(T old, T b, T) { return old & b; }
template <class T> T bit_or(T old, T b, T) { return old | b; }
template <class T> T bit_xor(T old, T b, T) { return old ^ b; }
template <class T> T exchange(T, T b, T) { return b; }
template <class T> T swap_if_equal(T old, T b, T c) { return old == b ? c : old; }
template <class T> T add(T old, T b, T) { return old + b; }
template <class T> T increment(T old, T b, T) { return old >= b ? 0 : old + 1; }
template <class T> T decrement(T old, T b, T) { return old == 0 || old > b ? b : old - 1; }
template <class T> T minimum(T old, T b, T) { return b < old ? b : old; }
template <class T> T maximum(T old, T b, T) { return b > old ? b : old; }
// clang-format on

template <class Float, class T>
T add_floats(T old, T b, T) {
  return std::bit_cast<T>(std::bit_cast<Float>(old) + std::bit_cast<Float>(b));
}

template <class T>
T add_halves(T old, T b, T kind) {
  u32 sums = 0;
  for (u32 shift = 0; shift < sizeof(T) * 8; shift += 16) {
    const double sum = small_to_double(old >> shift, kind) + small_to_double(b >> shift, kind);
    sums |= double_to_small(sum, kind, u32(Rounding::kNearest)) << shift;
  }
  return sums;
}

// Values come in in[1] and in[2], and host addresses in in[0]. An update that changes nothing is
// how a lock is polled. Shared memory belongs to this host thread alone, and needs no bus lock.
template <class T, T (*Update)(T, T, T)>
void update(void* out, const Op& op, Registers registers, Mask lanes, Warp& warp) {
  const Input<u64> hosts(registers, op.in[0]);
  const Input<Held<T>> b(registers, op.in[1]);
  const Input<Held<T>> c(registers, op.in[2]);
  const u64 first = hosts[first_lane(lanes)];
  bool changed = false;
  fill_lanes<Held<T>>(out, lanes, [&](u32 lane) {
    const std::atomic_ref<T> word(*host_pointer<T>(hosts[lane]));
    T old = word.load(std::memory_order_acquire);
    T next = Update(old, T(b[lane]), T(c[lane]));
    if (op.space == Space::kShared) {
      word.store(next, std::memory_order_relaxed);
    } else {
      while (next != old && !word.compare_exchange_weak(old, next))
        next = Update(old, T(b[lane]), T(c[lane]));
    }
    changed |= next != old;
    return Held<T>(old);
  });
  changed ? warp.block().note_progress() : warp.note_poll(op, first);
}

template <class T>
Handler take_integer_update(Lowering& in, bool is_signed) {
  using Signed = std::make_signed_t<T>;
  const Handler handlers[] = {
      update<T, bit_and<T>>,
      update<T, bit_or<T>>,
      update<T, bit_xor<T>>,
      update<T, exchange<T>>,
      update<T, add<T>>,
      update<T, increment<T>>,
      update<T, decrement<T>>,
      is_signed ? update<Signed, minimum<Signed>> : update<T, minimum<T>>,
      is_signed ? update<Signed, maximum<Signed>> : update<T, maximum<T>>,
  };
  return handlers[in.take_required(
      {"and", "or", "xor", "exch", "add", "inc", "dec", "min", "max"})];
}

Handler take_update(Lowering& in, Type type, bool compares) {
  if (compares && type.bits == 16) return update<u16, swap_if_equal<u16>>;
  if (compares && type.bits == 32) return update<u32, swap_if_equal<u32>>;
  if (compares && type.bits == 64) return update<u64, swap_if_equal<u64>>;
  if (type.is_integer() && type.bits == 32) return take_integer_update<u32>(in, type.is_signed());
  if (type.is_integer() && type.bits == 64) return take_integer_update<u64>(in, type.is_signed());
  in.take_required({"add"});
  if (type == kF32) return update<u32, add_floats<float, u32>>;
  if (type == kF64) return update<u64, add_floats<double, u64>>;
  if ((type.kind != Type::kFloat && type.kind != Type::kBrain) || !in.take("noftz"))
    throw Unsupported{};
  return type.count == 1 ? update<u16, add_halves<u16>> : update<u32, add_halves<u32>>;
}

// red is atom without a destination.
template <size_t First>
void lower_atomic(Lowering& in) {
  Builder& emit = in.emit;
  take_ordering(in);
  const Type type = in.take_type();
  const bool compares = in.take("cas");
  const Handler handler = take_update(in, type, compares);
  in.expect_operands(First + 2 + compares + take_cache_hints(in));

  const Address address = in.address(First, take_space(in));
  const Width width = type.width();
  const Value old =
      emit({handler, width, {Width::k64, width, width}},
           host_addresses(emit, address, type.bytes(), true), in.source(First + 1, type),
           compares ? in.source(First + 2, type) : emit.constant(width, type.kind));
  emit.last().space = address.space;
  if (First > 0) in.assign(old);
}

// A loop with a fence in it may be spinning on plain loads.
void fence(void*, const Op&, Registers, Mask, Warp& warp) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  warp.block().note_poll(0);
}

// A block runs on one host thread, so a fence within it has nothing to order.
void lower_fence(Lowering& in) {
  in.take_any({"sc", "acq_rel", "acquire", "release"});
  if (in.take_required({"cta", "cluster", "gl", "gpu", "sys"}) > 0) in.emit({fence});
}

constexpr Entry kEntries[] = {
    {"atom", lower_atomic<1>},
    {"red", lower_atomic<0>},
    {"fence", lower_fence},
    {"membar", lower_fence},
};

}  // namespace

std::span<const Entry> atomic_instructions() {
  return kEntries;
}

}  // namespace gpurt::exec
