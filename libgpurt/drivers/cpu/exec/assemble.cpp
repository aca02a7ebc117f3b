// SPDX-License-Identifier: MIT
//
// A warp always runs the lanes that are furthest behind, so lanes that part meet again wherever
// their paths do, provided that code comes after all that leads to it. Compilers do not promise
// that order, so it is made here: reverse post-order, with each loop's body ahead of its exits.
//
// PTX has a fresh register for nearly every value. Most live within one basic block, and those
// share a few slots, which keeps a block's warps in the host's cache. Lanes only ever wait between
// basic blocks, so such a slot holds nothing for an inactive lane and is written without a mask.
#include <algorithm>

#include "drivers/cpu/exec/builder.h"

namespace gpurt::exec {
namespace {

constexpr u32 kNone = ~u32{0};

// Keeps a warp's frame within 128 MiB.
constexpr u32 kMaxFrameRows = 1 << 20;

struct BasicBlock {
  size_t begin = 0;
  size_t end = 0;
  u32 next = kNone;    // where it falls through to
  u32 target = kNone;  // where it branches to
  std::vector<u32> predecessors;
};

bool ends_block(const Op& op) {
  return op.flow != Flow::kNext && op.flow != Flow::kRounded;
}

bool falls_through(const Op& op) {
  return op.guarded ||
         (op.flow != Flow::kBranch && op.flow != Flow::kReturn && op.flow != Flow::kExit);
}

// The draft's last op never falls through, and no label lies beyond it.
std::vector<BasicBlock> split(const Draft& draft) {
  std::vector<bool> labelled(draft.ops.size());
  for (const Op& op : draft.ops)
    if (op.flow == Flow::kBranch) labelled[draft.labels[op.immediate]] = true;

  std::vector<BasicBlock> blocks;
  std::vector<u32> block_of(draft.ops.size());
  for (size_t i = 0; i < draft.ops.size(); ++i) {
    if (i == 0 || labelled[i] || ends_block(draft.ops[i - 1])) blocks.emplace_back().begin = i;
    blocks.back().end = i + 1;
    block_of[i] = blocks.size() - 1;
  }
  for (u32 i = 0; i < blocks.size(); ++i) {
    BasicBlock& block = blocks[i];
    const Op& op = draft.ops[block.end - 1];
    if (falls_through(op)) block.next = i + 1;
    if (op.flow == Flow::kBranch) block.target = block_of[draft.labels[op.immediate]];
    for (const u32 successor : {block.next, block.target})
      if (successor != kNone) blocks[successor].predecessors.push_back(i);
  }
  return blocks;
}

std::vector<u32> reverse_post_order(const std::vector<BasicBlock>& blocks) {
  std::vector<u32> order;
  std::vector<bool> seen(blocks.size());
  seen[0] = true;
  const auto unseen = [&](u32 block) { return block != kNone && !seen[block]; };
  for (std::vector<u32> stack = {0}; !stack.empty();) {
    const BasicBlock& block = blocks[stack.back()];
    const u32 successor = unseen(block.target) ? block.target : block.next;
    if (unseen(successor)) {
      seen[successor] = true;
      stack.push_back(successor);
    } else {
      order.push_back(stack.back());
      stack.pop_back();
    }
  }
  std::reverse(order.begin(), order.end());
  return order;
}

void gather_loops(const std::vector<BasicBlock>& blocks, std::vector<u32>& order) {
  std::vector<u32> position(blocks.size(), kNone);
  for (u32 i = 0; i < order.size(); ++i) position[order[i]] = i;

  std::vector<u32> loop_of(blocks.size(), kNone);
  for (u32 head = 0; head < order.size(); ++head) {
    u32 last = head;
    for (std::vector<u32> work = {order[head]}; !work.empty();) {
      const u32 block = work.back();
      work.pop_back();
      for (const u32 from : blocks[block].predecessors) {
        if (position[from] == kNone || position[from] <= head || loop_of[from] == head) continue;
        loop_of[from] = head;
        last = std::max(last, position[from]);
        work.push_back(from);
      }
    }
    std::stable_partition(order.begin() + head + 1, order.begin() + last + 1,
                          [&](u32 block) { return loop_of[block] == head; });
    for (u32 i = head; i <= last; ++i) position[order[i]] = i;
  }
}

class FrameLayout {
 public:
  FrameLayout(const Draft& draft, const std::vector<BasicBlock>& blocks)
      : draft_(draft), uses_(draft.registers.size()) {
    for (u32 block = 0; block < blocks.size(); ++block)
      for (size_t i = blocks[block].begin; i < blocks[block].end; ++i) note_uses(block, i);
  }

