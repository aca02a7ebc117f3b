// SPDX-License-Identifier: MIT
//
// Loads, stores and address conversions.
#include <cstring>

#include "drivers/cpu/exec/isa/access.h"
#include "drivers/cpu/exec/isa/isa.h"

namespace gpurt::exec {
namespace {

template <class T>
void load_parameter(void* out, const Op& op, Registers, Mask, Warp& warp) {
  T value;
  std::memcpy(&value, warp.block().grid().parameters() + op.immediate, sizeof value);
  broadcast(out, Held<T>(value));
}

void frame_offset_address(void* out, const Op& op, Registers, Mask, Warp& warp) {
  broadcast(out, u32(warp.frame().local_begin + op.immediate));
}

void kernel_parameter_address(void* out, const Op& op, Registers, Mask, Warp& warp) {
  broadcast(out, u64(warp.block().grid().parameters()) + op.immediate);
}

void shared_variable_address(void* out, const Op& op, Registers, Mask, Warp& warp) {
  broadcast(out, warp.block().grid().function().shared_offsets[op.immediate]);
}

void note_poll(void*, const Op& op, Registers registers, Mask lanes, Warp& warp) {
  warp.note_poll(op, registers.at<u64>(op.in[0])[first_lane(lanes)]);
}

// Copies in[2] bytes from in[1] to in[0], and fills the rest of the immediate's with zeros.
void copy_bytes(void*, const Op& op, Registers registers, Mask lanes, Warp& warp) {
  for_each_lane(lanes, [&](u32 lane) {
    auto* to = host_pointer<std::byte>(registers.at<u64>(op.in[0])[lane]);
    const u64 from = registers.at<u64>(op.in[1])[lane];
    for (u32 i = 0; i < op.immediate; ++i) {
      const bool copied = i < registers.at<u32>(op.in[2])[lane];
      to[i] = copied ? *warp.translate(Space::kGlobal, from + i, 1, false, lane) : std::byte{};
    }
  });
}

// The handlers for one size. Arrays are indexed by whether addresses have 64 bits.
struct Movers {
  Handler parameter;
  Handler gather;
  Handler scatter;
  std::array<Handler, 2> load;
  std::array<Handler, 2> store;
};

template <class T>
Movers movers() {
  return {widest<load_parameter<T>>(),
          gather<T>,
          scatter<T>,
          {widest<load<u32, T>>(), widest<load<u64, T>>()},
          {widest<store<u32, T>>(), widest<store<u64, T>>()}};
}

Movers movers(Type type) {
  if (type.bits == 64) return movers<u64>();
  if (type.bits == 32) return movers<u32>();
  if (type.bits == 16) return movers<u16>();
  if (type.bits == 8) return movers<u8>();
  throw Unsupported{};
}

bool is_wide(const Address& address) {
  return address.base.width == Width::k64;
}

Value access(Builder& emit, Handler handler, Width out, const Address& address, u32 bytes,
             Value stored = {}) {
  if (address.space == Space::kKernelParameter) throw Unsupported{"not on a kernel's parameter"};
  const Value result = emit.emit({handler, out, {address.base.width, stored.width}},
                                 {address.base, stored}, address.offset);
  emit.last().space = address.space;
  emit.last().bytes = bytes;
  return result;
}

Value load_one(Builder& emit, const Address& address, Type type) {
  return access(emit, movers(type).load[is_wide(address)], type.width(), address, type.bytes());
}

void store_one(Builder& emit, const Address& address, Type type, Value value) {
  access(emit, movers(type).store[is_wide(address)], Width::kNone, address, type.bytes(), value);
}

// What ld and st have in common.
struct Transfer {
  Transfer(Lowering& in, size_t data_index)
      : ordered(take_ordering(in)),
        type(in.take_type()),
        data(in.elements(data_index)),
        address(in.address(1 - data_index, take_space(in))) {
    in.expect_operands(2 + take_cache_hints(in));
    if (data.size() != size_t{1} << (in.take_any({"v2", "v4", "v8"}) + 1))
      throw Unsupported{"its vector has the wrong length"};
  }

