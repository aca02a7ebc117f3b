// SPDX-License-Identifier: MIT
//
// A check at a loop's head costs several instructions, which a short loop cannot afford each time
// round. So a counted loop gets a second copy, the strip, that runs many rounds unchecked, and
// other short loops are unrolled.
#include "ptx/weave.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ptx/counted.h"
#include "ptx/effects.h"
#include "ptx/routines.h"

namespace gpurt::ptx {
namespace {

// A thread waits about as long for global memory as for this many turns among other warps.
constexpr uint32_t kMemoryWeight = 32;
constexpr uint32_t kShortestStrip = 4;
constexpr uint32_t kStripOps = 256;  // in the body of a strip's loop
// A check is then under 3% of a round.
constexpr uint32_t kUnrolledWeight = 128;
constexpr uint32_t kMostCopies = 8;

enum class Direction { kSave, kRestore };

class Weaver {
 public:
  Weaver(const Analysis& analysis, const Rewritten& plan, uint32_t stride)
      : a_(analysis),
        ops_(analysis.body.ops),
        plan_(plan),
        stride_(stride),
        parks_(plan.flushes || plan.switches),
        free_(plan.loops && !parks_ && analysis.shared.empty() && !analysis.lanes_cooperate &&
              std::ranges::none_of(ops_, is_barrier)),
        code_({.loops = plan.loops,
               .parks = parks_,
               .switches = plan.switches,
               .together = analysis.lanes_cooperate,
               .barriers = std::ranges::any_of(ops_, is_barrier),
               .in_flight = analysis.copies_asynchronously,
               .free = free_}) {}

  std::string run() {
    declare();
    for (size_t i = 0; i < ops_.size(); ++i)
      if (a_.hoisted[i]) add_instruction(ops_[i]);
    code_.add(routine::kStart);
    for (size_t i = 0; i < ops_.size(); ++i) i = add_from(i);
    code_.add(routine::kFinish);
    if (parks_) add_exits();
    if (plan_.switches) add_resumption();
    return code_.text();
  }

 private:
  // A stretch of ops that is being written more than once.
  struct Copy {
    size_t head;
    size_t latch;
    uint32_t number;
    uint32_t count;
  };

  static bool is_barrier(const Op& op) { return effect_of(op) == Effect::kBarrier; }

  static std::string label(size_t op, uint32_t copy = 0) {
    return "$_L" + std::to_string(op) + (copy ? "_" + std::to_string(copy) : "");
  }

  static std::string guard_of(const Op& op) {
    return op.instruction.guard ? "@" + print(*op.instruction.guard) + " " : "";
  }

  void declare() {
    code_.add(routine::kDeclare);
    for (Register i = 0; i < a_.body.registers.size(); ++i)
      code_.add(".reg .#0 #1;", a_.body.registers[i], register_name(i));
    for (const Declaration& variable : a_.body.variables) {
      code_.verbatim(find_qualifier(variable.qualifiers, "param") ? print(Statement{0, variable})
                                                                  : declare_as_bytes(variable));
    }
    for (size_t i = 0; i < a_.variables.size(); ++i)
      code_.add(".reg .b64 %_v#0; ld.param.u64 %_v#0, [gpurt_variable#0];", i);
  }

  void add_instruction(const Op& op) {
    Instruction instruction = op.instruction;
    // Lanes that resume need not be in step.
    if (instruction.opcode == "ldu") instruction.opcode = "ld";
    if (instruction.opcode == "call") std::erase(instruction.modifiers, "uni");
    char scratch = 'a';
    for (Expression& operand : instruction.operands) {
      each_name(operand, [&](Expression& name) {
        const auto variable = std::ranges::find(a_.variables, name.text);
        if (variable != a_.variables.end()) {
          name.text = "%_v" + std::to_string(variable - a_.variables.begin());
        } else if (free_ && name.text.starts_with("%ctaid")) {
          name.text = std::string("%_") + name.text.back();
        } else if (special_of(name.text) == Special::kGrid) {
          const std::string place =
              name.text.starts_with("%n") ? "param.u32 #0, <grid" : "shared.u32 #0, <block";
          const std::string load = "ld." + place + '.' + name.text.back() + ">;";
          name.text = std::string("%_") + scratch++;
          code_.add(load, name.text);
        }
      });
    }
    code_.verbatim(print(instruction) + '\n');
  }

