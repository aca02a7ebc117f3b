// SPDX-License-Identifier: MIT
#include "ptx/analysis.h"

#include <algorithm>

#include "ptx/effects.h"
#include "ptx/lockstep.h"
#include "ptx/origins.h"
#include "ptx/rewrite.h"

namespace gpurt::ptx {
namespace {

// Each site has its own code to look, save and restore, and its number must fit a byte.
constexpr size_t kMaxSites = 120;
constexpr uint32_t kMaxLocalBytes = 1024;

std::string at(const Op& op) {
  return " (line " + std::to_string(op.line) + ")";
}

bool in_space(const Declaration& declaration, std::string_view space) {
  return find_qualifier(declaration.qualifiers, space);
}

// Strings and tables that nobody writes, and that have no symbol to look up.
bool is_compilers_own(std::string_view name) {
  return name.starts_with("$str") || name.starts_with("__unnamed_") ||
         name.starts_with("__cudart_");
}

bool is_device_library(std::string_view name) {
  return name == "vprintf" || name == "malloc" || name == "free" || name == "__assertfail";
}

const Expression& callee_of(const Op& call) {
  for (const Expression& operand : call.instruction.operands)
    if (operand.kind != Expression::Kind::kList) return operand;
  throw Refusal{"calls nothing" + at(call)};
}

// Returns the target.
uint32_t check_header(const Module& module, const Function& kernel) {
  uint32_t target = 0;
  bool wide = false;
  for (const Statement& statement : module.statements) {
    const auto* directive = std::get_if<Directive>(&statement.node);
    if (!directive || directive->arguments.empty()) continue;
    const Expression& first = directive->arguments[0];
    if (directive->name == "address_size") wide = first.bits == 64;
    if (directive->name != "target" || !first.text.starts_with("sm_")) continue;
    target = std::strtoul(first.text.c_str() + 3, nullptr, 10);
    if (directive->arguments.back().text == "debug") throw Refusal{"was built for debugging"};
  }
  if (!wide) throw Refusal{"has addresses of 32 bits"};
  for (const Qualifier& qualifier : kernel.tuning)
    if (qualifier.name.find("cluster") != std::string::npos) throw Refusal{"runs in clusters"};
  return target;
}

class Analyser {
 public:
  Analyser(const Module& module, Analysis& result) : module_(module), a_(result) {
    for (const Statement& statement : module.statements) {
      if (const auto* declaration = std::get_if<Declaration>(&statement.node))
        for (const Declarator& each : declaration->declarators) globals_[each.name] = declaration;
    }
  }

  void run() {
    a_.target = check_header(module_, a_.kernel);
    a_.commits.resize(a_.body.ops.size());
    scan(a_.kernel, a_.body);
    if (a_.target < kOldestTarget && a_.lanes_cooperate)
      throw Refusal{"was built for a GPU whose lanes keep in step, and may count on that"};
    check_waits();
    measure_memory();
    trace_addresses(a_);
    hoist();
    find_sites();
    judge();
  }

 private:
  bool is_kernel(const Function& function) const { return &function == &a_.kernel; }

  // NOLINTNEXTLINE(misc-no-recursion): each function once
  void scan(const Function& function, const Body& body) {
    for (const Op& op : body.ops) {
      const Effect effect = effect_of(op);
      if (effect == Effect::kUnknown) throw Refusal{"uses " + op.instruction.mnemonic() + at(op)};
      if (effect == Effect::kCall) scan_call(function, op);
      for (const Expression& operand : op.instruction.operands) {
        if (effect == Effect::kCall && &operand == &callee_of(op)) continue;
        each_name(operand, [&](const Expression& name) { scan_name(function, op, name); });
      }
      // Code from before Volta leaves out __syncwarp() where its shared memory is volatile.
      a_.lanes_cooperate |= effect == Effect::kWarp || (communicates(op) && op.has("shared"));
      a_.copies_asynchronously |= op.instruction.opcode == "cp";
      if (effect == Effect::kOtherBarrier) keep_barriers("uses a special barrier" + at(op));
      // The next round's parameters are elsewhere.
      if (op.instruction.opcode == "cvta" && op.has("param") && a_.no_switch.empty())
        a_.no_switch = "takes the address of a parameter" + at(op);
      if (!is_kernel(function)) scan_callee_op(function, op, effect);
    }
    for (const Declaration& variable : body.variables) {
      const bool movable = in_space(variable, "shared") && is_kernel(function);
      if (!movable && !in_space(variable, "local") && !in_space(variable, "param"))
        throw Refusal{"has a variable that is declared inside " + function.name};
    }
  }

