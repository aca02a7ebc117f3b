// SPDX-License-Identifier: MIT
// The definitions that those of preload.cpp hide: libc's, or another preloaded library's.
#pragma once

namespace gpurt::drm {

int next_ioctl(int fd, unsigned long request, void* data);
int next_close(int fd);

}  // namespace gpurt::drm