  void add_op(size_t i, const Copy& copy = {}) {
    const Op& op = ops_[i];
    if (a_.hoisted[i]) return;
    if (plan_.flushes && !a_.lanes_cooperate && a_.commits[i] != Commit::kNever)
      code_.add(routine::kCommit, a_.commits[i] == Commit::kAlways ? "%_kept" : "%_stores");

    if (op.target) {
      const size_t to = *op.target;
      uint32_t number = 0;
      if (copy.count && to == copy.head) number = (copy.number + 1) % copy.count;
      if (to > copy.head && to <= copy.latch) number = copy.number;
      code_.add("#0bra #1;", guard_of(op), label(to, number));
    } else if (op.ends_thread()) {
      code_.add("#0bra $_finish;", guard_of(op));
    } else if (is_barrier(op) && (parks_ || plan_.loops)) {
      code_.add(routine::kBarrier, i);
    } else {
      add_instruction(op);
    }
  }

  uint32_t weight_of(size_t head, size_t latch) const {
    uint32_t weight = 0;
    for (size_t i = head; i <= latch; ++i) {
      const Effect effect = effect_of(ops_[i]);
      const bool waits =
          (effect == Effect::kLoad || effect == Effect::kAtomic) && may_be_global(ops_[i]);
      weight += waits || effect == Effect::kCall ? kMemoryWeight : 1;
    }
    return weight;
  }

  bool has(Effect effect, size_t head, size_t latch) const {
    return std::any_of(&ops_[head], &ops_[latch],
                       [&](const Op& op) { return effect_of(op) == effect; });
  }

  bool is_innermost(size_t head, size_t latch) const {
    const auto next = a_.flow.loops().upper_bound(head);
    return next == a_.flow.loops().end() || next->first > latch;
  }

  void add_label(size_t i) {
    if (a_.flow.is_target(i) || a_.sites.contains(i)) code_.add("#0:", label(i));
    code_.verbatim(ops_[i].pragmas);
  }

  // Writes this op, or the whole of a short loop that begins with it. Returns the last op written.
  // A thread that leaves at a barrier in a later copy resumes in the first.
  size_t add_from(size_t i) {
    add_label(i);
    const auto loop = a_.flow.loops().find(i);
    if (!parks_ || loop == a_.flow.loops().end()) return add_op(i), i;

    const size_t latch = loop->second;
    const uint32_t weight = weight_of(i, latch);
    const bool copies = is_innermost(i, latch) && !has(Effect::kCall, i, latch);
    std::optional<CountedLoop> counted;
    if (copies && a_.flow.is_one_block(i, latch) && stride_ / weight >= kShortestStrip)
      counted = as_counted(a_.body, i, latch);
    // Lanes that wait for each other must do so at the same instruction.
    const uint32_t count = copies && !has(Effect::kWarp, i, latch)
                               ? std::clamp(kUnrolledWeight / weight, 1U, kMostCopies)
                               : 1;

    code_.add(routine::kCheck, i);
    if (counted) return add_strip(i, latch, *counted, weight), latch;
    if (count > 1) return add_copies(i, latch, count), latch;
    return add_op(i), i;
  }

