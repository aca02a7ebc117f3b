// SPDX-License-Identifier: MIT
#pragma once

#include <deque>
#include <unordered_map>

#include "drivers/cpu/exec/builder.h"
#include "drivers/cpu/exec/types.h"

namespace gpurt::exec {

struct Symbol {
  enum class Kind {
    kRegister,        // `value`, or `size` of them in a row for a vector
    kVariable,        // at `address` in `space`; local ones are relative to the frame
    kSharedVariable,  // Function::shared_offsets[address]
    kFunction,        // Program::Impl::functions[address]
    kLabel,           // number `address`; it may name the `targets` of brx.idx
    kOpaque,          // a texture, or a variable that no unit defines
  };

  Kind kind = Kind::kOpaque;
  Space space = Space::kGlobal;
  u64 address = 0;
  u64 size = 1;
  Value value = {};
  const ptx::Directive* targets = nullptr;
};

using Symbols = std::unordered_map<std::string, Symbol>;

// What the linker has placed: a unit's names, and the variables declared inside its functions.
struct Linkage {
  Symbols names;
  std::unordered_map<const ptx::Declarator*, Symbol> inner;
};

// The shared variables that every program has.
inline constexpr u32 kDynamicShared = 0;
inline constexpr u32 kReservedShared = 1;

// Appends to a kernel's static shared memory, and returns the offset. Throws ptx::Error.
u32 place_shared(Function& kernel, u64 size, u64 alignment, u32 line);

// Walks the body of a function, keeps its scopes, and has each instruction lowered into ops.
class Decoder {
 public:
  Decoder(Function& function, const Linkage& linkage);

  // Throws ptx::Error.
  void decode(const ptx::Function& source, u32 line);

  Function& function() const { return function_; }
  Builder& builder() { return builder_; }
  u32 line() const { return line_; }
  u32 return_label() const { return return_label_; }
  // The flag of add.cc and its kin.
  Value carry() const { return carry_; }

  std::optional<Symbol> find(const std::string& name);
  Parameter allocate_local(u64 size, u64 alignment);

 private:
  struct Family {
    u64 count;
    Storage storage;
  };

  struct Scope {
    Symbols names;
    std::unordered_map<std::string, Family> families;  // %r<8>, made as they are used
  };

  // A parameter or result in a register, which goes through local memory like the others.
  struct Spill {
    Value value;
    Parameter place;
  };

  Symbol new_register(const Storage& storage);
  Symbol new_variable(const Storage& storage);
  std::vector<Spill> declare_parameters(const std::vector<ptx::Declaration>& declarations,
                                        std::vector<Parameter>& places);
  void declare(const ptx::Declaration& declaration);
  void declare_labels(const ptx::Block& block);
  void decode_block(const ptx::Block& block);
  void decode_instruction(const ptx::Instruction& instruction);

  Function& function_;
  const Linkage& linkage_;
  Builder builder_;
  std::deque<Scope> scopes_;
  u32 line_ = 0;
  u32 return_label_;
  Value carry_;
  u64 parameter_bytes_ = 0;
};

}  // namespace gpurt::exec
