// SPDX-License-Identifier: MIT
//
// Links translation units: names every function and variable, places and initialises the
// variables, decodes the functions, and then lays out each kernel's shared memory.
#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "drivers/cpu/exec/builtins.h"
#include "drivers/cpu/exec/decoder.h"

namespace gpurt::exec {
namespace {

using ptx::find_qualifier;
using Kind = ptx::Expression::Kind;

struct Unit {
  ptx::Module module;
  Linkage linkage;
  u32 target = 0;
};

struct Definition {
  const Unit* unit;
  const ptx::Function* source;
  u32 line;
};

struct Datum {
  const Unit* unit;
  const ptx::Declarator* declarator;
  Storage storage;
  u64 offset;
  u32 line;
};

struct SharedVariable {
  u64 size;
  u64 alignment;
};

u32 read_target(const ptx::Directive& directive) {
  for (const ptx::Expression& argument : directive.arguments)
    if (argument.text.starts_with("sm_")) return std::strtoul(&argument.text[3], nullptr, 10);
  return 0;
}

u32 max_threads(const ptx::Function& kernel) {
  const ptx::Qualifier* bound = find_qualifier(kernel.tuning, "reqntid");
  if (!bound) bound = find_qualifier(kernel.tuning, "maxntid");
  if (!bound) return kMaxBlockThreads;
  u64 threads = 1;
  for (const ptx::Expression& size : bound->arguments)
    threads = std::min<u64>(threads * std::min<u64>(size.bits, kMaxBlockThreads), kMaxBlockThreads);
  return threads;
}

// A constant, or an address in the forms x+4, generic(x)+4 and 0xFF00(x), which picks one byte.
u64 initial_value(const Datum& datum, const ptx::Expression& expression, Type type) {
  if (const auto bits = constant_bits(expression, type)) return *bits;
  const auto [base, offset] = split_offset(expression);
  if (base->kind == Kind::kApply && base->items.size() == 2) {
    const u64 mask = base->items[0].text == "generic" ? ~u64{0} : base->items[0].bits;
    if (mask)
      return ((initial_value(datum, base->items[1], kU64) & mask) >> std::countr_zero(mask)) +
             offset;
  }
  const Symbols& names = datum.unit->linkage.names;
  if (const auto it = names.find(base->text); it != names.end()) {
    const Symbol& symbol = it->second;
    if (symbol.kind == Symbol::Kind::kVariable) return symbol.address + offset;
    if (symbol.kind == Symbol::Kind::kFunction)
      return kFunctionWindow + symbol.address * kFunctionAlignment;
  }
  ptx::fail_at(datum.line, "cannot initialise " + datum.declarator->name + " with " + print(*base));
}

// Fills `bytes`, which is an array of the declarator's dimensions from `level` on.
void initialise(const Datum& datum, const ptx::Expression& value, std::span<std::byte> bytes,
                size_t level) {
  const Type type = datum.storage.type.value();
  const auto& dimensions = datum.declarator->dimensions;
  if (value.kind != Kind::kVector) {
    const u64 bits = initial_value(datum, value, type);
    std::memcpy(bytes.data(), &bits, std::min<size_t>(type.bytes(), bytes.size()));
    return;
  }
  const u64 count = level < dimensions.size() ? dimensions[level].value_or(value.items.size())
                                              : datum.storage.vector;
  if (value.items.size() > count)
    ptx::fail_at(datum.line, datum.declarator->name + " has too many initial values");
  for (size_t i = 0; i < value.items.size(); ++i) {
    const size_t stride = bytes.size() / count;
    initialise(datum, value.items[i], bytes.subspan(i * stride, stride), level + 1);
  }
}

class Linker {
 public:
  explicit Linker(Program::Impl& program) : program_(program) {}

  void link(std::span<const std::string> texts, const Allocator& allocate) {
    for (const std::string& text : texts) units_.push_back({ptx::parse(text), {}});
    for (Unit& unit : units_) define(unit);
    for (Unit& unit : units_) resolve(unit);
    place_variables(allocate);

    for (size_t i = 0; i < definitions_.size(); ++i) {
      const Definition& definition = definitions_[i];
      Decoder(program_.functions[i], definition.unit->linkage)
          .decode(*definition.source, definition.line);
    }
    for (size_t i = 0; i < definitions_.size(); ++i)
      if (program_.functions[i].is_kernel) add_kernel(program_.functions[i], definitions_[i]);
    std::ranges::stable_sort(program_.kernels, {}, &Kernel::name);
    std::ranges::stable_sort(program_.variables, {}, &Variable::name);
  }

 private:
  Symbol new_function(const ptx::Function& source) {
    Function& function = program_.functions.emplace_back();
    function.name = source.name;
    function.program = &program_;
    function.is_kernel = source.is_kernel();
    return {.kind = Symbol::Kind::kFunction, .address = program_.functions.size() - 1};
  }