  u32 bytes() const { return type.bytes() * data.size(); }
  s64 offset(size_t element) const { return s64(element * type.bytes()); }

  bool ordered;
  Type type;
  std::vector<ptx::Expression> data;
  Address address;
};

void lower_load(Lowering& in) {
  Builder& emit = in.emit;
  const Transfer load(in, 0);
  const Type type = load.type;
  const Movers mover = movers(type);
  const auto assign = [&](size_t i, Value value) {
    if (type.is_signed()) value = emit.extend(value, type.bits, true);
    in.assign(load.data[i], value, type.is_signed());
  };

  if (load.address.space == Space::kKernelParameter) {
    // The buffer is padded by more than the widest load.
    for (size_t i = 0; i < load.data.size(); ++i)
      assign(i,
             emit.emit({mover.parameter, type.width()}, {}, load.address.offset + load.offset(i)));
  } else if (load.data.size() == 1 && !load.ordered) {
    assign(0, load_one(emit, load.address, type));
  } else {
    const Value hosts = host_addresses(emit, load.address, load.bytes(), false);
    if (load.ordered) emit({note_poll, Width::kNone, {Width::k64}}, hosts);
    for (size_t i = 0; i < load.data.size(); ++i)
      assign(i, emit.emit({mover.gather, type.width(), {Width::k64}}, {hosts}, load.offset(i)));
  }
}

void lower_store(Lowering& in) {
  Builder& emit = in.emit;
  const Transfer store(in, 1);
  const Type type = store.type;
  const auto value = [&](size_t i) {
    return in.source(store.data[i], type.bits < 32 ? kU32 : type);
  };
  if (store.data.size() == 1 && !store.ordered)
    return store_one(emit, store.address, type, value(0));

  const Value hosts = host_addresses(emit, store.address, store.bytes(), true);
  const Operation scatter = {movers(type).scatter, Width::kNone, {Width::k64, type.width()}};
  for (size_t i = 0; i < store.data.size(); ++i)
    if (store.data[i].text != "_") emit.emit(scatter, {hosts, value(i)}, store.offset(i));
}

// Zero where an address of the space is already generic.
u64 window_of(Space space) {
  return space == Space::kShared ? kSharedWindow : space == Space::kLocal ? kLocalWindow : 0;
}

void lower_convert_address(Lowering& in) {
  const bool from_generic = in.take("to");
  Space space = take_space(in);
  if (space == Space::kKernelParameter && !in.decoder().function().is_kernel) space = Space::kLocal;
  const u64 window = window_of(space);
  const Value address = in.source(1, in.take_integer_type());
  in.assign(in.emit.add(address, from_generic ? -window : window));
}

bool is_set(u64 value) {
  return value != 0;
}

bool in_window(u64 address, u64 window) {
  return window ? address - window < kWindowBytes : address < kSharedWindow;
}

// Constants and kernel parameters are global memory here, so no test can tell them apart.
void lower_is_space(Lowering& in) {
  static constexpr u64 kWindows[] = {0, kLocalWindow, kSharedWindow, kSharedWindow};
  const u64 window = kWindows[in.take_required({"global", "local", "shared", "shared::cta"})];
  in.assign(in.emit(scalar<in_window>(), in.source(1, kU64), in.emit.constant(Width::k64, window)));
}

// cp.async copies at once, so there is never anything to wait for.
void lower_copy(Lowering& in) {
  Builder& emit = in.emit;
  in.take_required({"async"});
  if (in.take_any({"commit_group", "wait_group", "wait_all"}) >= 0) return;
  in.take_required({"shared", "shared::cta"});
  in.take_required({"global"});
  const size_t operands = in.operand_count() - take_cache_hints(in);
  const s64 bytes = ptx::evaluate(in.operand(2)).value_or(0);
  if (bytes != 4 && bytes != 8 && bytes != 16) throw Unsupported{};

  Value copied = emit.constant(bytes);
  if (operands == 4) {
    const auto last = in.decoder().find(in.operand(3).text);
    copied = last && last->value.width == Width::kPredicate
                 ? choose(emit, last->value, emit.constant(0), copied)
                 : in.source(3, kU32);
  }
  const Address from = in.address(1, Space::kGlobal);
  emit.emit({copy_bytes, Width::kNone, {Width::k64, Width::k64, Width::k32}},
            {host_addresses(emit, in.address(0, Space::kShared), bytes, true),
             emit.add(from.base, from.offset), copied},
            bytes);
}

// These only advise a cache.
void lower_hint(Lowering& in) {
  while (in.take_prefixed("")) {
  }
}

constexpr Entry kEntries[] = {
    {"ld", lower_load},
    {"ldu", lower_load},
    {"st", lower_store},
    {"cvta", lower_convert_address},
    {"isspacep", lower_is_space},
    {"cp", lower_copy},
    {"prefetch", lower_hint},
    {"prefetchu", lower_hint},
    {"applypriority", lower_hint},
    {"discard", lower_hint},
    {"createpolicy", lower_hint},
};

}  // namespace

std::span<const Entry> memory_instructions() {
  return kEntries;
}

Space take_space(Lowering& in) {
  if (in.take_any({"global", "const"}) >= 0) return Space::kGlobal;
  if (in.take_any({"shared", "shared::cta"}) >= 0) return Space::kShared;
  if (in.take_any({"param", "param::entry", "param::func"}) >= 0) return Space::kKernelParameter;
  return in.take("local") ? Space::kLocal : Space::kGeneric;
}

bool take_ordering(Lowering& in) {
  in.take("weak");
  in.take("mmio");
  in.take_any({"cta", "cluster", "gpu", "sys"});
  return in.take_any({"volatile", "relaxed", "acquire", "release", "acq_rel", "cv"}) >= 0;
}

size_t take_cache_hints(Lowering& in) {
  const bool policy = in.take("L2::cache_hint");
  while (in.take_any({"nc", "ca", "cg", "cs", "lu", "wb", "wt"}) >= 0 || in.take_prefixed("L1::") ||
         in.take_prefixed("L2::")) {
  }
  return policy;
}

Value host_addresses(Builder& emit, const Address& address, u32 bytes, bool write) {
  const Handler handlers[2][2] = {{widest<resolve<u32, false>>(), widest<resolve<u32, true>>()},
                                  {widest<resolve<u64, false>>(), widest<resolve<u64, true>>()}};
  return access(emit, handlers[is_wide(address)][write], Width::k64, address, bytes);
}

Value local_address(Builder& emit, u64 frame_offset) {
  return emit.emit({widest<frame_offset_address>(), Width::k32}, {}, s64(frame_offset));
}

Value parameter_address(Builder& emit, u64 offset) {
  return emit.emit({kernel_parameter_address, Width::k64}, {}, s64(offset));
}

Value shared_address(Lowering& in, u32 variable) {
  in.decoder().function().shared_variables.push_back(variable);
  return in.emit.emit({widest<shared_variable_address>(), Width::k32}, {}, variable);
}

void spill_register(Builder& emit, Value value, Parameter place) {
  if (value.width == Width::kPredicate)
    value = choose(emit, value, emit.constant(1), emit.constant(0));
  store_one(emit, {Space::kLocal, local_address(emit, place.offset), 0}, kU64,
            emit.resize(value, Width::k64, false));
}

void unspill_register(Builder& emit, Value to, Parameter place) {
  const Value value = load_one(emit, {Space::kLocal, local_address(emit, place.offset), 0}, kU64);
  emit.move(to, to.width == Width::kPredicate ? emit(scalar<is_set>(), value)
                                              : emit.resize(value, to.width, false));
}

}  // namespace gpurt::exec
