// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A cap is a token bucket. It fills at the cap's percentage of real time and is drained by
 * what is charged. An overrun leaves it below zero, and so is repaid.
 */
#include "internal.h"

#define TOKENS_PER_NS	100

/* The bucket's size: a cap can be passed by one point over a second. */
#define FULL		((s64)(10 * NSEC_PER_MSEC * TOKENS_PER_NS))

/* It grows while the flow waits for its turn, or long turns of others would cost it its cap. */
#define FULL_WAITING	(2 * FULL)

/* A throttled flow resumes with this much, so that its turns are worth a hand-over. */
#define RESUME		((s64)(4 * NSEC_PER_MSEC * TOKENS_PER_NS))

/* Refills up to @now, then drains @ns. */
void gpurt_cap_charge(struct gpurt_flow *flow, u64 ns, u64 now)
{
	s64 full = flow->eligible ? FULL_WAITING : FULL;

	if (!flow->cap)
		return;
	flow->tokens += (s64)((now - flow->refilled_ns) * flow->cap) - (s64)(ns * TOKENS_PER_NS);
	flow->refilled_ns = now;
	if (flow->tokens > full)
		flow->tokens = full;
	flow->throttled = flow->tokens < (flow->throttled ? RESUME : 1);
}

void gpurt_cap_set(struct gpurt_flow *flow, u32 cap, u64 now)
{
	if (cap == flow->cap)
		return;
	flow->cap = cap;
	flow->tokens = RESUME;
	flow->refilled_ns = now;
	flow->throttled = false;
}

/* When a throttled flow may resume, or when one that holds the engine must stop. */
u64 gpurt_cap_next_change(const struct gpurt_flow *flow)
{
	if (!flow->cap)
		return GPURT_NEVER;
	if (flow->throttled)
		return flow->refilled_ns + div_u64(RESUME - flow->tokens, flow->cap) + 1;
	return flow->refilled_ns + div_u64(flow->tokens, TOKENS_PER_NS - flow->cap) + 1;
}