  // A global's address is its offset until place_variables().
  Symbol new_variable(const Unit& unit, const ptx::Declaration& declaration,
                      const ptx::Declarator& declarator, u32 line) {
    const Storage storage = describe(declaration, declarator, line);
    if (storage.space == "shared") {
      if (storage.external) {
        u64& alignment = shared_[kDynamicShared].alignment;
        alignment = std::max(alignment, storage.alignment);
        return {.kind = Symbol::Kind::kSharedVariable, .address = kDynamicShared};
      }
      shared_.push_back({storage.size, storage.alignment});
      return {.kind = Symbol::Kind::kSharedVariable, .address = shared_.size() - 1};
    }
    if ((storage.space != "global" && storage.space != "const") || !storage.type ||
        storage.external)
      return {};

    const u64 offset = align_up(data_bytes_, storage.alignment);
    if (__builtin_add_overflow(offset, storage.size, &data_bytes_) || data_bytes_ > INT64_MAX)
      ptx::fail_at(line, "the variables are too large");
    data_alignment_ = std::max(data_alignment_, storage.alignment);
    data_.push_back({&unit, &declarator, storage, offset, line});
    const ptx::Qualifier* attribute = find_qualifier(declaration.qualifiers, "attribute");
    const bool managed = attribute && print(attribute->arguments[0]) == "(.managed)";
    program_.variables.push_back(
        {declarator.name, nullptr, storage.size, storage.space == "const", managed});
    return {Symbol::Kind::kVariable, Space::kGlobal, offset, storage.size};
  }

  template <class Create>
  void define_name(Unit& unit, const std::string& name,
                   const std::vector<ptx::Qualifier>& qualifiers, u32 line, Create create) {
    const bool weak = find_qualifier(qualifiers, "weak") || find_qualifier(qualifiers, "common");
    const auto earlier = exported_.find(name);
    const Symbol symbol = weak && earlier != exported_.end() ? earlier->second : create();
    if (!unit.linkage.names.emplace(name, symbol).second)
      ptx::fail_at(line, name + " is defined twice");
    if (weak || find_qualifier(qualifiers, "visible")) exported_[name] = symbol;
  }

  // A kernel places its own shared variables, since nothing else can name them.
  void define_inner(Unit& unit, const ptx::Block& block, bool in_kernel) {
    for (const ptx::Statement& statement : block.statements) {
      if (const auto* inner = std::get_if<ptx::Block>(&statement.node))
        define_inner(unit, *inner, in_kernel);
      const auto* declaration = std::get_if<ptx::Declaration>(&statement.node);
      if (!declaration) continue;
      for (const ptx::Declarator& declarator : declaration->declarators) {
        const Storage storage = describe(*declaration, declarator, statement.line);
        if (storage.space == "global" || storage.space == "const" ||
            (storage.space == "shared" && (!in_kernel || storage.external))) {
          unit.linkage.inner[&declarator] =
              new_variable(unit, *declaration, declarator, statement.line);
        }
      }
    }
  }

  void define(Unit& unit) {
    for (const ptx::Statement& statement : unit.module.statements) {
      const u32 line = statement.line;
      if (const auto* directive = std::get_if<ptx::Directive>(&statement.node)) {
        if (directive->name == "target") unit.target = read_target(*directive);
        if (directive->name == "address_size" && directive->arguments[0].bits != 64)
          ptx::fail_at(line, "only 64-bit addresses are supported");
      } else if (const auto* function = std::get_if<ptx::Function>(&statement.node)) {
        if (!function->body) continue;
        define_name(unit, function->name, function->qualifiers, line, [&] {
          definitions_.push_back({&unit, function, line});
          define_inner(unit, *function->body, function->is_kernel());
          return new_function(*function);
        });
      } else if (const auto* declaration = std::get_if<ptx::Declaration>(&statement.node)) {
        if (find_qualifier(declaration->qualifiers, "extern")) continue;
        for (const ptx::Declarator& declarator : declaration->declarators) {
          define_name(unit, declarator.name, declaration->qualifiers, line,
                      [&] { return new_variable(unit, *declaration, declarator, line); });
        }
      }
    }
  }

  // Whether the unit now knows the name.
  bool import_name(Unit& unit, const std::string& name) {
    if (const auto it = exported_.find(name); it != exported_.end()) unit.linkage.names.insert(*it);
    return unit.linkage.names.contains(name);
  }