  // One round as usual, then as many unchecked as are sure to be left and fit the stride. That
  // first round has settled whether the block can be flushed.
  void add_strip(size_t head, size_t latch, const CountedLoop& loop, uint32_t weight) {
    const uint32_t rounds = stride_ / weight;
    // Left to itself, the assembler unrolls all of it, into over 10 KiB of code.
    const uint32_t copies =
        std::bit_floor(std::clamp<uint32_t>(kStripOps / (latch - head), 1, rounds));
    // All threads then enter each strip, so none is in a place to leave while others are in one.
    const bool as_one =
        a_.in_lockstep && (has(Effect::kWarp, head, latch) || has(Effect::kBarrier, head, latch));
    const std::string again = "$_again" + std::to_string(head);

    for (size_t i = head; i < latch; ++i) {
      if (i > head) add_label(i);
      add_op(i);
    }
    code_.add("#0bra #1; bra #1_over;\n#1:", guard_of(ops_[latch]), again);
    code_.add(routine::kMeasureStrip, loop.bits, loop.bits == 64 ? "%_A" : "%_a", loop.to,
              loop.from, copies * loop.step, rounds * loop.step + 1);
    code_.add(as_one ? "@!%_p bra #0;" : routine::kUnlessAll, label(head));
    code_.add("#0_strip:\n.pragma \"nounroll\";", again);
    for (uint32_t copy = 0; copy < copies; ++copy) {
      for (size_t i = head; i < latch; ++i) {
        if (is_barrier(ops_[i]) && !as_one) {
          code_.add(routine::kBarrier, i);
        } else if (!a_.hoisted[i]) {
          add_instruction(ops_[i]);
        }
      }
    }
    code_.add("sub.u32 %_count, %_count, #0; setp.gt.u32 %_p, %_count, #0; @%_p bra #1_strip;",
              copies * loop.step, again);
    code_.add("bra #0;\n#1_over:", label(head), again);
  }

  void add_copies(size_t head, size_t latch, uint32_t count) {
    for (uint32_t number = 0; number < count; ++number) {
      for (size_t i = head; i <= latch; ++i) {
        if (number == 0 && i > head) add_label(i);
        if (number > 0 && a_.flow.is_target(i)) code_.add("#0:", label(i, number));
        add_op(i, {head, latch, number, count});
      }
      if (ops_[latch].falls_through()) code_.add("bra #0_over;", label(head));
    }
    code_.add("#0_over:", label(head));
  }

  void move_word(Direction direction, const std::string& word) {
    code_.add(direction == Direction::kSave ? "st.global.b32 [%_C], #0; add.u64 %_C, %_C, %_D;"
                                            : "ld.global.b32 #0, [%_C]; add.u64 %_C, %_C, %_D;",
              word);
  }

  void move_register(Direction direction, Register number) {
    const std::string& type = a_.body.registers[number];
    const std::string name = register_name(number);
    if (type_bytes(type) == 4) return move_word(direction, name);
    std::string_view pack = "selp.u32 %_a, 1, 0, #0;";
    std::string_view unpack = "setp.ne.u32 #0, %_a, 0;";
    if (type_bytes(type) == 8) {
      pack = "mov.b64 {%_a, %_b}, #0;";
      unpack = "mov.b64 #0, {%_a, %_b};";
    } else if (type_bytes(type) == 2) {
      pack = "mov.b32 %_a, {#0, #0};";
      unpack = "mov.b32 {#0, _}, %_a;";
    }
    if (direction == Direction::kSave) code_.add(pack, name);
    move_word(direction, "%_a");
    if (saved_words(type) == 2) move_word(direction, "%_b");
    if (direction == Direction::kRestore) code_.add(unpack, name);
  }

  void find_context() { code_.add(routine::kFindContext, plan_.thread_bytes, plan_.block_bytes); }

  // A thread's words are its local memory, then its registers.
  void move_locals(Direction direction) {
    for (const Declaration& variable : a_.body.variables) {
      if (!find_qualifier(variable.qualifiers, "local")) continue;
      code_.add(routine::kCopyLocal, variable.declarators[0].name,
                direction == Direction::kSave
                    ? "ld.local.b32 %_a, [%_B]; st.global.b32 [%_C], %_a;"
                    : "ld.global.b32 %_a, [%_C]; st.local.b32 [%_B], %_a;",
                padded(declared_bytes(variable, variable.declarators[0])));
    }
  }

