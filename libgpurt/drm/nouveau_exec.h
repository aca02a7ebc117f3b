// SPDX-License-Identifier: MIT
// The interface that nouveau gained in Linux 6.6, which the headers of older libdrm lack. The tests
// compare each name, offset and size with the kernel's nouveau_drm.h.
#pragma once

#include <cstdint>

namespace gpurt::drm::nouveau {

// Commands, counted from DRM_COMMAND_BASE.
inline constexpr unsigned kVmInit = 0x10;
inline constexpr unsigned kVmBind = 0x11;
inline constexpr unsigned kExec = 0x12;

// What CHANNEL_ALLOC takes for a channel of the copy engine.
inline constexpr uint32_t kFifoEngineCe = 0x30;

inline constexpr uint32_t kSyncTypeMask = 0xf;
inline constexpr uint32_t kSyncSyncobj = 0;
inline constexpr uint32_t kSyncTimelineSyncobj = 1;

struct Sync {
  uint32_t flags;
  uint32_t handle;
  uint64_t timeline_value;
};

struct ExecPush {
  uint64_t va;
  uint32_t va_len;
  uint32_t flags;
};

struct Exec {
  uint32_t channel;
  uint32_t push_count;
  uint32_t wait_count;
  uint32_t sig_count;
  uint64_t wait_ptr;
  uint64_t sig_ptr;
  uint64_t push_ptr;
};

struct VmInit {
  uint64_t kernel_managed_addr;
  uint64_t kernel_managed_size;
};

inline constexpr uint32_t kVmBindOpMap = 0;

struct VmBindOp {
  uint32_t op;
  uint32_t flags;
  uint32_t handle;
  uint32_t pad;
  uint64_t addr;
  uint64_t bo_offset;
  uint64_t range;
};

struct VmBind {
  uint32_t op_count;
  uint32_t flags;
  uint32_t wait_count;
  uint32_t sig_count;
  uint64_t wait_ptr;
  uint64_t sig_ptr;
  uint64_t op_ptr;
};

static_assert(sizeof(Sync) == 16 && sizeof(ExecPush) == 16 && sizeof(Exec) == 40);
static_assert(sizeof(VmInit) == 16 && sizeof(VmBindOp) == 40 && sizeof(VmBind) == 40);

}  // namespace gpurt::drm::nouveau