  void resolve(Unit& unit) {
    Symbols& names = unit.linkage.names;
    for (const ptx::Statement& statement : unit.module.statements) {
      if (const auto* function = std::get_if<ptx::Function>(&statement.node)) {
        if (import_name(unit, function->name)) continue;
        names[function->name] = new_function(*function);
        program_.functions.back().builtin = find_builtin(function->name);
      } else if (const auto* declaration = std::get_if<ptx::Declaration>(&statement.node)) {
        for (const ptx::Declarator& declarator : declaration->declarators)
          if (!import_name(unit, declarator.name))
            names[declarator.name] = new_variable(unit, *declaration, declarator, statement.line);
      } else if (const auto* directive = std::get_if<ptx::Directive>(&statement.node)) {
        const auto& pair = directive->arguments;
        if (directive->name == "alias" && pair.size() == 2 && names.contains(pair[1].text))
          names[pair[0].text] = names[pair[1].text];
      }
    }
  }

  void place_variables(const Allocator& allocate) {
    if (data_.empty()) return;
    const size_t size = std::max<u64>(data_bytes_, 1);
    auto* base = static_cast<std::byte*>(allocate(size, data_alignment_));
    if (!base) throw std::bad_alloc();
    std::memset(base, 0, size);

    const auto relocate = [&](auto& symbols) {
      for (auto& [key, symbol] : symbols)
        if (symbol.kind == Symbol::Kind::kVariable) symbol.address += u64(base);
    };
    for (Unit& unit : units_) {
      relocate(unit.linkage.names);
      relocate(unit.linkage.inner);
    }
    for (size_t i = 0; i < data_.size(); ++i) {
      const Datum& datum = data_[i];
      program_.variables[i].address = base + datum.offset;
      if (const auto& initializer = datum.declarator->initializer)
        initialise(datum, *initializer, {base + datum.offset, datum.storage.size}, 0);
    }
  }

  // Which shared variables the kernel, or any function that it may call, names.
  std::vector<bool> reachable_shared(const Function& kernel) const {
    std::vector<bool> used(shared_.size());
    std::unordered_set<const Function*> seen;
    std::vector<const Function*> work = {&kernel};
    bool indirect = false;
    while (!work.empty()) {
      const Function& function = *work.back();
      work.pop_back();
      for (const u32 variable : function.shared_variables) used[variable] = true;
      for (const CallSite& site : function.calls) {
        if (site.callee && seen.insert(site.callee).second) work.push_back(site.callee);
        if (site.callee || std::exchange(indirect, true)) continue;
        for (const Function& other : program_.functions)
          if (!other.is_kernel && seen.insert(&other).second) work.push_back(&other);
      }
    }
    return used;
  }

  void add_kernel(Function& function, const Definition& definition) {
    const std::vector<bool> used = reachable_shared(function);
    function.shared_offsets.resize(shared_.size());
    for (size_t i = shared_.size(); i-- > 0;) {  // so the dynamic part comes last
      if (!used[i]) continue;
      function.shared_offsets[i] =
          place_shared(function, shared_[i].size, shared_[i].alignment, definition.line);
    }
    const std::vector<Parameter>& parameters = function.signature.arguments;
    program_.kernels.push_back({
        .name = function.name,
        .parameters = parameters,
        .parameter_bytes =
            parameters.empty() ? 0 : parameters.back().offset + parameters.back().size,
        .static_shared_bytes = function.dynamic_shared_offset,
        .local_bytes = function.local_bytes,
        .max_threads = max_threads(*definition.source),
        .target = definition.unit->target,
        .function = &function,
    });
  }

  Program::Impl& program_;
  std::vector<Unit> units_;
  Symbols exported_;
  std::vector<Definition> definitions_;  // of the first functions, in order
  std::vector<Datum> data_;              // of the variables, in order
  u64 data_bytes_ = 0;
  u64 data_alignment_ = 256;  // as cudaMalloc's
  // From sm_80 on, cooperative_groups has 1 KiB of shared memory reserved for it.
  std::vector<SharedVariable> shared_ = {{0, 16}, {1024, 16}};
};

template <class Named>
const Named* find_named(const std::vector<Named>& sorted, std::string_view name) {
  const auto it = std::ranges::lower_bound(sorted, name, std::less<>(), &Named::name);
  return it != sorted.end() && it->name == name ? &*it : nullptr;
}

}  // namespace

Program::Program(std::span<const std::string> units, const Allocator& allocate)
    : impl_(std::make_unique<Impl>()) {
  Linker(*impl_).link(units, allocate);
}

Program::~Program() = default;

std::span<const Kernel> Program::kernels() const {
  return impl_->kernels;
}

std::span<const Variable> Program::variables() const {
  return impl_->variables;
}

const Kernel* Program::find_kernel(std::string_view name) const {
  return find_named(impl_->kernels, name);
}

const Variable* Program::find_variable(std::string_view name) const {
  return find_named(impl_->variables, name);
}

}  // namespace gpurt::exec
