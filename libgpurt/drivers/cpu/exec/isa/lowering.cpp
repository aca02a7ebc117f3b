// SPDX-License-Identifier: MIT
#include <algorithm>

#include "drivers/cpu/exec/isa/isa.h"

namespace gpurt::exec {
namespace {

using Kind = ptx::Expression::Kind;
using Table = std::unordered_map<std::string_view, void (*)(Lowering&)>;

// One bit of Lowering::taken_ each.
constexpr size_t kMaxModifiers = 64;

Table make_table(std::initializer_list<std::span<const Entry>> groups) {
  Table table;
  for (const auto group : groups)
    for (const Entry& entry : group) table.emplace(entry.opcode, entry.lower);
  return table;
}

}  // namespace

void lower(Lowering& in) {
  // Never destroyed: a program may load a module from its exit handlers.
  static const Table& floats = *new Table(make_table({float_instructions()}));
  static const Table& others = *new Table(
      make_table({integer_instructions(), bit_instructions(), comparison_instructions(),
                  conversion_instructions(), memory_instructions(), atomic_instructions(),
                  control_instructions(), warp_instructions(), video_instructions()}));

  const ptx::Instruction& instruction = in.instruction();
  const bool on_floats = std::ranges::any_of(instruction.modifiers, [](const std::string& name) {
    return parse_type(name).value_or(kU32).is_float();
  });
  const Table& table = on_floats && floats.contains(instruction.opcode) ? floats : others;
  const auto entry = table.find(instruction.opcode);
  if (entry == table.end() || instruction.modifiers.size() > kMaxModifiers) throw Unsupported{};
  entry->second(in);
  in.check_all_taken();
}

Lowering::Lowering(Decoder& decoder, const ptx::Instruction& instruction)
    : emit(decoder.builder()), decoder_(decoder), instruction_(instruction) {}

bool Lowering::take(std::string_view modifier) {
  for (size_t i = 0; i < instruction_.modifiers.size(); ++i) {
    if (taken_ >> i & 1 || instruction_.modifiers[i] != modifier) continue;
    taken_ |= u64{1} << i;
    return true;
  }
  return false;
}

int Lowering::take_any(std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view& modifier : modifiers)
    if (take(modifier)) return int(&modifier - modifiers.begin());
  return -1;
}

int Lowering::take_required(std::initializer_list<std::string_view> modifiers) {
  const int index = take_any(modifiers);
  if (index < 0) throw Unsupported{};
  return index;
}

bool Lowering::take_prefixed(std::string_view prefix) {
  return std::ranges::any_of(instruction_.modifiers, [&](const std::string& modifier) {
    return modifier.starts_with(prefix) && take(modifier);
  });
}

Type Lowering::take_type() {
  for (size_t i = 0; i < instruction_.modifiers.size(); ++i) {
    const auto type = taken_ >> i & 1 ? std::nullopt : parse_type(instruction_.modifiers[i]);
    if (!type) continue;
    taken_ |= u64{1} << i;
    return *type;
  }
  throw Unsupported{};
}

Type Lowering::take_integer_type() {
  const Type type = take_type();
  if (!type.is_integer()) throw Unsupported{};
  return type;
}

void Lowering::check_all_taken() const {
  if (size_t(std::popcount(taken_)) != instruction_.modifiers.size()) throw Unsupported{};
}

void Lowering::expect_operands(size_t count) const {
  if (operand_count() != count)
    throw Unsupported{"not with " + std::to_string(operand_count()) + " operands"};
}

const ptx::Expression& Lowering::operand(size_t index) const {
  if (index >= operand_count())
    ptx::fail_at(decoder_.line(), instruction_.mnemonic() + " has too few operands");
  return instruction_.operands[index];
}

std::vector<ptx::Expression> Lowering::elements(size_t index) {
  const ptx::Expression& whole = operand(index);
  if (whole.kind == Kind::kVector) return whole.items;
  const auto found = whole.kind == Kind::kName ? decoder_.find(whole.text) : std::nullopt;
  if (!found || found->kind != Symbol::Kind::kRegister || found->size == 1) return {whole};
  std::vector<ptx::Expression> parts(found->size, whole);
  for (size_t i = 0; i < parts.size(); ++i) parts[i].text += {'.', "xyzw"[i]};
  return parts;
}

