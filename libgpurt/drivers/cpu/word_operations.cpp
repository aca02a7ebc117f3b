// SPDX-License-Identifier: MIT
// Stream memory operations: what libgpurt's gates and progress marks are made of.
#include <atomic>
#include <type_traits>

#include "drivers/arguments.h"
#include "drivers/cpu/address_space.h"
#include "drivers/cpu/operations.h"

namespace gpurt::cpu {
namespace {

// CUDA's limit on a batch.
constexpr unsigned kMaxBatch = 255;

template <typename Word>
bool is_usable(CUdeviceptr address, bool write) {
  const RegionPtr region = address_space::find(address);
  return region && address % sizeof(Word) == 0 && region->contains(address + sizeof(Word) - 1) &&
         (write ? region->writers : region->readers) != 0;
}

// Calls visit(address, value, is_write), with a value of the word's type, if there is a word.
template <typename Visitor>
bool visit_word(const CUstreamBatchMemOpParams& op, const Visitor& visit) {
  switch (op.operation) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
      return visit(op.waitValue.address, op.waitValue.value, false);
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
      return visit(op.waitValue.address, op.waitValue.value64, false);
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
      return visit(op.writeValue.address, op.writeValue.value, true);
    case CU_STREAM_MEM_OP_WRITE_VALUE_64:
      return visit(op.writeValue.address, op.writeValue.value64, true);
    case CU_STREAM_MEM_OP_BARRIER:
      return true;  // every access here is sequentially consistent
    case CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES:
      fail(CUDA_ERROR_NOT_SUPPORTED);
    default:
      fail(CUDA_ERROR_INVALID_VALUE);
  }
}

template <typename Word>
bool satisfies(Word word, Word value, unsigned comparison) {
  switch (comparison) {
    case CU_STREAM_WAIT_VALUE_GEQ:
      return static_cast<std::make_signed_t<Word>>(word - value) >= 0;
    case CU_STREAM_WAIT_VALUE_EQ:
      return word == value;
    case CU_STREAM_WAIT_VALUE_AND:
      return (word & value) != 0;
    default:
      return static_cast<Word>(~(word | value)) != 0;
  }
}

// It runs under the driver's lock, so the words need no pinning.
class WordTask final : public Task {
 public:
  WordTask(Context& context, std::vector<CUstreamBatchMemOpParams> operations)
      : context_(context), operations_(std::move(operations)) {}

  State poll() override {
    for (; next_ < operations_.size() && context_.fault == CUDA_SUCCESS; ++next_) {
      if (!perform(operations_[next_])) return State::kPolling;
    }
    return State::kDone;
  }

 private:
  bool perform(const CUstreamBatchMemOpParams& op) {
    return visit_word(op, [&]<typename Word>(CUdeviceptr address, Word value, bool write) {
      if (!is_usable<Word>(address, write)) {
        context_.fault = CUDA_ERROR_ILLEGAL_ADDRESS;
        return true;
      }
      const std::atomic_ref word(*reinterpret_cast<Word*>(pointer_to(address)));
      if (write) word.store(value);
      return write || satisfies(word.load(), value, op.waitValue.flags);
    });
  }

  Context& context_;
  std::vector<CUstreamBatchMemOpParams> operations_;
  size_t next_ = 0;
};

template <typename Word>
void submit_word(CUstream stream, CUstreamBatchMemOpType type, CUdeviceptr address, Word value,
                 unsigned flags) {
  // Waits and writes have one layout.
  CUstreamBatchMemOpParams op{};
  op.waitValue.operation = type;
  op.waitValue.address = address;
  op.waitValue.flags = flags;
  if constexpr (sizeof(Word) == sizeof(cuuint32_t)) {
    op.waitValue.value = value;
  } else {
    op.waitValue.value64 = value;
  }
  api::cuStreamBatchMemOp_v2(stream, 1, &op, 0);
}

}  // namespace

WordOperations::WordOperations(const CUstreamBatchMemOpParams* given, unsigned count,
                               unsigned flags) {
  require(given && count <= kMaxBatch && flags == 0);
  params.assign(given, given + count);
  for (const CUstreamBatchMemOpParams& op : params) {
    require(visit_word(op, [&]<typename Word>(CUdeviceptr address, Word, bool write) {
      drivers::require_word_flags(write ? op.writeValue.flags : op.waitValue.flags, write);
      return is_usable<Word>(address, write);
    }));
  }
}

void WordOperations::enqueue(Stream& stream) const {
  stream.push(std::make_shared<WordTask>(*stream.context, params));
}

void api::cuStreamBatchMemOp_v2(CUstream stream, unsigned count, CUstreamBatchMemOpParams* params,
                                unsigned flags) {
  submit_new<WordOperations>(stream, params, count, flags);
}

void api::cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value,
                                 unsigned flags) {
  submit_word(stream, CU_STREAM_MEM_OP_WAIT_VALUE_32, address, value, flags);
}

void api::cuStreamWaitValue64_v2(CUstream stream, CUdeviceptr address, cuuint64_t value,
                                 unsigned flags) {
  submit_word(stream, CU_STREAM_MEM_OP_WAIT_VALUE_64, address, value, flags);
}

void api::cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value,
                                  unsigned flags) {
  submit_word(stream, CU_STREAM_MEM_OP_WRITE_VALUE_32, address, value, flags);
}

void api::cuStreamWriteValue64_v2(CUstream stream, CUdeviceptr address, cuuint64_t value,
                                  unsigned flags) {
  submit_word(stream, CU_STREAM_MEM_OP_WRITE_VALUE_64, address, value, flags);
}

}  // namespace gpurt::cpu
