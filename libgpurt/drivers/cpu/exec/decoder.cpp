// SPDX-License-Identifier: MIT
#include "drivers/cpu/exec/decoder.h"

#include <charconv>

#include "drivers/cpu/exec/isa/isa.h"

namespace gpurt::exec {
namespace {

// CUDA's limit.
constexpr u64 kMaxParameterBytes = 32764;

void refuse(void*, const Op& op, Registers, Mask lanes, Warp& warp) {
  throw Trap{Fault::Kind::kUnsupported, warp.frame().function->refusals[op.immediate],
             first_lane(lanes)};
}

}  // namespace

Decoder::Decoder(Function& function, const Linkage& linkage)
    : function_(function),
      linkage_(linkage),
      builder_(function),
      scopes_(1),
      return_label_(builder_.new_label()),
      carry_(builder_.new_register(Width::k32)) {}

std::optional<Symbol> Decoder::find(const std::string& name) {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto it = scope->names.find(name); it != scope->names.end()) return it->second;
    for (size_t split = name.size(); split-- > 1 && name[split] >= '0' && name[split] <= '9';) {
      u64 index = 0;
      if (std::from_chars(&name[split], name.data() + name.size(), index).ec != std::errc()) break;
      const auto family = scope->families.find(name.substr(0, split));
      if (family != scope->families.end() && index < family->second.count)
        return scope->names[name] = new_variable(family->second.storage);
    }
  }
  if (const auto it = linkage_.names.find(name); it != linkage_.names.end()) return it->second;

  // One element of a vector register.
  if (name.size() < 3 || name.find('.') != name.size() - 2) return std::nullopt;
  const size_t element = std::string_view("xyzwrgba").find(name.back());
  auto vector = find(name.substr(0, name.size() - 2));
  if (!vector || vector->kind != Symbol::Kind::kRegister || element >= 8 ||
      element % 4 >= vector->size)
    return std::nullopt;
  vector->value.id += s32(element % 4);
  vector->size = 1;
  return vector;
}

Parameter Decoder::allocate_local(u64 size, u64 alignment) {
  const u64 offset = align_up(function_.local_bytes, alignment);
  if (offset + size > kMaxStackBytes)
    ptx::fail_at(line_, "more than " + std::to_string(kMaxStackBytes) + " bytes of local memory");
  function_.local_bytes = offset + size;
  function_.local_alignment = std::max<u32>(function_.local_alignment, alignment);
  return {u32(offset), u32(size)};
}

Symbol Decoder::new_register(const Storage& storage) {
  if (!storage.type) return {};
  const Value first = builder_.new_register(storage.type->width());
  for (u32 i = 1; i < storage.vector; ++i) builder_.new_register(first.width);
  return {.kind = Symbol::Kind::kRegister, .size = storage.vector, .value = first};
}

Symbol Decoder::new_variable(const Storage& storage) {
  if (storage.space == "reg") return new_register(storage);
  if (storage.space == "local" || storage.space == "param") {
    return {Symbol::Kind::kVariable, Space::kLocal,
            allocate_local(storage.size, storage.alignment).offset, storage.size};
  }
  if (storage.space != "shared" || !function_.is_kernel) return {};
  const u64 offset = place_shared(function_, storage.size, storage.alignment, line_);
  return {Symbol::Kind::kVariable, Space::kShared, offset, storage.size};
}

std::vector<Decoder::Spill> Decoder::declare_parameters(
    const std::vector<ptx::Declaration>& declarations, std::vector<Parameter>& places) {
  std::vector<Spill> spills;
  for (const ptx::Declaration& declaration : declarations) {
    const ptx::Declarator& declarator = declaration.declarators[0];
    const Storage storage = describe(declaration, declarator, line_);
    Symbol& symbol = scopes_.back().names[declarator.name];
    if (function_.is_kernel) {
      const u64 offset = align_up(parameter_bytes_, storage.alignment);
      parameter_bytes_ = offset + storage.size;
      if (parameter_bytes_ > kMaxParameterBytes)
        ptx::fail_at(line_,
                     "more than " + std::to_string(kMaxParameterBytes) + " bytes of parameters");
      symbol = {Symbol::Kind::kVariable, Space::kKernelParameter, offset, storage.size};
      places.push_back({u32(offset), u32(storage.size)});
    } else if (storage.space == "param") {
      symbol = new_variable(storage);
      places.push_back({u32(symbol.address), u32(symbol.size)});
    } else if (storage.space == "reg" && storage.type && storage.vector == 1) {
      symbol = new_register(storage);
      places.push_back(allocate_local(sizeof(u64), sizeof(u64)));
      spills.push_back({symbol.value, places.back()});
    } else {
      ptx::fail_at(line_, declarator.name + " must be a .param or a scalar .reg");
    }
  }
  return spills;
}

