// SPDX-License-Identifier: MIT
#include "drm/device.h"

#include <algorithm>

namespace gpurt::drm {

Attachment& Device::attachment() {
  if (Attachment* known = attachment_) return *known;
  const std::lock_guard lock(mutex_);
  if (!attachment_) attachment_ = new Attachment(identity_, /*gated=*/false);
  return *attachment_;
}

std::shared_ptr<Lane> Device::take_lane(gpurt_engine_id engine) {
  Attachment& attached = attachment();
  const std::lock_guard lock(mutex_);
  auto& lanes = lanes_[engine];
  const auto quietest = std::ranges::min_element(lanes, {}, &std::shared_ptr<Lane>::use_count);
  if (!lanes.empty() && (quietest->use_count() == 1 || lanes.size() == GPURT_LANES))
    return *quietest;
  return lanes.emplace_back(std::make_shared<Lane>(attached, engine, lanes.size()));
}

void Device::close_in_child() const {
  if (const Attachment* attached = attachment_) attached->close_in_child();
}

}  // namespace gpurt::drm
