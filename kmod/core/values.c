// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Settings, parameters and counters: their names, ranges and defaults. */
#include "internal.h"

const struct gpurt_value_spec gpurt_setting_specs[GPURT_NR_SETTINGS + 1] = {
	[GPURT_SETTING_SHARE]		= { "share", 1, GPURT_MAX_SHARE, 100 },
	[GPURT_SETTING_COPY_SHARE]	= { "copy_share", 1, GPURT_MAX_SHARE, GPURT_NONE },
	[GPURT_SETTING_CAP]		= { "cap", 1, 100, GPURT_NONE },
	[GPURT_SETTING_PRIORITY]	= { "priority", 0, GPURT_MAX_PRIORITY, 0 },
	[GPURT_SETTING_MEMORY]		= { "memory_max", 1, S64_MAX, GPURT_NONE },
	[GPURT_SETTING_USER]		= { "user", 0, U32_MAX - 1, GPURT_NONE },
	[GPURT_SETTING_GROUP]		= { "group", 0, U32_MAX - 1, GPURT_NONE },
};

#define DURATION(name, us) { name, 10 * NSEC_PER_USEC, NSEC_PER_SEC, (us) * NSEC_PER_USEC }

const struct gpurt_value_spec gpurt_param_specs[GPURT_NR_PARAMS + 1] = {
	/* A gate and a mark cost 5 us of GPU time: 3% of this. */
	[GPURT_PARAM_SLICE]	= DURATION("slice_ns", 150),
	/* A hand-over costs about 130 us, and a turn is at least this long. */
	[GPURT_PARAM_QUANTUM]	= DURATION("quantum_ns", 4000),
	/* Long enough for a thread to wake from a synchronisation and launch again. */
	[GPURT_PARAM_LINGER]	= DURATION("linger_ns", 500),
};

static const char *const counter_names[GPURT_NR_COUNTERS] = {
	[GPURT_COUNTER_COMPUTE_NS]	= "gpu_time_ns",
	[GPURT_COUNTER_COPY_NS]		= "copy_time_ns",
	[GPURT_COUNTER_MEMORY]		= "memory_used",
	[GPURT_COUNTER_GRANTS]		= "grants",
	[GPURT_COUNTER_OVERDUE]		= "overdue",
};

static const char *const state_names[] = {
	[GPURT_STATE_IDLE]	= "idle",
	[GPURT_STATE_THROTTLED]	= "throttled",
	[GPURT_STATE_WAITING]	= "waiting",
	[GPURT_STATE_RUNNING]	= "running",
	[GPURT_STATE_OVERDUE]	= "overdue",
};

const char *gpurt_setting_name(enum gpurt_setting setting)
{
	return gpurt_setting_specs[setting].name;
}

const char *gpurt_param_name(enum gpurt_param param)
{
	return gpurt_param_specs[param].name;
}

const char *gpurt_counter_name(enum gpurt_counter counter)
{
	return counter_names[counter];
}

const char *gpurt_state_name(enum gpurt_state state)
{
	return state_names[state];
}

void gpurt_values_reset(u64 *values, const struct gpurt_value_spec *specs)
{
	u32 i;

	for (i = 0; specs[i].name; i++)
		values[i] = specs[i].initial;
}

/* Takes all that @arg holds, or nothing. */
int gpurt_values_import(u64 *values, const struct gpurt_value_spec *specs,
			const struct gpurt_values *arg)
{
	u32 i;

	for (i = 0; specs[i].name; i++)
		if ((arg->mask & BIT_ULL(i)) && arg->value[i] != GPURT_NONE &&
		    (arg->value[i] < specs[i].min || arg->value[i] > specs[i].max))
			return -ERANGE;
	if (arg->mask >> i)
		return -EINVAL;

	for (i = 0; specs[i].name; i++)
		if (arg->mask & BIT_ULL(i))
			values[i] = arg->value[i] == GPURT_NONE ? specs[i].initial : arg->value[i];
	return 0;
}

void gpurt_values_export(struct gpurt_values *arg, const u64 *values, u32 count)
{
	memset(arg, 0, sizeof(*arg));
	arg->mask = BIT_ULL(count) - 1;
	memcpy(arg->value, values, count * sizeof(*values));
}