  void scan_callee_op(const Function& function, const Op& op, Effect effect) {
    if (effect == Effect::kBarrier || op.instruction.opcode == "exit")
      keep_barriers("calls " + function.name + ", which synchronises or exits" + at(op));
    const bool may_wait = (effect == Effect::kLoad && is_fresh(op)) || effect == Effect::kFence ||
                          (effect == Effect::kAtomic && !op.writes.empty());
    if (may_wait) throw Refusal{"calls " + function.name + ", which may wait for others" + at(op)};
    const bool accesses = effect == Effect::kLoad || effect == Effect::kStore ||
                          effect == Effect::kAtomic || op.instruction.opcode == "wmma";
    if (accesses && may_be_global(op)) a_.traced = false;
  }

  // NOLINTNEXTLINE(misc-no-recursion)
  void scan_call(const Function& caller, const Op& op) {
    const std::string& name = callee_of(op).text;
    const Function* callee = find_function(module_, name);
    if (!callee || (!callee->body && !is_device_library(name)))
      throw Refusal{"calls " + name + ", which is not in its module" + at(op)};
    if (is_kernel(caller)) a_.commits[op.sequence] = Commit::kAlways;
    if (!callee->body) a_.traced = false;
    if (a_.callees.insert(name).second && callee->body) scan(*callee, flatten(*callee));
  }

  static bool is_parameter(const Function& function, const std::string& name) {
    const auto declares = [&](const Declaration& each) { return each.declarators[0].name == name; };
    return std::ranges::any_of(function.parameters, declares) ||
           std::ranges::any_of(function.results, declares);
  }

  void scan_name(const Function& function, const Op& op, const Expression& expression) {
    const std::string& name = expression.text;
    if (register_of(expression) || name.starts_with("gpurt_own") || is_parameter(function, name))
      return;
    if (const auto global = globals_.find(name); global != globals_.end())
      return use_variable(function, op, *global->second, name);

    const Special special = special_of(name);
    if (special == Special::kUnknown) throw Refusal{"uses " + name + at(op)};
    if (special == Special::kGrid && !is_kernel(function))
      throw Refusal{"calls " + function.name + ", which reads " + name + at(op)};
    if (special == Special::kChanging) drain_only("reads " + name + at(op));
  }

  void use_variable(const Function& function, const Op& op, const Declaration& declaration,
                    const std::string& name) {
    const bool shared = in_space(declaration, "shared");
    const bool copied = shared || in_space(declaration, "const") || is_compilers_own(name);
    Declaration alone{declaration.qualifiers,
                      {*std::ranges::find(declaration.declarators, name, &Declarator::name)}};
    if (!shared && (in_space(alone, "extern") || !declared_bytes(alone, alone.declarators[0])))
      throw Refusal{"uses " + name + ", which is not a variable of its module" + at(op)};
    if (copied) {
      a_.imported.emplace(name, std::move(alone));
    } else if (!is_kernel(function)) {
      throw Refusal{"calls " + function.name + ", which uses the variable " + name + at(op)};
    } else if (std::ranges::find(a_.variables, name) == a_.variables.end()) {
      a_.variables.push_back(name);
    }
  }

