// SPDX-License-Identifier: MIT
//
// Comparison and selection.
#include "drivers/cpu/exec/isa/floats.h"

namespace gpurt::exec {
namespace {

// clang-format off
template <class T> bool equal(T a, T b) { return a == b; }
template <class T> bool differ(T a, T b) { return a != b; }
template <class T> bool less(T a, T b) { return a < b; }
template <class T> bool at_most(T a, T b) { return a <= b; }
template <class T> bool less_or_greater(T a, T b) { return (a < b) | (a > b); }
template <class T> bool ordered(T a, T b) { return (a == a) & (b == b); }
// clang-format on

template <class T>
T pick(bool condition, T a, T b) {
  return b ^ ((a ^ b) & -T{condition});
}

enum class Relation { kEqual, kDiffer, kLess, kAtMost, kOrdered };

// One that holds for NaNs is the inverse of one that does not.
struct Comparison {
  std::string_view name;
  Relation relation;
  bool swapped = false;
  bool inverted = false;
};

constexpr Comparison kComparisons[] = {
    {"eq", Relation::kEqual},
    {"ne", Relation::kDiffer},
    {"lt", Relation::kLess},
    {"le", Relation::kAtMost},
    {"gt", Relation::kLess, true},
    {"ge", Relation::kAtMost, true},
    {"lo", Relation::kLess},
    {"ls", Relation::kAtMost},
    {"hi", Relation::kLess, true},
    {"hs", Relation::kAtMost, true},
    {"num", Relation::kOrdered},
    {"nan", Relation::kOrdered, false, true},
    {"equ", Relation::kDiffer, false, true},
    {"neu", Relation::kEqual, false, true},
    {"ltu", Relation::kAtMost, true, true},
    {"leu", Relation::kLess, true, true},
    {"gtu", Relation::kAtMost, false, true},
    {"geu", Relation::kLess, false, true},
};

Operation test_for(Relation relation, Type type) {
  const bool floats = type.is_float();
  switch (relation) {
    case Relation::kEqual:
      return floats ? GPURT_BY_PRECISION(simd, equal, type) : GPURT_BY_WIDTH(simd, equal, type);
    case Relation::kDiffer:
      return floats ? GPURT_BY_PRECISION(simd, less_or_greater, type)
                    : GPURT_BY_WIDTH(simd, differ, type);
    case Relation::kLess:
      return floats ? GPURT_BY_PRECISION(simd, less, type) : GPURT_BY_SIGN(simd, less, type);
    case Relation::kAtMost:
      return floats ? GPURT_BY_PRECISION(simd, at_most, type) : GPURT_BY_SIGN(simd, at_most, type);
    default:
      if (!floats) throw Unsupported{};
      return GPURT_BY_PRECISION(simd, ordered, type);
  }
}

const Comparison& take_comparison(Lowering& in) {
  for (const Comparison& comparison : kComparisons)
    if (in.take(comparison.name)) return comparison;
  throw Unsupported{};
}

// The outcome for each element of `type`. For a lone element, `complement` adds its inverse.
std::array<Value, 2> compare(Lowering& in, Type type, bool complement) {
  Builder& emit = in.emit;
  const Comparison& comparison = take_comparison(in);
  const bool flush = in.take("ftz");
  std::array<Value, 2> outcomes;
  for (u32 i = 0; i < type.count; ++i) {
    const auto side = [&](size_t index) {
      return to_host_float(emit, in.source(index, type), type, i, flush);
    };
    outcomes[i] = emit(test_for(comparison.relation, type), side(comparison.swapped ? 2 : 1),
                       side(comparison.swapped ? 1 : 2));
    if (comparison.inverted) outcomes[i] = emit.invert(outcomes[i]);
  }
  if (complement && type.count == 1) outcomes[1] = emit.invert(outcomes[0]);

  const int logic = in.take_any({"and", "or", "xor"});
  in.expect_operands(logic < 0 ? 3 : 4);
  for (Value& outcome : outcomes)
    if (logic >= 0 && outcome.width != Width::kNone)
      outcome = combine(emit, Logic(logic), outcome, in.source(3, kPred));
  return outcomes;
}

void lower_set_predicate(Lowering& in) {
  const auto [first, second] = in.destinations();
  const auto outcomes = compare(in, in.take_type(), second);
  if (second) in.assign(*second, outcomes[1]);
  in.assign(*first, outcomes[0]);
}

void lower_set(Lowering& in) {
  Builder& emit = in.emit;
  const Type to = in.take_type();
  const Type from = in.take_type();
  u32 truth = from.count == 1 ? ~0u : 0xffff;
  if (to == kF32) truth = std::bit_cast<u32>(1.0f);
  if (to.is_small_float()) truth = double_to_small(1, to.kind, 0);

  auto results = compare(in, from, false);
  for (u32 i = 0; i < from.count; ++i)
    results[i] = choose(emit, results[i], emit.constant(truth), emit.constant(0));
  in.assign(from.count == 1 ? results[0] : pack(emit, results, 16));
}

void lower_select(Lowering& in) {
  const Type type = in.take_type();
  in.assign(choose(in.emit, in.source(3, kPred), in.source(1, type), in.source(2, type)));
}

void lower_select_by_sign(Lowering& in) {
  const Type type = in.take_type();
  const Type tested = in.take_type();
  const Value c = to_host_float(in.emit, in.source(3, tested), tested, 0, in.take("ftz"));
  const Value condition = in.emit(test_for(Relation::kAtMost, tested), in.emit.constant(0), c);
  in.assign(choose(in.emit, condition, in.source(1, type), in.source(2, type)));
}

constexpr Entry kEntries[] = {
    {"setp", lower_set_predicate},
    {"set", lower_set},
    {"selp", lower_select},
    {"slct", lower_select_by_sign},
};

}  // namespace

std::span<const Entry> comparison_instructions() {
  return kEntries;
}

Value choose(Builder& emit, Value condition, Value if_true, Value if_false) {
  return emit(if_true.width == Width::k64 ? simd<pick<u64>>() : simd<pick<u32>>(), condition,
              if_true, if_false);
}

}  // namespace gpurt::exec
