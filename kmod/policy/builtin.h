/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef GPURT_POLICY_BUILTIN_H
#define GPURT_POLICY_BUILTIN_H

#include "core/policy.h"

extern const struct gpurt_policy gpurt_policy_fair;
extern const struct gpurt_policy gpurt_policy_none;

/* For gpurt_arbiter_init(). */
extern const struct gpurt_policy *const gpurt_builtin_policies[];

#endif