  void drain_only(const std::string& why) {
    if (a_.no_flush.empty()) a_.no_flush = why;
    if (a_.no_switch.empty()) a_.no_switch = why;
  }

  void keep_barriers(const std::string& why) {
    keeps_barriers_ = true;
    drain_only(why);
  }

  // Whether repeating the op may be a way to wait for another thread. Drawing a ticket is not,
  // unless something may set the counter back: then it is a lock.
  static bool observes(const Op& op, bool fenced, bool releases) {
    if (effect_of(op) == Effect::kLoad) return is_fresh(op) || fenced;
    return effect_of(op) == Effect::kAtomic && (releases || !counts_up(op));
  }

  // A branch in a loop that depends on what another thread writes. Null if there is none.
  const Op* find_wait(bool global) const {
    std::vector<const Op*> looped;
    for (size_t i = 0; i < a_.body.ops.size(); ++i)
      if (a_.flow.in_loop(i)) looped.push_back(&a_.body.ops[i]);
    const bool fenced =
        std::ranges::any_of(looped, [](const Op* op) { return effect_of(*op) == Effect::kFence; });
    const auto concerned = [&](const Op& op) {
      return global ? may_be_global(op) : op.has("shared");
    };
    const bool releases = std::ranges::any_of(
        a_.body.ops, [&](const Op& op) { return concerned(op) && may_release(op); });

    std::set<Register> foreign;
    bool passed_on = false;  // through shared or local memory
    for (size_t known = SIZE_MAX; known != foreign.size() + passed_on;) {
      known = foreign.size() + passed_on;
      for (const Op* op : looped) {
        const Effect effect = effect_of(*op);
        const bool own_memory = !op->has("global") && !op->has("param") && !op->has("const");
        const bool depends =
            std::ranges::any_of(op->reads, [&](Register r) { return foreign.contains(r); });
        if (depends && (op->target || op->ends_thread())) return op;
        const bool atomic = effect == Effect::kAtomic;
        passed_on |= depends && own_memory && (atomic || effect == Effect::kStore);
        if (depends || (passed_on && own_memory && (atomic || effect == Effect::kLoad)) ||
            (concerned(*op) && observes(*op, fenced, releases))) {
          foreign.insert(op->writes.begin(), op->writes.end());
        }
      }
    }
    return nullptr;
  }

  // A block that waits for one that has not started would never drain.
  void check_waits() {
    if (const Op* op = find_wait(true)) throw Refusal{"may wait for other blocks" + at(*op)};
    if (const Op* op = find_wait(false)) keep_barriers("may wait for other threads" + at(*op));
  }

  void measure_memory() {
    for (const auto& [name, declaration] : a_.imported)
      if (in_space(declaration, "shared")) a_.shared.push_back(declaration);
    uint64_t local_bytes = 0;
    for (const Declaration& variable : a_.body.variables) {
      if (in_space(variable, "shared")) a_.shared.push_back(variable);
      if (in_space(variable, "local"))
        local_bytes += padded(declared_bytes(variable, variable.declarators[0]));
    }
    for (const Declaration& variable : a_.shared)
      a_.shared_bytes += padded(declared_bytes(variable, variable.declarators[0]));
    a_.local_bytes = std::min<uint64_t>(local_bytes, UINT32_MAX);
  }

  void hoist() {
    const std::vector<Op>& ops = a_.body.ops;
    std::vector<uint32_t> definitions(a_.body.registers.size());
    for (const Op& op : ops)
      for (const Register written : op.writes) ++definitions[written];
    fixed_.resize(definitions.size());

    for (const Op& op : ops) {
      const std::string& opcode = op.instruction.opcode;
      const bool argument = opcode == "ld" && op.has("param");
      bool hoists = (argument || opcode == "mov" || opcode == "cvta") && !op.instruction.guard &&
                    std::ranges::all_of(op.writes, [&](Register r) { return definitions[r] == 1; });
      for (size_t i = 1; i < op.instruction.operands.size(); ++i) {
        each_name(op.instruction.operands[i], [&](const Expression& name) {
          const Special special = special_of(name.text);
          if (const auto number = register_of(name)) hoists = hoists && fixed_[*number];
          if (argument) hoists = hoists && is_parameter(a_.kernel, name.text);
          if (special == Special::kChanging || name.text.starts_with("%ctaid")) hoists = false;
        });
      }
      a_.hoisted.push_back(hoists);
      for (const Register written : op.writes) fixed_[written] = hoists;
    }
  }

