// SPDX-License-Identifier: MIT
// nouveau has two ways to submit. NVK uses EXEC, which names the sync objects that a job waits for
// and signals. Gallium uses GEM_PUSHBUF, where both are implied by the buffers that it lists.
//
// A call that is plainly malformed goes to the kernel as it is, to be refused there.
#include <cstdio>
#include <span>

#include "drm/file.h"
#include "drm/nouveau_abi.h"

namespace gpurt::drm {
namespace nouveau {
namespace {

// Earlier chips raise no interrupt for a fence, so it signals only when somebody asks.
constexpr uint64_t kFirstChipset = 0x84;

// A length in GEM_PUSHBUF has flags above these bits.
constexpr uint64_t kPushLengthMask = (1 << 23) - 1;

// More than a channel's ring holds.
constexpr uint32_t kMaxExecPushes = 1024;

template <class Entry>
std::span<const Entry> entries(uint64_t pointer, uint32_t count) {
  return {reinterpret_cast<const Entry*>(pointer), count};
}

uint64_t parameter(int fd, uint64_t which) {
  drm_nouveau_getparam request{.param = which, .value = 0};
  const auto command = DRM_IOWR(DRM_COMMAND_BASE + DRM_NOUVEAU_GETPARAM, drm_nouveau_getparam);
  if (TEMP_FAILURE_RETRY(ioctl(fd, command, &request)) != 0)
    throw std::system_error(errno, std::generic_category(), "nouveau does not describe its GPU");
  return request.value;
}

std::optional<Model> describe(int fd) {
  const unsigned chipset = parameter(fd, NOUVEAU_GETPARAM_CHIPSET_ID);
  if (chipset < kFirstChipset) return std::nullopt;
  char chip[sizeof "NVFFFFFFFF"];
  std::snprintf(chip, sizeof chip, "NV%X", chipset);
  return Model{chip, parameter(fd, NOUVEAU_GETPARAM_FB_SIZE)};
}

int channel_alloc(File& file, const Call& call) {
  const auto& request = call.argument<drm_nouveau_channel_alloc>();
  // The kernel clears these two.
  const bool copies = request.fb_ctxdma_handle == ~0U && request.tt_ctxdma_handle == kFifoEngineCe;
  if (const int error = call.forward()) return error;
  file.open_channel(request.channel, copies ? GPURT_ENGINE_COPY : GPURT_ENGINE_COMPUTE);
  file.adopt({request.notifier_handle, 0});
  return 0;
}

int channel_free(File& file, const Call& call) {
  file.close_channel(call.argument<drm_nouveau_channel_free>().channel);
  return call.forward();
}

// Like CUDA's, the quota is of the GPU's own memory: it counts a buffer that may be placed there.
int gem_new(File& file, const Call& call) {
  auto& info = call.argument<drm_nouveau_gem_new>().info;
  const drm_nouveau_gem_info asked = info;
  const bool counts = asked.domain & NOUVEAU_GEM_DOMAIN_VRAM;
  const int error = file.allocate(counts ? asked.size : 0, [&](File::Buffer& buffer) {
    const int refusal = call.forward();
    buffer = {info.handle, counts ? info.size : 0};
    return refusal;
  });
  if (error) info = asked;
  return error;
}

int pushbuf(File& file, const Call& call) {
  const auto& request = call.argument<drm_nouveau_gem_pushbuf>();
  // Without a push it is a query, and waits for nothing.
  if (request.nr_push == 0 || request.nr_push > NOUVEAU_GEM_MAX_PUSH || !request.push ||
      request.nr_buffers > NOUVEAU_GEM_MAX_BUFFERS || !request.buffers)
    return call.forward();
  const auto buffers = entries<drm_nouveau_gem_pushbuf_bo>(request.buffers, request.nr_buffers);
  const auto pushes = entries<drm_nouveau_gem_pushbuf_push>(request.push, request.nr_push);
  uint64_t command_bytes = 0;
  for (const auto& push : pushes) {
    if (push.bo_index >= buffers.size()) return call.forward();
    command_bytes += push.length & kPushLengthMask;
  }

  for (const auto& buffer : buffers) {
    if (!file.is_private(buffer.handle)) await_buffer(call.fd, buffer.handle, buffer.write_domains);
  }
  // Every listed buffer gets the job's fence. The one with the last commands gets no other
  // channel's.
  const uint32_t commands = buffers[pushes.back().bo_index].handle;
  return file.lane(request.channel)
      ->run({command_bytes, [&] { return call.forward(); },
             [&] { return buffer_fence(call.fd, commands); }});
}

void await_syncs(int fd, std::span<const Sync> syncs) {
  std::vector<uint32_t> handles;
  std::vector<uint64_t> points;
  for (const Sync& sync : syncs) {
    const bool timeline = (sync.flags & kSyncTypeMask) == kSyncTimelineSyncobj;
    handles.push_back(sync.handle);
    points.push_back(timeline ? sync.timeline_value : 0);
  }
  await_sync_objects(fd, handles, points);
}

int exec(File& file, const Call& call) {
  Exec& request = call.argument<Exec>();
  if (request.push_count > kMaxExecPushes || (request.push_count && !request.push_ptr) ||
      (request.wait_count && !request.wait_ptr) || (request.sig_count && !request.sig_ptr))
    return call.forward();

  // A job that only waits needs no turn, but would hold up the next one in that one's turn.
  await_syncs(call.fd, entries<Sync>(request.wait_ptr, request.wait_count));
  if (request.push_count == 0) return call.forward();

  uint64_t command_bytes = 0;
  for (const ExecPush& push : entries<ExecPush>(request.push_ptr, request.push_count))
    command_bytes += push.va_len;
  const SyncObject done(call.fd);
  const auto theirs = entries<Sync>(request.sig_ptr, request.sig_count);
  std::vector<Sync> signals(theirs.begin(), theirs.end());
  signals.push_back({.flags = kSyncSyncobj, .handle = done.handle(), .timeline_value = 0});

  // In place, since a newer program's argument may be longer than ours.
  const auto start = [&] {
    const Exec asked = request;
    request.sig_ptr = reinterpret_cast<uintptr_t>(signals.data());
    request.sig_count = signals.size();
    const int error = call.forward();
    request = asked;
    return error;
  };
  return file.lane(request.channel)->run({command_bytes, start, [&] { return done.fence(); }});
}

Driver::Handler handler(unsigned command) {
  switch (command) {
    case DRM_NOUVEAU_CHANNEL_ALLOC:
      return channel_alloc;
    case DRM_NOUVEAU_CHANNEL_FREE:
      return channel_free;
    case DRM_NOUVEAU_GEM_NEW:
      return gem_new;
    case DRM_NOUVEAU_GEM_PUSHBUF:
      return pushbuf;
    case kExec:
      return exec;
    default:
      return nullptr;
  }
}

}  // namespace
}  // namespace nouveau

const Driver kNouveau{nouveau::describe, nouveau::handler};

}  // namespace gpurt::drm
