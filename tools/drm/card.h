// SPDX-License-Identifier: MIT
// A client of nouveau that needs no shader compiler: its jobs are streams of no-operations, which
// keep the front end of any chip busy for a time in proportion to their length. It submits as
// Gallium does, through libdrm_nouveau, or as NVK does. Failures throw std::system_error.
#pragma once

#include <cstdint>
#include <memory>

#include "drm/nouveau_exec.h"

extern "C" {
#include <nouveau.h>
}

namespace gpurt::drm {

struct Release {
  void operator()(struct nouveau_drm* drm) const { nouveau_drm_del(&drm); }
  void operator()(nouveau_device* device) const { nouveau_device_del(&device); }
  void operator()(nouveau_client* client) const { nouveau_client_del(&client); }
  void operator()(nouveau_object* object) const { nouveau_object_del(&object); }
  void operator()(nouveau_pushbuf* pushbuf) const { nouveau_pushbuf_del(&pushbuf); }
  void operator()(nouveau_bo* buffer) const { nouveau_bo_ref(nullptr, &buffer); }
};
template <class Object>
using Owned = std::unique_ptr<Object, Release>;

class Card {
 public:
  enum class Way { kPushbuf, kExec };

  static constexpr uint64_t kPushBytes = 1 << 20;
  static constexpr uint64_t kMaxJobBytes = 256 * kPushBytes;  // half of a channel's ring

  // `fd` is fresh, and outlives this. ENOTSUP says that the kernel or the chip has no EXEC.
  Card(int fd, Way way, bool copy_engine = false);

  nouveau_device* device() const { return device_.get(); }

  // In the GPU's own memory. Null if there is no room.
  Owned<nouveau_bo> allocate(uint64_t bytes) const;

  // Of a multiple of four bytes. By GEM_PUSHBUF it writes `target`; by EXEC it waits for `after`.
  void submit(uint64_t bytes, nouveau_bo* target = nullptr, const nouveau::Sync* after = nullptr);
  void finish();

  // With EXEC: what the last job signals.
  const nouveau::Sync& done() const { return done_; }

 private:
  void open_address_space();
  void open_channel(bool copy_engine);
  void prepare_exec();
  void exec(nouveau::Exec request) const;

  const int fd_;
  Owned<struct nouveau_drm> drm_;
  Owned<nouveau_device> device_;
  Owned<nouveau_client> client_;
  Owned<nouveau_object> channel_;
  Owned<nouveau_bo> commands_;
  Owned<nouveau_pushbuf> pushbuf_;  // null with EXEC
  nouveau::Sync done_{nouveau::kSyncTimelineSyncobj, 0, 0};
};

}  // namespace gpurt::drm
