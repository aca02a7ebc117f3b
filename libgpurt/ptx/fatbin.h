// SPDX-License-Identifier: MIT
//
// Finds the PTX in what nvcc embeds in a program. A wrapper points to a container, which holds one
// entry per architecture: machine code, or PTX that may be compressed. Link with -lzstd -llz4.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/error.h"

namespace gpurt::ptx {

// The largest PTX text accepted, so that a damaged size field cannot exhaust memory.
inline constexpr size_t kMaxTextBytes = size_t{64} << 20;

// The PTX of an image as CUDA's calls pass it, with no size: a wrapper, a container, or text that
// ends in a NUL. There is one text per translation unit, so several only after `nvcc -rdc`. Where a
// unit has PTX for several architectures, the oldest is taken. Throws Error.
std::vector<std::string> extract_ptx(const void* image);

// The same for the contents of a file, a container or text. Never reads outside `bytes`.
std::vector<std::string> extract_ptx_from_bytes(std::string_view bytes);

}  // namespace gpurt::ptx
