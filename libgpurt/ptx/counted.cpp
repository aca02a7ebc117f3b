// SPDX-License-Identifier: MIT
#include "ptx/counted.h"

#include <map>

namespace gpurt::ptx {
namespace {

// Keeps any number of steps that is worth taking at once within 32 bits.
constexpr int64_t kLargestStep = 1 << 20;

// What a register held when the round began, plus a number, plus perhaps something invariant.
struct Affine {
  Register base;
  int64_t offset = 0;
  bool shifted = false;
};

class Induction {
 public:
  Induction(const Body& body, size_t head, size_t latch) {
    for (size_t i = head; i < latch; ++i)
      for (const Register written : body.ops[i].writes) values_[written] = Affine{written};
    for (size_t i = head; i < latch; ++i) {
      const Op& op = body.ops[i];
      const std::optional<Affine> result = result_of(op);
      for (const Register written : op.writes) {
        values_[written] = result;
        last_writer_[written] = i;
      }
    }
  }

  std::optional<size_t> last_writer(const Expression& operand) const {
    const auto number = register_of(operand);
    if (!number || !last_writer_.contains(*number)) return std::nullopt;
    return last_writer_.at(*number);
  }

  bool is_invariant(const Expression& operand) const {
    const auto number = register_of(operand);
    return number ? !values_.contains(*number) : evaluate(operand).has_value();
  }

  // By how much its last value in one round differs from that in the round before, or zero.
  int64_t step_of(const Expression& operand) const {
    const auto value = value_of(operand);
    if (!value) return 0;
    const std::optional<Affine>& next = values_.at(value->base);
    return next && next->base == value->base && !next->shifted ? next->offset : 0;
  }

 private:
  std::optional<Affine> value_of(const Expression& operand) const {
    const auto number = register_of(operand);
    return number && values_.contains(*number) ? values_.at(*number) : std::nullopt;
  }

  std::optional<Affine> result_of(const Op& op) const {
    const auto& [guard, opcode, modifiers, operands] = op.instruction;
    if (guard || modifiers.size() != 1 || operands.size() < 2 || !register_of(operands[0]))
      return std::nullopt;
    if (opcode == "mov") return value_of(operands[1]);
    const bool integer = modifiers[0].size() == 3 && modifiers[0].find_first_of("su") == 0;
    if (opcode != "add" || !integer || operands.size() != 3) return std::nullopt;

    const bool swapped = is_invariant(operands[1]);
    const Expression& addend = operands[swapped ? 1 : 2];
    std::optional<Affine> value = value_of(operands[swapped ? 2 : 1]);
    if (!value || !is_invariant(addend)) return std::nullopt;
    const auto number = evaluate(addend);
    if (number && *number > -kLargestStep && *number < kLargestStep) {
      value->offset += *number;
    } else {
      value->shifted = true;
    }
    return value;
  }

  std::map<Register, std::optional<Affine>> values_;  // of those that the loop writes
  std::map<Register, size_t> last_writer_;
};

}  // namespace

std::optional<CountedLoop> as_counted(const Body& body, size_t head, size_t latch) {
  const std::optional<Expression>& guard = body.ops[latch].instruction.guard;
  if (!guard) return std::nullopt;
  const bool negated = guard->kind == Expression::Kind::kUnary;
  const Induction induction(body, head, latch);
  const auto test = induction.last_writer(negated ? guard->items[0] : *guard);
  if (!test) return std::nullopt;

  const auto& [guarded, opcode, modifiers, operands] = body.ops[*test].instruction;
  if (guarded || opcode != "setp" || modifiers.size() != 2 || operands.size() != 3 ||
      !register_of(operands[0]) || modifiers[1].find_first_of("sub") != 0 ||
      type_bytes(modifiers[1]) < 4 || modifiers[1].size() != 3) {
    return std::nullopt;
  }
  const bool swapped = induction.is_invariant(operands[1]);
  const Expression& counter = operands[swapped ? 2 : 1];
  const Expression& bound = operands[swapped ? 1 : 2];
  const int64_t step = induction.step_of(counter);
  if (!induction.is_invariant(bound) || step == 0 || std::abs(step) > kLargestStep ||
      induction.last_writer(counter) > test) {
    return std::nullopt;
  }

  const std::string& relation = modifiers[0];
  if (relation == "eq" || relation == "ne") {
    if (negated != (relation == "eq")) return std::nullopt;
  } else if (const bool below = relation.starts_with('l'); (below != swapped) != negated) {
    if (step < 0) return std::nullopt;
  } else if (step > 0) {
    return std::nullopt;
  }
  return CountedLoop{print(step > 0 ? counter : bound), print(step > 0 ? bound : counter),
                     type_bytes(modifiers[1]) * 8, uint64_t(std::abs(step))};
}

}  // namespace gpurt::ptx
