// SPDX-License-Identifier: MIT
//
// Stream capture, with CUDA's rules for what breaks one. They are kept in full, although nothing
// here needs them, so that whatever would break a capture on a GPU breaks it on the CPU device.
#pragma once

#include <memory>
#include <vector>

#include "drivers/cpu/stream.h"

namespace gpurt::cpu {

void capture_operation(Stream& stream, const OperationPtr& operation);

// Makes the stream wait for nodes of a capture, and so a part of it.
void join_capture(const StreamPtr& stream, const std::shared_ptr<Capture>& capture,
                  const std::vector<CUgraphNode>& nodes);

// Ends the capture, if any, of a stream that is being destroyed.
void abandon_capture(Stream& stream);

void require_valid(const Capture& capture);

// These break the captures concerned, and fail.
[[noreturn]] void invalidate(Capture& capture, CUresult error);
// For a call that cannot be captured. The legacy stream stands for every blocking stream.
void refuse_if_capturing(const Stream& stream);
void refuse_if_capturing(const Context& context);
// For a call that CUDA calls potentially unsafe, which the threads' capture modes may forbid.
void refuse_unsafe_call();

}  // namespace gpurt::cpu
