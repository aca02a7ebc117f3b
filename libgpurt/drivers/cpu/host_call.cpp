// SPDX-License-Identifier: MIT
#include <atomic>
#include <utility>

#include "drivers/cpu/capture.h"
#include "drivers/cpu/operations.h"

namespace gpurt::cpu {
namespace {

class HostTask final : public Task, public std::enable_shared_from_this<HostTask> {
 public:
  // A callback is told of the context's fault; a host function is then not called.
  HostTask(Context& context, bool is_callback, std::function<void(CUresult)> function)
      : context_(context), is_callback_(is_callback), function_(std::move(function)) {
    engine::start_host_thread();
  }

  State poll() override {
    if (!std::exchange(started_, true)) {
      context_.flush_output();
      engine::call_on_host_thread([self = shared_from_this(), status = context_.fault] {
        self->function_(status);
        self->done_ = true;
      });
    }
    return done_ ? State::kDone : State::kBlocked;
  }

  bool survives_fault() const override { return is_callback_ || started_; }

 private:
  Context& context_;
  bool is_callback_;
  std::function<void(CUresult)> function_;
  bool started_ = false;
  std::atomic<bool> done_ = false;
};

}  // namespace

HostCall::HostCall(const CUDA_HOST_NODE_PARAMS& params) : params(params) {
  require(params.fn != nullptr);
}

void HostCall::enqueue(Stream& stream) const {
  stream.push(std::make_shared<HostTask>(*stream.context, false,
                                         [call = params](CUresult) { call.fn(call.userData); }));
}

void api::cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  submit_new<HostCall>(stream, CUDA_HOST_NODE_PARAMS{function, data});
}

void api::cuStreamAddCallback(CUstream handle, CUstreamCallback callback, void* data,
                              unsigned flags) {
  require(callback && flags == 0);
  const StreamPtr stream = stream_for_work(handle);
  refuse_if_capturing(*stream);
  stream->push(std::make_shared<HostTask>(
      *stream->context, true, [=](CUresult status) { callback(handle, status, data); }));
}

}  // namespace gpurt::cpu