  void move_shared(Direction direction) {
    bool moved_dynamic = false;
    for (const Declaration& variable : a_.shared) {
      const uint64_t bytes = padded(declared_bytes(variable, variable.declarators[0]));
      if (bytes == 0 && std::exchange(moved_dynamic, true)) continue;
      code_.add(bytes ? "mov.u32 %_count, #0;" : "ld.param.u32 %_count, <shared_bytes>;", bytes);
      code_.add(routine::kCopyShared, variable.declarators[0].name,
                direction == Direction::kSave ? "ld.shared.v4.b32 {%_a, %_b, %_c, %_d}, [%_g]; "
                                                "st.global.v4.b32 [%_B], {%_a, %_b, %_c, %_d};"
                                              : "ld.global.v4.b32 {%_a, %_b, %_c, %_d}, [%_B]; "
                                                "st.shared.v4.b32 [%_g], {%_a, %_b, %_c, %_d};");
    }
  }

  // Sites are numbered from 1.
  void add_save(size_t site, const std::string& then) {
    if (plan_.switches) {
      const auto found = a_.sites.find(site);
      code_.add(routine::kBeginSave, then);
      find_context();
      code_.add(routine::kFindPoint);
      code_.add("st.global.u8 [%_B], #0; mad.wide.u32 %_C, %_T, #1, %_C;",
                std::distance(a_.sites.begin(), found) + 1, a_.local_bytes);
      for (const Register number : found->second) move_register(Direction::kSave, number);
    }
    code_.add("bra #0;", then);
  }

  void add_exits() {
    for (const auto& [site, registers] : a_.sites) {
      if (a_.flow.loops().contains(site)) {
        code_.add(routine::kLook, site);
        add_save(site, "$_leave");
      }
      if (is_barrier(ops_[site])) {
        code_.add("$_missed#0:", site);
        add_save(site, "$_left");
      }
    }
    code_.add(routine::kLeave);
    if (plan_.switches) {
      code_.add(routine::kBeginSave, "$_gone");
      find_context();
      move_locals(Direction::kSave);
      if (!a_.shared.empty()) code_.add(routine::kBeginSharedSave);
      move_shared(Direction::kSave);
    }
    code_.add("$_gone:\nret;");
  }

  void add_resumption() {
    code_.add("$_resume:");
    find_context();
    move_locals(Direction::kRestore);
    move_shared(Direction::kRestore);
    code_.add(routine::kFindPoint);
    code_.add("ld.global.u8 %_g, [%_B]; st.global.u8 [%_B], 0;");
    for (size_t point = 1; point <= a_.sites.size(); ++point)
      code_.add("setp.eq.u32 %_q, %_g, #0; @%_q bra $_restore#0;", point);
    code_.add(routine::kResumed);
    code_.add("bra $_finish;");
    for (size_t point = 0; const auto& [site, registers] : a_.sites) {
      code_.add("$_restore#0:", ++point);
      for (const Register number : registers) move_register(Direction::kRestore, number);
      code_.add(routine::kResumed);
      code_.add("bra #0;", label(site));
    }
  }

  const Analysis& a_;
  const std::vector<Op>& ops_;
  const Rewritten& plan_;
  const uint32_t stride_;
  const bool parks_;
  const bool free_;
  Code code_;
};

}  // namespace

std::string weave(const Analysis& analysis, const Rewritten& plan, uint32_t stride) {
  return Weaver(analysis, plan, stride).run();
}

std::string declare_as_bytes(const Declaration& variable) {
  const Declarator& declarator = variable.declarators[0];
  const uint64_t bytes = padded(declared_bytes(variable, declarator));
  std::string text = bytes ? "" : ".extern ";
  for (const char* space : {"shared", "local", "const"})
    if (find_qualifier(variable.qualifiers, space)) text += std::string(".") + space;
  return text + " .align " + std::to_string(std::max(declared_alignment(variable), kCopyBytes)) +
         " .b8 " + declarator.name + "[" + (bytes ? std::to_string(bytes) : "") + "];\n";
}

}  // namespace gpurt::ptx
