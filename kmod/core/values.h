/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The names, ranges and defaults of settings and parameters, which the command shows too. */
#ifndef GPURT_CORE_VALUES_H
#define GPURT_CORE_VALUES_H

#include <gpurt/policy.h>

extern const struct gpurt_value_spec gpurt_setting_specs[GPURT_NR_SETTINGS];
extern const struct gpurt_value_spec gpurt_param_specs[GPURT_NR_PARAMS];

#endif