void Decoder::declare(const ptx::Declaration& declaration) {
  Scope& scope = scopes_.back();
  for (const ptx::Declarator& declarator : declaration.declarators) {
    const Storage storage = describe(declaration, declarator, line_);
    if (const auto placed = linkage_.inner.find(&declarator); placed != linkage_.inner.end()) {
      scope.names[declarator.name] = placed->second;
    } else if (declarator.count) {
      scope.families[declarator.name] = {*declarator.count, storage};
    } else {
      scope.names[declarator.name] = new_variable(storage);
    }
  }
}

void Decoder::declare_labels(const ptx::Block& block) {
  Symbol* previous = nullptr;
  for (const ptx::Statement& statement : block.statements) {
    const auto* directive = std::get_if<ptx::Directive>(&statement.node);
    if (previous && directive && directive->name == "branchtargets") previous->targets = directive;
    previous = nullptr;
    if (const auto* label = std::get_if<ptx::Label>(&statement.node)) {
      const Symbol symbol = {.kind = Symbol::Kind::kLabel, .address = builder_.new_label()};
      const auto [it, added] = scopes_.back().names.emplace(label->name, symbol);
      if (!added) ptx::fail_at(statement.line, "the label " + label->name + " is defined twice");
      previous = &it->second;
    }
  }
}

void Decoder::decode_block(const ptx::Block& block) {
  scopes_.emplace_back();
  declare_labels(block);
  for (const ptx::Statement& statement : block.statements) {
    line_ = statement.line;
    if (const auto* instruction = std::get_if<ptx::Instruction>(&statement.node)) {
      decode_instruction(*instruction);
    } else if (const auto* declaration = std::get_if<ptx::Declaration>(&statement.node)) {
      declare(*declaration);
    } else if (const auto* inner = std::get_if<ptx::Block>(&statement.node)) {
      decode_block(*inner);
    } else if (const auto* label = std::get_if<ptx::Label>(&statement.node)) {
      const Symbol& symbol = scopes_.back().names[label->name];
      if (symbol.kind != Symbol::Kind::kLabel)
        ptx::fail_at(line_, label->name + " names both a label and a variable");
      builder_.bind(symbol.address);
    }
  }
  scopes_.pop_back();
}

void Decoder::decode_instruction(const ptx::Instruction& instruction) {
  Lowering lowering(*this, instruction);
  try {
    builder_.begin_instruction(line_);
    if (const auto& guard = instruction.guard) {
      const bool negated = !guard->items.empty();
      builder_.begin_instruction(line_, lowering.source(negated ? guard->items[0] : *guard, kPred),
                                 negated);
    }
    lower(lowering);
  } catch (const Unsupported& unsupported) {
    builder_.restart_instruction();
    function_.refusals.push_back("the CPU device does not support the instruction " +
                                 instruction.mnemonic() + (unsupported.detail.empty() ? "" : ": ") +
                                 unsupported.detail);
    builder_.emit({refuse}, {}, s64(function_.refusals.size()) - 1);
  }
}

void Decoder::decode(const ptx::Function& source, u32 line) {
  line_ = line;
  if (function_.is_kernel && !source.results.empty()) ptx::fail_at(line, "a kernel has no results");
  try {
    const auto results = declare_parameters(source.results, function_.signature.results);
    builder_.begin_instruction(line_);
    for (const Spill& spill : declare_parameters(source.parameters, function_.signature.arguments))
      unspill_register(builder_, spill.value, spill.place);

    decode_block(source.body.value());

    builder_.begin_instruction(line_);
    builder_.bind(return_label_);
    for (const Spill& spill : results) spill_register(builder_, spill.value, spill.place);
    builder_.emit(function_.is_kernel ? Flow::kExit : Flow::kReturn);
    builder_.finish();
  } catch (const Unsupported& unsupported) {
    ptx::fail_at(line, function_.name + " cannot be loaded: " + unsupported.detail);
  }
}

u32 place_shared(Function& kernel, u64 size, u64 alignment, u32 line) {
  const u64 offset = align_up(kernel.dynamic_shared_offset, alignment);
  if (offset + size > kMaxSharedBytes) {
    ptx::fail_at(line, kernel.name + " needs more than " + std::to_string(kMaxSharedBytes) +
                           " bytes of shared memory");
  }
  kernel.dynamic_shared_offset = offset + size;
  return offset;
}

}  // namespace gpurt::exec
