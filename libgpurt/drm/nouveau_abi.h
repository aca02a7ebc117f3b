// SPDX-License-Identifier: MIT
// nouveau's ioctls.
#pragma once

#include <drm.h>

#include <cstdint>

// libdrm's header has a member of that name.
#define class object_class
#include <nouveau_drm.h>
#undef class

#include "drm/nouveau_exec.h"
