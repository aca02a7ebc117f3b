// SPDX-License-Identifier: MIT
#include "drm/card.h"

#include <nvif/class.h>
#include <xf86drm.h>

#include <algorithm>
#include <cstring>
#include <system_error>
#include <vector>

namespace gpurt::drm {
namespace {

constexpr uint32_t kFermi = 0xc0;
constexpr uint32_t kKepler = 0xe0;

// As in NVK, the kernel gets the upper half of a 40-bit address space.
constexpr uint64_t kKernelsHalf = 1ULL << 39;
constexpr uint64_t kCommandsAddress = 1ULL << 32;

// For libdrm's results, which are zero or a negative errno.
void require(int result, const char* what) {
  if (result != 0) throw std::system_error(-result, std::generic_category(), what);
}

// Calls one of libdrm_nouveau's constructors.
template <class Object, class Make, class... Args>
void create(Owned<Object>& place, const char* what, Make make, Args... args) {
  Object* object = nullptr;
  require(make(args..., &object), what);
  place.reset(object);
}

}  // namespace

Card::Card(int fd, Way way, bool copy_engine) : fd_(fd) {
  create(drm_, "opening nouveau", nouveau_drm_new, fd);
  // struct nv_device_v0, which asks for the descriptor's own device.
  uint64_t own_device[] = {0, ~0ULL};
  create(device_, "opening the GPU", nouveau_device_new, &drm_->client, NV_DEVICE, own_device,
         sizeof own_device);
  create(client_, "making a client", nouveau_client_new, device());
  if (way == Way::kExec) open_address_space();
  open_channel(copy_engine);

  create(commands_, "allocating commands", nouveau_bo_new, device(),
         NOUVEAU_BO_GART | NOUVEAU_BO_MAP, 0, kPushBytes, nullptr);
  require(nouveau_bo_map(commands_.get(), NOUVEAU_BO_WR, client_.get()), "mapping commands");
  std::memset(commands_->map, 0, kPushBytes);  // a word of zero is a no-operation

  if (way == Way::kExec) {
    prepare_exec();
  } else {
    create(pushbuf_, "making a push buffer", nouveau_pushbuf_new, client_.get(), channel_.get(), 1,
           4096, /*immediate=*/true);
  }
}

// It must come before any buffer or channel.
void Card::open_address_space() {
  nouveau::VmInit request{kKernelsHalf, kKernelsHalf};
  const int result = device_->chipset < kKepler
                         ? -EINVAL
                         : drmCommandWrite(fd_, nouveau::kVmInit, &request, sizeof request);
  require(result == -EINVAL ? -ENOTSUP : result, "making an address space");
}

void Card::open_channel(bool copy_engine) {
  const auto open = [&](auto fifo) {
    create(channel_, "opening a channel", nouveau_object_new, &device_->object, 0,
           NOUVEAU_FIFO_CHANNEL_CLASS, &fifo, sizeof fifo);
  };
  if (device_->chipset < kFermi) {
    open(nv04_fifo{.base = {}, .vram = 1, .gart = 2, .notify = 0});  // any two handles
  } else if (device_->chipset < kKepler) {
    open(nvc0_fifo{});
  } else {
    nve0_fifo fifo{};
    fifo.engine = copy_engine ? nouveau::kFifoEngineCe : NVE0_FIFO_ENGINE_GR;
    open(fifo);
  }
}

void Card::prepare_exec() {
  nouveau::VmBindOp map{};
  map.op = nouveau::kVmBindOpMap;
  map.handle = commands_->handle;
  map.addr = kCommandsAddress;
  map.range = kPushBytes;
  nouveau::VmBind request{};
  request.op_count = 1;
  request.op_ptr = reinterpret_cast<uintptr_t>(&map);
  require(drmCommandWriteRead(fd_, nouveau::kVmBind, &request, sizeof request), "binding commands");
  require(drmSyncobjCreate(fd_, 0, &done_.handle) ? -errno : 0, "making a sync object");
}

Owned<nouveau_bo> Card::allocate(uint64_t bytes) const {
  nouveau_bo* buffer = nullptr;
  const int result = nouveau_bo_new(device(), NOUVEAU_BO_VRAM, 0, bytes, nullptr, &buffer);
  if (result != -ENOMEM) require(result, "allocating a buffer");
  return Owned<nouveau_bo>(buffer);
}

void Card::exec(nouveau::Exec request) const {
  request.channel = static_cast<const nouveau_fifo*>(channel_->data)->channel;
  require(drmCommandWriteRead(fd_, nouveau::kExec, &request, sizeof request), "submitting a job");
}

void Card::submit(uint64_t bytes, nouveau_bo* target, const nouveau::Sync* after) {
  std::vector<nouveau::ExecPush> pushes;
  for (uint64_t left = bytes; left > 0; left -= pushes.back().va_len)
    pushes.push_back({kCommandsAddress, static_cast<uint32_t>(std::min(left, kPushBytes)), 0});

  if (!pushbuf_) {
    ++done_.timeline_value;
    return exec({.channel = 0,
                 .push_count = static_cast<uint32_t>(pushes.size()),
                 .wait_count = after != nullptr,
                 .sig_count = 1,
                 .wait_ptr = reinterpret_cast<uintptr_t>(after),
                 .sig_ptr = reinterpret_cast<uintptr_t>(&done_),
                 .push_ptr = reinterpret_cast<uintptr_t>(pushes.data())});
  }

  struct nouveau_pushbuf_refn buffers[] = {{commands_.get(), NOUVEAU_BO_GART | NOUVEAU_BO_RD},
                                           {target, NOUVEAU_BO_VRAM | NOUVEAU_BO_WR}};
  require(nouveau_pushbuf_space(pushbuf_.get(), 1, 0, pushes.size()), "making room for a job");
  require(nouveau_pushbuf_refn(pushbuf_.get(), buffers, target ? 2 : 1), "listing buffers");
  for (const auto& push : pushes)
    nouveau_pushbuf_data(pushbuf_.get(), commands_.get(), 0, push.va_len);
  require(nouveau_pushbuf_kick(pushbuf_.get(), channel_.get()), "submitting a job");
}

// A channel that has faulted signals all its fences, so we also ask whether it lives.
void Card::finish() {
  if (pushbuf_) {
    require(nouveau_bo_wait(commands_.get(), NOUVEAU_BO_RDWR, client_.get()), "waiting for jobs");
    require(nouveau_check_dead_channel(drm_.get(), channel_.get()) ? -ENODEV : 0, "running a job");
  } else {
    require(
        drmSyncobjTimelineWait(fd_, &done_.handle, &done_.timeline_value, 1, INT64_MAX, 0, nullptr),
        "waiting for jobs");
    exec({});
  }
}

}  // namespace gpurt::drm