  // The op at `index`, with slots for its registers. A block's ops must be taken in order.
  Op place(size_t index) {
    const Op& source = draft_.ops[index];
    Op op = source;
    op.guard = slot(source.guard);
    for (Slot& in : op.in) in = slot(in);
    release(source.guard, index);
    for (const s32 in : source.in)
      if (in != source.out) release(in, index);
    if (source.out >= 0) {
      op.out = slot(source.out);
      if (uses_[source.out].lasting || !defines(source))
        op.preserve = draft_.registers[source.out].width;
      release(source.out, index);
    }
    return op;
  }

  u32 rows() const { return rows_; }

 private:
  struct Use {
    u32 block = kNone;
    size_t last = 0;
    bool lasting = false;  // holds a value from one basic block to another
    Slot slot = -1;
  };

  // Whether nothing of the old value of op.out is needed afterwards.
  bool defines(const Op& op) const { return !op.guarded || draft_.registers[op.out].temporary; }

  void note_uses(u32 block, size_t index) {
    const Op& op = draft_.ops[index];
    const auto note = [&](s32 id, bool defined) {
      if (id < 0) return;
      Use& use = uses_[id];
      if (ends_block(op) && op.flow != Flow::kBranch) use.lasting = true;
      if (use.block == kNone ? !defined : use.block != block) use.lasting = true;
      use.block = block;
      use.last = index;
    };
    note(op.guard, false);
    for (const s32 in : op.in) note(in, false);
    note(op.out, op.out >= 0 && defines(op));
  }

  Slot new_rows(u32 count) {
    if (rows_ >= kMaxFrameRows) throw Unsupported{"the function has too many registers"};
    rows_ += count;
    return Slot((rows_ - count) * sizeof(Row));
  }

  Slot new_slot(Width width) {
    if (width != Width::kPredicate) return new_rows(width == Width::k64 ? 2 : 1);
    if (next_predicate_ % sizeof(Row) == 0) next_predicate_ = new_rows(1);
    return std::exchange(next_predicate_, next_predicate_ + sizeof(Mask));
  }

  std::vector<Slot>& free_slots(s32 id) { return free_[size_t(draft_.registers[id].width)]; }

  Slot slot(s32 id) {
    if (id < 0) return id;
    Use& use = uses_[id];
    if (use.slot >= 0) return use.slot;
    std::vector<Slot>& free = free_slots(id);
    if (use.lasting || free.empty()) return use.slot = new_slot(draft_.registers[id].width);
    use.slot = free.back();
    free.pop_back();
    return use.slot;
  }

  void release(s32 id, size_t index) {
    if (id < 0 || uses_[id].lasting || uses_[id].last != index) return;
    free_slots(id).push_back(uses_[id].slot);
    uses_[id].last = SIZE_MAX;
  }

  const Draft& draft_;
  std::vector<Use> uses_;
  std::array<std::vector<Slot>, 4> free_;  // by width
  u32 rows_ = 0;
  Slot next_predicate_ = 0;
};

}  // namespace

void assemble(const Draft& draft, Function& function) {
  const std::vector<BasicBlock> blocks = split(draft);
  std::vector<u32> order = reverse_post_order(blocks);
  gather_loops(blocks, order);

  FrameLayout layout(draft, blocks);
  std::vector<Op>& ops = function.ops;
  std::vector<s64> address(blocks.size());
  for (size_t i = 0; i < order.size(); ++i) {
    const BasicBlock& block = blocks[order[i]];
    const u32 following = i + 1 < order.size() ? order[i + 1] : kNone;
    address[order[i]] = s64(ops.size());
    for (size_t index = block.begin; index < block.end; ++index) ops.push_back(layout.place(index));

    u32 next = block.next;
    if (block.target != kNone && block.target == following && next != kNone) {
      ops.back().guard_negated ^= true;
      ops.back().immediate = std::exchange(next, following);
    } else if (block.target != kNone) {
      ops.back().immediate = block.target;
      if (block.target == following) ops.pop_back();
    }
    if (next != kNone && next != following)
      ops.push_back({.immediate = next, .line = ops.back().line, .flow = Flow::kBranch});
  }
  for (size_t i = 0; i < ops.size(); ++i)
    if (ops[i].flow == Flow::kBranch) ops[i].immediate = address[ops[i].immediate] - s64(i);

  function.frame_rows = layout.rows();
  std::reverse(function.constants.begin(), function.constants.end());
}

}  // namespace gpurt::exec
