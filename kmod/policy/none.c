// SPDX-License-Identifier: GPL-2.0 OR MIT
/* none: time is accounted, and who runs is left to the driver beneath. */
#include "builtin.h"

const struct gpurt_policy gpurt_policy_none = {
	.name = "none",
};