  void find_sites() {
    for (size_t i = 0; i < a_.body.ops.size(); ++i) {
      if (!a_.flow.loops().contains(i) && effect_of(a_.body.ops[i]) != Effect::kBarrier) continue;
      if (a_.sites.size() == kMaxSites)
        return drain_only("has more than " + std::to_string(kMaxSites) + " loops and barriers");
      std::vector<Register>& saved = a_.sites[i] = a_.flow.live_before(i);
      std::erase_if(saved, [&](Register number) { return fixed_[number]; });
      uint32_t words = 0;
      for (const Register number : saved) words += saved_words(a_.body.registers[number]);
      a_.register_bytes = std::max(a_.register_bytes, words * 4);
    }
  }

  // The carry flag cannot be saved, so no site may lie between the ops that set and use it.
  bool has_own_carry(size_t user) const {
    for (size_t i = user; i > 0 && !a_.flow.is_target(i) && !a_.sites.contains(i); --i) {
      const Op& before = a_.body.ops[i - 1];
      if (before.has("cc") && !before.instruction.guard) return true;
    }
    return false;
  }

  void judge() {
    a_.in_lockstep = is_in_lockstep(a_.body);
    a_.loops = (a_.in_lockstep || !a_.lanes_cooperate) && !keeps_barriers_;
    if (a_.flow.loops().empty()) drain_only("has no loop");

    const auto odd = [](const std::string& type) {
      return type != "pred" && (type_bytes(type) < 2 || type_bytes(type) > 8);
    };
    if (a_.no_switch.empty() && std::ranges::any_of(a_.body.registers, odd))
      a_.no_switch = "has registers of 8 or 128 bits";
    if (a_.no_switch.empty() && a_.local_bytes > kMaxLocalBytes)
      a_.no_switch = "has more than " + std::to_string(kMaxLocalBytes) + " bytes of local memory";
    for (size_t i = 0; i < a_.body.ops.size() && a_.no_switch.empty(); ++i) {
      if (uses_carry(a_.body.ops[i]) && !has_own_carry(i))
        a_.no_switch = "keeps a carry across a branch or barrier" + at(a_.body.ops[i]);
    }

    // A lane that learns of a flush just as it is about to commit would have to leave alone.
    if (!a_.lanes_cooperate || !a_.no_flush.empty()) return;
    const auto commit = std::ranges::find(a_.commits, Commit::kAlways);
    if (commit != a_.commits.end()) {
      a_.no_flush = "has lanes that cooperate, and an effect that cannot be repeated" +
                    at(a_.body.ops[commit - a_.commits.begin()]);
    }
  }

  const Module& module_;
  Analysis& a_;
  std::map<std::string, const Declaration*> globals_;
  std::vector<bool> fixed_;  // registers whose only definition is hoisted
  bool keeps_barriers_ = false;
};

}  // namespace

Analysis::Analysis(const Module& module, const Function& function)
    : kernel(function), body(flatten(function)), flow(body) {
  Analyser(module, *this).run();
}

const Function* find_function(const Module& module, std::string_view name) {
  const Function* found = nullptr;
  for (const Statement& statement : module.statements) {
    const auto* function = std::get_if<Function>(&statement.node);
    if (function && function->name == name && (!found || function->body)) found = function;
  }
  return found;
}

uint32_t saved_words(std::string_view type) {
  return type_bytes(type) == 8 ? 2 : 1;
}

}  // namespace gpurt::ptx