std::array<const ptx::Expression*, 2> Lowering::destinations() const {
  const ptx::Expression& first = operand(0);
  if (first.kind == Kind::kBinary && first.text == "|") return {&first.items[0], &first.items[1]};
  return {&first, nullptr};
}

Symbol Lowering::symbol(const ptx::Expression& name) {
  if (name.kind != Kind::kName) throw Unsupported{"not with the operand " + print(name)};
  const auto found = decoder_.find(name.text);
  if (!found) ptx::fail_at(decoder_.line(), name.text + " is not declared");
  if (found->kind == Symbol::Kind::kOpaque)
    throw Unsupported{name.text + " is a texture, a surface, 128 bits wide or defined nowhere"};
  return *found;
}

Value Lowering::address_of(const Symbol& symbol) {
  if (symbol.kind == Symbol::Kind::kSharedVariable) return shared_address(*this, symbol.address);
  if (symbol.kind == Symbol::Kind::kFunction)
    return emit.constant(Width::k64, kFunctionWindow + symbol.address * kFunctionAlignment);
  if (symbol.kind != Symbol::Kind::kVariable) throw Unsupported{"its operand has no address"};
  if (symbol.space == Space::kLocal) return local_address(emit, symbol.address);
  if (symbol.space == Space::kKernelParameter) return parameter_address(emit, symbol.address);
  return emit.constant(symbol.space == Space::kShared ? Width::k32 : Width::k64, symbol.address);
}

Value Lowering::named(const ptx::Expression& name) {
  if (name.kind == Kind::kName && !decoder_.find(name.text))
    if (const auto special = special_register(*this, name.text)) return *special;
  const Symbol found = symbol(name);
  if (found.kind != Symbol::Kind::kRegister) return address_of(found);
  if (found.size != 1) throw Unsupported{"not with a vector register"};
  return found.value;
}

Value Lowering::source(const ptx::Expression& expression, Type type) {
  if (expression.kind != Kind::kName) {
    if (const auto bits = constant_bits(expression, type)) {
      const u32 unused = type == kPred ? 0 : 64 - type.bits;
      const u64 top = *bits << unused;
      return emit.constant(type.width(), type.is_signed() ? s64(top) >> unused : top >> unused);
    }
    if (type == kPred && expression.kind == Kind::kUnary && expression.text == "!")
      return emit.invert(source(expression.items[0], kPred));
  }
  const auto [base, offset] = split_offset(expression);
  const Value value = emit.resize(emit.add(named(*base), offset), type.width(), type.is_signed());
  return emit.extend(value, type.bits, type.is_signed());
}

Address Lowering::address(size_t index, Space space) {
  const ptx::Expression& brackets = operand(index);
  if (brackets.kind != Kind::kAddress || brackets.items.size() != 1)
    throw Unsupported{"not with the address " + print(brackets)};
  const auto [base, offset] = split_offset(brackets.items[0]);

  if (base->kind == Kind::kName) {
    const Symbol found = symbol(*base);
    if (found.kind == Symbol::Kind::kSharedVariable) space = Space::kShared;
    if (found.kind == Symbol::Kind::kVariable) {
      space = found.space;
      if (space == Space::kKernelParameter && offset < found.size)
        return {space, {}, s64(found.address + offset)};
    }
  }
  // The address of a kernel's parameter is global, and that of a function's is local.
  if (space == Space::kKernelParameter)
    space = decoder_.function().is_kernel ? Space::kGlobal : Space::kLocal;
  const bool narrow = space == Space::kShared || space == Space::kLocal;
  return {space, source(*base, narrow ? kU32 : kU64), s64(offset)};
}

void Lowering::assign(const ptx::Expression& destination, Value value, bool is_signed) {
  if (destination.text == "_") return;
  const Symbol found = symbol(destination);
  if (found.kind != Symbol::Kind::kRegister || found.size != 1)
    throw Unsupported{"its destination is no scalar register"};
  emit.move(found.value, emit.resize(value, found.value.width, is_signed));
}

void Lowering::apply(const Operation& operation, Type type) {
  const size_t arity = operation.in.size() - std::ranges::count(operation.in, Width::kNone);
  expect_operands(arity + 1);
  std::array<Value, 4> in;
  for (size_t i = 0; i < arity; ++i) in[i] = source(i + 1, type);
  assign(emit(operation, in[0], in[1], in[2], in[3]));
}

}  // namespace gpurt::exec
